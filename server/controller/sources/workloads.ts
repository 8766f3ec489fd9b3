import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { WorkloadInput } from '../../../policies/groups/workloads.ts';
import type { WorkloadRef } from '../../../policies/pods/workload.ts';
import type { Kind } from '../../../policies/workloads/kind.ts';
import { kindNamed } from '../../../policies/workloads/kinds.ts';
import { isKept, workloadRecordOf } from '../../../policies/workloads/record.ts';
import { hasCode } from '../../kube/errors.ts';
import { Backoff, OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';
import type { WorkloadApi } from '../workload-api.ts';
import { KindWatches } from './kind-watches.ts';
import { PriorityClasses } from './priority-classes.ts';

const FIRST_LISTS_MS = 10_000;
const READS_AT_ONCE = 8;

/**
 * Tells the engine of the workloads that its pods belong to. A kind is watched from the first such pod. A pod can be seen
 * before its workload, so only the API server's word shows that it has none.
 */
export class WorkloadSource {
  readonly #watches: KindWatches;
  readonly #priorityClasses: PriorityClasses;
  readonly #outage: OutageReporter;
  readonly #reads = pLimit(READS_AT_ONCE);
  readonly #asking = new Map<string, Promise<void>>();
  /** The kinds that the status or an `after` names, until they are listed. */
  readonly #recalled = new Set<Kind>();
  /** Those that the status has named. A workload that was parked under that name may be stored only later. */
  readonly #named = new Set<string>();
  #isStopped = false;

  constructor(
    context: Context,
    private readonly engine: EngineFeed,
    private readonly api: WorkloadApi,
    private readonly needsDevices: () => void,
  ) {
    this.#priorityClasses = new PriorityClasses(context, engine);
    this.#watches = new KindWatches(
      () => context,
      api,
      (change) => this.#apply(change),
    );
    this.#outage = new OutageReporter(context.log, 'read workloads');
    engine.tell({ kind: 'workloadsFollow' });
  }

  /** A workload that podgate has suspended has no pods, so a successor must be told to watch its kind. */
  get toRecall(): string[] {
    const { workloads, parking } = this.engine.view();
    const names = new Set([...this.#named, ...parking.kinds]);
    for (const { record } of workloads.inUse.values()) if (record?.suspends) names.add(record.ref.kind);
    for (const { ref } of workloads.suspended.values()) names.add(ref.kind);
    return [...names].sort();
  }

  recall(names: readonly string[]): void {
    for (const kind of names.flatMap((name) => kindNamed(name) ?? [])) {
      if (!this.#named.has(kind.name)) this.#list(kind);
      this.#named.add(kind.name);
    }
  }

  /** Asks after the workloads that the engine has no word of. */
  follow(): void {
    const { unread, dependencies } = this.engine.view().workloads;
    for (const kind of [...dependencies.unlisted].flatMap((name) => kindNamed(name) ?? [])) this.#list(kind);
    // Each leaves `#asking` as it leaves `unread`, or soon after, and this is then called again.
    if (unread.size <= this.#asking.size && unread.size > READS_AT_ONCE) return;
    const unwatched = new Set<Kind>();
    for (const { ref } of unread) {
      const kind = kindNamed(ref.kind);
      if (!kind || this.#asking.has(ref.key)) continue;
      if (!this.#watches.has(kind)) unwatched.add(kind);
      const asked = this.#ask(kind, ref, unwatched.has(kind)).finally(() => {
        this.#asking.delete(ref.key);
        this.engine.wake();
      });
      this.#asking.set(ref.key, asked);
    }
  }

  /** A new leader would let other work pass the pods of an unread workload, but must not wait long for one. */
  async listedOrLate(): Promise<void> {
    const late = AbortSignal.timeout(FIRST_LISTS_MS);
    const { unread } = this.engine.view().workloads;
    this.follow();
    while (unread.size + this.#recalled.size > 0 && !late.aborted) await sleep(20, undefined, { ref: false });
  }

  stop(): void {
    this.#isStopped = true;
    this.#watches.stop();
    this.#priorityClasses.watcher.stop();
  }

  #list(kind: Kind): void {
    if (this.#recalled.has(kind)) return;
    this.#recalled.add(kind);
    void this.#untilAnswered(() => this.#watches.open(kind)).then(async () => {
      this.#apply({ kind: 'workloadsListed', name: kind.name });
      if (this.engine.view().parking.kinds.size > 0) await this.#priorityClasses.start();
      this.#recalled.delete(kind);
    });
  }

  /** `listsNow` says that the kind's first list begins after the pod was seen, and so has its workload if there is one. */
  async #ask(kind: Kind, ref: WorkloadRef, listsNow: boolean): Promise<void> {
    const { unread, inUse } = this.engine.view().workloads;
    const isUnread = (): boolean => [inUse.get(ref.key)].some((one) => one && unread.has(one)) && !this.#isStopped;
    const isWatched = await this.#untilAnswered(() => this.#watches.open(kind));
    const exists = async (): Promise<boolean> => {
      const stored = isUnread() ? await this.api.read(ref).catch(unlessForbidden) : undefined;
      return stored !== undefined && isKept(workloadRecordOf(kind, stored.workload));
    };
    // One that exists is left to the watch, so that a read never overtakes a deletion.
    const backoff = new Backoff(50, 2000);
    while (isWatched && !listsNow && (await this.#untilAnswered(() => this.#reads(exists))) && isUnread())
      await sleep(backoff.next(), undefined, { ref: false });
    // A finished Job has no record either.
    const { outcome } = this.engine.view().workloads.dependencies.named(ref) ?? {};
    if (isUnread()) this.#apply({ kind: 'workload', ref, record: undefined, outcome });
  }

  async #untilAnswered(ask: () => Promise<boolean>): Promise<boolean> {
    for (const backoff = new Backoff(); !this.#isStopped;) {
      try {
        const answer = await ask();
        this.#outage.succeeded();
        return answer;
      } catch (error) {
        this.#outage.failed(error, () => !this.#isStopped);
        await sleep(backoff.next(error), undefined, { ref: false });
      }
    }
    return false;
  }

  #apply(change: WorkloadInput): void {
    const { parked, firstPods } = (change.kind === 'workload' && change.record) || {};
    if (parked) void this.#priorityClasses.start();
    if (parked && firstPods?.templates.some(({ spec }) => spec.resourceClaims?.length)) this.needsDevices();
    this.engine.tell(change);
  }
}

function unlessForbidden(error: unknown): undefined {
  if (!hasCode(error, 403)) throw error;
  return undefined;
}
