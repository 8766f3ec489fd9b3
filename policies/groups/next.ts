import { tally } from '../collections.ts';
import { countOf, type PodRecord } from '../pods/record.ts';
import { wholeOf, type Part } from './charge.ts';
import type { Census, Group } from './group.ts';
import { byAge } from './member.ts';
import { oldestIn, sizeOf, type PodSet } from './pod-set.ts';

/** How many kinds of member of a running group are in line at once. Each release costs time in proportion. */
const MOST_JOINING = 16;

export const oneOf = (podSet: PodSet): Part[] => [{ podSet, count: 1, flavor: podSet.flavor }];

function oldest(podSets: readonly PodSet[], count: number): Part[] {
  const [only, second] = podSets;
  if (only && !second) return [{ podSet: only, count, flavor: undefined }];
  const members = podSets.flatMap((podSet) => podSet.members.take(count).map((member) => ({ member, podSet })));
  const counts = new Map<PodSet, number>();
  for (const { podSet, member } of members.sort((a, b) => byAge(a.member, b.member))) {
    const taken = Math.min(count, countOf(member.pod));
    if (taken > 0) tally(counts, podSet, taken);
    count -= taken;
  }
  return [...counts].map(([podSet, count]) => ({ podSet, count, flavor: undefined }));
}

/** Those that can never run take no place from the others. */
function firstToJoin(waiting: PodSet[], canRun: (podSet: PodSet) => boolean): PodSet[] {
  if (waiting.length <= MOST_JOINING) return waiting;
  waiting.sort((a, b) => b.sample.priority - a.sample.priority || oldestIn(a).queuedAt - oldestIn(b).queuedAt);
  const first: PodSet[] = [];
  for (let viable = 0, podSet; viable < MOST_JOINING && (podSet = waiting[first.length]); first.push(podSet))
    if (canRun(podSet)) viable++;
  return first;
}

/**
 * The sets of members that could go next. A complete group asks once, for as many of its oldest members as make it
 * whole. Once it runs, its other members ask one by one, and the oldest of each pod set speaks for the rest.
 */
export function nextMembers(group: Group, census: Census, canRun: (podSet: PodSet) => boolean): Part[][] {
  const { running, quorum } = census;
  const waiting = group.in('waiting');
  const reserving = group.in('reserving');
  if (running > 0) return [...reserving, ...firstToJoin(waiting, canRun)].map(oneOf);
  if (reserving.length > 0) return sizeOf(reserving) >= quorum ? [reserving.map(wholeOf)] : [];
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

const FIRST_WORKER_MS = 600_000;

/**
 * When a member may pass an overdue group, because a driver that runs alone would otherwise never end. A group's later
 * members get no such pass, so the overdue group still runs in bounded time.
 */
export function firstWorkerAt(group: Group, { running, size }: Census, { queuedAt }: PodRecord): number {
  const [driver] = running === 1 && size === 1 ? group.in('running') : [];
  return driver && oldestIn(driver).queuedAt <= group.foundedAt ? queuedAt + FIRST_WORKER_MS : Infinity;
}
