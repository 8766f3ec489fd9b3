import { backlogPartOf, type BacklogPart } from '../order/backlog.ts';
import type { Candidate } from '../order/candidate.ts';
import { check, TO_JOIN_LINE } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import type { GroupInQueue } from '../order/group-in-queue.ts';
import type { Use } from '../order/ranks.ts';
import type { Service } from '../order/services.ts';
import type { State } from '../order/state.ts';
import { NOTHING } from '../pods/amounts.ts';
import { victimsIn, type Victim } from '../preempt/victims.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import type { Commitment } from '../order/meter.ts';
import { waysChangeAt } from '../order/windows.ts';

/** What the cache keeps of a group in one queue. */
export interface Entry {
  readonly queue: Queue;
  /** False if the group has none there. */
  readonly members: boolean;
  readonly present: Cost;
  readonly planned: Cost;
  readonly use: Use | undefined;
  /** Set only under a budget. */
  readonly commitment: Commitment | undefined;
  readonly service: Service | undefined;
  /** Those in line. */
  readonly candidates: readonly Candidate[];
  readonly tooLarge: readonly Candidate[];
  /** Those in line and all others. */
  readonly all: readonly Candidate[];
  readonly backlog: BacklogPart;
  /** When time alone changes its candidates. */
  readonly retryAt: number;
  readonly victims: readonly Victim[];
}

export const NONE: readonly never[] = [];

/** An array that was built by adding to it keeps room for 17. Its copy does not. */
const trimmed = <Item>(items: readonly Item[]): readonly Item[] => (items.length > 0 ? items.slice() : NONE);

export const emptyIn = ({ queue }: Entry): Entry => ({
  queue,
  members: false,
  present: NOTHING,
  planned: NOTHING,
  use: undefined,
  commitment: undefined,
  service: undefined,
  candidates: NONE,
  tooLarge: NONE,
  all: NONE,
  backlog: 0,
  retryAt: Infinity,
  victims: NONE,
});

export function entryOf(charged: GroupInQueue, all: readonly Candidate[], state: State, hasPreemptors: boolean): Entry {
  const inLine: Candidate[] = [];
  const tooLarge: Candidate[] = [];
  const { timeline, room } = state.tree;
  let retryAt = Infinity;
  for (const candidate of all) {
    const verdict = check(candidate, state, TO_JOIN_LINE);
    if (!isBlocked(verdict)) inLine.push(candidate);
    else if (verdict.cause === 'ceiling') tooLarge.push(candidate);
    else retryAt = Math.min(retryAt, verdict.retryAt ?? Infinity);
    retryAt = Math.min(retryAt, waysChangeAt(candidate, room.closures, timeline.now));
  }
  const candidates = trimmed(inLine);
  return {
    queue: charged.queue,
    members: true,
    // A group that waits for the autoscaler holds its quota, and does not just wait for it.
    present: (inLine[0]?.capacity?.state === 'asked' ? charged.planned : charged.present).total,
    planned: charged.planned.total,
    use: charged.use,
    service: charged.service,
    commitment: timeline.spending.metersOf(charged.queue).length > 0 ? charged.commitmentAt(timeline.now) : undefined,
    candidates,
    all: all.length === inLine.length ? candidates : trimmed(all),
    tooLarge: trimmed(tooLarge),
    backlog: backlogPartOf(charged.podSets, inLine.length > 0 ? NONE : tooLarge),
    retryAt,
    victims: hasPreemptors && charged.queue.policy.enforce ? trimmed(victimsIn(charged)) : NONE,
  };
}
