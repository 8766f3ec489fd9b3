import { NOTHING, sameAmounts } from '../pods/amounts.ts';
import { derivedId, type GroupKind, type Revision } from '../pods/identity.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Ask } from './ask.ts';
import type { Holds } from './holds.ts';
import type { Cost } from './ledger.ts';
import { isAlive, type Member, type MemberState } from './member.ts';
import type { Queue } from './queue.ts';
import type { Rank } from './ranks.ts';
import type { Victim } from './victims.ts';

export const NO_ASKS: readonly Ask[] = [];

/**
 * Members that the engine cannot tell apart, oldest first. Everything about a group is worked out from its cohorts,
 * so an event costs the same in a group of ten thousand like pods as in a group of two.
 */
export interface Cohort {
  readonly state: MemberState;
  readonly groupId: string | undefined;
  readonly flavor: string | undefined;
  /** Any one of the members: read only what `alike` compares. */
  readonly sample: PodRecord;
  readonly members: Member[];
}

const alike = (a: PodRecord, b: PodRecord): boolean =>
  a.priority === b.priority &&
  a.groupSize === b.groupSize &&
  a.specPriority === b.specPriority &&
  a.preemptible === b.preemptible &&
  a.preempts === b.preempts &&
  a.scheduled === b.scheduled &&
  a.placement?.key === b.placement?.key &&
  sameAmounts(a.requests, b.requests) &&
  sameAmounts(a.reserve, b.reserve);

/** A gated member's id is not settled, so racing ids do not split a cohort. */
const settledId = ({ groupId }: Member, state: MemberState): string | undefined =>
  state === 'waiting' || state === 'held' ? undefined : groupId;

export const belongs = (member: Member, state: MemberState, cohort: Cohort): boolean =>
  cohort.state === state &&
  cohort.groupId === settledId(member, state) &&
  cohort.flavor === member.flavor &&
  alike(cohort.sample, member.pod);

export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

export const byAge = ({ pod: a }: Member, { pod: b }: Member): number =>
  a.queuedAt - b.queuedAt || compareText(a.name, b.name) || compareText(a.uid, b.uid);

function placeOf(member: Member, members: readonly Member[]): number {
  let low = 0;
  let high = members.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (byAge(members[middle] ?? member, member) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** How many members a group has in each state, and what follows from that. */
export interface Census {
  readonly size: number;
  readonly waiting: number;
  readonly held: number;
  readonly running: number;
  readonly succeeded: number;
  /** The most pods that its Job will still run at once. */
  readonly completionsLeft: number;
  /** When its oldest member was queued. */
  readonly age: number;
}

export class Group {
  readonly kind: GroupKind;
  readonly key: string;
  readonly namespace: string;
  readonly queueName: string;
  readonly owner: string | undefined;
  readonly revision: Revision | undefined;
  /** Replaced, never edited: an array that was pushed to keeps room for 17, and most groups have one cohort. */
  cohorts: readonly Cohort[] = [];
  completionsLeft = Infinity;
  /** Whether it replaces pods of its Deployment that still run, or that have just left. */
  rollout: 'surging' | 'finishing' | undefined;
  id: string | undefined;
  holds: Holds | undefined;
  /** When it last had a live member, while it has none. */
  idleSince: number | undefined;
  /** True until the engine has seen it with a live member. */
  found = true;
  listed = false;

  /** Quota that victims are making free for it. */
  claim: { readonly ask: Ask; readonly until: number } | undefined;
  backoff: { readonly until: number; readonly tries: number } | undefined;
  /** It is no victim until then, because the API refused to evict a member, so many times. */
  sparedUntil = 0;
  refusals = 0;

  // What the engine last booked for it.
  queue: Queue | undefined;
  charge: Cost = NOTHING;
  claimed: Cost = NOTHING;
  asks: readonly Ask[] = NO_ASKS;
  /** The lowest priorities of those that occupy its queue. */
  rank: Rank | undefined;
  /** What a preemptor could take of it, once one has looked. */
  victims: readonly Victim[] | undefined;

  constructor({ group, namespace, queue, owner, revision }: PodRecord) {
    this.owner = group.kind === 'owned' ? owner : undefined;
    this.revision = group.kind === 'named' ? undefined : revision;
    this.kind = group.kind;
    this.key = group.key;
    this.namespace = namespace;
    this.queueName = queue;
    if (group.kind === 'owned') this.id = derivedId(group.key);
  }

  get alive(): boolean {
    return this.cohorts.some(({ state }) => isAlive(state));
  }

  has(state: MemberState): boolean {
    for (const cohort of this.cohorts) if (cohort.state === state) return true;
    return false;
  }

  /** Whether a member is leaving because podgate evicts it. */
  get evicted(): boolean {
    return this.cohorts.some(({ state, members }) => state === 'leaving' && members.some(({ evicted }) => evicted));
  }

  add(member: Member, state: MemberState): void {
    member.cohort = this.cohorts.find((cohort) => belongs(member, state, cohort));
    if (member.cohort) member.cohort.members.splice(placeOf(member, member.cohort.members), 0, member);
    else {
      const { flavor, pod } = member;
      member.cohort = { state, groupId: settledId(member, state), flavor, sample: pod, members: [member] };
      this.cohorts = this.cohorts.length === 0 ? [member.cohort] : this.cohorts.concat(member.cohort);
    }
  }

  /** Call this before the member's pod changes, since the pod gives its place. */
  remove(member: Member): void {
    const { cohort } = member;
    if (!cohort) return;
    if (cohort.members.length === 1) this.cohorts = this.cohorts.filter((other) => other !== cohort);
    else cohort.members.splice(placeOf(member, cohort.members), 1);
    member.cohort = undefined;
  }

  /** A released member's id stands. Until there is one, the oldest gated member that carries an id lends it. */
  settleId(): void {
    if (this.kind === 'owned') return;
    let oldest: Member | undefined;
    for (const { state, groupId, members } of this.cohorts) {
      if (state === 'running' && groupId !== undefined) {
        this.id = groupId;
        return;
      }
      const first = members[0];
      if (isAlive(state) && first?.groupId !== undefined && (!oldest || byAge(first, oldest) < 0)) oldest = first;
    }
    this.id = oldest?.groupId ?? this.id;
  }

  /** A workflow has no live pod between two steps, so its age reaches back over gaps no longer than `grace`. */
  ageAcross(grace: number, { age }: Census): number {
    if (!this.has('succeeded')) return age;
    const endOf = ({ members }: Cohort): number => members.at(-1)?.finishedAt ?? 0;
    const earlier = this.cohorts.filter(({ state, groupId }) => state === 'succeeded' && groupId !== this.id);
    for (const step of earlier.sort((a, b) => endOf(b) - endOf(a))) {
      if (endOf(step) + grace >= age) age = Math.min(age, step.members[0]?.pod.queuedAt ?? age);
    }
    return age;
  }

  census(): Census {
    const census = {
      size: 1,
      waiting: 0,
      held: 0,
      running: 0,
      succeeded: 0,
      completionsLeft: this.completionsLeft,
      age: Infinity,
    };
    for (const { state, groupId, sample, members } of this.cohorts) {
      const ours = isAlive(state) || (groupId !== undefined && groupId === this.id);
      if (ours) census.age = Math.min(census.age, members[0]?.pod.queuedAt ?? Infinity);
      if (!ours || state === 'leaving' || state === 'ended') continue;
      census[state] += members.length;
      census.size = Math.max(census.size, sample.groupSize);
    }
    return census;
  }
}
