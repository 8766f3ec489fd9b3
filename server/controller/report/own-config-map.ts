import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { named, resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';

/** Keeps podgate's own writes from reaching the policy webhook. */
export const OWN_LABELS = { 'podgate.dev/status': 'true' };

type Texts = Readonly<Record<string, string | undefined>>;

/** The keys to set. One with no text is removed, and others are left as they are. */
type Contents = Partial<Record<'data' | 'binaryData' | 'annotations', Texts>>;

const holds = (stored: Texts = {}, wanted: Texts = {}): boolean =>
  Object.entries(wanted).every(([key, text]) => stored[key] === text);

const merged = (stored?: Texts, wanted?: Texts): Record<string, string> =>
  Object.fromEntries(
    Object.entries({ ...stored, ...wanted }).flatMap(([key, text]) => (text === undefined ? [] : [[key, text]])),
  );

/** A ConfigMap that the leader keeps. It is watched, so that it is written only where it differs. */
export class OwnConfigMap {
  readonly watcher: Watcher<ConfigMap>;
  #stored: ConfigMap | undefined;

  constructor(
    private readonly context: Context,
    private readonly name: string,
    onChange: (stored: ConfigMap | undefined) => void,
    { outlastRefusal = false } = {},
  ) {
    this.watcher = new Watcher<ConfigMap>({
      ...context,
      path: resourcePath('v1/configmaps', { namespace: context.namespace }),
      query: named(name),
      outlastRefusal,
      onPut: (configMap) => onChange((this.#stored = configMap)),
      onRemove: () => onChange((this.#stored = undefined)),
    });
  }

  get stored(): ConfigMap | undefined {
    return this.#stored;
  }

  annotation(key: string): string | undefined {
    return this.#stored?.metadata?.annotations?.[key];
  }

  /** Says whether it had to write. */
  async keep({ data, binaryData, annotations }: Contents): Promise<boolean> {
    const { client, namespace } = this.context;
    const { name } = this;
    const stored = this.#stored;
    const { metadata = {} } = stored ?? {};
    if (holds(stored?.data, data) && holds(stored?.binaryData, binaryData) && holds(metadata.annotations, annotations))
      return false;
    const labels = merged(metadata.labels, OWN_LABELS);
    const configMap = {
      metadata: { ...metadata, name, labels, annotations: merged(metadata.annotations, annotations) },
      data: merged(stored?.data, data),
      binaryData: merged(stored?.binaryData, binaryData),
    };
    const written = await (stored
      ? client.replace<ConfigMap>(resourcePath('v1/configmaps', { namespace, name }), configMap)
      : client.create<ConfigMap>(resourcePath('v1/configmaps', { namespace }), configMap));
    if (this.#stored === stored) this.#stored = written;
    return true;
  }
}
