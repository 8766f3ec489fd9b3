import { ensure } from '../../policies/collections.ts';
import type { KubeObject, ObjectMeta } from '../../policies/kubernetes.ts';
import { controllerOf } from '../../policies/pods/identity.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcesIn, type ApiResource } from '../kube/discovery.ts';
import { isApiVersion, resourcePath } from '../kube/paths.ts';
import { LONGEST_CHAIN } from '../../policies/pods/workload.ts';

type Reference = NonNullable<ReturnType<typeof controllerOf>>;

/** Tenants write owner references, so a name can be anything. */
const NAME = /^[a-z0-9][a-z0-9.-]*$/;

/** Reads the controllers above pods, of whatever kind, and each only once. */
export class Owners {
  readonly #apis = new Map<string, Promise<ApiResource[]>>();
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
      current = await ensure(this.#owners, `${namespace}/${owner.uid}`, () => this.#read(owner, namespace));
    }
    return undefined;
  }

  async #read({ apiVersion, kind, name, uid }: Reference, namespace: string): Promise<ObjectMeta | undefined> {
    if (!isApiVersion(apiVersion) || !NAME.test(name)) return undefined;
    const resources = await ensure(this.#apis, apiVersion, () => resourcesIn(this.client, apiVersion));
    const resource = resources.find((each) => each.kind === kind && each.namespaced);
    if (!resource) return undefined;
    const found = await this.client.find<KubeObject>(
      resourcePath(`${apiVersion}/${resource.name}`, { namespace, name }),
    );
    return found?.metadata?.uid === uid ? found.metadata : undefined;
  }
}
