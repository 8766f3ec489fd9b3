import { ensure } from '../collections.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { membersOf, type PodSet } from '../groups/pod-set.ts';
import { sameAmounts } from '../pods/amounts.ts';
import { formatSlices, type Slice } from '../pods/slices.ts';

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

/** The place of each index among all, or nothing where indexes do not tell the members of a role apart. */
function ranksOf(role: readonly PodSet[]): Map<number | undefined, number> | undefined {
  const alive = membersOf(role.filter(({ state }) => ['waiting', 'blocked', 'reserving', 'running'].includes(state)));
  const indexes = new Set(alive.map(({ pod }) => pod.index));
  if (indexes.has(undefined) || indexes.size < alive.length) return undefined;
  const known = [...new Set(membersOf(role).flatMap(({ pod }) => pod.index ?? []))].sort((a, b) => a - b);
  // Plain indexes count from 0 or 1, and have gaps only where pods are gone.
  const isPlain = (known.at(-1) ?? 0) <= (role[0]?.sample.groupSize ?? 0) && known[0] === 0;
  return new Map(known.map((index, rank) => [index, isPlain ? index : rank]));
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
  const [{ sample, members }, slices = []] = [podSet, podSet.sample.needs?.slices];
  if (slices.length === 0 || group.in('running').length === 0) return undefined;
  const text = formatSlices(slices);
  const role = group.podSets.filter(
    ({ sample: other, state }) =>
      formatSlices(other.needs?.slices ?? []) === text &&
      (state === 'vacant' || state === 'vacating' || sameAmounts(other.requests, sample.requests)),
  );
  const running = membersOf(role.filter(({ state }) => state === 'running'));
  const ranks = ranksOf(role);
  const runOf = (member: Member | undefined, size: number): number =>
    Math.floor((ranks?.get(member?.pod.index) ?? 0) / size);

  function mateIn({ level, size }: Slice): string[] | undefined {
    const byDomain = new Map<string, string[][]>();
    for (const member of running) {
      const place = !ranks || runOf(member, size) === runOf(members.first, size) ? placeOf(member.node) : undefined;
      if (place && ranks) return place;
      if (place) ensure(byDomain, place.slice(0, depthOf(level)).join(), () => []).push(place);
    }
    return [...byDomain.values()].find(({ length }) => length % size > 0)?.[0];
  }

  let count = 1;
  for (const slice of slices.toSorted((a, b) => depthOf(b.level) - depthOf(a.level))) {
    const near = mateIn(slice);
    if (near) return { level: slice.level, near, count };
    count = Math.min(slice.size, Math.max(members.size, group.census().missing));
  }
  return { level: undefined, near: undefined, count };
}
