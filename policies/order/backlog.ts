import { compareText } from '../collections.ts';
import { countIn, oldestIn, type PodSet } from '../groups/pod-set.ts';
import type { PodRecord } from '../pods/record.ts';
import { SortedSet } from '../sorted-set.ts';
import type { Candidate } from './candidate.ts';

/** What one group adds to its queue's backlog: so many waiting pods, or a stand-in that may be resumed before its turn. */
export type BacklogPart = number | PodRecord;

const WAITING = ['waiting', 'blocked', 'reserving'];

/** Pods ask at least what their template does, so parked work that is too large for its queue stays parked. */
export function backlogPartOf(podSets: readonly PodSet[], tooLarge: readonly Candidate[]): BacklogPart {
  const [first] = podSets;
  const { isParked, hasDeadline } = first?.sample.standIn ?? {};
  if (!first || !isParked)
    return podSets.reduce((sum, one) => sum + (WAITING.includes(one.state) ? countIn(one) : 0), 0);
  const neverFits = tooLarge.length > 0 && !tooLarge.some(({ queue, cost }) => queue.couldHold(cost));
  return first.state === 'waiting' && !hasDeadline && !neverFits ? oldestIn(first) : 0;
}

const byTurn = (a: PodRecord, b: PodRecord): number =>
  b.priority - a.priority || a.queuedAt - b.queuedAt || compareText(a.uid, b.uid);

/**
 * Keeps a queue's waiting pods near `maxWaitingPods`, so that the next work has its pods when its turn comes. Work that
 * cannot run as things are is counted apart, or it would take that from all the rest.
 */
export class Backlog {
  readonly #viable = { pods: 0, parked: new SortedSet(byTurn) };
  readonly #stuck = { pods: 0, parked: new SortedSet(byTurn) };

  /** Those that are on their way count too. */
  get pods(): number {
    return this.#viable.pods + this.#stuck.pods;
  }

  /** Enters a part, or with -1 takes it out. */
  enter(part: BacklogPart, isStuck: boolean, by: 1 | -1): void {
    const side = isStuck ? this.#stuck : this.#viable;
    if (typeof part === 'number') side.pods += by * part;
    else if (by > 0) side.parked.add(part);
    else side.parked.delete(part);
  }

  /** Stuck work is resumed too, since admission may give its pods what lets them onto a node. */
  toResume(maxWaitingPods: number): PodRecord | undefined {
    const viable = this.#viable.pods < maxWaitingPods ? this.#viable.parked.first : undefined;
    return viable ?? (this.pods < maxWaitingPods ? this.#stuck.parked.first : undefined);
  }
}
