import { firstBy } from '../collections.ts';
import { derivedId, type GroupKind, type Revision } from '../pods/identity.ts';
import type { PodRecord } from '../pods/record.ts';
import type { WorkloadRef } from '../pods/workload.ts';
import { byAge, Member, STATES, type MemberState } from './member.ts';
import { alike, countIn, oldestIn, podSetOf, type PodSet } from './pod-set.ts';
import type { GangJobs, KnownWorkload } from './workloads.ts';
import type { Reach } from './reach.ts';

/** How many members a group has in each state, and what follows from that. */
export interface Census {
  readonly size: number;
  /** How many live members make it whole. */
  readonly quorum: number;
  /** With a reservation or without. */
  readonly waiting: number;
  readonly blocked: number;
  readonly running: number;
  readonly succeeded: number;
  /** How many it lacks to be whole, not counting those whose predecessors have succeeded. */
  readonly missing: number;
  /** When its oldest member was queued, or the work that it carries on. */
  readonly age: number;
}

export interface GroupBackoff {
  readonly until: number;
  readonly tries: number;
}

/** What a released gang lacks, in members. */
export interface Broken {
  readonly missing: number;
  readonly onDownNodes: number;
  readonly unbound: number;
  readonly since: number;
  /** When its time to become whole is up, and whether it is interrupted then. */
  readonly until: number;
  readonly evicts: boolean;
  isReported: boolean;
}

const NO_WORKLOADS: readonly never[] = [];

export class Group {
  readonly kind: GroupKind;
  readonly key: string;
  readonly namespace: string;
  /** As its pods' label has it, which may be an alias. */
  readonly queueName: string;
  /** That of its latest pod. */
  revision: Revision | undefined;
  /** Those of its pods. `hasStrays` says that some pod has none of a kind that podgate knows. */
  workloads: readonly KnownWorkload<Group>[] = NO_WORKLOADS;
  hasStrays = false;
  /** Replaced, never edited: an array that was pushed to keeps room for 17, and most groups have one pod set. */
  podSets: readonly PodSet[] = [];
  jobs: GangJobs | undefined;
  /** What it keeps of the pods that podgate has interrupted. */
  place: { readonly age: number; readonly id: string | undefined } | undefined;
  broken: Broken | undefined;
  id: string | undefined;
  /** When its first member was queued, of those since it last had none alive. */
  foundedAt = Infinity;
  /** When it last had a live member, while it has none. */
  idleSince: number | undefined;
  seenAlive = false;
  /** Its workload was deleted. One that is created under the same name makes no pods for it, until one shows otherwise. */
  isOrphaned = false;
  /** It asks for nothing until then. */
  backoff: GroupBackoff | undefined;
  /** It is no victim until then, because the API refused to evict a member. */
  spared: GroupBackoff | undefined;
  /** By flavor, why the autoscaler did not provide for it. It does not ask there again until then. */
  unprovisioned: Map<string, GroupBackoff & { readonly cause: string }> | undefined;

  constructor({ group, namespace, queue, revision }: PodRecord) {
    this.revision = revision;
    this.kind = group.kind;
    this.key = group.key;
    this.namespace = namespace;
    this.queueName = queue;
    if (group.kind === 'owned') this.id = derivedId(group.key);
  }

  get alive(): boolean {
    return this.podSets.some(({ state }) => STATES[state].alive);
  }

  /** Whether pods are to come for it even when it has none: its workload goes on, or podgate has interrupted it. */
  get isExpected(): boolean {
    if (this.isOrphaned) return false;
    const answers = this.workloads.map(({ goesOn }) => goesOn);
    if (this.kind !== 'lone' && answers.includes(true)) return true;
    return this.kind !== 'named' && this.place !== undefined && !answers.includes(false);
  }

  /**
   * The age that it has whatever that of its pods. A run is as old as its workload, which any replica can read. Other
   * work has only the place that was kept for it.
   */
  get since(): number {
    let since = this.place?.age ?? Infinity;
    for (const workload of this.workloads)
      since = Math.min(since, workload.submittedAt(this.kind === 'lone') ?? Infinity);
    return since;
  }

  /** Whose turn it takes, and whose history it adds to: the user of its oldest member that waits or is charged. */
  get user(): string {
    const counted = this.podSets.filter(({ state }) => state !== 'succeeded' && state !== 'ended');
    return (
      firstBy(
        counted.flatMap(({ members }) => members.first ?? []),
        byAge,
      )?.pod.user ?? ''
    );
  }

  workloadOf(ref: WorkloadRef | undefined): KnownWorkload<Group> | undefined {
    return this.workloads.find((workload) => workload.ref.key === ref?.key);
  }

  in(...states: MemberState[]): PodSet[] {
    return this.podSets.filter(({ state }) => states.includes(state));
  }

  /** Files a member with its like, or else in the empty set that `podSetOf` made for it. */
  add(member: Member, empty: PodSet): PodSet {
    const podSet = this.podSets.find((other) => alike(other, empty)) ?? empty;
    if (podSet === empty) this.podSets = this.podSets.length === 0 ? [empty] : this.podSets.concat(empty);
    podSet.members.add(member);
    return podSet;
  }

  remove(member: Member, podSet: PodSet): void {
    podSet.members.delete(member);
    if (podSet.members.size === 0) this.podSets = this.podSets.filter((other) => other !== podSet);
  }

  /** A copy of the group, with one more waiting pod in a last pod set of its own. */
  with(pod: PodRecord, reach?: Reach): Group {
    const member = new Member(pod);
    const podSet = podSetOf(member, 'waiting', reach);
    podSet.members.add(member);
    const { jobs, id, backoff, workloads, place, podSets } = this;
    return Object.assign(new Group(pod), { jobs, id, backoff, workloads, place, podSets: [...podSets, podSet] });
  }

  /** A released member's id stands. Until there is one, an interrupted one's does. Else the oldest gated member that carries an id lends it. */
  settledId(): string | undefined {
    if (this.kind === 'owned') return this.id;
    const released = this.in('running').find(({ groupId }) => groupId !== undefined);
    const lenders = this.in('waiting', 'reserving', 'blocked').flatMap(({ members: { first } }) =>
      first?.groupId === undefined ? [] : first,
    );
    return released?.groupId ?? this.place?.id ?? firstBy(lenders, byAge)?.groupId ?? this.id;
  }

  /** A workflow has no live pod between two steps, so its age reaches back over gaps no longer than `grace`. */
  ageAcross(grace: number, { age }: Census): number {
    const endOf = ({ members }: PodSet): number => members.last?.finishedAt ?? 0;
    const earlier = this.podSets.filter(({ state, groupId }) => state === 'succeeded' && groupId !== this.id);
    for (const step of earlier.sort((a, b) => endOf(b) - endOf(a))) {
      if (endOf(step) + grace >= age) age = Math.min(age, oldestIn(step).queuedAt);
    }
    return age;
  }

  census(): Census {
    const census = {
      size: 1,
      quorum: 1,
      waiting: 0,
      blocked: 0,
      running: 0,
      succeeded: 0,
      missing: 0,
      age: this.since,
    };
    for (const podSet of this.podSets) {
      const { state, groupId, sample } = podSet;
      const ours = STATES[state].alive || (groupId !== undefined && groupId === this.id);
      if (!ours || state === 'vacating' || state === 'vacant') continue;
      census.age = Math.min(census.age, oldestIn(podSet).queuedAt);
      if (state === 'leaving' || state === 'ended') continue;
      census[state === 'reserving' ? 'waiting' : state] += countIn(podSet);
      census.size = Math.max(census.size, sample.groupSize);
    }
    // Jobs remember the pods that have finished, even once those are deleted.
    const { pods = 0, finished = 0 } = this.jobs ?? {};
    const left = Math.min(census.size, Math.max(census.size, pods) - finished);
    // A Job with more completions than pods runs in waves, and those that succeeded in one make up for nobody in the next.
    census.quorum = Math.max(1, pods >= census.size ? left : Math.min(left, census.size - census.succeeded));
    census.missing = Math.max(0, Math.min(census.quorum, census.size - census.succeeded) - census.running);
    return census;
  }
}
