import type { Ask } from './ask.ts';
import { tally } from './collections.ts';
import type { Group } from './group.ts';
import { isCharged } from './member.ts';

export interface Rank {
  readonly priority: number;
  readonly specPriority: number;
}

function hasBelow(counts: Map<number, number>, bound: number): boolean {
  for (const value of counts.keys()) if (value < bound) return true;
  return false;
}

/** The lowest priorities of each group that occupies a queue, so that "does anything here rank lower?" needs no walk. */
export class Ranks {
  readonly #priorities = new Map<number, number>();
  readonly #specPriorities = new Map<number, number>();

  update(group: Group, stays: boolean): void {
    let priority = Infinity;
    let specPriority = Infinity;
    for (const { state, sample } of group.cohorts) {
      if (!stays || !(group.claim ?? isCharged(state))) continue;
      priority = Math.min(priority, sample.priority);
      specPriority = Math.min(specPriority, sample.specPriority);
    }
    if (group.rank?.priority === priority && group.rank.specPriority === specPriority) return;
    if (group.rank) this.#count(group.rank, -1);
    group.rank = priority === Infinity ? undefined : { priority, specPriority };
    if (group.rank) this.#count(group.rank, 1);
  }

  hasBelow({ priority, might }: Ask): boolean {
    return hasBelow(this.#priorities, priority) || hasBelow(this.#specPriorities, might);
  }

  #count({ priority, specPriority }: Rank, by: number): void {
    tally(this.#priorities, priority, by);
    tally(this.#specPriorities, specPriority, by);
  }
}
