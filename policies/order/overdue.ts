import { ensure } from '../collections.ts';
import { allOf, max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import { compareAges, compareCandidates, goesFirst, isRollout, sameMembers, type Candidate } from './candidate.ts';
import type { Bucket } from './line.ts';
import { firstWithin, isAtUserLimit, wantedBy } from './own-quota.ts';
import { oncePerState, type State } from './state.ts';

// Which overdue groups have a reservation. It follows from the lines, so any replica works out the same.
//
// 1. A group reserves only what it would fit once its queue's work and its rivals' borrowing had ended, but for services.
// 2. In each queue, the first such group that takes a set of resources has the reservation of those.
// 3. In a tree, a reservation within its queue's own quota is not lent. Of those that must borrow a slot, the one whose
//    queue ranks first has its turn.
// 4. Nothing is kept from lending for work that waits behind a reservation. So no wait leads back to itself.

/** Unused quota, by the queue that owns it, counted as if that queue had taken it. */
class Kept {
  readonly all: Usage;

  constructor(
    readonly byQueue: ReadonlyMap<Queue, Cost>,
    usage: Usage,
  ) {
    this.all = [...byQueue].reduce((sum, [queue, cost]) => sum.add(queue, cost), usage.overlay());
  }

  /** The usage that one queue faces. What it keeps itself is not in its way. */
  facing(queue: Queue): Usage {
    const own = this.byQueue.get(queue);
    return own ? this.all.overlay().add(queue, own, -1) : this.all;
  }
}

/** What each queue's work wants, whichever groups have a reservation. It decides which do. */
const wanted = oncePerState((state) => {
  const byQueue = new Map<Queue, Cost>();
  for (const [queue, line] of state.tree.lines) {
    const cost = (line.wanted[state.when] ??= wantedBy(queue, state));
    if (cost.size > 0) byQueue.set(queue, cost);
  }
  return new Kept(byQueue, state.usage);
});

/** What each parent's children borrow between them, for work that will end. */
const borrowedBelow = oncePerState(() => new Map<Queue, Map<Slot, bigint>>());

/** What would be available to a queue if its rivals stopped borrowing, and with `alone` if its own work ended too. */
function attainable(queue: Queue, slot: Slot, state: State, alone: boolean): bigint {
  const { all } = wanted(state);
  const after = wanted(state).facing(queue).overlay();
  const returnedBy = (node: Queue): bigint =>
    max(0n, all.borrowed(node, slot) - state.tree.services.usage.borrowed(node, slot));
  if (alone) after.charge(queue, slot, -after.used(queue, slot));
  for (const node of queue.lineage) {
    const parent = node.lender(slot);
    if (!parent) break;
    const sums = ensure(borrowedBelow(state), parent, () => new Map<Slot, bigint>());
    const returned = ensure(sums, slot, () => parent.children.reduce((sum, child) => sum + returnedBy(child), 0n));
    after.charge(parent, slot, returnedBy(node) - returned);
  }
  return after.available(queue, slot);
}

function firstThatCouldFit(bucket: Bucket, state: State): Candidate | undefined {
  const { head } = bucket;
  if (!head.overdue) return undefined;
  const owned = (slot: Slot): bigint => head.queue.bounds(slot).owns;
  if (firstWithin(bucket, state, owned) === head) return head;
  const mostOf = (slot: Slot): bigint =>
    max(owned(slot), attainable(head.queue, slot, state, true)) + state.surgeOf(head, slot);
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

/**
 * What is not lent: what each queue's work wants, but for work that waits behind a reservation of its queue. That could
 * not use it, and two queues could each keep what the other's reservation waits for.
 */
const notLent = oncePerState((state) => {
  const byQueue = new Map(wanted(state.base).byQueue);
  for (const queue of byQueue.keys()) {
    const { owners } = reservedIn(queue, state);
    if (owners.length > 0) byQueue.set(queue, wantedBy(queue, state.base, owners));
  }
  return new Kept(byQueue, state.usage);
});

/** The usage if every queue but this one had taken what it does not lend. */
export const afterOwners = (state: State, except: Queue): Usage => notLent(state).facing(except);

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
