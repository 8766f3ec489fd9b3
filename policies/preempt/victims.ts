import TinyQueue from 'tinyqueue';
import { compareText, largest, tally } from '../collections.ts';
import { GroupCharge } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { byAge, type Member } from '../groups/member.ts';
import { membersOf, oldestIn, sizeOf, type PodSet } from '../groups/pod-set.ts';
import { isIrreplaceable, stoppedWith } from '../groups/stopping.ts';
import type { Candidate } from '../order/candidate.ts';
import type { GroupInQueue } from '../order/group-in-queue.ts';
import { addTo, max, min, NOTHING } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import { SortedSet } from '../sorted-set.ts';

/** Something that a preemptor could take. */
export interface Victim {
  readonly group: Group;
  readonly queue: Queue;
  /** A gated group's reservation, one member beyond its group's size, or all that run. */
  readonly kind: 'reservation' | 'extra' | 'whole';
  /** What planned usage would fall by. */
  readonly frees: Cost;
  readonly priority: number;
  readonly specPriority: number;
  /** An earlier leader chose it. */
  readonly stamped: boolean;
  /** No controller would make it again. */
  readonly bare: boolean;
  readonly releasedAt: number;
  readonly oldest: PodRecord;
  readonly podSets: readonly PodSet[];
  /** For an extra member. */
  readonly member?: Member;
  /** Set on one that stands for all of a group's extra members, and sorts no later than any of them. */
  readonly expand?: () => Iterator<Victim, undefined>;
}

const KINDS = { reservation: 0, extra: 1, whole: 2 };

/** The part of the order of victims that no amount of lost work outweighs. */
export const byRank = (a: Victim, b: Victim): number =>
  Number(b.stamped) - Number(a.stamped) ||
  // Anyone can write the annotation, so it counts only within a queue.
  (a.queue === b.queue ? a.priority - b.priority : a.specPriority - b.specPriority) ||
  KINDS[a.kind] - KINDS[b.kind] ||
  Number(a.bare) - Number(b.bare);

/** Of one rank, the latest released is first. */
export const byCheapness = (a: Victim, b: Victim): number =>
  byRank(a, b) ||
  b.releasedAt - a.releasedAt ||
  b.oldest.queuedAt - a.oldest.queuedAt ||
  compareText(b.oldest.name, a.oldest.name) ||
  compareText(b.oldest.uid, a.oldest.uid) ||
  compareText(a.group.key, b.group.key);

/** Whether a search would find no difference between these, given the same usage. */
export const sameVictims = (a: readonly Victim[], b: readonly Victim[]): boolean =>
  a.length === b.length &&
  a.every((one, i) => b[i] && !one.expand && one.specPriority === b[i].specPriority && byCheapness(one, b[i]) === 0);

const releaseOf = ({ admittedAt, pod }: Member): number => admittedAt ?? pod.queuedAt;

/** The pods to evict, with any others that their workload cannot keep without them. */
export const podsOf = ({ group, kind, podSets, member }: Victim): readonly Member[] =>
  kind === 'reservation' ? [] : stoppedWith(group, member ? [member] : membersOf(podSets)).members;

/** Newcomers do not renew a group's protection, or one that keeps growing would never lose it. */
export const protectedSince = ({ group }: Victim, members: readonly Member[]): number =>
  largest(members.toSorted(byAge).slice(0, group.census().quorum), releaseOf);

function victimOf(
  { group, queue }: GroupInQueue,
  kind: Victim['kind'],
  podSets: readonly PodSet[],
  frees: Cost,
): Victim[] {
  const [first] = podSets;
  if (!first || podSets.some(({ sample }) => !sample.preemptible)) return [];
  const victim: Victim = {
    group,
    queue,
    kind,
    frees,
    priority: largest(podSets, ({ sample }) => sample.priority),
    specPriority: largest(podSets, ({ sample }) => sample.specPriority),
    stamped: kind === 'reservation' || podSets.every(({ evicted }) => evicted),
    bare: kind !== 'reservation' && podSets.some(({ sample }) => sample.owner === undefined),
    releasedAt: largest(podSets, ({ members: { first } }) => (first ? releaseOf(first) : 0)),
    oldest: oldestIn(first),
    podSets,
  };
  return [victim];
}

/** The members beyond the size, newest first. Non-preemptible ones fill the size, so that they shield no more than they must. */
function* extrasOf(charged: GroupInQueue, released: Cost): Generator<Victim, undefined> {
  const { census, podSets, planned, price } = charged;
  const { requests, reserve, cost } = planned.released;
  const beyondReserve = addTo(new Map(requests), reserve, -1n);
  // The first eviction also ends the group's placeholders.
  let placeholders: Cost = addTo(new Map(released), cost, -1n);
  const lines = podSets.flatMap((podSet) => {
    const rest = podSet.members.from('right', 'left');
    const member = podSet.state === 'running' && podSet.sample.preemptible ? rest.next().value : undefined;
    return member ? { podSet, member, rest } : [];
  });
  const newest = new TinyQueue(lines, (a, b) => byAge(b.member, a.member));
  for (let count = census.running, line; count > census.quorum && (line = newest.pop()); count--) {
    const { podSet, member, rest } = line;
    const frees = new Map(price(podSet.sample.requests, podSet.flavor, true, podSet.sample.user));
    for (const [slot, amount] of frees) frees.set(slot, max(0n, min(amount, beyondReserve.get(slot) ?? 0n)));
    addTo(beyondReserve, frees, -1n);
    for (const victim of victimOf(charged, 'extra', [podSet], addTo(frees, placeholders))) {
      yield { ...victim, member, releasedAt: releaseOf(member), oldest: member.pod };
    }
    placeholders = NOTHING;
    const next = rest.next().value;
    if (next) newest.push({ podSet, member: next, rest });
  }
}

/** What could be taken of one group. It costs the same to work out however many members the group has. */
export function victimsIn(charged: GroupInQueue): Victim[] {
  const { group, census, podSets, planned, price } = charged;
  const reserving = podSets.filter(({ state }) => state === 'reserving');
  const running = group.in('running');
  const others = podSets.filter(({ state }) => state !== 'reserving');
  const released = reserving.length === 0 ? planned.total : new GroupCharge(others, price, 'planned').total;
  const reservation =
    reserving.length === 0
      ? []
      : victimOf(charged, 'reservation', reserving, addTo(new Map(planned.total), released, -1n));
  const here = podSets.filter(({ state }) => state === 'running');
  if (here.length === 0 || isIrreplaceable(group)) return reservation;
  // Members that are charged to another queue go too, but only if they could not run without these.
  const elsewhere = census.running - sizeOf(here);
  const whole = victimOf(charged, 'whole', elsewhere >= census.quorum ? here : running, released);
  const each = census.running > census.quorum ? here.flatMap((set) => victimOf(charged, 'extra', [set], NOTHING)) : [];
  const extras = each
    .sort(byCheapness)
    .slice(0, 1)
    .map((cheapest) => ({
      ...cheapest,
      frees: released,
      specPriority: -largest(each, ({ specPriority }) => -specPriority),
      priority: -largest(each, ({ priority }) => -priority),
      releasedAt: largest(running, ({ members: { last } }) => (last ? releaseOf(last) : 0)),
      expand: () => extrasOf(charged, released),
    }));
  return [...reservation, ...extras, ...whole];
}

/** The victims of one queue, the cheapest first. */
export class Victims {
  readonly sorted = new SortedSet(byCheapness);
  /** How many groups each namespace has in the queue. */
  readonly namespaces = new Map<string, number>();
  readonly #priorities = new Map<number, number>();
  readonly #specPriorities = new Map<number, number>();

  /** Enters a group's victims, or with -1 takes them out. */
  enter({ namespace }: Group, victims: readonly Victim[], by: 1 | -1): void {
    tally(this.namespaces, namespace, by);
    for (const victim of victims) {
      if (by > 0) this.sorted.add(victim);
      else this.sorted.delete(victim);
      tally(this.#priorities, victim.priority, by);
      tally(this.#specPriorities, victim.specPriority, by);
    }
  }

  /** With the extra members of each group one by one. */
  *inOrder(): Generator<Victim, undefined> {
    const next = new TinyQueue<{ victim: Victim; rest: Iterator<Victim, undefined> }>([], (a, b) =>
      byCheapness(a.victim, b.victim),
    );
    const advance = (rest: Iterator<Victim, undefined>): void => {
      const { value: victim } = rest.next();
      if (victim) next.push({ victim, rest });
    };
    advance(this.sorted[Symbol.iterator]());
    for (let entry; (entry = next.pop());) {
      advance(entry.rest);
      if (entry.victim.expand) advance(entry.victim.expand());
      else yield entry.victim;
    }
  }

  hasSpecPriorityBelow(priority: number): boolean {
    for (const other of this.#specPriorities.keys()) if (other < priority) return true;
    return false;
  }

  /** A quick test that is true if `outranks` is of any victim. */
  anyBelow({ priority, preemptorPriority }: Candidate): boolean {
    for (const other of this.#priorities.keys()) if (other < priority) return true;
    return this.hasSpecPriorityBelow(preemptorPriority);
  }

  /**
   * Across namespaces only `spec.priority` counts, since anyone can write the annotation. Where namespaces share a
   * queue, the annotation cannot outrank it within one either, or three pods could evict each other in a ring.
   */
  outranks(
    { group, priority, preemptorPriority }: Candidate,
    victim: Pick<Victim, 'group' | 'priority' | 'specPriority'>,
  ): boolean {
    if (victim.group.namespace !== group.namespace) return victim.specPriority < preemptorPriority;
    return victim.priority < priority && (victim.specPriority <= preemptorPriority || this.namespaces.size === 1);
  }
}
