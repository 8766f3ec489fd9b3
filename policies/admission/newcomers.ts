import { ensure } from '../collections.ts';
import { forecast } from '../explain/forecast.ts';
import { AFTER, QUEUE } from '../keys.ts';
import { addTo, NOTHING, type Amounts } from '../pods/amounts.ts';
import { countAll, countOf, type PodRecord } from '../pods/record.ts';
import type { WorkloadRef } from '../pods/workload.ts';
import { parseAfter } from '../workloads/after.ts';
import type { Workload } from '../workloads/fields.ts';
import { firstPodsOf, type FirstPods } from '../workloads/first-pods.ts';
import type { Kind } from '../workloads/kind.ts';
import { refTo } from '../workloads/record.ts';
import { standInsOf } from '../workloads/stand-ins.ts';
import { podKeysOf, type Surroundings } from './surroundings.ts';
import { KUEUE_QUEUE } from './kueue.ts';

/** A workload that was let in, and whose pods the engine does not count yet. */
interface Newcomer {
  readonly ref: WorkloadRef;
  readonly until: number;
  /** What it is about to take, or else how many pods it adds to the backlog. */
  readonly takes: Amounts;
  readonly waiting: number;
}

/** For a workload that the watch does not show by its name, as when that is generated or its creation failed. */
const REMEMBER_MS = 10_000;
const LACKS_QUOTA = ['QuotaFull', 'NeverFits', 'UserLimit', 'BehindEarlierWork'];

const requestsOf = (pods: readonly PodRecord[]): Map<string, bigint> =>
  pods.reduce((sum, pod) => addTo(sum, pod.requests, BigInt(countOf(pod))), new Map<string, bigint>());

/** The engine translates none of Kueue's keys, so it could not queue a template that has only those. */
function queueLabelOf({ templates: [first] }: FirstPods, surroundings: Surroundings): string | undefined {
  const labels = first?.metadata.labels ?? {};
  return labels[QUEUE] ?? (KUEUE_QUEUE in labels ? undefined : podKeysOf(first, surroundings)?.labels?.[QUEUE]);
}

/** Whether pods would wait, once those that are on their way have taken their quota. */
function wouldWait(
  pods: readonly PodRecord[],
  taken: Amounts,
  { view, namespace }: Surroundings,
  now: number,
): boolean {
  const [first] = pods;
  if (!first) return false;
  const others = pods.slice(1).filter(({ group }) => group.key === first.group.key);
  if (forecast(view, first, namespace, now, others)) return true;
  const requests = requestsOf(pods);
  for (const [resource, amount] of requests) requests.set(resource, amount + (taken.get(resource) ?? 0n));
  const all = { ...first, requests, groupSize: 1, standIn: undefined };
  return LACKS_QUOTA.includes(forecast(view, all, namespace, now)?.reason ?? '');
}

/** Decides which new workloads are parked. A burst arrives before any of it has a pod, so it remembers those that were not. */
export class Newcomers {
  readonly #byQueue = new Map<string, Set<Newcomer>>();

  /** Why it is to be parked, if it is. */
  judge(kind: Kind, workload: Workload, surroundings: Surroundings, now: number, dryRun: boolean): string | undefined {
    const { view, namespace } = surroundings;
    const { name = '', annotations = {} } = workload.metadata ?? {};
    const firstPods = firstPodsOf(workload);
    const label = firstPods && queueLabelOf(firstPods, surroundings);
    if (!firstPods || label === undefined) return undefined;
    if (parseAfter(annotations[AFTER]).length > 0) return `it has ${AFTER}`;
    const queue = view.queueFor(namespace, label);
    if (!queue?.policy.enforce) return undefined;
    if (firstPods.hasDeadline) return 'its deadline would run while its pods wait';
    if (view.behind) return 'podgate was too busy to judge it';

    const ref = refTo(kind, namespace.name, name, undefined);
    const defaults = { queue: label, priorities: view.parking.priorities };
    const pods = standInsOf({ ref, user: undefined, submittedAt: now }, firstPods, defaults);
    const newcomers = this.#in(queue.path, surroundings, now);
    const taken = new Map<string, bigint>();
    let waiting = view.backlogOf(queue);
    for (const other of newcomers) {
      waiting += other.waiting;
      addTo(taken, other.takes);
    }
    const waits = wouldWait(pods, taken, surroundings, now);
    if (waits && waiting >= queue.policy.maxWaitingPods) return `queue ${label} has its maxWaitingPods waiting already`;
    const adds = waits ? { takes: NOTHING, waiting: countAll(pods) } : { takes: requestsOf(pods), waiting: 0 };
    if (!dryRun) newcomers.add({ ref, until: now + REMEMBER_MS, ...adds });
    return undefined;
  }

  #in(queue: string, { view }: Surroundings, now: number): Set<Newcomer> {
    const newcomers = ensure(this.#byQueue, queue, () => new Set<Newcomer>());
    for (const newcomer of newcomers) {
      const { record, outcome } = view.workloads.dependencies.named(newcomer.ref) ?? {};
      if (now > newcomer.until || outcome !== undefined || record?.hasStatus) newcomers.delete(newcomer);
    }
    return newcomers;
  }
}
