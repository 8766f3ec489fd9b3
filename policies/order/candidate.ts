import { compareText } from '../collections.ts';
import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import type { Shape } from '../nodes/shape.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import type { Capacity } from './capacity.ts';
import { compareTurns, type Turn } from './ranks.ts';
import type { Closed } from '../nodes/suits.ts';

/** How a candidate stays off the nodes of windows. */
export interface OffWindows {
  /** Those that this candidate stays off. */
  readonly closed: Closed | undefined;
  /** Those that its pods must stay off, whichever candidate releases them. */
  readonly least: Closed | undefined;
  /** Without `placement`: those that it should, if others have room. */
  readonly shunned: Closed | undefined;
  /** What it asks of the nodes under `closed`, if anything is. */
  readonly shape: Shape | undefined;
}

/** Members that would be released together, in one choice of flavors. */
export interface Candidate {
  readonly group: Group;
  readonly queue: Queue;
  readonly parts: readonly Part[];
  /**
   * - `cutShort`: the rest of a group whose release a failover cut short.
   * - `surge`: it replaces running pods of its workload, and may use `rolloutSurge`.
   * - `finishing`: the same, as the last of those pods leaves.
   * - `replacement`: a member that a running gang lacks.
   * - `firstWorker`: it has waited long, and the only member that runs is its group's first, which may be waiting for it.
   * - `new`: a whole group, or a member beyond its group's size.
   */
  readonly kind: 'cutShort' | 'surge' | 'finishing' | 'replacement' | 'firstWorker' | 'new';
  /** Planned usage already counts it, by a reservation, a placeholder or its group's `reserve`. */
  readonly reserved: boolean;
  /** Its pods have waited `backfillFor`, or it is a replacement. Time that interrupted work has run does not count. */
  readonly overdue: boolean;
  /** What it asks of the nodes, in a queue with `placement`. */
  readonly shape: Shape | undefined;
  /** Set while a window on nodes concerns it. */
  readonly windows: OffWindows | undefined;
  /** In a flavor with `provisioning`. */
  readonly capacity: Capacity | undefined;
  /** False if it would not fit even with the whole tree idle and the nodes empty. */
  readonly possible: boolean;
  readonly priority: number;
  /** Its `spec.priority` if it may preempt, else `-Infinity`. */
  readonly preemptorPriority: number;
  /** The longest run limit of its members, or `Infinity`. */
  readonly limit: number;
  /** Its user's, in a queue with `users.fair`. */
  readonly turn: Turn | undefined;
  /** When its group was queued. A member beyond its group's size has its own age. */
  readonly age: number;
  /** Its oldest pod, which its other choices of flavors share. */
  readonly head: PodRecord;
  readonly choice: number;
  /** For a newcomer, how many like it wait. */
  readonly copies: number;
  /** What the members cost by themselves. */
  readonly cost: Cost;
  /** What their group is charged already, and what they would add to that. */
  readonly charged: Cost;
  readonly rise: Cost;
  /** The values of `rise`. */
  readonly amounts: readonly bigint[];
}

/** All that decides its place in line. */
export type Standing = Pick<Candidate, 'group' | 'kind' | 'reserved' | 'priority' | 'turn' | 'age' | 'head' | 'choice'>;

/** Work that is counted already goes before all other, and no reservation for other work keeps it back. */
export const goesFirst = ({ reserved, kind }: Standing): boolean => reserved || kind === 'cutShort';

export const isReserving = ({ parts }: Candidate): boolean => parts[0]?.podSet.state === 'reserving';

export const isRollout = ({ kind }: Standing): boolean => kind === 'surge' || kind === 'finishing';

export const sameMembers = (a: Candidate, b: Candidate): boolean => a.head.uid === b.head.uid;

const precedenceOf = (candidate: Standing): number =>
  goesFirst(candidate) ? 0 : candidate.kind === 'replacement' ? 1 : isRollout(candidate) ? 2 : 3;

export const compareAges = (a: Standing, b: Standing): number =>
  a.age - b.age ||
  a.head.queuedAt - b.head.queuedAt ||
  compareText(a.head.namespace, b.head.namespace) ||
  compareText(a.head.name, b.head.name) ||
  compareText(a.head.uid, b.head.uid) ||
  // A pod that changes groups is in line under both, until the cache has taken in both.
  compareText(a.group.key, b.group.key) ||
  a.choice - b.choice;

/** The order in a queue's line. Between users it changes, so nothing may keep several users' work sorted by it. */
export const compareCandidates = (a: Standing, b: Standing): number =>
  precedenceOf(a) - precedenceOf(b) || b.priority - a.priority || compareTurns(a.turn, b.turn) || compareAges(a, b);

/** Whether it must give way to this reservation of its queue. */
export function isBehind(candidate: Candidate, owner: Candidate): boolean {
  if (candidate.kind !== 'new' || goesFirst(candidate)) return false;
  // A rollout is ahead in line only to get its old pods' quota, so higher priority may pass it.
  if (isRollout(owner) && owner.priority < candidate.priority) return false;
  return compareCandidates(owner, candidate) < 0 && !sameMembers(owner, candidate);
}
