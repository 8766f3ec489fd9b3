import type { Flavor } from '../config/policy.ts';
import { flavorChoices } from './flavors.ts';
import { byAge, compareText, type Census, type Cohort, type Group } from './group.ts';
import { available, unused, type Account, type Cost, type Room } from './ledger.ts';
import type { Page } from './page.ts';
import { everFits } from './queue.ts';
import type { Standing } from './standing.ts';

/** The oldest `count` members of a cohort. */
export interface Part {
  readonly cohort: Cohort;
  readonly count: number;
}

/** Members that would be released together in one choice of flavors, and what that would add to their group's charge. */
export interface Ask {
  readonly group: Group;
  readonly parts: readonly Part[];
  /** The flavor of each part. */
  readonly flavors: readonly (Flavor | undefined)[];
  /**
   * - `owed`: its quota was already set aside, so it goes before all other work.
   * - `surge`: it replaces running pods of its Deployment, so it goes next and may use `rolloutSurge`.
   * - `rolling`: the same, once those pods have left.
   * - `joining`: a newcomer to a running group.
   * - `new`: a whole group.
   */
  readonly kind: 'owed' | 'surge' | 'rolling' | 'joining' | 'new';
  readonly priority: number;
  /** Its `spec.priority` if it may preempt, else `-Infinity`. */
  readonly might: number;
  /** Its namespace, if that bears on whom it may preempt. */
  readonly turf: string;
  readonly age: number;
  /** Shared by the choices of flavors for the same members, which `choice` numbers. */
  readonly key: string;
  readonly choice: number;
  /** Since when it has waited, which for a newcomer is later than its group's age. */
  readonly since: number;
  readonly accounts: readonly Account[];
  /** The rise in each of `accounts`. */
  readonly amounts: readonly bigint[];
  /** What the members cost by themselves. */
  readonly cost: Cost;
  /** How things stood when a search for victims last failed. */
  searchedAt: number | undefined;
  /** Where it stands in a lane, while it is in one. */
  page: Page | undefined;
}

const TURNS = { owed: 0, surge: 1, rolling: 1, joining: 2, new: 2 };
const ROLLOUT_KINDS = { surging: 'surge', finishing: 'rolling' } as const;

export const compareAges = (a: Ask, b: Ask): number =>
  a.age - b.age || a.since - b.since || compareText(a.key, b.key) || a.choice - b.choice;

export const compareAsks = (a: Ask, b: Ask): number =>
  TURNS[a.kind] - TURNS[b.kind] || b.priority - a.priority || compareAges(a, b);

export function fits({ accounts, amounts }: Ask, room = available): boolean {
  return accounts.every((account, i) => (amounts[i] ?? 0n) <= room(account));
}

const surgeRoom: Room = (account) => account.surgeRoom();
const plainRoom: Room = (account) => account.room();

/** What an ask of this kind may take. */
export const roomFor = ({ kind }: Pick<Ask, 'kind'>): Room => (kind === 'surge' ? surgeRoom : plainRoom);

export const hasRoom = (ask: Ask): boolean => fits(ask, roomFor(ask));

export const isWithinQuota = (ask: Ask): boolean => fits(ask, unused);

export const riseOf = ({ accounts, amounts }: Ask): Cost =>
  new Map(accounts.map((account, i) => [account, amounts[i] ?? 0n]));

/** How many members make a group whole. */
export const quorumOf = ({ size, succeeded, completionsLeft }: Census): number =>
  Math.max(1, Math.min(size - succeeded, completionsLeft));

function oldest(cohorts: readonly Cohort[], count: number): Part[] {
  const only = cohorts[0];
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
  if (census.running === 0 || census.running >= quorumOf(census)) return false;
  return group.cohorts.some(
    ({ state, members }) => state === 'running' && since <= (members[0]?.admittedAt ?? -Infinity),
  );
}

/** The asks for these members: one for each choice of flavors. */
export function asksFor(parts: readonly Part[], standing: Standing): Ask[] {
  const { group, queue, census } = standing;
  const pods = parts.map(({ cohort }) => cohort.sample);
  const head = parts[0]?.cohort.members[0]?.pod;
  const since = head?.queuedAt ?? census.age;
  const { lowerPriority, reclaim, fairShare } = queue.policy.preemption;
  const preempts = (lowerPriority || reclaim || fairShare) && pods.every((pod) => pod.preempts);
  const priority = pods.reduce((most, pod) => Math.max(most, pod.priority), -Infinity);
  const might = preempts ? pods.reduce((most, pod) => Math.max(most, pod.specPriority), -Infinity) : -Infinity;
  const key = `${group.namespace}/${head?.name ?? ''}/${head?.uid ?? ''}`;
  return flavorChoices(pods, group, queue).map((flavors, choice) => {
    const { cost, accounts, amounts } = standing.riseFor(parts, flavors);
    const owed = amounts.every((amount) => amount === 0n) || wasInterrupted(group, census, since);
    const kind = owed ? 'owed' : group.rollout ? ROLLOUT_KINDS[group.rollout] : census.running > 0 ? 'joining' : 'new';
    return {
      group,
      parts,
      flavors,
      kind,
      priority,
      might,
      turf: lowerPriority ? group.namespace : '',
      age: standing.age,
      key,
      choice,
      since,
      accounts,
      amounts,
      cost,
      searchedAt: undefined,
      page: undefined,
    };
  });
}

/**
 * A complete group asks once, for as many of its oldest members as make it whole. Once it runs, its other members ask
 * one by one, and the oldest of each cohort speaks for the rest.
 */
export function asksOf(standing: Standing): Ask[] {
  const { group, census } = standing;
  if (census.waiting === 0) return [];
  const waiting = group.cohorts.filter(({ state }) => state === 'waiting');
  const alone = (cohort: Cohort): Ask[] => asksFor([{ cohort, count: 1 }], standing);
  if (census.running > 0) return waiting.flatMap(alone);
  const quorum = quorumOf(census);
  if (census.waiting < quorum) return [];
  // A member that can never run is left out, if the others are enough.
  const viable =
    waiting.length === 1 ? waiting : waiting.filter((cohort) => alone(cohort).some(({ cost }) => everFits(cost)));
  const enough = viable.reduce((count, { members }) => count + members.length, 0) >= quorum;
  return asksFor(oldest(enough ? viable : waiting, quorum), standing);
}
