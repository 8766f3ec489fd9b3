import { compareText } from '../collections.ts';
import { countIn, oldestIn, type PodSet } from '../groups/pod-set.ts';
import type { PodRecord } from '../pods/record.ts';
import { SortedSet } from '../sorted-set.ts';

/** What one group adds to its queue's backlog: so many waiting pods, or a stand-in that may be resumed before its turn. */
export type BacklogPart = number | PodRecord;

const WAITING = ['waiting', 'blocked', 'reserving'];

export function backlogPartOf(podSets: readonly PodSet[]): BacklogPart {
  const [first] = podSets;
  const { isParked, hasDeadline } = first?.sample.standIn ?? {};
  if (first && isParked) return first.state === 'waiting' && !hasDeadline ? oldestIn(first) : 0;
  return podSets.reduce((sum, one) => sum + (WAITING.includes(one.state) ? countIn(one) : 0), 0);
}

/** Keeps a queue's waiting pods near `maxWaitingPods`, so that the next work has its pods when its turn comes. */
export class Backlog {
  /** Those that are on their way count too. */
  pods = 0;
  readonly #parked = new SortedSet<PodRecord>(
    (a, b) => b.priority - a.priority || a.queuedAt - b.queuedAt || compareText(a.uid, b.uid),
  );

  /** Enters a part, or with -1 takes it out. */
  enter(part: BacklogPart, by: 1 | -1): void {
    if (typeof part === 'number') this.pods += by * part;
    else if (by > 0) this.#parked.add(part);
    else this.#parked.delete(part);
  }

  toResume(maxWaitingPods: number): PodRecord | undefined {
    return this.pods < maxWaitingPods ? this.#parked.first : undefined;
  }
}
