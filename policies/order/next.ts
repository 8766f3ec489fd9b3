import { firstBy } from '../collections.ts';
import { allOf, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { compareAges, goesFirst, sameMembers, type Candidate } from './candidate.ts';
import { check } from './check.ts';
import { anyChange, isBlocked, type Blocked, type Fit, type Topic } from './constraint.ts';
import { roomOnNodes } from './limits.ts';
import type { Bucket, Vector } from './line.ts';
import { gapBeforeStart } from './reserved.ts';
import type { State } from './state.ts';

export interface Admitted extends Fit {
  readonly candidate: Candidate;
}

function isWithinQuota({ queue, rise }: Candidate, { usage }: State, counts = (slot: Slot): unknown => slot): boolean {
  return allOf(rise, (slot, amount) => !counts(slot) || amount <= usage.unused(queue, slot));
}

/** What a refusal leaves for the later candidates of a bucket. */
export function narrowed(most: Vector, { slots }: Bucket, { shortfalls }: Blocked): Vector | undefined {
  if (shortfalls.length === 0) return undefined;
  return slots.map((slot, i) =>
    shortfalls.reduce((least, one) => (one.slot === slot ? min(least, one.left) : least), most[i] ?? 0n),
  );
}

/** The most that quota leaves for a bucket. Most queues that wake get no further. It adds the slots that limit it. */
function withinQuota({ slots, most, sample }: Bucket, state: State, wakeOn: Topic[]): Vector {
  if (!sample.queue.policy.enforce) return most;
  return slots.map((slot, i) => {
    const left = state.quotaFor(sample, slot);
    const asked = most[i] ?? 0n;
    if (left < asked) wakeOn.push(slot);
    return min(left, asked);
  });
}

/**
 * The first of a queue's line that may go, or else what the queue waits for. Nothing, if `mustStop` has cut the search
 * of the nodes short: what it found out is remembered for the next call.
 */
export function headOf(queue: Queue, state: State, mustStop?: () => boolean): Admitted | Topic[] | undefined {
  const wakeOn: Topic[] = queue.policy.placement ? ['nodes'] : [];
  let best: Admitted | undefined;
  let stops = 0;
  // A lack of room says nothing of other sizes, so the search itself passes over such candidates.
  const fits = (one: Candidate): boolean => !isBlocked(check(one, state, [roomOnNodes]));
  const hasRoom = (one: Candidate): boolean => (stops += Number(mustStop?.() ?? false)) === 0 && fits(one);
  for (const bucket of state.bucketsOf(queue)) {
    // Each refusal leaves smaller work to try, and one that gives way to overdue work also shorter work.
    const left: { most: Vector; longest?: number }[] = [{ most: withinQuota(bucket, state, wakeOn) }];
    for (const { most, longest } of left) {
      const query = { most, longest, before: best?.candidate, hasRoom: queue.policy.placement ? hasRoom : undefined };
      const candidate = bucket.first(query);
      if (!candidate) continue;
      const verdict = check(candidate, state);
      if (!isBlocked(verdict)) {
        best = { candidate, ...verdict };
        continue;
      }
      wakeOn.push(...verdict.wakeOn);
      const smaller = narrowed(most, bucket, verdict);
      if (smaller) left.push({ most: smaller, longest });
      if (!verdict.blocker || bucket.shortest === Infinity) continue;
      wakeOn.push(...anyChange(state));
      const window = gapBeforeStart(verdict.blocker, state);
      if (window < candidate.limit) left.push({ most, longest: window });
    }
  }
  return stops > 0 ? undefined : (best ?? wakeOn);
}

/** A later flavor that the queue owns goes before an earlier one that it would borrow, unless the policy says not. */
export function inOwnFlavor(first: Admitted, choices: readonly Candidate[], state: State): Admitted {
  if (choices.length === 1 || goesFirst(first.candidate) || first.candidate.queue.policy.borrowBeforeNextFlavor)
    return first;
  for (const candidate of choices) {
    if (!sameMembers(candidate, first.candidate) || !isWithinQuota(candidate, state, ({ flavor }) => flavor)) continue;
    const verdict = check(candidate, state);
    if (!isBlocked(verdict)) return { candidate, ...verdict };
  }
  return first;
}

/**
 * Which queue's head goes next: what is counted already, then work within its own quota, then the borrower that ranks first. The
 * constraints keep each from taking what is due to another. So where writes are backed up, queues can take turns.
 */
export function nextOf(
  heads: readonly Admitted[],
  state: State,
  writing: (queue: Queue) => number,
): Admitted | undefined {
  const cutShort = heads.find(({ candidate }) => candidate.kind === 'cutShort');
  if (cutShort || heads.length <= 1) return cutShort ?? heads[0];
  const classOf = (candidate: Candidate): number =>
    goesFirst(candidate) ? 0 : isWithinQuota(candidate, state) ? 1 : 2;
  const borrower = firstBy(
    heads.filter(({ candidate }) => classOf(candidate) === 2),
    ({ candidate: a }, { candidate: b }) => state.compareRanks(a.queue, b.queue) || compareAges(a, b),
  );
  return firstBy(
    heads.filter((head) => head === borrower || classOf(head.candidate) < 2),
    ({ candidate: a }, { candidate: b }) =>
      writing(a.queue) - writing(b.queue) || classOf(a) - classOf(b) || compareAges(a, b),
  );
}
