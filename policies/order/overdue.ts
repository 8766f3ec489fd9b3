import { ensure } from '../collections.ts';
import { allOf, max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { compareAges, isOwed, isRollout, type Candidate } from './candidate.ts';
import { compareRanks } from './fairness.ts';
import { isWithin, type Bucket, type Query, type Vector } from './line.ts';
import { oncePerState, type State } from './state.ts';
import { Outlook } from './timeline.ts';

// Which overdue groups other work must wait for. Holding work back for one that would still not fit would be in vain.

/** What each parent's children borrow between them. */
const borrowedBelow = oncePerState(() => new Map<Queue, Map<Slot, bigint>>());

/** What would be available to a queue if its rivals stopped borrowing, and with `alone` if its own work ended too. */
function attainable(queue: Queue, slot: Slot, state: State, alone: boolean): bigint {
  const [all, after] = [state.afterOwners(), state.afterOwners(queue).overlay()];
  if (alone) after.charge(queue, slot, -after.used(queue, slot));
  for (const node of queue.lineage) {
    const parent = node.lender(slot);
    if (!parent) break;
    const sums = ensure(borrowedBelow(state), parent, () => new Map<Slot, bigint>());
    const borrowed = ensure(sums, slot, () =>
      parent.children.reduce((sum, child) => sum + all.borrowed(child, slot), 0n),
    );
    after.charge(parent, slot, all.borrowed(node, slot) - borrowed);
  }
  return after.available(queue, slot);
}

/** What stays while it waits: its group's running members, and a rollout's old pods. */
const staying = ({ group, queue, charged }: Candidate, slot: Slot, { ledger }: State): bigint =>
  (charged.get(slot) ?? 0n) + (ledger.lines.get(queue)?.rollouts.oldCharge(group, slot) ?? 0n);

/** Whether its queue's own quota would hold it, once that queue's other work had ended. */
export const isWithinOwn = (candidate: Candidate, state: State): boolean =>
  allOf(
    candidate.rise,
    (slot, amount) => amount + staying(candidate, slot, state) <= candidate.queue.bounds(slot).owns,
  );

/**
 * The first of a bucket that is overdue, and would fit once its queue's other work and its rivals' borrowing had ended.
 * Work that its user's limit keeps back counts only if `asker` is that user's too.
 */
export function firstOverdue(
  bucket: Bucket,
  state: State,
  query: Omit<Query, 'room'>,
  asker?: Candidate,
): Candidate | undefined {
  const { sample, slots } = bucket;
  if (!sample.overdue) return undefined;
  const { queue } = sample;
  const { before, mayHave } = query;
  const accept = (one: Candidate): boolean =>
    query.accept?.(one) !== false && !state.ledger.room.isBlockedByServices(one);
  const allowed = (room: Vector): Vector =>
    queue.policy.users.limit.size === 0
      ? room
      : slots.map((slot, i) =>
          slot.user === undefined || asker?.rise.has(slot) ? (room[i] ?? 0n) : state.usage.unused(queue, slot),
        );
  const first = bucket.first({ room: allowed(bucket.most), before, mayHave, accept });
  if (!first || isWithinOwn(first, state)) return first;
  const room = slots.map(
    (slot) => max(queue.bounds(slot).owns, attainable(queue, slot, state, true)) + state.surgeOf(sample, slot),
  );
  const fits = (one: Candidate): boolean =>
    isWithin(
      slots.map((slot, i) => (one.amounts[i] ?? 0n) + staying(one, slot, state)),
      room,
    );
  return bucket.first({ room: allowed(room), before, mayHave, accept: (one) => fits(one) && accept(one) });
}

/** For each slot, the overdue group that needs to borrow and whose queue ranks first, and how much is kept for it. */
export const turnsIn = oncePerState((state) => {
  const turns = new Map<Slot, { candidate: Candidate; kept: bigint }>();
  const heads = [...state.ledger.lines.keys()].flatMap((queue) => {
    const buckets = state.bucketsOf(queue).filter(({ sample }) => !isRollout(sample));
    return (
      buckets.reduce<Candidate | undefined>(
        (first, bucket) => firstOverdue(bucket, state, { before: first }) ?? first,
        undefined,
      ) ?? []
    );
  });
  heads.sort((a, b) => compareRanks(a.queue, b.queue, state.fairness) || compareAges(a, b));
  for (const candidate of heads) {
    const { queue, rise } = candidate;
    if (
      allOf(rise, (slot) => turns.has(slot)) ||
      allOf(rise, (slot, amount) => amount <= state.usage.unused(queue, slot))
    )
      continue;
    // While its own queue's work is in its way, holding others back would only leave quota idle.
    if (!allOf(rise, (slot, amount) => amount <= attainable(queue, slot, state, false))) continue;
    for (const [slot, amount] of rise) {
      ensure(turns, slot, () => ({ candidate, kept: min(amount, max(0n, state.usage.available(queue, slot))) }));
    }
  }
  return turns;
});

const outlooks = oncePerState(() => new Map<string, Outlook>());

/**
 * The longest run limit that ends before quota could let an overdue group start: this one, or one like it that takes
 * these amounts. Work with such a limit cannot delay it.
 */
export function quotaWindow(overdue: Candidate, state: State, amounts = overdue.amounts): number {
  const { queue, rise, kind } = overdue;
  const { planned, timeline } = state.ledger;
  if (!state.isPresent || isOwed(overdue) || queue.policy.backfillFor === 0) return 0;
  const key = [queue.path, kind, ...[...rise.keys()].map(({ id }) => id)].join();
  const outlook = ensure(outlooks(state), key, () => new Outlook(overdue, planned, timeline));
  return Math.min(outlook.fitsAt(amounts) - timeline.now, Number.MAX_SAFE_INTEGER);
}

/** The same, also counting the wait for its reserved nodes. */
export function windowBefore(overdue: Candidate, state: State): number {
  const { room } = state.ledger;
  const hold = state.isPresent ? room.holds.get(overdue.queue) : undefined;
  return Math.max(quotaWindow(overdue, state), hold?.candidate.group === overdue.group ? room.windowOf(hold) : 0);
}
