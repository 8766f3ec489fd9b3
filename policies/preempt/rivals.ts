import { ensure, largest } from '../collections.ts';
import { oncePerState, type State } from '../order/state.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Victims } from './victims.ts';
import type { Member } from '../groups/member.ts';
import { isHard } from '../nodes/neighbours.ts';

const sidesIn = oncePerState(() => new Map<Queue, readonly Queue[]>());

/** The siblings of a queue, and itself, that use more than their own. The largest share is first. */
export function sidesBeside({ parent }: Queue, state: State): readonly Queue[] {
  if (!parent) return [];
  return ensure(sidesIn(state), parent, () =>
    parent.children
      .filter((side) => state.usage.share(side) > 0)
      .sort((a, b) => state.usage.share(b) - state.usage.share(a)),
  );
}

/**
 * When a side with a larger share than this queue's last gave quota up by itself. While that goes on, what comes free goes
 * to the smallest share anyway. An eviction would gain seconds, and cost its victim all its work.
 */
export function lastYieldTo(queue: Queue, state: State): number {
  const richer = queue.lineage.flatMap((node) =>
    sidesBeside(node, state).filter((side) => state.usage.share(side) > state.usage.share(node)),
  );
  return largest(
    richer.flatMap((side) => side.subtree()),
    (other) => state.tree.lines.get(other)?.yieldedAt ?? -Infinity,
  );
}

/** The queues at and below a side that borrow any of these slots at every level, each with those slots. */
export function* borrowersIn(side: Queue, slots: readonly Slot[], usage: Usage): Generator<[Queue, Slot[]]> {
  const borrowed = slots.filter((slot) => usage.borrowed(side, slot) > 0n);
  if (borrowed.length === 0) return;
  yield [side, borrowed];
  for (const child of side.children) yield* borrowersIn(child, borrowed, usage);
}

const lowestIn = oncePerState(() => new Map<number, boolean>());

/** Whether `lowerPriorityBorrowers` could apply to anyone in the tree. */
export function outranksAny(
  { queue, preemptorPriority }: Candidate,
  { planned, victims }: { planned: State; victims: ReadonlyMap<Queue, Victims> },
): boolean {
  if (!queue.policy.preemption.lowerPriorityBorrowers) return false;
  return ensure(lowestIn(planned), preemptorPriority, () =>
    [...victims.values()].some((them) => them.hasSpecPriorityBelow(preemptorPriority)),
  );
}

/** Whether a preemptor must be near this member, and so would gain nothing by evicting it. */
export function isSoughtBy({ shape }: Candidate, member: Member, { tree }: State): boolean {
  if (!shape?.needsLabels) return false;
  const { takes = [] } = tree.room.nodes.allocationOf(member) ?? {};
  const sought = shape.pods.flatMap(({ ties }) => ties).filter((tie) => tie.kind === 'affinity' && isHard(tie));
  return sought.some(({ counter }) => takes.some(([resource]) => resource === counter));
}
