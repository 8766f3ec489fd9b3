import { byAge, compareText, type Census, type Cohort, type Group } from './group.ts';
import type { Account, Cost } from './ledger.ts';
import { everFits, type Queue } from './queue.ts';
import type { Standing } from './standing.ts';

/** The oldest `count` members of a cohort. */
export interface Part {
  readonly cohort: Cohort;
  readonly count: number;
}

/** Members that would be released together, and what that would add to their group's charge. */
export interface Ask {
  readonly group: Group;
  readonly parts: readonly Part[];
  /**
   * - `owed`: its quota was already set aside, so it goes before all other work.
   * - `joining`: a newcomer to a running group.
   * - `new`: a whole group.
   */
  readonly kind: 'owed' | 'joining' | 'new';
  readonly priority: number;
  readonly age: number;
  readonly key: string;
  /** Since when it has waited, which for a newcomer is later than its group's age. */
  readonly since: number;
  readonly accounts: readonly Account[];
  /** The rise in each of `accounts`. */
  readonly amounts: readonly bigint[];
  /** What the members cost by themselves. */
  readonly cost: Cost;
}

export function compareAsks(a: Ask, b: Ask): number {
  return (
    Number(b.kind === 'owed') - Number(a.kind === 'owed') ||
    b.priority - a.priority ||
    a.age - b.age ||
    a.since - b.since ||
    compareText(a.key, b.key)
  );
}

/** How many waiting members complete a group that has none running. */
export const quorumOf = ({ size, succeeded }: Census): number => Math.max(1, size - succeeded);

function oldest(cohorts: readonly Cohort[], count: number): Part[] {
  const [only] = cohorts;
  if (only && cohorts.length === 1) return [{ cohort: only, count }];
  const chosen = cohorts
    .flatMap(({ members }) => members.slice(0, count))
    .sort(byAge)
    .slice(0, count);
  const counts = new Map<Cohort, number>();
  for (const { cohort } of chosen) if (cohort) counts.set(cohort, (counts.get(cohort) ?? 0) + 1);
  return [...counts].map(([cohort, count]) => ({ cohort, count }));
}

/** Whether these members were already waiting when their group's release began, and it is still short of its size. */
function wasInterrupted(group: Group, census: Census, since: number): boolean {
  if (census.running === 0 || census.running + census.succeeded >= census.size) return false;
  return group.cohorts.some(({ state, members: [first] }) => {
    const admittedAt = first?.write?.release.at ?? first?.pod.admittedAt;
    return state === 'running' && admittedAt !== undefined && since <= admittedAt;
  });
}

function askFor(group: Group, queue: Queue, standing: Standing, census: Census, parts: Part[]): Ask {
  const cost = new Map<Account, bigint>();
  for (const { cohort, count } of parts) queue.addCost(cost, cohort.sample.requests, count);
  const { accounts, amounts } = standing.riseFor(cost);
  const head = parts[0]?.cohort.members[0]?.pod;
  const since = head?.queuedAt ?? census.age;
  const owed = amounts.every((amount) => amount === 0n) || wasInterrupted(group, census, since);
  return {
    group,
    parts,
    kind: owed ? 'owed' : census.running > 0 ? 'joining' : 'new',
    priority: parts.reduce((most, { cohort }) => Math.max(most, cohort.sample.priority), -Infinity),
    age: group.ageAcross(queue.replacementGrace, census),
    key: `${group.namespace}/${head?.name ?? ''}/${head?.uid ?? ''}`,
    since,
    accounts,
    amounts,
    cost,
  };
}

/**
 * A complete group asks once, for as many of its oldest members as make it whole. Once it runs, its other members ask
 * one by one, and the oldest of each cohort speaks for the rest.
 */
export function asksOf(group: Group, queue: Queue, standing: Standing): Ask[] {
  const waiting = group.cohorts.filter(({ state }) => state === 'waiting');
  if (waiting.length === 0) return [];
  const census = group.census();
  if (census.running > 0)
    return waiting.map((cohort) => askFor(group, queue, standing, census, [{ cohort, count: 1 }]));
  const quorum = quorumOf(census);
  if (census.waiting < quorum) return [];
  // A member that is too large by itself is left out, if the others are enough.
  const viable =
    waiting.length === 1
      ? waiting
      : waiting.filter(({ sample }) => everFits({ cost: queue.addCost(new Map(), sample.requests, 1) }));
  const enough = viable.reduce((count, { members }) => count + members.length, 0) >= quorum;
  return [askFor(group, queue, standing, census, oldest(enough ? viable : waiting, quorum))];
}
