import type { Reach } from './reach.ts';
import { sameAmounts, type Amounts } from '../pods/amounts.ts';
import { countOf, isService, type PodRecord } from '../pods/record.ts';
import { SortedSet } from '../sorted-set.ts';
import { byAge, type Member, type MemberState } from './member.ts';

/**
 * Members that the engine cannot tell apart, oldest first. Everything about a group is worked out from its pod sets,
 * so an event costs the same in a group of ten thousand like pods as in a group of two.
 */
export interface PodSet {
  readonly state: MemberState;
  /** Unset while gated, so that racing ids do not split a set. */
  readonly groupId: string | undefined;
  readonly flavor: string | undefined;
  readonly chargedTo: string | undefined;
  readonly requests: Amounts;
  readonly evicted: boolean;
  readonly isNodeDown: boolean;
  /** Set on gated members, under a policy that places. */
  readonly reach: Reach | undefined;
  /** A write to release them has failed, and another is on its way. */
  readonly retried: boolean;
  /** Any one of the members. A rule may read of it only what `alike` compares. */
  readonly sample: PodRecord;
  readonly members: SortedSet<Member>;
}

const isGated = (state: MemberState): boolean => state === 'waiting' || state === 'blocked' || state === 'reserving';

/** The empty pod set that a member in this state would start. */
export function podSetOf(member: Member, state: MemberState, reach?: Reach, isNodeDown = false): PodSet {
  const { pod, reservation, evicted } = member;
  const { flavor, chargedTo } = state === 'waiting' || state === 'blocked' ? NOT_CHARGED : (reservation ?? pod);
  return {
    state,
    groupId: isGated(state) ? undefined : member.groupId,
    flavor,
    chargedTo,
    requests: pod.requests,
    evicted,
    isNodeDown,
    reach: isGated(state) ? reach : undefined,
    retried: member.release !== undefined && (member.refusal !== undefined || reservation?.failures !== undefined),
    sample: pod,
    members: new SortedSet(byAge),
  };
}

const NOT_CHARGED = { flavor: undefined, chargedTo: undefined };

/** All that the rules read of a pod set, besides what its pods request. */
const KEY: readonly ((podSet: PodSet) => unknown)[] = [
  (set) => set.state,
  // Where a pod may go matters only until it is released.
  (set) => isGated(set.state) && set.sample.placement?.key,
  (set) => set.reach && set.sample.needs?.key,
  (set) => set.reach?.key,
  (set) => set.groupId,
  (set) => set.flavor,
  (set) => set.chargedTo,
  (set) => set.evicted,
  (set) => set.isNodeDown,
  (set) => set.retried,
  ({ sample }) => sample.user,
  ({ sample }) => sample.hold,
  ({ sample }) => !sample.awaitsWorkload,
  ({ sample }) => sample.unmet,
  ({ sample }) => sample.standIn,
  ({ sample }) => sample.wouldWait,
  ({ sample }) => sample.deadline,
  ({ sample }) => sample.maxRuntime,
  ({ sample }) => sample.requeues,
  ({ sample }) => sample.grace,
  ({ sample }) => !sample.owner,
  ({ sample }) => sample.avoids,
  ({ sample }) => sample.groupSize,
  ({ sample }) => sample.priority,
  ({ sample }) => sample.specPriority,
  ({ sample }) => sample.preemptible,
  ({ sample }) => sample.preempts,
  ({ sample }) => sample.scheduled,
  ({ sample }) => sample.owner && isService(sample),
  ({ sample: { devices } }) =>
    devices &&
    [
      devices.stamp,
      devices.flavor,
      ...[...(devices.shared ?? [])].map(([name, cost]) => [name, ...cost]),
      devices.onNode?.key,
      ...(devices.onNode?.takes ?? ['unpinned']),
    ].join(),
];

export const alike = (a: PodSet, b: PodSet): boolean =>
  sameAmounts(a.sample.requests, b.sample.requests) &&
  sameAmounts(a.sample.reserve, b.sample.reserve) &&
  KEY.every((read) => read(a) === read(b));

/** The oldest member's pod. A set in a group is never empty. */
export const oldestIn = ({ members, sample }: PodSet): PodRecord => members.first?.pod ?? sample;

/** How many pods it has, or stands for. */
export const countIn = ({ members, sample }: PodSet): number => members.size * countOf(sample);

export const sizeOf = (podSets: readonly PodSet[]): number => podSets.reduce((sum, one) => sum + countIn(one), 0);

export function membersOf(podSets: readonly PodSet[]): Member[] {
  const all: Member[] = [];
  for (const { members } of podSets) members.take(Infinity, all);
  return all;
}
