import { tally } from '../collections.ts';
import { pauseOf } from '../config/pause.ts';
import type { View } from '../engine/view.ts';
import { oldestIn } from '../groups/pod-set.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { atOnce, type Stepwise } from '../stepwise.ts';
import { countPods, type PodCounts } from './counts.ts';
import { capacityOf, type Capacity } from './capacity.ts';
import { lentIn } from './lent.ts';
import { REASONS, type Reason } from './reason-traits.ts';
import { brokenIn, type BrokenEntry } from './recovery.ts';
import { compareWaiting, type Waiting } from './survey.ts';
import { totalsIn, type Totals } from './totals.ts';
import { unmanagedIn, type Unmanaged } from './unmanaged.ts';
import type { Wait } from './wait.ts';

/** Amounts are quantities. A parent's are the totals of its subtree. */
export interface ResourceStatus {
  readonly resource: string;
  readonly flavor?: string | undefined;
  readonly quota: string;
  readonly used: string;
  readonly borrowed: string;
  /** How much of its idle quota is in use outside its subtree. Left out if none is. */
  readonly lent?: string;
  /** The most that it could hold if nothing else ran. Left out if that is its quota. */
  readonly ceiling?: string;
  /** Set if the flavor is paused here or in an ancestor, whether or not the whole queue is. */
  readonly paused?: true;
  readonly pausedBecause?: string;
}

/** Gated members of one group that wait for one reason. */
export interface LineEntry extends Wait {
  readonly groupId?: string | undefined;
  /** From 1. */
  readonly place: number;
  readonly pods: number;
  readonly since: string;
  readonly priority: number;
}

export interface QueueStatus {
  readonly name: string;
  readonly parent?: string | undefined;
  readonly resources: ResourceStatus[];
  /** How many more did not fit in the ConfigMap. */
  readonly omittedResources?: number;
  readonly paused: boolean;
  /** The text of its own pause, or else of the nearest ancestor's. */
  readonly pausedBecause?: string;
  /** Set in a queue that only observes. */
  readonly enforce?: false;
  /** There, its own running pods that would have waited. */
  wouldWait?: { readonly reason: string; readonly pods: number }[];
  /** Its own pods, not its children's. */
  running: number;
  waiting: number;
  oldestSince?: string | undefined;
  reasons: { readonly reason: Reason; readonly pods: number }[];
  /** The head of its line. */
  line: LineEntry[];
}

/** What every user of the cluster may know. It names no pod. */
export interface Status extends Capacity {
  readonly version: 1;
  readonly policyProblem?: string | undefined;
  /** Live pods, waiting or released, that belong to no queue of the policy. */
  readonly strayPods?: number;
  /** Released pods that are charged to no queue, because none of their path is left in the policy. */
  readonly unchargedPods?: number;
  /** Set while memory is full, and some waiting pods are in no figure. */
  readonly omitsPods?: true | undefined;
  /** How many queues did not fit in the ConfigMap. */
  readonly omittedQueues?: number;
  /** The gangs that are broken. */
  readonly recovering?: BrokenEntry[];
  readonly unmanaged?: Unmanaged[];
  readonly queues: QueueStatus[];
}

function pauseText({ policy }: Queue, flavor?: string): { pausedBecause?: string } {
  const pausedBecause = pauseOf(policy, flavor)?.because;
  return pausedBecause === undefined ? {} : { pausedBecause };
}

/** In the order in which the tree's policy first names them. */
function resourcesOf(
  queue: Queue,
  totals: Totals = new Map(),
  lentBySlot?: ReadonlyMap<Slot, bigint>,
): ResourceStatus[] {
  return [...totals]
    .sort(([a], [b]) => a.id - b.id)
    .map(([slot, { quota, used }]) => {
      const { resource, flavor } = slot;
      const lent = lentBySlot?.get(slot);
      // A parent's `quota` also has what its descendants never lend, which its bounds leave out.
      const headroom = queue.ceiling(slot) - queue.bounds(slot).owns;
      return {
        resource,
        flavor,
        quota: formatQuantity(quota, resource),
        used: formatQuantity(used, resource),
        borrowed: formatQuantity(max(0n, used - quota), resource),
        ...(lent !== undefined && { lent: formatQuantity(lent, resource) }),
        ...(headroom !== 0n && { ceiling: formatQuantity(quota + headroom, resource) }),
        ...(queue.pausedFlavors.has(flavor) && { paused: true, ...pauseText(queue, flavor) }),
      };
    });
}

const LINE = { aQueue: 20, inAll: 200 };

function entryOf({ group, podSet, wait }: Waiting, index: number): LineEntry {
  const { members, sample } = podSet;
  const since = new Date(Math.min(oldestIn(podSet).queuedAt, group.since)).toISOString();
  // A refusal is in another's words, which often name the pod.
  const figures =
    wait.reason === 'ReleaseRefused' ? "the API server refused the release; the pod's Event says why" : wait.figures;
  const groupId = group.id ?? members.first?.groupId;
  return { groupId, place: index + 1, pods: members.size, since, priority: sample.priority, ...wait, figures };
}

interface LineSummary {
  readonly reasons: Map<Reason, number>;
  readonly head: Waiting[];
  oldest: number;
}

/** Each queue's waiting line, summed up one wait at a time, so that a long backlog can be taken in parts. */
export class Lines {
  readonly byQueue = new Map<string, LineSummary>();

  constructor(waits: Iterable<Waiting> = []) {
    for (const waiting of waits) this.add(waiting);
  }

  add(waiting: Waiting): void {
    const name = waiting.queue?.policy.name;
    if (name === undefined) return;
    const line = this.byQueue.get(name) ?? { reasons: new Map<Reason, number>(), head: [], oldest: Infinity };
    this.byQueue.set(name, line);
    const { head } = line;
    const { members } = waiting.podSet;
    tally(line.reasons, waiting.wait.reason, members.size);
    line.oldest = Math.min(line.oldest, oldestIn(waiting.podSet).queuedAt, waiting.group.since);
    const last = head.at(LINE.aQueue - 1);
    if (last && compareWaiting(waiting, last) >= 0) return;
    head.splice(head.findLastIndex((other) => compareWaiting(other, waiting) <= 0) + 1, 0, waiting);
    head.length = Math.min(head.length, LINE.aQueue);
  }
}

function describeLine(status: QueueStatus, { reasons, head, oldest }: LineSummary, length: number): void {
  status.reasons = REASONS.flatMap((reason) => (reasons.has(reason) ? { reason, pods: reasons.get(reason) ?? 0 } : []));
  status.oldestSince = oldest < Infinity ? new Date(oldest).toISOString() : undefined;
  const current = head.filter(({ group, podSet }) => group.podSets.includes(podSet));
  status.line = current.slice(0, length).map(entryOf);
}

/** Reasons become labels of a metric, so a stamp with any other text is not counted. */
const STAMPED_REASONS = [...REASONS, 'PinnedNode'];

function describePods(status: QueueStatus, { byQueue }: PodCounts): void {
  const { running = 0, waiting = 0, wouldWait: pods } = byQueue.get(status.name) ?? {};
  [status.running, status.waiting] = [running, waiting];
  if (status.wouldWait && pods)
    status.wouldWait = STAMPED_REASONS.flatMap((reason) =>
      pods.has(reason) ? { reason, pods: pods.get(reason) ?? 0 } : [],
    );
}

/** Each queue with its rows and no pods, from the usage as it was at the first step. */
function* queuesIn({ books }: View): Stepwise<Map<Queue | undefined, QueueStatus>> {
  const roots = [...books.queues.values()].filter(({ parent }) => !parent);
  const usages = roots.map((root) => ({ root, usage: books.treeOf(root).present.snapshot(root.subtree()) }));
  const rows = new Map<Queue, ResourceStatus[]>();
  for (const { root, usage } of usages) {
    const lent = yield* lentIn(root, usage);
    for (const [queue, totals] of yield* totalsIn(root, usage)) {
      rows.set(queue, resourcesOf(queue, totals, lent.get(queue)));
      yield;
    }
  }
  const queues = new Map<Queue | undefined, QueueStatus>();
  for (const [name, queue] of books.queues) {
    queues.set(queue, {
      name,
      parent: queue.parent?.policy.name,
      resources: rows.get(queue) ?? [],
      paused: queue.policy.paused,
      ...pauseText(queue),
      ...(!queue.policy.enforce && { enforce: false, wouldWait: [] }),
      running: 0,
      waiting: 0,
      reasons: [],
      line: [],
    });
    yield;
  }
  return queues;
}

export const statusOf = (view: View, lines?: Lines): Status => atOnce(statusInSteps(view, lines));

/** The engine may go on between two steps. */
export function* statusInSteps(view: View, { byQueue } = new Lines()): Stepwise<Status> {
  const counts = yield* countPods(view);
  const queues = yield* queuesIn(view);
  const length = Math.min(LINE.aQueue, Math.floor(LINE.inAll / byQueue.size));
  for (const status of queues.values()) {
    describePods(status, counts);
    const line = byQueue.get(status.name);
    if (line && status.waiting > 0) describeLine(status, line, length);
  }
  return {
    version: 1,
    strayPods: counts.stray,
    unchargedPods: counts.uncharged,
    queues: [...queues.values()],
    ...capacityOf(view),
    ...brokenIn(view),
    ...unmanagedIn(view),
  };
}
