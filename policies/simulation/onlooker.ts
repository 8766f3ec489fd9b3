import type { Engine } from '../quota/engine.ts';

// What a command needs in order to explain waits with an engine of its own, which decides nothing.

/** Marks the quota that its owner waits for. The leader does so as it looks for the next release. */
export function markAwaitedQuota({ books }: Engine, now: number): void {
  for (const tree of books.trees) tree.next(now);
}
