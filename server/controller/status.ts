import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { named, resourcePath } from '../kube/paths.ts';
import { OutageReporter } from '../kube/retry.ts';
import { Watcher } from '../kube/watcher.ts';
import type { Context } from './context.ts';

const EVERY_MS = 1000;
/** Keeps podgate's own writes from reaching the policy webhook. */
const LABELS = { 'podgate.dev/status': 'true' };

export interface StatusSource {
  mayWrite(): boolean;
  read(): { policy: string | undefined; status: object };
  onSeen(status: ConfigMap): void;
}

/** Keeps the status ConfigMap: at most one write a second, and only on a change. */
export class StatusWriter {
  readonly watcher: Watcher<ConfigMap>;
  readonly #outage: OutageReporter;
  #stored: ConfigMap | undefined;
  #busy = false;
  #stale = false;

  constructor(
    private readonly context: Context,
    private readonly source: StatusSource,
  ) {
    this.#outage = new OutageReporter(context.log, 'write the status');
    this.watcher = new Watcher<ConfigMap>({
      ...context,
      path: resourcePath('v1/configmaps', { namespace: context.namespace }),
      query: named(STATUS_CONFIGMAP),
      onPut: (configMap) => {
        this.#stored = configMap;
        source.onSeen(configMap);
        this.touch();
      },
      onRemove: () => {
        this.#stored = undefined;
        this.touch();
      },
    });
  }

  /** Says that the status may have changed. */
  touch(): void {
    this.#stale = true;
    if (this.#busy) return;
    this.#busy = true;
    setImmediate(() => void this.#flush());
  }

  async #flush(): Promise<void> {
    this.#stale = false;
    let rest = EVERY_MS / 4;
    try {
      if (this.source.mayWrite() && (await this.#write())) rest = EVERY_MS;
      this.#outage.succeeded();
    } catch (error) {
      this.#outage.failed(error);
      this.#stale = true;
      rest = EVERY_MS;
    }
    setTimeout(() => {
      this.#busy = false;
      if (this.#stale) this.touch();
    }, rest).unref();
  }

  async #write(): Promise<boolean> {
    const { client, namespace } = this.context;
    const { policy, status } = this.source.read();
    const stored = this.#stored;
    // A copy that this replica cannot read, such as a newer release's, is not its to erase.
    const data = {
      ...stored?.data,
      ...(policy !== undefined && { [POLICY_FILE]: policy }),
      [STATUS_FILE]: JSON.stringify(status),
    };
    if (Object.entries(data).every(([key, text]) => stored?.data?.[key] === text)) return false;
    const metadata = {
      ...stored?.metadata,
      name: STATUS_CONFIGMAP,
      labels: { ...stored?.metadata?.labels, ...LABELS },
    };
    const written = stored
      ? await client.replace<ConfigMap>(resourcePath('v1/configmaps', { namespace, name: STATUS_CONFIGMAP }), {
          metadata,
          data,
        })
      : await client.create<ConfigMap>(resourcePath('v1/configmaps', { namespace }), { metadata, data });
    if (this.#stored === stored) this.#stored = written;
    return true;
  }
}
