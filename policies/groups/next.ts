import { tally } from '../collections.ts';
import { wholeOf, type Part } from './charge.ts';
import type { Census, Group } from './group.ts';
import { byAge } from './member.ts';
import { sizeOf, type PodSet } from './pod-set.ts';

export const oneOf = (podSet: PodSet): Part[] => [{ podSet, count: 1, flavor: podSet.flavor }];

function oldest(podSets: readonly PodSet[], count: number): Part[] {
  const [only, second] = podSets;
  if (only && !second) return [{ podSet: only, count, flavor: undefined }];
  const members = podSets.flatMap((podSet) => podSet.members.take(count).map((member) => ({ member, podSet })));
  const counts = new Map<PodSet, number>();
  for (const { podSet } of members.sort((a, b) => byAge(a.member, b.member)).slice(0, count)) tally(counts, podSet, 1);
  return [...counts].map(([podSet, count]) => ({ podSet, count, flavor: undefined }));
}

/**
 * The sets of members that could go next. A complete group asks once, for as many of its oldest members as make it
 * whole. Once it runs, its other members ask one by one, and the oldest of each pod set speaks for the rest.
 */
export function nextMembers(group: Group, census: Census, canRun: (podSet: PodSet) => boolean): Part[][] {
  const { running, quorum } = census;
  if (running > 0) return group.in('waiting', 'claiming').map(oneOf);
  const [waiting, claiming] = [group.in('waiting'), group.in('claiming')];
  if (claiming.length > 0) return sizeOf(claiming) >= quorum ? [claiming.map(wholeOf)] : [];
  if (census.waiting < quorum) return [];
  // A member that can never run is left out, if the others are enough.
  const viable = waiting.length === 1 ? waiting : waiting.filter(canRun);
  return [oldest(sizeOf(viable) >= quorum ? viable : waiting, quorum)];
}

/** Members that were queued by this time were waiting when the release of their group, still short of its size, began. */
export function cutShortAt(group: Group, { running, quorum }: Census): number {
  if (running === 0 || running >= quorum) return -Infinity;
  return group.in('running').reduce((at, { members }) => Math.max(at, members.first?.admittedAt ?? at), -Infinity);
}
