import type { Seats } from '../nodes/pack.ts';
import type { Candidate } from '../order/candidate.ts';
import { BEFORE_PLACING, check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { isWithinQuota } from '../order/next.ts';
import { Occupants } from './clearing.ts';
import { lastYieldTo } from './rivals.ts';
import { hasOwnVictims, Search, type Retry, type Rule, type Scene } from './search.ts';
import { byCheapness, type Victim } from './victims.ts';

/** How often a search starts over: with a victim first that a budget kept out, or on other nodes. */
const MOST_ATTEMPTS = 8;

export interface Plan {
  /** Empty if pods that are already leaving make room enough. */
  readonly victims: (Victim & { rule: Rule })[];
  readonly seats: Seats | undefined;
}

function planOf({ selection }: Search, { queue }: Candidate, rule: Rule, seats: Seats | undefined): Plan {
  const victims = [...selection.taken.keys()].filter((victim) => !selection.covers(victim)).sort(byCheapness);
  return {
    victims: victims.map((victim) => ({ ...victim, rule: victim.queue === queue ? 'lowerPriority' : rule })),
    seats,
  };
}

function forQuota(candidate: Candidate, rule: Rule, scene: Scene, retry: Retry, seats?: Seats): Plan | undefined {
  // A cheap victim can spend the budget that a needed one is under, so each that was kept out gets a turn to go first.
  const firsts: (Victim | undefined)[] = [undefined];
  for (const first of firsts) {
    const search = new Search(candidate, rule, scene, retry);
    if (search.run(first)) return planOf(search, candidate, rule, seats);
    if (!first) firsts.push(...search.keptOut.slice(0, MOST_ATTEMPTS - 1));
  }
  return undefined;
}

/** Chooses the nodes first, so that no victim is taken where that makes no room. */
function forRoom(candidate: Candidate, rule: Rule, scene: Scene, retry: Retry): Plan | undefined {
  const { room } = scene.planned.ledger;
  const occupants = new Occupants(room.nodes, new Search(candidate, rule, scene, retry).eligible());
  const free = room.freeFor(candidate, 'planned');
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const clearing = candidate.shape && occupants.clearingFor(candidate.shape, free);
    if (!clearing) break;
    const search = new Search(candidate, rule, scene, retry, clearing);
    if (search.run(undefined, occupants.victims)) return planOf(search, candidate, rule, clearing.seats);
    if (clearing.short.size === 0) break;
    occupants.ruleOut(clearing.short);
  }
  return undefined;
}

/** `fairShare` waits until shares have not evened out by themselves for `after`. */
function evensOutByItself({ queue }: Candidate, { planned, victims, now }: Scene, retry: Retry): boolean {
  const { after } = queue.policy.preemption;
  const until = after > 0 ? lastYieldTo(queue, planned, victims) + after : now;
  if (until > now) retry.retryAt = Math.min(retry.retryAt, until);
  return until > now;
}

/** The highest priority that a plan takes from the preemptor's own queue. */
const highestOwn = ({ victims }: Plan): number =>
  victims.reduce((most, { rule, priority }) => (rule === 'lowerPriority' ? Math.max(most, priority) : most), -Infinity);

/** Whom to evict so that the candidate fits. Of the rules that would do, it takes the one that is lightest on its own queue. */
export function findVictims(candidate: Candidate, scene: Scene, retry: Retry): Plan | undefined {
  const { planned } = scene;
  const { shape, queue } = candidate;
  if (shape) retry.wakeOn.add('nodes');
  if (shape && !planned.ledger.room.nodes.known) return undefined;
  const seats = shape && planned.ledger.room.seatsFor(candidate, shape, 'planned');
  const hasRoom = !shape || seats !== undefined;
  if (hasRoom && !isBlocked(check(candidate, planned, BEFORE_PLACING))) return { victims: [], seats };
  const { reclaim, fairShare } = queue.policy.preemption;
  const lowerPriority = hasOwnVictims(candidate, scene);
  const applies = {
    reclaim: reclaim && (lowerPriority || isWithinQuota(candidate, planned)),
    fairShare,
    lowerPriority,
  };
  let best: Plan | undefined;
  for (const rule of ['reclaim', 'fairShare', 'lowerPriority'] as const) {
    if (!applies[rule] || (rule === 'fairShare' && evensOutByItself(candidate, scene, retry))) continue;
    const plan = hasRoom ? forQuota(candidate, rule, scene, retry, seats) : forRoom(candidate, rule, scene, retry);
    if (plan && (!best || highestOwn(plan) < highestOwn(best))) best = plan;
    if (best && highestOwn(best) === -Infinity) break;
  }
  return best;
}
