import { evictsBorrowers } from '../config/policy.ts';
import { compareCandidates, type Candidate } from '../order/candidate.ts';
import { BEFORE_PREEMPTING, check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { isWithin, type Bucket, type Vector } from '../order/line.ts';
import { narrowed } from '../order/next.ts';
import { max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import { hasOwnVictims } from './plan.ts';
import { outranksAny, sidesBeside } from './rivals.ts';
import type { SearchInput } from './search.ts';

/** How many candidates of one bucket may search in turn. Each must need less of something than all that failed before it. */
const MOST_TRIES = 4;

/** No candidate of the bucket that needs more than this has a victim in another queue. */
function mostThatRivalsYield(bucket: Bucket, input: SearchInput): Vector | undefined {
  const { planned } = input;
  const { head, slots } = bucket;
  const { usage } = planned;
  const { queue } = head;
  if (!queue.parent || !evictsBorrowers(queue.policy)) return undefined;
  const { fairShare } = queue.policy.preemption;
  if (outranksAny(head, input)) return bucket.most;
  return slots.map((slot) => {
    let most = usage.unused(queue, slot);
    let unused = 0n;
    for (const node of queue.lineage) {
      if (!node.lender(slot)) break;
      unused += usage.unused(node, slot);
      const rival = fairShare ? sidesBeside(node, planned).find((side) => side !== node) : undefined;
      // Shares are rounded, so this errs on the large side.
      const share = rival ? (usage.share(rival) + 1e-12) * node.policy.weight : 0;
      const fair = BigInt(Math.ceil(share * Number(queue.root.shared.get(slot.resource) ?? 0n)));
      most = max(most, unused + max(0n, fair - usage.borrowed(node, slot)));
    }
    return most + planned.surgeOf(head, slot);
  });
}

/** The candidates of a queue that are worth a search for victims, if they are ahead of `before`. */
export function* preemptorsOf(queue: Queue, input: SearchInput, before?: Candidate): Generator<Candidate> {
  const { planned } = input;
  const buckets = planned
    .bucketsOf(queue)
    .filter(({ head }) => head.preemptorPriority > -Infinity && (!before || compareCandidates(head, before) < 0));
  for (const bucket of buckets.sort((a, b) => compareCandidates(a.head, b.head))) {
    let most: Vector | undefined = bucket.most;
    const fromRivals = mostThatRivalsYield(bucket, input);
    const failed: Vector[] = [];
    const needsLess = (least: Vector): boolean => !failed.some((less) => isWithin(less, least));
    // A search that failed for one shape says nothing of another, so the first few shapes each get a try of their own.
    const shapes = new Set<Candidate['shape']>();
    const hasRoom = ({ shape }: Candidate): boolean => !shapes.has(shape);
    while (most && failed.length < MOST_TRIES) {
      const limit: Vector = most;
      const candidate = bucket.first({ most, before, hasRoom, mayHave: failed.length > 0 ? needsLess : undefined });
      if (!candidate) break;
      // Those behind it have no higher priority, so from here on only other queues can make room.
      const yielded = hasOwnVictims(candidate, input) ? limit : fromRivals;
      most = yielded?.map((amount, i) => min(amount, limit[i] ?? 0n));
      if (!most || !isWithin(candidate.amounts, most)) continue;
      const verdict = check(candidate, planned, BEFORE_PREEMPTING);
      if (isBlocked(verdict)) {
        most = narrowed(most, bucket, verdict);
      } else {
        yield candidate;
        if (candidate.shape && shapes.size < MOST_TRIES) shapes.add(candidate.shape);
        else failed.push(candidate.amounts);
      }
    }
  }
}
