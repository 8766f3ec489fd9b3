import { ensure, groupBy, largest } from '../collections.ts';
import type { Group } from '../groups/group.ts';
import { STATES, type Member } from '../groups/member.ts';
import { membersOf, type PodSet } from '../groups/pod-set.ts';
import { sameAmounts } from '../pods/amounts.ts';
import { formatSlices, type Slice } from '../pods/slices.ts';
import { PODS_A_JOB } from '../pods/needs.ts';

type Depth = (level: string) => number;

/** So many pods in whole slices. The widest slice is first. */
export interface Cut {
  readonly count: number;
  readonly slices: readonly (Slice & { readonly depth: number })[];
}

/** Fewer pods than a slice's size are one slice. Any other rest is rounded up. A level no narrower than `outer` holds anyway. */
export function cut(count: number, asked: readonly Slice[], depthOf: Depth, outer: number): Cut {
  const slices: Cut['slices'][number][] = [];
  const narrowestFirst = asked
    .map((slice) => ({ ...slice, depth: depthOf(slice.level) }))
    .sort((a, b) => b.depth - a.depth);
  for (const slice of narrowestFirst.filter(({ depth }) => depth > outer)) {
    // A narrower level that holds more pods holds these too.
    const size = Math.max(Math.min(slice.size, count), slices[0]?.size ?? 1);
    count = Math.ceil(count / size) * size;
    slices.unshift({ ...slice, size });
  }
  return { count, slices };
}

/** Where a member must go to be with its slice, and for how many pods there must be room there. */
export interface SliceToJoin {
  readonly level: string | undefined;
  readonly near: readonly string[] | undefined;
  readonly count: number;
}

type Rank = (member: Member) => number;

/**
 * The ways in which the members of a role may be numbered from 0, the likeliest first. While none is absent there is just one.
 * There is none where indexes do not tell them apart.
 */
function numberingsOf(role: readonly PodSet[], group: Group): Rank[] {
  const alive = membersOf(role.filter(({ state }) => STATES[state].alive));
  const indexes = new Set(alive.map(({ pod }) => pod.index));
  if (indexes.has(undefined) || indexes.size < alive.length) return [];
  const known = [...new Set(membersOf(role).flatMap(({ pod }) => pod.index ?? []))].sort((a, b) => a - b);
  const ranks = new Map(known.map((index, rank) => [index, rank]));
  const { size, waiting, blocked, running } = group.census();
  if (waiting + blocked + running >= size) return [({ pod }) => ranks.get(pod.index ?? 0) ?? 0];
  const jobOf = (index = 0): number => Math.floor(Math.max(0, index) / PODS_A_JOB);
  const firstJob = jobOf(known[0]);
  const podsAJob = largest(known, (index) => index % PODS_A_JOB) + 1;
  const placeOf = ({ pod: { index = 0 } }: Member): number =>
    (jobOf(index) - firstJob) * podsAJob + (index % PODS_A_JOB);
  return (known[0] === -1 ? [-1] : [0, 1, -1]).map((first) => (member) => placeOf(member) - first);
}

/**
 * For the next member of a pod set, in a group that runs. It joins the narrowest of its slices that has a running member.
 * Where the slice below that has none, all of that slice needs room. Without indexes, any slice that lacks a pod is its own.
 */
export function sliceToJoin(
  podSet: PodSet,
  group: Group,
  depthOf: Depth,
  placeOf: (node: string | undefined) => string[] | undefined,
): SliceToJoin | undefined {
  const { sample, members } = podSet;
  const slices = podSet.sample.needs?.slices ?? [];
  if (slices.length === 0 || group.in('running').length === 0) return undefined;
  const text = formatSlices(slices);
  const role = group.podSets.filter(
    ({ sample: other, state }) =>
      formatSlices(other.needs?.slices ?? []) === text &&
      (state === 'vacant' || state === 'vacating' || sameAmounts(other.requests, sample.requests)),
  );
  const running = membersOf(role.filter(({ state }) => state === 'running'));
  const placed = running.flatMap((member) => {
    const place = placeOf(member.node);
    return place ? { member, place } : [];
  });
  const domainOf = (place: readonly string[], { level }: Slice): string => place.slice(0, depthOf(level)).join();
  const isAsPlaced = (rank: Rank): boolean =>
    slices.every((slice) => {
      const domains = new Map<number, string>();
      return placed.every(
        ({ member, place }) =>
          ensure(domains, Math.floor(rank(member) / slice.size), () => domainOf(place, slice)) ===
          domainOf(place, slice),
      );
    });
  const numberings = numberingsOf(role, group);
  const next = members.first;
  const rank = numberings.find(isAsPlaced) ?? numberings[0];

  function mateIn(slice: Slice): string[] | undefined {
    const runOf = (member: Member): number => Math.floor((rank?.(member) ?? 0) / slice.size);
    if (rank && next) return placed.find(({ member }) => runOf(member) === runOf(next))?.place;
    const byDomain = groupBy(placed, ({ place }) => domainOf(place, slice));
    return [...byDomain.values()].find(({ length }) => length % slice.size > 0)?.[0]?.place;
  }

  let count = 1;
  for (const slice of slices.toSorted((a, b) => depthOf(b.level) - depthOf(a.level))) {
    const near = mateIn(slice);
    if (near) return { level: slice.level, near, count };
    count = Math.min(slice.size, Math.max(members.size, group.census().missing));
  }
  return { level: undefined, near: undefined, count };
}
