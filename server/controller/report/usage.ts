import { formatUsage, parseUsage } from '../../../policies/published/usage.ts';
import { USAGE_CONFIGMAP, USAGE_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { hasCode } from '../../kube/errors.ts';
import { orLate, OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';
import { OwnConfigMap } from './own-config-map.ts';

const EVERY_MS = 60_000;
const RETRY_MS = 10_000;
/** How long a new leader's first decisions wait for the record. One that comes later is loaded then. */
const PATIENCE_MS = { forOrder: 500, withBudgets: 10_000 };

/** Keeps the engine's history in ConfigMap podgate-usage: at most one write a minute, and only after use has changed. */
export class UsageKeeper {
  readonly configMap: OwnConfigMap;
  /** Whether there has ever been a record, which tells a lost one from a first install. */
  expected = false;
  readonly #outage: OutageReporter;

  /** Nothing is written before this term's record is loaded, or the write would erase it. */
  #loaded = false;
  #term = 0;
  /** The latest texts that the engine's history already holds. Any other is someone's edit. */
  #known: (string | undefined)[] = [];
  #savedVersion: number | undefined;
  #dueAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #writing = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
    private readonly mayWrite: () => boolean,
  ) {
    this.#outage = new OutageReporter(context.log, `write ${USAGE_CONFIGMAP}`);
    const onChange = (stored: ConfigMap | undefined): void => {
      if (this.#loaded && !(stored && this.#known.includes(stored.data?.[USAGE_FILE]))) this.#load();
    };
    this.configMap = new OwnConfigMap(context, USAGE_CONFIGMAP, onChange, { outlastRefusal: true });
  }

  /** Says that this replica's role has changed. */
  forget(): void {
    this.#term++;
    this.#loaded = false;
  }

  /** Gives the engine the stored history. It resolves without that if the API server is slow or refuses. */
  async loadedOrLate(): Promise<void> {
    const term = this.#term;
    const load = (): void => {
      if (term === this.#term) this.#load();
    };
    // A list rejects only at shutdown.
    const loaded = this.configMap.watcher.relist().then(load, () => undefined);
    await orLate(loaded, this.#hasBudgets ? PATIENCE_MS.withBudgets : PATIENCE_MS.forOrder);
  }

  /** Says that use may have changed. */
  touch(): void {
    if (this.#timer || !this.#isUnsaved() || !this.mayWrite()) return;
    const write = async (): Promise<void> => {
      if (performance.now() >= this.#dueAt) await this.save(this.mayWrite);
      this.#timer = undefined;
      this.touch();
    };
    this.#timer = setTimeout(() => void write(), Math.max(0, this.#dueAt - performance.now())).unref();
  }

  /** Writes now, if use has changed. It never rejects. */
  save(mayWrite: () => boolean): Promise<void> {
    return (this.#writing = this.#writing.then(async () => {
      if (!this.#isUnsaved() || !mayWrite()) return;
      try {
        this.#dueAt = performance.now() + EVERY_MS;
        await this.#write();
        this.#outage.succeeded();
      } catch (error) {
        this.#outage.failed(error, mayWrite);
        // A write with no answer may have been stored.
        if (!hasCode(error, 0)) this.#dueAt = performance.now() + RETRY_MS;
      }
    }));
  }

  get #hasBudgets(): boolean {
    return this.engine.view().history.spending.meters.size > 0;
  }

  #isUnsaved(): boolean {
    return this.#loaded && this.engine.view().history.version !== this.#savedVersion;
  }

  #load(): void {
    const { stored } = this.configMap;
    const text = stored?.data?.[USAGE_FILE];
    const record = text === undefined ? undefined : parseUsage(text);
    const isLost = !record && (stored !== undefined || this.expected);
    if (isLost) {
      const problem = stored ? 'is damaged, or of another version' : 'is gone';
      const andBudgets = this.#hasBudgets ? ' and all budgets start' : ' starts';
      this.context.log.warn(`ConfigMap ${USAGE_CONFIGMAP} ${problem}, so the history of use${andBudgets} from zero`);
    }
    const now = this.context.client.now();
    // A lost record is replaced even if nothing runs, so that the next leader does not report it again.
    this.#savedVersion = isLost ? undefined : this.engine.view().history.version;
    this.engine.tell({ kind: 'usage', record: isLost ? { at: now, rows: [], lostAt: now } : record });
    if (record) this.#dueAt = performance.now() + Math.min(EVERY_MS, record.at + EVERY_MS - now);
    this.expected ||= stored !== undefined;
    this.#known = [text];
    this.#loaded = true;
  }

  async #write(): Promise<void> {
    const { history, queues } = this.engine.view();
    const { version } = history;
    const hasQuota = (queue: string, resource: string): boolean => queues.get(queue)?.slots.get(resource) !== undefined;
    const text = formatUsage(history.recordAt(this.context.client.now()), hasQuota);
    const known = (this.#known = [this.configMap.stored?.data?.[USAGE_FILE], text]);
    await this.configMap.keep({ data: { [USAGE_FILE]: text }, binaryData: { [USAGE_FILE]: undefined } });
    if (this.#known === known) this.#savedVersion = version;
    this.expected = true;
    this.engine.wake();
  }
}
