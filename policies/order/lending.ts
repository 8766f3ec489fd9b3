import { max } from '../pods/amounts.ts';
import type { Slot } from '../quota/slots.ts';
import { isClaim, type Candidate } from './candidate.ts';
import { cap, isBlocked, type Constraint } from './constraint.ts';
import { compareRanks, sideOf } from './fairness.ts';
import { turnsIn, windowBefore } from './overdue.ts';
import type { State } from './state.ts';

/** What a claim or a group that was cut short borrows was settled when it got that. */
const borrows = (candidate: Candidate, slot: Slot, { usage }: State): boolean =>
  !isClaim(candidate) &&
  candidate.kind !== 'cutShort' &&
  candidate.queue.lender(slot) !== undefined &&
  (candidate.rise.get(slot) ?? 0n) > usage.unused(candidate.queue, slot);

/** Nothing is lent that its owner's waiting work could use now, wherever in its line that work is. */
export const ownerFirst = cap('owner', (candidate, slot, state) => {
  if (!borrows(candidate, slot, state)) return undefined;
  const { queue } = candidate;
  const own = queue.bounds(slot).owns - state.usage.used(queue, slot);
  return max(own, state.afterOwners(queue).available(queue, slot)) + state.surgeOf(candidate, slot);
});

const leavesWhatIsKept = cap('turn', (candidate, slot, state) => {
  const { queue, kind, limit } = candidate;
  const turn = kind !== 'surge' && borrows(candidate, slot, state) ? turnsIn(state.base).get(slot) : undefined;
  const other = turn?.candidate.queue ?? queue;
  if (!turn || other === queue || compareRanks(queue, other, state.fairness) < 0) return undefined;
  if (limit < Infinity && limit <= windowBefore(turn.candidate, state)) return undefined;
  const after = state.usage.overlay();
  after.charge(other, slot, turn.kept);
  const own = max(state.usage.unused(queue, slot), state.usage.unused(sideOf(queue, other), slot));
  return max(own, after.available(queue, slot));
});

/** Once an overdue group's queue ranks first among the borrowers, what comes free is kept for that group. */
export const overdueFirst: Constraint = (candidate, state, fit) => {
  const verdict = leavesWhatIsKept(candidate, state, fit);
  if (!isBlocked(verdict)) return verdict;
  const keptFor = verdict.shortfalls.map(({ slot }) => turnsIn(state.base).get(slot)?.candidate);
  return {
    ...verdict,
    blocker: keptFor[0],
    shortfalls: verdict.shortfalls.filter((_, i) => keptFor[i] === keptFor[0]),
  };
};
