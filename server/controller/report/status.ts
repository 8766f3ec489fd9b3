import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE, WHOLE_STATUS_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { describeExcess, labelOf } from '../../../policies/explain/status-reading.ts';
import type { Status } from '../../../policies/explain/status.ts';
import { named, resourcePath } from '../../kube/paths.ts';
import { OutageReporter } from '../../kube/retry.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';
import { pack } from './packing.ts';

const EVERY_MS = 1000;
/** Keeps podgate's own writes from reaching the policy webhook. */
export const OWN_LABELS = { 'podgate.dev/status': 'true' };
/** An annotation that outlives podgate-usage, and so shows that one was lost. */
export const HAS_USAGE = 'podgate.dev/has-usage';
/** An annotation that lists the kinds of workload that a new leader must watch, even if they have no pods. */
export const KINDS_IN_USE = 'podgate.dev/kinds';

/** A ConfigMap holds 1 MiB. */
const MOST_BYTES = 1_000_000;

const holds = (stored: ConfigMap | undefined, data: Record<string, string>, whole: string | undefined): boolean =>
  stored?.binaryData?.[WHOLE_STATUS_FILE] === whole &&
  Object.entries(data).every(([key, text]) => stored?.data?.[key] === text);

interface StatusSource {
  mayWrite(): boolean;
  read(): Promise<{ policy: string | undefined; status: Status; hasUsage?: boolean; kinds?: string[] }>;
  onSeen(status: ConfigMap): void;
}

/** Keeps the status ConfigMap: at most one write a second, and only on a change. */
export class StatusWriter {
  readonly watcher: Watcher<ConfigMap>;
  readonly #outage: OutageReporter;
  readonly #excessesLogged = new Set<string>();
  #stored: ConfigMap | undefined;
  #busy = false;
  #stale = false;
  #surveyMs = 0;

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
    // A survey of a long backlog is slow, and must not take more than a small part of the time.
    rest = Math.max(rest, Math.min(10 * this.#surveyMs, 5 * EVERY_MS));
    setTimeout(() => {
      this.#busy = false;
      if (this.#stale) this.touch();
    }, rest).unref();
  }

  /** Once for each tree and resource, since the figures move with every node that comes or goes. */
  #logExcesses({ excessQuotas = [] }: Status): void {
    for (const excess of excessQuotas) {
      const key = `${excess.queue} ${labelOf(excess)}`;
      if (!this.#excessesLogged.has(key))
        this.context.log.warn({ problem: describeExcess(excess) }, 'A quota exceeds what the nodes offer');
      this.#excessesLogged.add(key);
    }
  }

  async #write(): Promise<boolean> {
    const began = performance.now();
    const { policy, status, hasUsage, kinds = [] } = await this.source.read();
    const { json, whole } = await pack(status, MOST_BYTES - Buffer.byteLength(policy ?? ''));
    this.#surveyMs = performance.now() - began;
    if (!this.source.mayWrite()) return false;
    this.#logExcesses(status);
    const stored = this.#stored;
    // A copy that this replica cannot read, such as a newer release's, is not its to erase.
    const data = {
      ...stored?.data,
      ...(policy !== undefined && { [POLICY_FILE]: policy }),
      [STATUS_FILE]: json,
    };
    // Every release drops the binaryData that it does not write, so none leaves an old status there.
    const binaryData = whole === undefined ? undefined : { [WHOLE_STATUS_FILE]: whole };
    const before = stored?.metadata?.annotations ?? {};
    const marks = { [HAS_USAGE]: hasUsage ? 'true' : before[HAS_USAGE], [KINDS_IN_USE]: kinds.join() || undefined };
    if (Object.entries(marks).every(([key, text]) => before[key] === text) && holds(stored, data, whole)) return false;
    const annotations = Object.entries({ ...before, ...marks }).flatMap(([key, text]) =>
      text ? [[key, text] as const] : [],
    );
    const metadata = {
      ...stored?.metadata,
      name: STATUS_CONFIGMAP,
      labels: { ...stored?.metadata?.labels, ...OWN_LABELS },
      annotations: Object.fromEntries(annotations),
    };
    const written = await this.#put({ metadata, data, binaryData }, stored !== undefined);
    if (this.#stored === stored) this.#stored = written;
    return true;
  }

  #put(configMap: ConfigMap, exists: boolean): Promise<ConfigMap> {
    const { client, namespace } = this.context;
    return exists
      ? client.replace<ConfigMap>(resourcePath('v1/configmaps', { namespace, name: STATUS_CONFIGMAP }), configMap)
      : client.create<ConfigMap>(resourcePath('v1/configmaps', { namespace }), configMap);
  }
}
