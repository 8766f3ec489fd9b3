import type { KubeObject, ObjectMeta } from '../../policies/kubernetes.ts';
import { controllerOf } from '../../policies/pods/identity.ts';
import type { KubeClient } from '../kube/client.ts';
import { isApiVersion, resourcePath } from '../kube/paths.ts';

type Reference = NonNullable<ReturnType<typeof controllerOf>>;
interface Discovery {
  resources: { name: string; kind: string; namespaced: boolean }[];
}

/** Tenants write owner references, so a chain can be a ring and its names can be anything. */
const LONGEST_CHAIN = 5;
const NAME = /^[a-z0-9][a-z0-9.-]*$/;

function once<T>(cache: Map<string, T>, key: string, make: () => T): T {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

/** Reads the controllers above pods, of whatever kind, and each only once. */
export class Owners {
  readonly #apis = new Map<string, Promise<Discovery | undefined>>();
  readonly #owners = new Map<string, Promise<ObjectMeta | undefined>>();

  constructor(private readonly client: KubeClient) {}

  /** The nearest of `meta` and its controllers that passes `test`. */
  async nearest(meta: ObjectMeta, test: (meta: ObjectMeta) => boolean): Promise<ObjectMeta | undefined> {
    const { namespace = '' } = meta;
    let current: ObjectMeta | undefined = meta;
    for (let depth = 0; current && depth <= LONGEST_CHAIN; depth++) {
      if (test(current)) return current;
      const owner = controllerOf(current);
      if (!owner) break;
      current = await once(this.#owners, `${namespace}/${owner.uid}`, () => this.#read(owner, namespace));
    }
    return undefined;
  }

  async #read({ apiVersion, kind, name, uid }: Reference, namespace: string): Promise<ObjectMeta | undefined> {
    if (!isApiVersion(apiVersion) || !NAME.test(name)) return undefined;
    const root = `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
    const api = await once(this.#apis, root, () => this.client.find<Discovery>(root));
    const resource = api?.resources.find((each) => each.kind === kind && each.namespaced && !each.name.includes('/'));
    if (!resource) return undefined;
    const found = await this.client.find<KubeObject>(
      resourcePath(`${apiVersion}/${resource.name}`, { namespace, name }),
    );
    return found?.metadata?.uid === uid ? found.metadata : undefined;
  }
}
