import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import type { NodeAssignment } from '../nodes/pack.ts';
import type { Slot } from '../quota/slots.ts';
import type { Candidate } from './candidate.ts';
import type { State, Tree } from './state.ts';

/**
 * What a wait is for. A change in a queue's own groups always wakes it, and needs no topic.
 *
 * - A slot: some of it was freed.
 * - A tree's usage or services: they changed.
 * - A tree's lines: work that others give way to came or went.
 * - A group: one of its pods changed.
 * - Nodes: one gained room.
 */
export type Topic = Slot | Tree['present' | 'services' | 'lines'] | Group | 'disruptionBudgets' | 'nodes';

/** How much of a slot was left, where that is less than the candidate takes. */
export interface Shortfall {
  readonly slot: Slot;
  readonly left: bigint;
}

export interface Fit {
  /** Which members go, in which flavors. */
  readonly assignment: readonly Part[];
  /** On which nodes, in a queue with `placement`. */
  readonly assigned?: NodeAssignment | undefined;
}

/**
 * A refusal also holds for all later candidates of the same bucket that exceed one of its shortfalls. With no shortfall,
 * it holds for the whole bucket. A lack of room holds only for those of the same shape.
 */
export interface Blocked {
  readonly cause:
    'ceiling' | 'paused' | 'budget' | 'backoff' | 'autoscaler' | 'quota' | 'surge' | 'owner' | 'reserved' | 'room';
  readonly shortfalls: readonly Shortfall[];
  /** The overdue work that it gives way to. The refusal does not hold for work that ends before that could start. */
  readonly blocker?: Candidate | undefined;
  readonly wakeOn: readonly Topic[];
  /** When time alone lifts it. */
  readonly retryAt?: number | undefined;
}

/** One rule on what may be released. It reads the state and changes nothing. `fit` is what the rules before it allowed. */
export type Constraint = (candidate: Candidate, state: State, fit: Fit) => Fit | Blocked;

export const isBlocked = (verdict: Fit | Blocked): verdict is Blocked => 'cause' in verdict;

export const anyChange = ({ tree }: State): Topic[] => [tree.present, tree.lines];

/** A refusal that does not depend on what the candidate takes. */
export const blocked = (cause: Blocked['cause'], wakeOn: readonly Topic[] = [], retryAt?: number): Blocked => ({
  cause,
  shortfalls: [],
  wakeOn,
  retryAt,
});

/** Where a candidate takes more than `leftOf` gives. A slot for which that gives nothing has no limit. */
export function shortfallsOf({ rise }: Candidate, leftOf: (slot: Slot) => bigint | undefined): Shortfall[] {
  const shortfalls: Shortfall[] = [];
  for (const [slot, amount] of rise) {
    const left = leftOf(slot);
    if (left !== undefined && amount > left) shortfalls.push({ slot, left });
  }
  return shortfalls;
}
