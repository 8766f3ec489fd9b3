import { ensure } from '../collections.ts';
import { byAge, type Member, type Reservation } from '../groups/member.ts';
import type { Groups } from '../groups/groups.ts';
import { HOSTNAME } from '../keys.ts';
import type { Node } from '../nodes/node.ts';
import type { NodeAssignment } from '../nodes/pack.ts';
import { depthOf, type Shape, type Shapes } from '../nodes/shape.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Pin } from '../pods/pin.ts';
import { valueOf } from '../pods/selector.ts';

export interface Target {
  readonly node: string;
  readonly pin: Pin | undefined;
}

/** A pod that cannot be pinned to its node is still kept in its required domain. */
function pinTo({ name, record }: Node, shape: Shape, pinnable: boolean): Pin | undefined {
  if (pinnable || shape.require === HOSTNAME) return { node: name };
  const levels = shape.levels.slice(0, depthOf(shape, shape.require));
  const domain = Object.fromEntries(levels.map((level) => [level, valueOf(record?.labels, level) ?? '']));
  return levels.length > 0 ? { domain } : undefined;
}

const byIndex = (a: Member, b: Member): number => (a.pod.index ?? -1) - (b.pod.index ?? -1) || byAge(a, b);

/** Gives the candidate's members their nodes, neighbours in the order of their indexes. */
export function assignMembers(
  { parts, queue, shape, group }: Candidate,
  assigned: NodeAssignment | undefined,
  shapes: Shapes,
): Map<Member, Target> {
  const targets = new Map<Member, Target>();
  if (!shape || !assigned) return targets;
  const byShape = new Map<string | undefined, Member[]>();
  for (const part of parts) {
    const members = ensure(byShape, shapes.ofPart(part, queue, group)?.key, () => []);
    for (const member of part.podSet.members.take(part.count)) members.push(member);
  }
  for (const { key, pinnable } of shape.pods) {
    byShape
      .get(key)
      ?.sort(byIndex)
      .forEach((member, i) => {
        const node = assigned.get(key)?.[i];
        if (node) targets.set(member, { node: node.name, pin: pinTo(node, shape, pinnable) });
      });
  }
  return targets;
}

/** Keeps their flavors and their nodes for the candidate's members, and returns those. */
export function reserveFor(
  candidate: Candidate,
  assigned: NodeAssignment | undefined,
  terms: Pick<Reservation, 'purpose' | 'request'>,
  { groups, shapes, now }: { groups: Groups; shapes: Shapes; now: number },
): Member[] {
  // All are chosen before any moves, since a reservation can take a member out of its pod set.
  const chosen = candidate.parts.map(({ podSet, count, flavor }) => ({ flavor, members: podSet.members.take(count) }));
  const targets = assignMembers(candidate, assigned, shapes);
  for (const { flavor, members } of chosen) {
    for (const member of members)
      groups.reserve(member, { ...terms, flavor, node: targets.get(member)?.node, until: Infinity }, now);
  }
  return chosen.flatMap(({ members }) => members);
}
