import { sameMembers, type Candidate } from './candidate.ts';
import { isBlocked, type Blocked } from './constraint.ts';
import { ceiling, quota, roomOnNodes, withinBudget } from './limits.ts';
import type { State } from './state.ts';

function reasonOf({ cause, shortfalls }: Blocked): string {
  if (cause === 'ceiling') return shortfalls.length > 0 ? 'NeverFits' : 'NoSuchNodes';
  if (cause === 'room') return 'NoRoom';
  if (cause === 'budget') return 'BudgetSpent';
  return shortfalls.some(({ slot }) => slot.user !== undefined) ? 'UserLimit' : 'QuotaFull';
}

/**
 * In a queue that is not enforced, the reason for which a candidate would have waited in every choice of flavors. Nothing
 * waits there, so no order comes into it.
 */
export function wouldWait(candidate: Candidate, choices: readonly Candidate[], state: State): string | undefined {
  const { enforce, paused } = candidate.queue.policy;
  if (enforce) return undefined;
  if (paused || candidate.parts.some(({ flavor }) => candidate.queue.pausedFlavors.has(flavor))) return 'QueuePaused';
  const refusals = choices
    .filter((choice) => sameMembers(choice, candidate))
    .map((choice) =>
      [ceiling, withinBudget, quota, roomOnNodes]
        .map((rule) => rule(choice, state, { assignment: choice.parts }))
        .find(isBlocked),
    );
  const refusal = refusals.find((one) => one?.cause !== 'ceiling') ?? refusals[0];
  return refusal && refusals.every(Boolean) ? reasonOf(refusal) : undefined;
}
