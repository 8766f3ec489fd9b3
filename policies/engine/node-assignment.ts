import { ensure } from '../collections.ts';
import { byAge, type Member, type Reservation } from '../groups/member.ts';
import type { Groups } from '../groups/groups.ts';
import { HOSTNAME } from '../keys.ts';
import type { Node } from '../nodes/node.ts';
import type { NodeAssignment } from '../nodes/pack.ts';
import { depthOf, podShapesOf, type Pods, type Shape } from '../nodes/shape.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Room } from '../order/room.ts';
import type { Pin } from '../pods/pin.ts';
import type { PodRecord } from '../pods/record.ts';
import { valueOf, type Requirement } from '../pods/selector.ts';
import type { Closed } from '../nodes/suits.ts';

/** What keeps a pod that is only steered off the nodes that are reserved for other work. */
function offReserved(target: Node, { reserved }: Room): Requirement[] {
  const nodes = [...reserved.values()].flatMap(({ taken }) => [...taken.amounts.keys()]);
  const values = nodes.flatMap((node) => (node === target ? [] : (valueOf(node.record?.labels, HOSTNAME) ?? [])));
  return values.length > 0 ? [{ key: HOSTNAME, operator: 'NotIn', values }] : [];
}

const offWindows = (closed: Closed | undefined, { closures }: Room): { within: Requirement[]; avoids?: string } => ({
  within: closures.requirementsFor(closed),
  ...(closed && { avoids: closed.spans.map(({ window }) => window.name).join() }),
});

/** What keeps a pod that podgate does not place off the nodes of windows. */
export const unplaced = ({ windows }: Candidate, room: Room): Pin | undefined =>
  windows && {
    node: undefined,
    ...offWindows(windows.closed, room),
    prefers: room.closures.requirementsFor(windows.shunned),
  };

/**
 * A pod is pinned to its node, unless kube-scheduler might refuse that, or it is alone and nobody would make it again. It
 * is then steered there, and kept in any domain that it requires.
 */
function pinTo(node: Node, pod: PodRecord, pods: Pods, shape: Shape, room: Room, closed?: Closed): Pin {
  const pin = { node: node.name, tolerations: pods.lent };
  const depth = Math.max(depthOf(shape, shape.require), ...pods.slices.map((slice) => slice.depth));
  const isSure = pods.pinnable && !pod.devices?.onNode?.doubtful.has(node.name);
  if (depth > shape.levels.length || (isSure && (pod.owner || pod.groupSize > 1 || depth > 0))) return pin;
  const domain = shape.levels
    .slice(0, depth)
    .map((key) => ({ key, operator: 'In', values: [valueOf(node.record?.labels, key) ?? ''] }));
  const off = offWindows(closed, room);
  return { ...pin, ...off, within: [...(depth > 0 ? domain : offReserved(node, room)), ...off.within] };
}

const byIndex = (a: Member, b: Member): number => (a.pod.index ?? -1) - (b.pod.index ?? -1) || byAge(a, b);

/** Gives the candidate's members their nodes, neighbours in the order of their indexes. */
export function assignMembers(
  { parts, queue, shape, group, windows }: Candidate,
  assigned: NodeAssignment | undefined,
  room: Room,
): Map<Member, Pin> {
  const pins = new Map<Member, Pin>();
  if (!shape || !assigned) return pins;
  const byShape = new Map<string | undefined, Member[]>();
  const shapes = podShapesOf(parts, queue, group, windows?.closed);
  for (const [i, { podSet, count }] of parts.entries())
    for (const member of podSet.members.take(count)) ensure(byShape, shapes[i]?.key, () => []).push(member);
  for (const pods of shape.pods) {
    for (const [i, member] of (byShape.get(pods.key) ?? []).sort(byIndex).entries()) {
      const node = assigned.get(pods.key)?.[i];
      if (node) pins.set(member, pinTo(node, member.pod, pods, shape, room, windows?.least));
    }
  }
  return pins;
}

/** Keeps their flavors and their nodes for the candidate's members, and returns those. */
export function reserveFor(
  candidate: Candidate,
  assigned: NodeAssignment | undefined,
  terms: Partial<Reservation> & Pick<Reservation, 'purpose'>,
  { groups, room, now }: { groups: Groups; room: Room; now: number },
): Member[] {
  // All are chosen before any moves, since a reservation can take a member out of its pod set.
  const chosen = candidate.parts.map(({ podSet, count, flavor }) => ({ flavor, members: podSet.members.take(count) }));
  const targets = assignMembers(candidate, assigned, room);
  for (const { flavor, members } of chosen) {
    for (const member of members)
      groups.reserve(member, { until: Infinity, ...terms, flavor, node: targets.get(member)?.node }, now);
  }
  return chosen.flatMap(({ members }) => members);
}
