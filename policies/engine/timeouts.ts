import { firstBy, include } from '../collections.ts';
import type { QueuePolicy } from '../config/policy.ts';
import { damageTo, startsAgain } from '../groups/broken.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import { isIrreplaceable, stoppedWith } from '../groups/stopping.ts';
import type { Evictions } from './evictions.ts';
import { isSpent, type Round } from './round.ts';
import { StuckPods } from './stuck-pods.ts';

/** How soon a group is looked at again, if it could not be evicted. */
const RETRY_MS = 10_000;
/** The cluster autoscaler itself gives up on a node after this long. */
const NODES_COME_MS = 900_000;

/** When a released group's time is up, and what follows. */
interface Deadline {
  readonly cause: 'startTimeout' | 'recovery' | 'runLimit';
  readonly at: number;
  readonly member: Member;
  readonly evicts: boolean;
}

type Rule = (group: Group, queue: QueuePolicy) => Deadline[];

const firstMembers = (group: Group): Member[] => group.in('running').flatMap(({ members }) => members.first ?? []);

const notScheduled: Rule = (group, { startTimeout: { after, evict } }) =>
  firstMembers(group)
    .filter(({ pod }) => !pod.scheduled)
    .map((member) => {
      const [{ provisioned, owner }, at] = [member.pod, member.admittedAt ?? Infinity];
      // The autoscaler adds no node for a pod that consumes a request, so only a new request helps.
      const asksAgain = provisioned !== undefined && owner !== undefined;
      return {
        cause: 'startTimeout',
        at: at + (asksAgain ? Math.max(after, NODES_COME_MS) : after),
        member,
        evicts: evict || asksAgain,
      };
    });

const notRecovered: Rule = (group) => {
  const [{ broken }, [member]] = [group, firstMembers(group)];
  return broken && member ? [{ cause: 'recovery', at: broken.until, member, evicts: broken.evicts }] : [];
};

/** Nobody would make a bare pod again, so the kubelet ends that. */
const requeues = ({ pod }: Member): boolean => !!pod.requeues && !!pod.owner && (pod.scheduled || pod.started);

const atLimit: Rule = (group) =>
  firstMembers(group)
    .filter(requeues)
    .map((member) => ({ cause: 'runLimit', at: member.endsAt, member, evicts: true }));

const RULES = [notScheduled, notRecovered, atLimit];

/** Watches the clocks of released groups: to get nodes, to become whole again, and to be requeued at a run limit. */
export class Timeouts {
  /** The groups that could be interrupted under default settings, and those with a pod that may be stuck. */
  readonly watched = new Set<Group>();
  readonly #due = new Map<Group, { deadlines: Deadline[]; queue: QueuePolicy }>();
  readonly #stuck: StuckPods;

  constructor(
    private readonly groups: Groups,
    private readonly evictions: Evictions,
  ) {
    this.#stuck = new StuckPods(groups);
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
      until: since + after,
      evicts: evict && startsAgain(group),
      isReported,
    };
  }

  /** Notes whether the group's time is up. Returns when it will next be. */
  follow(group: Group, queue: QueuePolicy | undefined, now: number): number {
    const all = queue && group.in('running').length > 0 ? RULES.flatMap((rule) => rule(group, queue)) : [];
    const deadlines = all.filter(({ at }) => at <= now);
    if (queue && deadlines.length > 0) this.#due.set(group, { deadlines, queue });
    else this.#due.delete(group);
    const checkAt = this.#stuck.follow(group, now);
    const mayBeInterrupted = group
      .in('running')
      .some(({ sample }) => sample.groupSize > 1 || sample.requeues || sample.provisioned);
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

  #evict(group: Group, { cause, member }: Deadline, { now, decisions }: Round): boolean {
    const isAlone = cause === 'runLimit' && group.census().size === 1;
    const { members } = stoppedWith(group, isAlone ? [member] : membersOf(group.in('running')));
    const isSpared = now < (group.spared?.until ?? 0) || isIrreplaceable(group);
    if (isSpared || members.some(({ release }) => release) || !this.evictions.allow(members)) return false;
    if (cause === 'startTimeout') this.groups.backOff(group, now, member);
    decisions.push(this.evictions.decide([{ group, members, rule: cause }], cause, now));
    return true;
  }
}
