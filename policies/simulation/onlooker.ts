import type { Engine } from '../quota/engine.ts';
import type { Reason } from '../quota/reasons.ts';

// What a command needs in order to explain waits with an engine of its own, which decides nothing.

/** These follow from the leader's own writes, so no list of pods shows them. */
export const LEADER_ONLY: readonly string[] = ['AwaitingVictims', 'Backoff', 'ReleaseRefused'] satisfies Reason[];

/** Marks the quota that its owner waits for. The leader does so as it looks for the next release. */
export function markAwaitedQuota({ books }: Engine, now: number): void {
  for (const tree of books.trees) tree.next(now);
}
