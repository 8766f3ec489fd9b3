import type { Policy } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import { conditionHolds } from '../pods/release.ts';
import { include, Worklist } from './collections.ts';
import { belongs, Group, type Cohort } from './group.ts';
import { Holds } from './holds.ts';
import { delay, isAlive, isCharged, Member, REPEAT, type MemberState } from './member.ts';
import { Rollouts } from './rollouts.ts';
import { Timers } from './timers.ts';

/** Enough to outlast any lag between a review and the watch. */
const ENDED_IDS_KEPT = 10_000;

/** What a pod's replacement has in common with it. */
const lineageOf = ({ group, owner, namespace, name }: PodRecord): string =>
  group.kind === 'lone' ? (owner ?? `${namespace}/${name}`) : group.key;

/** Who is in which group, in what state, under which id. It knows nothing of quota. */
export class Roster {
  policy: Policy | undefined;
  readonly members = new Map<string, Member>();
  readonly groups = new Map<string, Group>();
  /** Groups whose charge and asks must be worked out again. */
  readonly changed = new Worklist<Group>();
  readonly rollouts = new Rollouts(this.changed);
  readonly timers = new Timers<Member | Group>();
  readonly #byNamespace = new Map<string, Set<Group>>();
  /** Members that run and carry `evicted-for`, though no eviction is decided for them. */
  readonly stamped = new Set<Member>();
  readonly #byOwner = new Map<string, Group>();
  readonly #completionsLeft = new Map<string, number>();
  readonly #endedIds = new Set<string>();
  /** The backoffs that replacements inherit, oldest first. */
  readonly #backoffs = new Map<string, NonNullable<Group['backoff']>>();

  put(pod: PodRecord, now: number): void {
    let member = this.members.get(pod.uid);
    const write = member?.write;
    if (member && member.group.key !== pod.group.key) {
      this.remove(pod.uid, now);
      member = undefined;
    }
    member ??= this.#enrol(pod, now);
    // A write that could still land keeps its reservation, even if the pod has changed groups.
    member.write = write && conditionHolds(write.release, pod) ? write : undefined;
    if (pod.outcome) member.finishedAt ??= pod.finishedAt ?? now;
    if (!pod.gated) member.refusal = undefined;
    if (pod.deletedAt !== undefined || pod.outcome) member.doomed = false;
    this.update(member, now, pod);
  }

  remove(uid: string, now: number): void {
    const member = this.members.get(uid);
    if (!member) return;
    const before = member.cohort;
    this.members.delete(uid);
    this.stamped.delete(member);
    member.write = undefined;
    this.timers.set(member, Infinity);
    member.group.remove(member);
    this.#moved(member, before, undefined, now);
    member.doomed = false;
  }

  /** Files a member anew, after its pod, its write or the time has changed. */
  update(member: Member, now: number, pod = member.pod): void {
    const { cohort: before, pod: old, group } = member;
    member.pod = pod;
    const after = member.stateAt(now, this.policy);
    // Most events, such as the one that confirms a release, change nothing that the books depend on.
    if (!before || !belongs(member, after, before) || pod.queuedAt !== old.queuedAt) {
      member.pod = old;
      group.remove(member);
      member.pod = pod;
      group.add(member, after);
      this.#moved(member, before, after, now);
    }
    this.timers.set(member, member.wakeAt(now, this.policy));
    include(this.stamped, member, after === 'running' && pod.evictedFor !== undefined);
  }

  /** Looks at a group again by then, unless it changes first. */
  wake(group: Group, at: number): void {
    this.timers.set(group, Math.min(at, this.timers.get(group)));
  }

  /** With `lost`, the backoff also awaits that member's replacements, even if they form a new group. */
  backOff(group: Group, now: number, lost?: Member): void {
    const backoff = this.policy?.backoff ?? REPEAT;
    const tries = (group.backoff?.tries ?? 0) + 1;
    group.backoff = { until: now + delay(backoff, tries), tries };
    this.changed.add(group);
    if (!lost) return;
    for (const [lineage, { until }] of this.#backoffs) if (until + backoff.max < now) this.#backoffs.delete(lineage);
    this.#backoffs.set(lineageOf(lost.pod), group.backoff);
  }

  setCompletionsLeft(owner: string, left: number): void {
    if (left === Infinity) this.#completionsLeft.delete(owner);
    else this.#completionsLeft.set(owner, left);
    const group = this.#byOwner.get(owner);
    if (!group || group.completionsLeft === left) return;
    group.completionsLeft = left;
    this.changed.add(group);
  }

  touchNamespace(name: string): void {
    for (const group of this.#byNamespace.get(name) ?? []) this.changed.add(group);
  }

  /** The id that a new member of this named group should carry, if the group still lasts. */
  liveId(key: string, now: number): string | undefined {
    const group = this.groups.get(key);
    if (!group) return undefined;
    group.settleId();
    return now < this.lastsUntil(group) ? group.id : undefined;
  }

  hasEnded(id: string): boolean {
    return this.#endedIds.has(id);
  }

  /** A group with no live member lasts a little longer only if a last replacement could complete it. */
  lastsUntil(group: Group): number {
    if (group.kind !== 'named' || group.idleSince === undefined) return Infinity;
    const { succeeded, size } = group.census();
    return succeeded > 0 && succeeded < size ? group.idleSince + (this.policy?.replacementGrace ?? 0) : -Infinity;
  }

  /** Ends a named group whose time is up, and forgets any group that has no member left. */
  retire(group: Group, now: number): void {
    if (group.id !== undefined && this.lastsUntil(group) <= now) {
      // After a restart, finished members are listed before live ones as often as not: then nothing has ended.
      if (!group.found) this.#endedIds.add(group.id);
      group.id = undefined;
      for (const oldest of this.#endedIds) {
        if (this.#endedIds.size <= ENDED_IDS_KEPT) break;
        this.#endedIds.delete(oldest);
      }
    }
    if (group.cohorts.length > 0 || this.groups.get(group.key) !== group) return;
    this.groups.delete(group.key);
    if (group.owner && this.#byOwner.get(group.owner) === group) this.#byOwner.delete(group.owner);
    const neighbours = this.#byNamespace.get(group.namespace);
    if (neighbours?.delete(group) && neighbours.size === 0) this.#byNamespace.delete(group.namespace);
  }

  #enrol(pod: PodRecord, now: number): Member {
    const known = this.groups.get(pod.group.key);
    if (known) this.retire(known, now);
    let group = known && this.groups.get(pod.group.key);
    if (!group) {
      group = new Group(pod);
      if (this.#backoffs.size > 0) group.backoff = this.#backoffs.get(lineageOf(pod));
      this.groups.set(group.key, group);
      if (group.owner) {
        this.#byOwner.set(group.owner, group);
        group.completionsLeft = this.#completionsLeft.get(group.owner) ?? Infinity;
      }
      if (!this.#byNamespace.get(pod.namespace)?.add(group)) this.#byNamespace.set(pod.namespace, new Set([group]));
    }
    const member = new Member(pod, group);
    if (pod.groupId !== undefined && this.hasEnded(pod.groupId)) member.deadId = pod.groupId;
    this.members.set(pod.uid, member);
    return member;
  }

  #moved(member: Member, before: Cohort | undefined, after: MemberState | undefined, now: number): void {
    const { group } = member;
    this.changed.add(group);
    this.rollouts.update(group);
    if (group.kind === 'lone') return;
    if (group.alive) {
      group.idleSince = undefined;
      group.found = false;
      group.settleId();
      this.#holdShare(member, before, after, now);
    } else if (isAlive(before?.state)) {
      group.idleSince = now;
      group.holds = undefined;
      this.retire(group, now);
    } else if (group.found && after === 'succeeded') {
      // Found with no live member, as after a restart: its latest member says which group it was, and when.
      const { finishedAt = now } = member;
      if (finishedAt >= (group.idleSince ?? -Infinity)) group.idleSince = finishedAt;
      if (group.kind === 'named' && group.idleSince === finishedAt) group.id = member.groupId;
    }
  }

  #holdShare(member: Member, from: Cohort | undefined, after: MemberState | undefined, now: number): void {
    const { group } = member;
    const before = from?.state;
    if (before !== 'running' && after === 'running') group.holds?.spend(member.pod.requests);
    if (before === 'running' && after !== 'running' && after !== 'succeeded') {
      if (member.evicted) group.holds = undefined;
      else (group.holds ??= new Holds()).open(member, from?.flavor);
    }
    if (isCharged(before) && !isCharged(after)) {
      group.holds?.start(member, (member.refusal?.since ?? now) + (this.policy?.replacementGrace ?? 0));
    }
  }
}
