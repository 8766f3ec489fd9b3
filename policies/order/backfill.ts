import { isOwed, isRollout, sameMembers, type Candidate } from './candidate.ts';
import { anyChange, type Constraint } from './constraint.ts';
import type { Vector } from './line.ts';
import { firstOverdue, isWithinOwn, quotaWindow, windowBefore } from './overdue.ts';

/**
 * New work may pass an overdue group of its queue only if it leaves enough for that group of everything that both take.
 * Looking only at what the group lacks would not do: two streams could keep it short of one thing and another in turn.
 * Work whose run limit ends before that group could start anyway may pass as well.
 */
export const backfill: Constraint = (candidate, state, fit) => {
  const { queue, rise, priority, limit } = candidate;
  if (candidate.kind !== 'new' || isOwed(candidate)) return fit;
  for (const bucket of state.bucketsOf(queue)) {
    if (!bucket.sample.overdue || bucket.head === candidate) continue;
    const room = bucket.slots.map((slot) => (rise.has(slot) ? state.roomFor(candidate, slot) : undefined));
    const left = bucket.slots.map((slot, i) => room[i] !== undefined && room[i] - (rise.get(slot) ?? 0n));
    const exceeds = (amount: bigint, i: number): boolean =>
      typeof left[i] === 'bigint' && amount > 0n && amount > left[i];
    // A rollout is ahead in line only to get its old pods' quota, which gives it no hold on higher priority.
    const holds = (other: Candidate): boolean =>
      !sameMembers(other, candidate) &&
      (!isRollout(other) || other.priority >= priority) &&
      (limit === Infinity || limit > windowBefore(other, state));
    const mayHave = (least: Vector, most: Vector): boolean =>
      most.some(exceeds) && (limit === Infinity || limit > quotaWindow(bucket.sample, state, least));
    const blocker = firstOverdue(bucket, state, { before: candidate, mayHave, accept: holds }, candidate);
    if (!blocker) continue;
    const shortfalls = bucket.slots
      .map((slot, i) => ({ slot, room: (room[i] ?? 0n) - (blocker.amounts[i] ?? 0n) }))
      .filter((_, i) => exceeds(blocker.amounts[i] ?? 0n, i));
    // A service, or another queue's work if it needs to borrow, can put that group out of reach. Then it holds up nobody.
    const own = [...shortfalls.map(({ slot }) => slot), ...(blocker.shape ? [state.ledger.lines] : [])];
    const wakeOn = isWithinOwn(blocker, state) ? own : anyChange(state);
    return { cause: 'backfill', shortfalls, blocker, wakeOn };
  }
  return fit;
};
