import { compareAsks, type Ask } from './ask.ts';
import type { Lane } from './lane.ts';
import { unused, type Room } from './ledger.ts';
import type { Queue } from './queue.ts';

/** How many asks of one lane may search in turn. Each must need less of something than all that failed before it. */
const MOST_TRIES = 4;

const ceiling: Room = (account) => account.ceiling();

const within = (amounts: readonly bigint[], room: readonly bigint[]): boolean =>
  amounts.every((amount, i) => amount <= (room[i] ?? 0n));

const richestRivalOf = (node: Queue): number =>
  (node.parent?.children ?? []).reduce((most, other) => (other === node ? most : Math.max(most, other.share())), 0);

/** A quick test that most asks fail, and that every ask with a victim passes. It is true of any smaller amounts too. */
function hopeOf(queue: Queue, { accounts }: Lane, head: Ask): (amounts: readonly bigint[]) => boolean {
  const { lowerPriority, reclaim, fairShare } = queue.policy.preemption;
  if (lowerPriority && queue.ranks.hasBelow(head)) return () => true;
  if (!queue.parent) return () => false;
  const own = accounts.map(unused);
  const contests = (fairShare ? queue.lineage() : [])
    .map((node) => ({ node, rival: richestRivalOf(node) }))
    .filter(({ node, rival }) => node.share() < rival);
  return (amounts) =>
    (reclaim && within(amounts, own)) ||
    contests.some(({ node, rival }) => node.shareWith({ accounts, amounts }) < rival);
}

/** The blocked asks of a queue that are worth a search for victims. Ask for the next only after one has failed. */
export function* preemptorsOf(queue: Queue, now: number, before?: Ask): Generator<Ask> {
  const lanes = queue.line.lanes.flatMap((lane) => {
    const head = lane.might === -Infinity ? undefined : lane.head;
    return head && (!before || compareAsks(head, before) < 0) ? { lane, head } : [];
  });
  for (const { lane, head } of lanes.sort((a, b) => compareAsks(a.head, b.head))) {
    const hopeful = hopeOf(queue, lane, head);
    const failed: (readonly bigint[])[] = [];
    const worthTrying = (amounts: readonly bigint[]): boolean =>
      !failed.some((less) => within(less, amounts)) && hopeful(amounts);
    while (failed.length < MOST_TRIES) {
      const ask = lane.first(ceiling, before, {
        mayMatch: (page, row) => worthTrying(lane.accounts.map((_, i) => BigInt(page.least(row, i)))),
        matches: ({ amounts }) => worthTrying(amounts),
      });
      if (!ask || queue.line.blockerOf(ask, now)) break;
      if (!ask.group.claim) yield ask;
      failed.push(ask.amounts);
    }
  }
}
