import type { Ask } from './ask.ts';
import type { Group } from './group.ts';
import { isCharged } from './member.ts';

interface Rank {
  readonly priority: number;
  readonly specPriority: number;
}

export function tally<Key>(counts: Map<Key, number>, value: Key, by: number): void {
  const total = (counts.get(value) ?? 0) + by;
  if (total > 0) counts.set(value, total);
  else counts.delete(value);
}

function hasBelow(counts: Map<number, number>, bound: number): boolean {
  for (const value of counts.keys()) if (value < bound) return true;
  return false;
}

/** The lowest priorities of each group that occupies a queue, so that "does anything here rank lower?" needs no walk. */
export class Ranks {
  readonly #byGroup = new Map<Group, Rank>();
  readonly #priorities = new Map<number, number>();
  readonly #specPriorities = new Map<number, number>();

  update(group: Group, stays: boolean): void {
    const old = this.#byGroup.get(group);
    if (old) this.#count(old, -1);
    const pods = group.cohorts.filter(({ state }) => group.claim ?? isCharged(state)).map(({ sample }) => sample);
    if (!stays || pods.length === 0) return void this.#byGroup.delete(group);
    const rank = {
      priority: pods.reduce((least, pod) => Math.min(least, pod.priority), Infinity),
      specPriority: pods.reduce((least, pod) => Math.min(least, pod.specPriority), Infinity),
    };
    this.#byGroup.set(group, rank);
    this.#count(rank, 1);
  }

  hasBelow({ priority, might }: Ask): boolean {
    return hasBelow(this.#priorities, priority) || hasBelow(this.#specPriorities, might);
  }

  #count({ priority, specPriority }: Rank, by: number): void {
    tally(this.#priorities, priority, by);
    tally(this.#specPriorities, specPriority, by);
  }
}
