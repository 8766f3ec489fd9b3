import { firstBy, include, largest } from '../collections.ts';
import type { QueuePolicy } from '../config/policy.ts';
import { damageTo, isHalfStarted, startsAgain } from '../groups/broken.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import { isInterruptible, isIrreplaceable, stoppedWith } from '../groups/stopping.ts';
import type { Evictions } from './evictions.ts';
import { isSpent, type Round } from './round.ts';
import { StuckPods } from './stuck-pods.ts';
import type { Span } from '../config/windows.ts';
import { leadOf, type Closures } from '../nodes/closures.ts';
import { limitOf } from '../pods/run-limit.ts';

/** How soon a group is looked at again, if it could not be evicted. */
const RETRY_MS = 10_000;
/** kube-scheduler binds a pod that has room well within this. */
const BINDS_MS = 5000;
/** The cluster autoscaler itself gives up on a node after this long. */
const NODES_COME_MS = 900_000;

/** Kubernetes evicts a dead node's pods after this long, and their Job counts that. */
const TOLERATED_MS = 300_000;

const aheadOfKubernetes = (after: number): number =>
  after > TOLERATED_MS ? after : Math.min(after, TOLERATED_MS - 15_000);

/** When a released group's time is up, and what follows. */
interface Deadline {
  readonly cause: 'startTimeout' | 'recovery' | 'runLimit' | 'window' | 'pinLost';
  readonly at: number;
  readonly member: Member;
  readonly evicts: boolean;
  /** The window that its node is to be free for. */
  readonly span?: Span;
}

type Rule = (group: Group, queue: QueuePolicy, closures: Closures, now: number) => Deadline[];

const firstMembers = (group: Group): Member[] => group.in('running').flatMap(({ members }) => members.first ?? []);

const notScheduled: Rule = (group, { startTimeout: { after, evict } }) =>
  firstMembers(group)
    .filter(({ pod }) => !pod.scheduled)
    .map((member) => {
      const { provisioned, owner } = member.pod;
      const at = member.admittedAt ?? Infinity;
      // The autoscaler adds no node for a pod that consumes a request, so only a new request helps.
      const asksAgain = provisioned !== undefined && owner !== undefined;
      return {
        cause: 'startTimeout',
        at: at + (asksAgain ? Math.max(after, NODES_COME_MS) : after),
        member,
        evicts: evict || asksAgain,
      };
    });

/** The members that have nodes hold them in vain. An autoscaler gets its time to add the rest. */
const halfStarted: Rule = (group, { startTimeout, recovery }) => {
  const member = firstMembers(group).find(({ pod }) => !pod.scheduled);
  if (!member || !recovery.evict || !isHalfStarted(group) || !startsAgain(group)) return [];
  const at = (member.admittedAt ?? Infinity) + Math.max(startTimeout.after, NODES_COME_MS);
  return [{ cause: 'startTimeout', at, member, evicts: true }];
};

const notRecovered: Rule = (group) => {
  const { broken } = group;
  const [member] = firstMembers(group);
  return broken && member ? [{ cause: 'recovery', at: broken.until, member, evicts: broken.evicts }] : [];
};

/** Nobody would make a bare pod again, so the kubelet ends that. */
const requeues = ({ pod }: Member): boolean => !!pod.requeues && !!pod.owner && (pod.scheduled || pod.started);

const atLimit: Rule = (group) =>
  firstMembers(group)
    .filter(requeues)
    .map((member) => ({ cause: 'runLimit', at: member.endsAt, member, evicts: true }));

/** A pod that its own limit ends in time is left to that. */
const beforeWindow: Rule = (group, { enforce }, { byNode }) => {
  const members = enforce && byNode.size > 0 ? membersOf(group.in('running')) : [];
  const inTheWay = members.flatMap((member) => {
    const span = byNode.get(member.node ?? '');
    return span && member.endsAt + member.pod.grace > span.from
      ? { member, span, at: span.from - leadOf(member.pod) }
      : [];
  });
  const first = firstBy(inTheWay, (a, b) => a.at - b.at);
  return first ? [{ ...first, cause: 'window', evicts: isInterruptible(group) }] : [];
};

const unbound = (group: Group): Member[] => firstMembers(group).filter(({ pod }) => !pod.scheduled && pod.owner);

const madeAgain = (member: Member, at: number): Deadline => ({
  cause: 'pinLost',
  at: Math.max(at, (member.admittedAt ?? 0) + BINDS_MS),
  member,
  evicts: true,
});

/** A node affinity cannot be widened. So a pod that has no node when a window that it avoids has ended is made again. */
const afterWindow: Rule = (group, _, closures, now) =>
  unbound(group).flatMap((member) => {
    if (member.pod.avoids === undefined) return [];
    const pods = group.in('running').map(({ sample }) => sample);
    const stopsAt = now + largest(pods, leadOf) + (isInterruptible(group) ? 0 : largest(pods, (pod) => limitOf(pod)));
    const closed = closures.by(stopsAt)?.spans.map(({ window }) => window.name) ?? [];
    const isFreed = member.pod.avoids.split(',').some((name) => !closed.includes(name));
    return isFreed ? madeAgain(member, 0) : [];
  });

/** So is one that cannot be interrupted, once kube-scheduler could start it too late for a window that it does not avoid. */
const lateForWindow: Rule = (group, { enforce }, closures) =>
  (enforce && closures.spans.length > 0 && !isInterruptible(group) ? unbound(group) : []).flatMap((member) => {
    const runs = leadOf(member.pod) + limitOf(member.pod);
    const at = closures.nextAfter((member.admittedAt ?? Infinity) + runs) - runs;
    return member.node === undefined && Number.isFinite(at) ? madeAgain(member, at) : [];
  });

const RULES = [notScheduled, halfStarted, notRecovered, atLimit, beforeWindow, afterWindow, lateForWindow];

/** Watches the clocks of released groups: to get nodes, to become whole again, to be requeued, and to make way for a window. */
export class Timeouts {
  /** The groups that could be interrupted under default settings, and those with a pod that may be stuck. */
  readonly watched = new Set<Group>();
  readonly #due = new Map<Group, { deadlines: Deadline[]; queue: QueuePolicy }>();
  readonly #stuck: StuckPods;
  readonly #reported = new WeakMap<Member, Span>();

  constructor(
    private readonly groups: Groups,
    private readonly evictions: Evictions,
    private readonly closures: Closures,
  ) {
    this.#stuck = new StuckPods(groups);
  }

  get areDue(): boolean {
    return this.#due.size > 0;
  }

  /** Notes whether a gang is broken, and since when. Its candidates depend on that. */
  assess(group: Group, queue: QueuePolicy | undefined, now: number): void {
    if (group.kind === 'lone') return;
    const damage = queue?.enforce ? damageTo(group, group.census()) : undefined;
    const { since = now, isReported = false } = group.broken ?? {};
    const { after = 0, evict = false } = queue?.recovery ?? {};
    group.broken = damage && {
      ...damage,
      since,
      until: since + (damage.onDownNodes > 0 ? aheadOfKubernetes(after) : after),
      evicts: evict && startsAgain(group),
      isReported,
    };
  }

  /** Notes whether the group's time is up. Returns when it will next be. */
  follow(group: Group, queue: QueuePolicy | undefined, now: number): number {
    const all =
      queue && group.in('running').length > 0 ? RULES.flatMap((rule) => rule(group, queue, this.closures, now)) : [];
    const deadlines = all.filter(({ at }) => at <= now);
    if (queue && deadlines.length > 0) this.#due.set(group, { deadlines, queue });
    else this.#due.delete(group);
    const checkAt = this.#stuck.follow(group, now);
    const mayBeInterrupted = group
      .in('running')
      .some(({ sample }) => sample.groupSize > 1 || sample.requeues || sample.provisioned || sample.avoids);
    include(this.watched, group, (queue !== undefined && mayBeInterrupted) || this.#stuck.overdue.has(group));
    return all.reduce((next, { at }) => (at > now ? Math.min(next, at) : next), checkAt);
  }

  decide(round: Round): void {
    this.#stuck.decide(round);
    for (const [group, { deadlines, queue }] of this.#due) {
      if (isSpent(round)) return;
      round.steps++;
      this.#due.delete(group);
      const evicting = deadlines.find(({ evicts }) => evicts);
      const isEvicted = evicting !== undefined && this.#evict(group, evicting, round);
      const late = deadlines.filter(({ cause }) => cause === 'startTimeout');
      const { member } = firstBy(late, (a, b) => a.at - b.at) ?? {};
      if (member && !member.reportedLate && !member.release) {
        member.reportedLate = true;
        round.decisions.push({ kind: 'startTimeout', pod: member.pod, after: queue.startTimeout.after });
      }
      if (!isEvicted) this.#reportBroken(group, deadlines, round);
      if (!isEvicted) this.#reportInTheWay(deadlines, round);
      const isPutOff = !isEvicted && (evicting ?? member?.release) !== undefined;
      if (!isPutOff) continue;
      const { timers } = this.groups;
      timers.set(group, Math.min(round.now + RETRY_MS, timers.get(group)));
    }
  }

  #reportBroken({ broken }: Group, deadlines: readonly Deadline[], { decisions }: Round): void {
    const { member } = deadlines.find(({ cause }) => cause === 'recovery') ?? {};
    if (!member || !broken || broken.isReported) return;
    broken.isReported = true;
    decisions.push({ kind: 'broken', pod: member.pod, broken });
  }

  #reportInTheWay(deadlines: readonly Deadline[], { decisions }: Round): void {
    const { member, span } = deadlines.find((deadline) => deadline.span) ?? {};
    if (!member || !span || this.#reported.get(member) === span || !this.evictions.budgets.known) return;
    this.#reported.set(member, span);
    decisions.push({ kind: 'inTheWay', pod: member.pod, span });
  }

  #evict(group: Group, { cause, member }: Deadline, { now, decisions }: Round): boolean {
    const hasNoNode = cause === 'pinLost';
    const isAlone = hasNoNode || ((cause === 'runLimit' || cause === 'window') && group.census().size === 1);
    const { members } = stoppedWith(group, isAlone ? [member] : membersOf(group.in('running')), !hasNoNode);
    const isSpared = now < (group.spared?.until ?? 0) || isIrreplaceable(group);
    if (isSpared || members.some(({ release }) => release) || !this.evictions.allow(members)) return false;
    if (cause === 'startTimeout') this.groups.backOff(group, now, member);
    decisions.push(this.evictions.decide([{ group, members, rule: cause }], cause, now));
    return true;
  }
}
