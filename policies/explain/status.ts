import { tally } from '../collections.ts';
import { pauseOf } from '../config/pause.ts';
import type { View } from '../engine/view.ts';
import { countIn, oldestIn } from '../groups/pod-set.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { atOnce, type Stepwise } from '../stepwise.ts';
import { REASONS, type Reason, describeWait, inPublic } from '../published/reasons.ts';
import type { LineEntry, QueueStatus, ResourceStatus, Status, Unmanaged } from '../published/status.ts';
import { capacityOf } from './capacity.ts';
import { countPods, type PodCounts } from './counts.ts';
import { lentIn } from './lent.ts';
import type { OrderedLine, Lines } from './lines.ts';
import type { Waiting } from './survey.ts';
import { totalsIn, type Totals } from './totals.ts';
import { budgetsOf, calendarOf } from './calendar.ts';
import { places } from '../config/policy.ts';
import { unitOf } from '../nodes/records.ts';

/** It keeps the status small, whatever the policy limits. */
const MOST_ROWS = 64;

/** A row for each resource that a queue limits. Only `placement` makes podgate watch those pods. */
function unmanagedIn({ policy, cache }: View): { unmanaged?: Unmanaged[] } {
  const { known, unmanaged } = cache.room.nodes;
  if (!policy || !known || !places(policy)) return {};
  const limited = new Set<string>();
  for (const queue of cache.queues.values()) {
    for (const { resource } of queue.parent ? [] : queue.named.keys()) limited.add(resource);
    for (const resource of queue.policy.users.limit.keys()) limited.add(resource);
  }
  return {
    unmanaged: [...limited].slice(0, MOST_ROWS).map((resource) => ({
      resource,
      held: formatQuantity((unmanaged.get(resource) ?? 0n) * unitOf(resource), resource),
    })),
  };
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

const sinceOf = ({ group, parts }: Waiting): number =>
  parts.reduce((since, { podSet }) => Math.min(since, oldestIn(podSet).queuedAt), group.since);

/** One for each reason that the group's members wait for. */
function entriesOf(waiting: Waiting, place: number): LineEntry[] {
  const { group, parts } = waiting;
  const since = new Date(sinceOf(waiting)).toISOString();
  const entries = new Map<string, LineEntry>();
  for (const { podSet, wait } of parts) {
    // It may have left the line since the survey.
    if (!wait || !group.podSets.includes(podSet)) continue;
    const { members, sample } = podSet;
    const groupId = group.id ?? members.first?.groupId;
    const said = inPublic(wait);
    const pods = countIn(podSet) + (entries.get(describeWait(said))?.pods ?? 0);
    entries.set(describeWait(said), { groupId, place, pods, since, priority: sample.priority, ...said });
  }
  return [...entries.values()];
}

function* describeLine(status: QueueStatus, { inLine, aside }: OrderedLine, length: number): Stepwise<void> {
  const reasons = new Map<Reason, number>();
  let oldest = Infinity;
  let place = 0;
  for (const waiting of inLine.concat(aside)) {
    if (!waiting.parts.some(({ wait }) => wait)) continue;
    for (const { podSet, wait } of waiting.parts) if (wait) tally(reasons, wait.reason, countIn(podSet));
    oldest = Math.min(oldest, sinceOf(waiting));
    const entries = status.line.length < length ? entriesOf(waiting, place + 1) : [];
    if (entries.length > 0) {
      status.line = [...status.line, ...entries].slice(0, length);
      place = place + 1;
    }
    yield;
  }
  status.reasons = REASONS.flatMap((reason) => (reasons.has(reason) ? { reason, pods: reasons.get(reason) ?? 0 } : []));
  status.oldestSince = oldest < Infinity ? new Date(oldest).toISOString() : undefined;
}

/** Reasons become labels of a metric, so a stamp with any other text is not counted. */
const STAMPED_REASONS = [...REASONS, 'PinnedNode'];

function describePods(status: QueueStatus, { byQueue }: PodCounts): void {
  const { running = 0, waiting = 0, wouldWait: pods, unbound, onDownNodes, parked } = byQueue.get(status.name) ?? {};
  status.running = running;
  status.waiting = waiting;
  if (parked?.size) status.parked = parked.size;
  if (unbound) status.unbound = unbound;
  if (onDownNodes) status.onDownNodes = onDownNodes;
  if (status.wouldWait && pods)
    status.wouldWait = STAMPED_REASONS.flatMap((reason) =>
      pods.has(reason) ? { reason, pods: pods.get(reason) ?? 0 } : [],
    );
}

/** Each queue with its rows and no pods, from the usage as it was at the first step. */
function* queuesIn(view: View): Stepwise<Map<Queue | undefined, QueueStatus>> {
  const roots = [...view.queues.values()].filter(({ parent }) => !parent);
  const usages = roots.map((root) => ({ root, usage: view.usageOf(root) }));
  const rows = new Map<Queue, ResourceStatus[]>();
  for (const { root, usage } of usages) {
    const lent = yield* lentIn(root, usage);
    for (const [queue, totals] of yield* totalsIn(root, usage)) {
      rows.set(queue, resourcesOf(queue, totals, lent.get(queue)));
      yield;
    }
  }
  const queues = new Map<Queue | undefined, QueueStatus>();
  for (const [name, queue] of view.queues) {
    queues.set(queue, {
      name,
      parent: queue.parent?.policy.name,
      resources: rows.get(queue) ?? [],
      paused: queue.policy.paused,
      ...pauseText(queue),
      ...(!queue.policy.enforce && { enforce: false, wouldWait: [] }),
      ...budgetsOf(name, view),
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
export function* statusInSteps(view: View, lines: Lines = new Map()): Stepwise<Status> {
  const counts = yield* countPods(view);
  const queues = yield* queuesIn(view);
  const length = Math.min(LINE.aQueue, Math.floor(LINE.inAll / (lines.size - Number(lines.has(undefined)))));
  for (const [queue, status] of queues) {
    describePods(status, counts);
    const line = lines.get(queue);
    if (line && status.waiting > 0) yield* describeLine(status, line, length);
  }
  return {
    version: 1,
    strayPods: counts.stray,
    unchargedPods: counts.uncharged,
    queues: [...queues.values()],
    ...capacityOf(view),
    ...unmanagedIn(view),
    ...calendarOf(view),
  };
}
