import { ensure } from '../collections.ts';
import { allOf, max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import { compareAges, compareCandidates, goesFirst, isRollout, type Candidate, sameMembers } from './candidate.ts';
import type { Bucket } from './line.ts';
import { oncePerState, type State } from './state.ts';

// Which overdue groups have a reservation. It follows from the lines, so any replica works out the same.
//
// 1. A group reserves only what it would fit once all that can end has ended, and its rivals have stopped borrowing.
// 2. In each queue, the first such group that takes a set of resources has the reservation of those.
// 3. In a tree, a reservation within its queue's own quota is not lent. Of those that must borrow a slot, the one whose
//    queue ranks first has its turn.

/** What stays in its queue while it waits: services, its group's running members, and a rollout's old pods. */
function staying(candidate: Candidate, slot: Slot, { tree }: State): bigint {
  const { group, queue, charged } = candidate;
  const own = (charged.get(slot) ?? 0n) + (tree.lines.get(queue)?.rollouts.oldCharge(group, slot) ?? 0n);
  return max(own, tree.services.used(candidate, slot));
}

/** Whether its queue's own quota would hold it, once that queue's other work had ended. */
export const isWithinOwn = (candidate: Candidate, state: State): boolean =>
  allOf(
    candidate.rise,
    (slot, amount) => amount + staying(candidate, slot, state) <= candidate.queue.bounds(slot).owns,
  );

/** The first of a bucket that would fit, if its queue could have `mostOf` each slot. */
function firstWithin(bucket: Bucket, state: State, mostOf: (slot: Slot) => bigint): Candidate | undefined {
  const { head, slots } = bucket;
  const { services } = state.tree;
  const limits = new Map(slots.map((slot) => [slot, mostOf(slot)]));
  const leftFor = (one: Candidate, slot: Slot, stays: bigint): bigint =>
    min((limits.get(slot) ?? 0n) - stays, services.available(one, slot));
  return bucket.first({
    // The head may evict all that any other may.
    most: slots.map((slot) => leftFor(head, slot, services.used(head, slot))),
    accept: (one) => allOf(one.rise, (slot, amount) => amount <= leftFor(one, slot, staying(one, slot, state))),
    hasRoom: services.leaveRoom,
  });
}

const firstWithinOwn = (bucket: Bucket, state: State): Candidate | undefined =>
  firstWithin(bucket, state, (slot) => bucket.sample.queue.bounds(slot).owns);

const isAtUserLimit = ({ queue, rise }: Candidate, { usage }: State): boolean =>
  !allOf(rise, (slot, amount) => slot.user === undefined || amount <= usage.unused(queue, slot));

/** What a queue does not lend of its own unused quota: what its work could take now, and what is reserved. */
function notLentBy(queue: Queue, state: State): Cost {
  const kept = new Map<Slot, bigint>();
  for (const bucket of state.bucketsOf(queue)) {
    const most = bucket.slots.map((slot) => state.usage.unused(queue, slot));
    if (most.every((amount) => amount === 0n)) continue;
    const fitsNow = bucket.first({ most, hasRoom: state.tree.services.leaveRoom });
    const owner = !fitsNow && bucket.sample.overdue ? firstWithinOwn(bucket, state) : undefined;
    const wanted = fitsNow ? state.tree.lines.get(queue)?.demand : owner && !isAtUserLimit(owner, state) && owner.rise;
    for (const [i, slot] of wanted ? bucket.slots.entries() : []) {
      const amount = min((wanted && wanted.get(slot)) || 0n, most[i] ?? 0n);
      if (amount > (kept.get(slot) ?? 0n)) kept.set(slot, amount);
    }
  }
  return kept;
}

const notLent = oncePerState((state) => {
  const byQueue = new Map<Queue, Cost>();
  for (const [queue, line] of state.tree.lines) {
    const kept = (line.notLent[state.when] ??= notLentBy(queue, state));
    if (kept.size > 0) byQueue.set(queue, kept);
  }
  return byQueue;
});

const withAllOwners = oncePerState((state) =>
  [...notLent(state.base)].reduce((usage, [queue, cost]) => usage.add(queue, cost), state.usage.overlay()),
);

/** The usage if every queue but this one had taken what it does not lend. */
export function afterOwners(state: State, except: Queue): Usage {
  const own = notLent(state.base).get(except);
  return own ? withAllOwners(state).overlay().add(except, own, -1) : withAllOwners(state);
}

/** Whether it would have enough of a slot once its own queue's work had ended, whatever other queues hold now. */
export function waitsOnlyForOwnQueue(owner: Candidate, slot: Slot, state: State): boolean {
  const { queue, rise } = owner;
  const after = afterOwners(state, queue).overlay();
  after.charge(queue, slot, min(0n, staying(owner, slot, state) - after.used(queue, slot)));
  return (rise.get(slot) ?? 0n) <= max(after.unused(queue, slot), after.available(queue, slot));
}

/** What each parent's children borrow between them. */
const borrowedBelow = oncePerState(() => new Map<Queue, Map<Slot, bigint>>());

/** What would be available to a queue if its rivals stopped borrowing, and with `alone` if its own work ended too. */
function attainable(queue: Queue, slot: Slot, state: State, alone: boolean): bigint {
  const all = withAllOwners(state);
  const after = afterOwners(state, queue).overlay();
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

function firstThatCouldFit(bucket: Bucket, state: State): Candidate | undefined {
  const { head } = bucket;
  if (!head.overdue) return undefined;
  if (firstWithinOwn(bucket, state) === head) return head;
  const mostOf = (slot: Slot): bigint =>
    max(head.queue.bounds(slot).owns, attainable(head.queue, slot, state, true)) + state.surgeOf(head, slot);
  return firstWithin(bucket, state, mostOf);
}

/** A queue's overdue groups that have a reservation, each in the order of its line. */
export interface Reserved {
  readonly owners: readonly Candidate[];
  /** A group that waits for its user's limit, or behind another's reservation, is here under its user's slots alone. */
  readonly bySlot: ReadonlyMap<Slot, readonly Candidate[]>;
}

function findReserved(queue: Queue, state: State): Reserved {
  const owners = new Map<string, Candidate>();
  const bySlot = new Map<Slot, Candidate[]>();
  const firsts = state.bucketsOf(queue).flatMap((bucket) => firstThatCouldFit(bucket, state) ?? []);
  for (const first of firsts.sort(compareCandidates)) {
    const shared = [...first.rise.keys()].flatMap(({ id, user }) => (user === undefined ? id : []));
    // These are first in line whatever their priority, and must not take the place of the group that is next.
    const key = `${shared.join()} ${isRollout(first)} ${goesFirst(first)}`;
    const isOwner = !owners.has(key) && !isAtUserLimit(first, state);
    if (isOwner) owners.set(key, first);
    for (const [slot, amount] of first.rise)
      if (amount > 0n && (isOwner || slot.user !== undefined)) ensure(bySlot, slot, () => []).push(first);
  }
  return { owners: [...owners.values()], bySlot };
}

const reserved = oncePerState(() => new Map<Queue, Reserved>());

const NOTHING_RESERVED: Reserved = { owners: [], bySlot: new Map() };

export function reservedIn(queue: Queue, { base }: State): Reserved {
  if (!base.tree.lines.get(queue)?.overdue) return NOTHING_RESERVED;
  return ensure(reserved(base), queue, () => findReserved(queue, base));
}

/** A reservation that must borrow a slot, and how much is free for it so far. */
interface TurnToBorrow {
  readonly owner: Candidate;
  readonly kept: bigint;
}

/** For each slot, the reservation that has its turn and the one that is next. They are of different queues. */
const turnsIn = oncePerState((state) => {
  const turns = new Map<Slot, TurnToBorrow[]>();
  const heads = [...state.tree.lines.keys()].flatMap(
    (queue) => reservedIn(queue, state).owners.find((owner) => !isRollout(owner)) ?? [],
  );
  for (const owner of heads.sort((a, b) => state.compareRanks(a.queue, b.queue) || compareAges(a, b))) {
    const { queue, rise } = owner;
    if (allOf(rise, (slot) => (turns.get(slot)?.length ?? 0) >= 2)) continue;
    if (allOf(rise, (slot, amount) => amount <= state.usage.unused(queue, slot))) continue;
    // While its own queue's work is in its way, holding others back would only leave quota idle.
    if (!allOf(rise, (slot, amount) => amount <= attainable(queue, slot, state, false))) continue;
    for (const [slot, amount] of rise)
      ensure(turns, slot, () => []).push({ owner, kept: min(amount, max(0n, state.usage.available(queue, slot))) });
  }
  return turns;
});

/** The turn that a borrower must respect. A turn is its owner's alone, so work behind the owner respects the next one. */
export function turnFacing(candidate: Candidate, slot: Slot, { base }: State): TurnToBorrow | undefined {
  const [first, next] = turnsIn(base).get(slot) ?? [];
  if (first?.owner.queue !== candidate.queue) return first;
  return compareCandidates(first.owner, candidate) < 0 && !sameMembers(first.owner, candidate) ? next : undefined;
}
