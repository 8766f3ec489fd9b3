import { sameAmounts } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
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
  readonly evicted: boolean;
  readonly isNodeDown: boolean;
  /** What its gated members need of a node. It tells pods apart only under a policy that places. */
  readonly needs: string | undefined;
  /** A write to release them has failed, and another is on its way. */
  readonly retried: boolean;
  /** Any one of the members: read only what `alike` compares. */
  readonly sample: PodRecord;
  readonly members: SortedSet<Member>;
}

/** The empty pod set that a member in this state would start. */
export function podSetOf(member: Member, state: MemberState, placing = false, isNodeDown = false): PodSet {
  const { pod, reservation, evicted } = member;
  const unreleased = state === 'waiting' || state === 'held';
  const { flavor, chargedTo } = reservation ?? pod;
  return {
    state,
    groupId: unreleased || state === 'claiming' ? undefined : member.groupId,
    flavor: unreleased ? undefined : flavor,
    chargedTo: unreleased ? undefined : chargedTo,
    evicted,
    isNodeDown,
    needs: placing && (unreleased || state === 'claiming') ? pod.needs?.key : undefined,
    retried: member.release !== undefined && (member.refusal !== undefined || reservation?.failures !== undefined),
    sample: pod,
    members: new SortedSet(byAge),
  };
}

const devicesOf = ({ devices }: PodRecord): string | undefined =>
  devices &&
  [devices.stamp, devices.flavor, ...(devices.shared?.keys() ?? []), ...(devices.onNode ?? ['unpinned'])].join();

const sameStamps = (a: PodRecord, b: PodRecord): boolean =>
  a.user === b.user &&
  a.hold === b.hold &&
  !a.awaitsWorkload === !b.awaitsWorkload &&
  a.wouldWait === b.wouldWait &&
  devicesOf(a) === devicesOf(b);

const sameLimits = (a: PodRecord, b: PodRecord): boolean =>
  a.deadline === b.deadline && a.maxRuntime === b.maxRuntime && a.requeues === b.requeues;

const samePods = (a: PodRecord, b: PodRecord): boolean =>
  a.placement?.key === b.placement?.key &&
  a.priority === b.priority &&
  sameStamps(a, b) &&
  sameLimits(a, b) &&
  a.groupSize === b.groupSize &&
  a.specPriority === b.specPriority &&
  a.preemptible === b.preemptible &&
  a.preempts === b.preempts &&
  a.scheduled === b.scheduled &&
  (a.owner === undefined) === (b.owner === undefined) &&
  sameAmounts(a.requests, b.requests) &&
  sameAmounts(a.reserve, b.reserve);

export const alike = (a: PodSet, b: PodSet): boolean =>
  a.state === b.state &&
  a.groupId === b.groupId &&
  a.flavor === b.flavor &&
  a.chargedTo === b.chargedTo &&
  a.evicted === b.evicted &&
  a.isNodeDown === b.isNodeDown &&
  a.needs === b.needs &&
  a.retried === b.retried &&
  samePods(a.sample, b.sample);

/** The oldest member's pod. A set in a group is never empty. */
export const oldestIn = ({ members, sample }: PodSet): PodRecord => members.first?.pod ?? sample;

export const sizeOf = (podSets: readonly PodSet[]): number =>
  podSets.reduce((sum, { members }) => sum + members.size, 0);

export function membersOf(podSets: readonly PodSet[]): Member[] {
  const all: Member[] = [];
  for (const { members } of podSets) members.take(Infinity, all);
  return all;
}
