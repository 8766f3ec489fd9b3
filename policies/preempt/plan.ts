import type { NodeAssignment } from '../nodes/pack.ts';
import type { Candidate } from '../order/candidate.ts';
import { Occupants } from './clearing.ts';
import { lastYieldTo, outranksAny } from './rivals.ts';
import { Search, type Preemptor, type Retry, type Rule, type SearchInput } from './search.ts';
import { byCheapness, type Victim } from './victims.ts';

/** How often a search starts over: with a victim first that a budget kept out, or on other nodes. */
const MOST_ATTEMPTS = 8;

export interface Plan {
  /** Empty if pods that are already leaving make room enough. */
  readonly victims: (Victim & { rule: Rule })[];
  readonly assigned: NodeAssignment | undefined;
}

function planOf(search: Search, assigned: NodeAssignment | undefined): Plan {
  const victims = [...search.selection.taken.keys()].filter((victim) => !search.selection.covers(victim));
  const withRule = (victim: Victim): Plan['victims'] => {
    const rule = search.ruleFor(victim);
    return rule ? [{ ...victim, rule }] : [];
  };
  return { victims: victims.sort(byCheapness).flatMap(withRule), assigned };
}

function forQuota(preemptor: Preemptor, assigned?: NodeAssignment): Plan | undefined {
  // A cheap victim can spend the budget that a needed one is under, so each that was kept out gets a turn to go first.
  const firsts: (Victim | undefined)[] = [undefined];
  for (const first of firsts) {
    const search = new Search(preemptor);
    if (search.run(first)) return planOf(search, assigned);
    if (!first) firsts.push(...search.keptOut.slice(0, MOST_ATTEMPTS - 1));
  }
  return undefined;
}

/** Chooses the nodes first, so that no victim is taken where that makes no room. Each search opens with `begin`. */
function forRoom(preemptor: Preemptor, begin = (search: Search): Search => search): Plan | undefined {
  const { candidate, input } = preemptor;
  const { room } = preemptor.input.planned.tree;
  const occupants = new Occupants(room.nodes, begin(new Search(preemptor)).eligible(), input.now);
  const free = room.freeFor(candidate, 'planned');
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const clearing = candidate.shape && occupants.clearingFor(candidate.shape, free);
    if (!clearing) break;
    const search = begin(new Search(preemptor, clearing));
    if (search.run(undefined, occupants.victims.keys()) && clearing.isEnough())
      return planOf(search, clearing.assigned);
    if (clearing.short.size === 0) break;
    occupants.ruleOut(clearing.short);
  }
  return undefined;
}

export const hasOwnVictims = (candidate: Candidate, { victims }: SearchInput): boolean =>
  candidate.queue.policy.preemption.lowerPriority && victims.get(candidate.queue)?.anyBelow(candidate) === true;

/** `fairShare` waits until shares have not evened out by themselves for `after`. */
function evensOutByItself({ queue }: Candidate, { planned, now }: SearchInput, retry: Retry): boolean {
  const { after } = queue.policy.preemption;
  const until = after > 0 ? lastYieldTo(queue, planned) + after : now;
  if (until > now) retry.retryAt = Math.min(retry.retryAt, until);
  return until > now;
}

/** Whom to evict so that the candidate fits. Nothing, if the rules allow no such set. */
export function findVictims(candidate: Candidate, input: SearchInput, retry: Retry): Plan | undefined {
  const { shape, queue } = candidate;
  const { room } = input.planned.tree;
  const { reclaim, fairShare } = queue.policy.preemption;
  const rules = {
    reclaim,
    lowerPriority: hasOwnVictims(candidate, input),
    lowerPriorityBorrowers: outranksAny(candidate, input),
    fairShare: fairShare && !evensOutByItself(candidate, input, retry),
  };
  const preemptor = { candidate, rules, input, retry };
  if (!shape) return forQuota(preemptor);
  retry.wakeOn.add('nodes');
  if (!room.nodes.knowAllFor(shape)) return undefined;
  const assigned = room.assign(candidate, shape, 'planned');
  if (assigned) return forQuota(preemptor, assigned);
  const mayReclaimLater = reclaim && rules.lowerPriority;
  return forRoom(preemptor) ?? (mayReclaimLater ? forRoom(preemptor, (search) => search.getWithinQuota()) : undefined);
}
