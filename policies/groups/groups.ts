import { include, includeUnder } from '../collections.ts';
import { places, type Policy } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import { conditionHolds } from '../pods/release.ts';
import { Timers } from '../timers.ts';
import { lengthened, originOf, REPEAT } from './backoff.ts';
import { DownNodes } from './down-nodes.ts';
import { Ends } from './ends.ts';
import { Group, type GroupBackoff } from './group.ts';
import { Lifetimes } from './lifetime.ts';
import { Member, STATES, type MemberState, type Reservation } from './member.ts';
import { alike, membersOf, podSetOf, type PodSet } from './pod-set.ts';
import { Places } from './places.ts';
import { Placeholders } from './placeholders.ts';
import { Workloads, type PriorityCap, type WorkloadInput } from './workloads.ts';
import type { Reach } from './reach.ts';

/** What a policy that places adds to the groups. */
export interface Placing {
  /** Hears of every change to a member. It gets no state for one that is gone. */
  follow(member: Member, state?: MemberState): void;
  reachOf(pod: PodRecord): Reach;
}

/** Who is in which group, in what state, under which id. It knows nothing of quota. */
export class Groups {
  /** By UID. */
  readonly members = new Map<string, Member>();
  readonly byKey = new Map<string, Group>();
  readonly lifetimes = new Lifetimes();
  readonly ends = new Ends();
  readonly workloads = new Workloads<Group>();
  readonly placeholders = new Placeholders(this);
  readonly places = new Places();
  readonly downNodes = new DownNodes();
  /** Groups that the cache must take in again. */
  readonly changed = new Set<Group>();
  readonly timers = new Timers<Member | Group>();
  /** Members that carry a victim's stamps, though no eviction is decided for them. */
  readonly stamped = new Set<Member>();
  readonly #podSets = new Map<Member, PodSet>();
  readonly #byNamespace = new Map<string, Set<Group>>();
  /** The backoffs that replacements inherit, oldest first. */
  readonly #backoffs = new Map<string, GroupBackoff>();
  #policy: Policy | undefined;
  /** Set under a policy that places. */
  #placing: Placing | undefined;

  constructor(
    private readonly placing?: Placing,
    private readonly capFor?: PriorityCap,
  ) {}

  groupOf({ pod }: Member): Group | undefined {
    return this.byKey.get(pod.group.key);
  }

  /** The group that a victim's stamp names: by the UID of a member, or in format 2 and earlier by its key. */
  preemptorNamed(evictedFor: string): Group | undefined {
    return this.byKey.get(this.members.get(evictedFor)?.pod.group.key ?? evictedFor);
  }

  /** Nothing, once it is gone. */
  podSetOf(member: Member): PodSet | undefined {
    return this.#podSets.get(member);
  }

  setPolicy(policy: Policy, now: number): void {
    this.#policy = policy;
    this.lifetimes.grace = this.placeholders.grace = policy.replacementGrace;
    const switches = !this.#placing === places(policy);
    this.#placing = places(policy) ? this.placing : undefined;
    for (const member of switches ? [...this.#podSets.keys()] : this.members.values()) {
      if (switches || member.pod.deletedAt !== undefined || member.pod.gates.length > 1) this.update(member, now);
    }
    this.#touch(this.byKey.values(), now);
  }

  setWorkload(change: WorkloadInput, now: number): void {
    const gone = change.kind === 'workload' && !change.record ? change.ref.key : undefined;
    for (const group of this.workloads.apply(change)) {
      // A deleted workload's pods are about to follow it, so they keep its terms, such as a hold.
      const isGone = !!gone && group.workloads.some(({ lineage }) => lineage.some(({ ref }) => ref.key === gone));
      group.jobs = this.workloads.jobsOf(group.key);
      group.isOrphaned ||= isGone && group.workloads.every(({ goesOn }) => goesOn === false);
      for (const member of membersOf(group.in('waiting', 'blocked', 'reserving', 'running')))
        if (!isGone || member.pod.awaitsWorkload) this.update(member, now, this.#termsFor(member.pod));
      this.placeholders.dropUnwanted(group, now);
      this.changed.add(group);
    }
  }

  touchNamespace(name: string, now: number): void {
    this.#touch(this.#byNamespace.get(name) ?? [], now);
  }

  put(pod: PodRecord, now: number): Member {
    const known = this.members.get(pod.uid);
    const release = known?.release;
    // A write that could still land keeps its reservation, even if the pod has changed groups.
    const stays = known?.pod.group.key === pod.group.key;
    const reservation = (release ? conditionHolds(release, pod) : stays && pod.gated) ? known?.reservation : undefined;
    if (known && !stays) this.remove(known, now);
    const member = stays ? known : this.#enrol(pod, now);
    member.reservation = reservation;
    if (pod.outcome) member.finishedAt ??= pod.finishedAt ?? now;
    if (!pod.gated) member.refusal = undefined;
    // One that finishes once it is stamped may have lost its peers, and must go with them.
    const finishedFirst = pod.outcome && !member.pod.outcome && !pod.interruptedBy;
    if (pod.deletedAt !== undefined || finishedFirst) member.beingEvicted = undefined;
    this.update(member, now, this.#termsFor(pod));
    return member;
  }

  remove(member: Member, now: number): void {
    if (this.members.get(member.pod.uid) === member) this.members.delete(member.pod.uid);
    this.stamped.delete(member);
    this.timers.set(member, Infinity);
    this.ends.set(member, Infinity);
    this.#move(member, member.pod, undefined, now);
    member.reservation = undefined;
    member.beingEvicted = undefined;
    this.#placing?.follow(member);
  }

  reserve(member: Member, reservation: Reservation | undefined, now: number): void {
    member.reservation = reservation;
    this.update(member, now);
  }

  /** Files a member anew, after its pod, its reservation or the time has changed. */
  update(member: Member, now: number, pod = member.pod): void {
    const old = member.pod;
    const before = this.#podSets.get(member);
    member.pod = pod;
    const state = member.stateAt(now, this.#policy);
    const reach = this.#placing?.reachOf(pod);
    if ((state === 'blocked' || state === 'ended' || state === 'succeeded') && !member.release)
      member.reservation = undefined;
    const after = podSetOf(member, state, reach, this.downNodes.has(member));
    // Most events, such as the one that confirms a release, change nothing that the cache depends on.
    if (!before || !alike(before, after) || pod.queuedAt !== old.queuedAt) {
      member.pod = old;
      this.#move(member, pod, after, now);
    }
    this.timers.set(member, member.wakeAt(now, this.#policy));
    const group = this.groupOf(member);
    if (this.ends.set(member, after.state === 'running' ? member.endsAt : Infinity) && group) this.changed.add(group);
    include(this.stamped, member, member.isLeftStamped);
    this.#placing?.follow(member, after.state);
  }

  /** With `lost`, the backoff also awaits that member's replacements. */
  backOff(group: Group, now: number, lost?: Member): void {
    const backoff = this.#policy?.backoff ?? REPEAT;
    group.backoff = lengthened(group.backoff, backoff, now);
    this.changed.add(group);
    if (!lost) return;
    for (const [origin, { until }] of this.#backoffs) {
      if (until + backoff.max >= now) break;
      this.#backoffs.delete(origin);
    }
    this.#backoffs.delete(originOf(lost.pod));
    this.#backoffs.set(originOf(lost.pod), group.backoff);
  }

  dropReservations(group: Group, now: number): void {
    for (const member of membersOf(group.in('reserving'))) this.reserve(member, undefined, now);
  }

  /** Ends a named group whose time is up, and forgets any group that has no member left and expects none. */
  retire(group: Group, now: number): void {
    this.lifetimes.endIfDue(group, now);
    if (group.podSets.length > 0 || this.byKey.get(group.key) !== group || now < this.lifetimes.keptUntil(group))
      return;
    this.byKey.delete(group.key);
    this.places.close(group);
    for (const workload of group.workloads) if (workload.groups.delete(group)) this.workloads.release(workload);
    includeUnder(this.#byNamespace, group.namespace, group, false);
  }

  /** Their queues may have changed, and with those the cap on the priority that a workload gives. */
  #touch(groups: Iterable<Group>, now: number): void {
    for (const group of groups) {
      this.changed.add(group);
      if (!group.workloads.some(({ authorities }) => authorities.some(({ priority }) => priority !== undefined)))
        continue;
      for (const member of membersOf(group.in('waiting', 'blocked', 'reserving', 'running')))
        this.update(member, now, this.#termsFor(member.pod));
    }
  }

  #termsFor(pod: PodRecord): PodRecord {
    return (pod.workloadRef && this.workloads.inUse.get(pod.workloadRef.key)?.termsFor(pod, this.capFor)) ?? pod;
  }

  #enrol(pod: PodRecord, now: number): Member {
    const known = this.byKey.get(pod.group.key);
    if (known) this.retire(known, now);
    const group = this.byKey.get(pod.group.key) ?? this.#found(pod, now);
    if (pod.deletedAt === undefined && !pod.outcome) {
      group.revision = pod.revision;
      group.isOrphaned = false;
    }
    if (!pod.workloadRef) group.hasStrays = true;
    else if (!group.workloadOf(pod.workloadRef)) {
      const workload = this.workloads.use(pod.workloadRef);
      workload.groups.add(group);
      group.workloads = group.workloads.length === 0 ? workload.alone : [...group.workloads, workload];
    }
    if (group.kind !== 'lone') {
      group.jobs = this.workloads.jobsOf(group.key);
      group.foundedAt = Math.min(group.alive ? group.foundedAt : Infinity, pod.queuedAt);
    }
    const member = new Member(pod);
    if (pod.groupId !== undefined && this.lifetimes.hasEnded(pod.groupId)) member.deadId = pod.groupId;
    this.members.set(pod.uid, member);
    return member;
  }

  #found(pod: PodRecord, now: number): Group {
    const group = new Group(pod);
    if (this.#backoffs.size > 0) group.backoff = this.#backoffs.get(originOf(pod));
    this.byKey.set(group.key, group);
    includeUnder(this.#byNamespace, pod.namespace, group, true);
    const predecessor = pod.gated && group.kind === 'lone' ? this.places.openTo(pod.owner?.uid) : undefined;
    if (predecessor) {
      this.placeholders.handOver(predecessor, group, now);
      this.places.handOver(predecessor, group);
      this.changed.add(predecessor);
    }
    return group;
  }

  /** The member still has its old pod, which gives its place in the set that it leaves. */
  #move(member: Member, pod: PodRecord, after: PodSet | undefined, now: number): void {
    const group = this.groupOf(member);
    const before = this.#podSets.get(member);
    if (!group) return;
    if (before) group.remove(member, before);
    member.pod = pod;
    if (after) this.#podSets.set(member, group.add(member, after));
    else this.#podSets.delete(member);
    this.changed.add(group);
    if (member.reservation?.purpose === 'replacement') return;
    const isAlive = after !== undefined && STATES[after.state].alive;
    if (member.evicted && !isAlive && !pod.gated) this.places.keep(group, member, now);
    if (group.kind === 'lone' && isAlive) this.places.close(group);
    if (group.kind !== 'lone')
      this.lifetimes.moved(group, member, before !== undefined && STATES[before.state].alive, after?.state, now);
    if (group.kind !== 'lone' || group.place || group.podSets.length > 1)
      this.placeholders.follow(group, member, before, after?.state, now);
  }
}
