import type { Candidate } from './candidate.ts';
import { isBlocked, type Blocked, type Constraint, type Fit } from './constraint.ts';
import {
  ceiling,
  notBackingOff,
  notPaused,
  provisionable,
  quota,
  roomOnNodes,
  surgeRepaid,
  withinBudget,
} from './limits.ts';
import { ownerFirst, reservedInQueue, reservedInTree } from './reserved.ts';
import type { State } from './state.ts';

/** Those that no other work has a part in. A candidate joins its line only once it passes them, so it holds up nobody. */
export const TO_JOIN_LINE: readonly Constraint[] = [ceiling, notPaused, withinBudget, notBackingOff, provisionable];

/** Those that do not ask what is free on the nodes. */
export const BEFORE_PLACING = [...TO_JOIN_LINE, quota, surgeRepaid, ownerFirst, reservedInQueue, reservedInTree];

/** The first that refuses gives the reason. */
const CONSTRAINTS = [...BEFORE_PLACING, roomOnNodes];

/** Those that no eviction may get round. A candidate must pass them before it looks for victims. */
export const BEFORE_PREEMPTING: readonly Constraint[] = [...TO_JOIN_LINE, reservedInQueue];

/** May this candidate go? Release, preemption, the reason for a wait and its wake-up all come from this one answer. */
export function check(
  candidate: Candidate,
  state: State,
  constraints: readonly Constraint[] = CONSTRAINTS,
): Fit | Blocked {
  let fit: Fit = { assignment: candidate.parts };
  for (const constraint of candidate.queue.policy.enforce ? constraints : []) {
    const verdict = constraint(candidate, state, fit);
    if (isBlocked(verdict)) return verdict;
    fit = verdict;
  }
  return fit;
}
