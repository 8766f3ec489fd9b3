import { firstBy } from '../collections.ts';
import { allOf, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { compareAges, isOwed, sameMembers, type Candidate } from './candidate.ts';
import { check } from './check.ts';
import { anyChange, isBlocked, type Blocked, type Constraint, type Fit, type Topic } from './constraint.ts';
import { compareRanks } from './fairness.ts';
import { roomOnNodes } from './limits.ts';
import type { Bucket, Query, Vector } from './line.ts';
import { windowBefore } from './overdue.ts';
import type { State } from './state.ts';

export interface Admitted extends Fit {
  readonly candidate: Candidate;
}

export function isWithinQuota(
  { queue, rise }: Candidate,
  { usage }: State,
  counts = (slot: Slot): unknown => slot,
): boolean {
  return allOf(rise, (slot, amount) => !counts(slot) || amount <= usage.unused(queue, slot));
}

/** What a refusal leaves for the later candidates of a bucket. */
export function narrowed(room: Vector, { slots }: Bucket, { shortfalls }: Blocked): Vector | undefined {
  if (shortfalls.length === 0) return undefined;
  const left = [...room];
  for (const { slot, room } of shortfalls) {
    const i = slots.indexOf(slot);
    left[i] = min(left[i] ?? room, room);
  }
  return left;
}

/** The first candidate of these buckets that passes the constraints, or else what they wait for. */
export function firstToPass(
  buckets: readonly Bucket[],
  state: State,
  { constraints, hasRoom }: { constraints?: readonly Constraint[] } & Pick<Query, 'hasRoom'>,
): Admitted | Topic[] {
  const wakeOn: Topic[] = hasRoom ? ['nodes'] : [];
  let best: Admitted | undefined;
  for (const bucket of buckets) {
    // Each refusal leaves smaller work to try, and one that gives way to overdue work also shorter work.
    const left: { room: Vector; longest?: number }[] = [{ room: bucket.most }];
    for (const { room, longest } of left) {
      const candidate = bucket.first({ room, longest, before: best?.candidate, hasRoom });
      if (!candidate) continue;
      const verdict = check(candidate, state, constraints);
      if (!isBlocked(verdict)) {
        best = { candidate, ...verdict };
        continue;
      }
      wakeOn.push(...verdict.wakeOn);
      const smaller = narrowed(room, bucket, verdict);
      if (smaller) left.push({ room: smaller, longest });
      if (!verdict.blocker || bucket.shortest === Infinity) continue;
      wakeOn.push(...anyChange(state));
      const window = windowBefore(verdict.blocker, state);
      if (window < candidate.limit) left.push({ room, longest: window });
    }
  }
  return best ?? wakeOn;
}

/** The first of a queue's line that may go, or else what the queue waits for. */
export function headOf(queue: Queue, state: State): Admitted | Topic[] {
  // A lack of room says nothing of other sizes, so the search itself passes over such candidates.
  const hasRoom = (one: Candidate): boolean => !isBlocked(check(one, state, [roomOnNodes]));
  return firstToPass(state.bucketsOf(queue), state, { hasRoom: queue.policy.placement ? hasRoom : undefined });
}

/** A later flavor that the queue owns goes before an earlier one that it would borrow, unless the policy says not. */
export function inOwnFlavor(first: Admitted, choices: readonly Candidate[], state: State): Admitted {
  if (choices.length === 1 || isOwed(first.candidate) || first.candidate.queue.policy.borrowBeforeNextFlavor)
    return first;
  for (const candidate of choices) {
    if (!sameMembers(candidate, first.candidate) || !isWithinQuota(candidate, state, ({ flavor }) => flavor)) continue;
    const verdict = check(candidate, state);
    if (!isBlocked(verdict)) return { candidate, ...verdict };
  }
  return first;
}

/**
 * Which queue's head goes next: what is owed, then work within its own quota, then the borrower that ranks first. The
 * constraints keep each from taking what is due to another. So where writes are backed up, queues can take turns.
 */
export function nextOf(
  heads: readonly Admitted[],
  state: State,
  writing: (queue: Queue) => number,
): Admitted | undefined {
  const cutShort = heads.find(({ candidate }) => candidate.kind === 'cutShort');
  if (cutShort || heads.length <= 1) return cutShort ?? heads[0];
  const classOf = (candidate: Candidate): number => (isOwed(candidate) ? 0 : isWithinQuota(candidate, state) ? 1 : 2);
  const borrower = firstBy(
    heads.filter(({ candidate }) => classOf(candidate) === 2),
    ({ candidate: a }, { candidate: b }) => compareRanks(a.queue, b.queue, state.fairness) || compareAges(a, b),
  );
  return firstBy(
    heads.filter((head) => head === borrower || classOf(head.candidate) < 2),
    ({ candidate: a }, { candidate: b }) =>
      writing(a.queue) - writing(b.queue) || classOf(a) - classOf(b) || compareAges(a, b),
  );
}
