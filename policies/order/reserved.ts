import { max, min } from '../pods/amounts.ts';
import type { Slot } from '../quota/slots.ts';
import { goesFirst, isBehind, isReserving, type Candidate } from './candidate.ts';
import { anyChange, shortfallsOf, type Blocked, type Constraint, type Shortfall } from './constraint.ts';
import { afterOwners, reservedIn, turnFacing } from './overdue.ts';
import { isWithinOwn } from './own-quota.ts';
import { oncePerState, sideOf, type State } from './state.ts';
import { fitsAt } from './timeline.ts';

// The constraints that subtract what is kept for other work.

const gaps = oncePerState(() => new Map<Candidate, number>());

/** The longest run limit that ends before an overdue group could start. Work with such a limit cannot delay it. */
export function gapBeforeStart(owner: Candidate, state: State): number {
  const { queue, group } = owner;
  const { planned, timeline, room } = state.tree;
  if (state.when === 'planned' || goesFirst(owner) || queue.policy.backfillFor === 0) return 0;
  const forQuota = gaps(state).get(owner) ?? fitsAt(owner, planned, timeline);
  gaps(state).set(owner, forQuota);
  const onNodes = room.reserved.get(queue);
  const forRoom = onNodes?.owner.group === group ? room.gapBefore(onNodes) : 0;
  return Math.max(Math.min(forQuota - timeline.now, Number.MAX_SAFE_INTEGER), forRoom);
}

/** The refusal, if the candidate would take more than `leftOf` gives and still run when the owner could start. */
function givingWay(
  candidate: Candidate,
  owner: Candidate,
  state: State,
  leftOf: (slot: Slot) => bigint | undefined,
): Blocked | undefined {
  const shortfalls = shortfallsOf(candidate, leftOf);
  if (shortfalls.length === 0 || (candidate.limit < Infinity && candidate.limit <= gapBeforeStart(owner, state)))
    return undefined;
  // Another queue's work can put a group that must borrow out of reach, or cease to want what that queue did not lend.
  const lacksQuota = ({ slot, left }: Shortfall): boolean =>
    left + (owner.rise.get(slot) ?? 0n) === state.quotaFor(candidate, slot);
  const isLocal = owner.queue === candidate.queue && isWithinOwn(owner, state) && shortfalls.every(lacksQuota);
  const topics = isLocal ? shortfalls.map(({ slot }) => slot) : anyChange(state);
  return { cause: 'reserved', shortfalls, blocker: owner, wakeOn: [...topics, state.tree.services] };
}

/** What a preemptor or a group that was cut short borrows was settled when it got that. */
const borrows = (candidate: Candidate, slot: Slot, { usage }: State): boolean =>
  !isReserving(candidate) &&
  candidate.kind !== 'cutShort' &&
  candidate.queue.lender(slot) !== undefined &&
  (candidate.rise.get(slot) ?? 0n) > usage.unused(candidate.queue, slot);

/** The most of a slot that the candidate's queue could take: its own quota, or what the other owners would lend. */
function leftByOwners(candidate: Candidate, slot: Slot, state: State): bigint {
  const { queue } = candidate;
  const own = queue.bounds(slot).owns - state.usage.used(queue, slot);
  return max(own, afterOwners(state, queue).available(queue, slot)) + state.surgeOf(candidate, slot);
}

/** What is left beside a reservation of the same queue, of the quota that is free and that the queue owns or would be lent. */
function leftBeside(owner: Candidate, candidate: Candidate, slot: Slot, state: State): bigint {
  const { queue, rise } = candidate;
  const reserved = owner.rise.get(slot) ?? 0n;
  const free = state.quotaFor(candidate, slot);
  const areWithinOwn = !queue.lender(slot) || reserved + (rise.get(slot) ?? 0n) <= state.usage.unused(queue, slot);
  return (areWithinOwn ? free : min(free, leftByOwners(candidate, slot, state))) - reserved;
}

/**
 * New work may pass a reservation of its queue only if it leaves enough of everything that both take. Looking only at
 * what the owner lacks would not do: two streams could keep it short of one thing and another in turn.
 */
export const reservedInQueue: Constraint = (candidate, state, fit) => {
  const { bySlot } = reservedIn(candidate.queue, state);
  if (bySlot.size === 0) return fit;
  for (const owner of new Set([...candidate.rise.keys()].flatMap((slot) => bySlot.get(slot) ?? []))) {
    if (!isBehind(candidate, owner)) continue;
    const refusal = givingWay(candidate, owner, state, (slot) =>
      bySlot.get(slot)?.includes(owner) ? leftBeside(owner, candidate, slot, state) : undefined,
    );
    if (refusal) return refusal;
  }
  return fit;
};

/** Nothing is lent that its owner's waiting work could use now, or has reserved. */
export const ownerFirst: Constraint = (candidate, state, fit) => {
  const shortfalls = shortfallsOf(candidate, (slot) =>
    borrows(candidate, slot, state) ? leftByOwners(candidate, slot, state) : undefined,
  );
  return shortfalls.length === 0 ? fit : { cause: 'owner', shortfalls, wakeOn: anyChange(state) };
};

/** A borrower leaves what has come free for the reservation whose turn it is, unless its own queue ranks before that. */
export const reservedInTree: Constraint = (candidate, state, fit) => {
  const { queue, kind, rise } = candidate;
  const { usage } = state;
  const borrowed = kind === 'surge' ? [] : [...rise.keys()].filter((slot) => borrows(candidate, slot, state));
  for (const owner of new Set(borrowed.flatMap((slot) => turnFacing(candidate, slot, state)?.owner ?? []))) {
    if (state.compareRanks(queue, owner.queue) < 0) continue;
    const refusal = givingWay(candidate, owner, state, (slot) => {
      const turn = turnFacing(candidate, slot, state);
      if (turn?.owner !== owner || !borrowed.includes(slot)) return undefined;
      // What other owners do not lend is no part of what is kept. What the owner's own queue does not lend is.
      const after = afterOwners(state, queue).overlay();
      const notLent = after.used(owner.queue, slot) - usage.used(owner.queue, slot);
      after.charge(owner.queue, slot, max(0n, turn.kept - notLent));
      const own = max(usage.unused(queue, slot), usage.unused(sideOf(queue, owner.queue), slot));
      return max(own, after.available(queue, slot));
    });
    if (refusal) return refusal;
  }
  return fit;
};
