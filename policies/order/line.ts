import { ensure } from '../collections.ts';
import { Rollouts } from '../groups/rollouts.ts';
import { addTo, max, min } from '../pods/amounts.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { SortedSet, type SortedNode } from '../sorted-set.ts';
import { compareCandidates, isReserving, type Candidate } from './candidate.ts';
import { Backlog } from './backlog.ts';

/** One amount for each slot of a bucket. */
export type Vector = readonly bigint[];

export function isWithin(amounts: Vector, most: Vector): boolean {
  if (amounts === most) return true;
  for (let i = 0; i < amounts.length; i++) if ((amounts[i] ?? 0n) > (most[i] ?? 0n)) return false;
  return true;
}

/** What some candidates have between them. */
interface Range {
  readonly least: Vector;
  readonly most: Vector;
  readonly first: Candidate;
  readonly shortest: number;
  /** Whether all have the shape of the first. */
  readonly oneShape: boolean;
}

/** What a search looks for. `mayHave` is asked of ranges too, and must be true of any range that holds a match. */
export interface Query {
  /** The most that a match takes. */
  readonly most: Vector;
  /** The longest run limit of a match. */
  readonly longest?: number;
  readonly before?: Candidate | undefined;
  readonly mayHave?: (least: Vector) => boolean;
  readonly accept?: (candidate: Candidate) => boolean;
  /** If this is false of a candidate, it must be of all later ones with the same shape and no shorter limit. */
  readonly hasRoom?: ((candidate: Candidate) => boolean) | undefined;
}

const isAhead = (candidate: Candidate, other: Candidate | undefined): boolean =>
  !other || compareCandidates(candidate, other) < 0;

const matches = (candidate: Candidate, { most, longest = Infinity, mayHave, accept, hasRoom }: Query): boolean =>
  candidate.limit <= longest &&
  isWithin(candidate.amounts, most) &&
  mayHave?.(candidate.amounts) !== false &&
  accept?.(candidate) !== false &&
  hasRoom?.(candidate) !== false;

/** The first match below a node if that is ahead of `best`, and else `best`. */
function search(node: SortedNode<Candidate, Range> | undefined, query: Query, best?: Candidate): Candidate | undefined {
  if (!node?.summary || !isWithin(node.summary.least, query.most)) return best;
  const { least, first, oneShape, shortest } = node.summary;
  if (shortest > (query.longest ?? Infinity)) return best;
  if (!isAhead(first, best) || query.mayHave?.(least) === false) return best;
  if (matches(first, query)) return first;
  if (oneShape && query.hasRoom?.(shortest < first.limit ? { ...first, limit: shortest } : first) === false)
    return best;
  if (isAhead(node.item, best) && matches(node.item, query)) best = node.item;
  // The side with the earlier candidate is likelier to have the match, and then the other is cut short.
  const [near, far] = node.right?.summary?.first === first ? [node.right, node.left] : [node.left, node.right];
  return search(far, query, search(near, query, best));
}

function bySize(a: Candidate, b: Candidate): number {
  for (let i = 0; i < a.amounts.length; i++) {
    if (a.amounts[i] !== b.amounts[i]) return (a.amounts[i] ?? 0n) < (b.amounts[i] ?? 0n) ? -1 : 1;
  }
  return (a.shape?.id ?? 0) - (b.shape?.id ?? 0) || compareCandidates(a, b);
}

const lower = (a: Vector, b: Vector = a): Vector =>
  isWithin(a, b) ? a : isWithin(b, a) ? b : a.map((n, i) => min(n, b[i] ?? n));
const higher = (a: Vector, b: Vector = a): Vector =>
  isWithin(b, a) ? a : isWithin(a, b) ? b : a.map((n, i) => max(n, b[i] ?? n));
const earlier = (a: Candidate, b: Candidate | undefined): Candidate => (b && isAhead(b, a) ? b : a);

const hasOnly = (range: Range | undefined, { shape }: Candidate): boolean =>
  !range || (range.oneShape && range.first.shape === shape);

const rangeOf = (candidate: Candidate, left?: Range, right?: Range): Range => ({
  least: lower(lower(left?.least ?? candidate.amounts, candidate.amounts), right?.least),
  most: higher(higher(right?.most ?? candidate.amounts, candidate.amounts), left?.most),
  first: earlier(earlier(candidate, left?.first), right?.first),
  shortest: Math.min(candidate.limit, left?.shortest ?? Infinity, right?.shortest ?? Infinity),
  oneShape: hasOnly(left, candidate) && hasOnly(right, candidate),
});

/**
 * Candidates that take the same slots and obey the same rules, so that only their size and their place in line differ.
 * They are sorted by size, and a search skips every range that is too large or too late.
 */
export class Bucket {
  readonly slots: readonly Slot[];
  readonly candidates = new SortedSet<Candidate, Range>(bySize, rangeOf);

  /** Of `sample`, read only what `bucketKeyOf` does. */
  constructor(readonly sample: Candidate) {
    this.slots = [...sample.rise.keys()];
  }

  /** The most that any of them takes of each slot. */
  get most(): Vector {
    return this.candidates.root?.summary?.most ?? [];
  }

  get shortest(): number {
    return this.candidates.root?.summary?.shortest ?? Infinity;
  }

  get head(): Candidate {
    return this.candidates.root?.summary?.first ?? this.sample;
  }

  /** The first in line that matches. */
  first(query: Query): Candidate | undefined {
    const found = search(this.candidates.root, query, query.before);
    return found === query.before ? undefined : found;
  }
}

function bucketKeyOf(candidate: Candidate): string {
  const { kind, reserved, overdue, turn, preemptorPriority, group, queue, rise } = candidate;
  let key = `${kind} ${reserved} ${isReserving(candidate)} ${overdue} ${preemptorPriority}`;
  for (const { id } of rise.keys()) key += ` ${id}`;
  return `${key}/${queue.policy.preemption.lowerPriority ? group.namespace : ''}/${turn?.user ?? ''}`;
}

const isReserved = ({ sample }: Bucket): boolean => sample.reserved;

/** A queue's waiting work: priority, then age. */
export class Line {
  readonly rollouts = new Rollouts<Slot>();
  readonly backlog = new Backlog();
  /** What all of its work would take together, at most. */
  readonly demand = new Map<Slot, bigint>();
  /** Work that is kept out of the line because not even an idle tree, or empty nodes, would hold it. */
  readonly tooLarge = new Set<Candidate>();
  /** What its work wants of its own unused quota. It is worked out on demand, and emptied at any change in the queue. */
  wanted: { present?: Cost; planned?: Cost } = {};
  /** When its running work last gave quota up by itself. */
  yieldedAt = -Infinity;
  /** How many of its candidates are overdue. */
  overdue = 0;
  readonly #byKey = new Map<string, Bucket>();
  #buckets: readonly Bucket[] | undefined;

  get buckets(): readonly Bucket[] {
    return (this.#buckets ??= [...this.#byKey.values()]);
  }

  /** In planned usage, work with a reservation counts as running. */
  bucketsAt(when: 'present' | 'planned'): readonly Bucket[] {
    const { buckets } = this;
    return when === 'planned' && buckets.some(isReserved) ? buckets.filter((bucket) => !isReserved(bucket)) : buckets;
  }

  /** After a change of quota: the candidates that may have become too large, or ceased to be. */
  *misjudged(): Generator<Candidate> {
    // A gang may now have enough other members that fit.
    for (const one of this.tooLarge) if (one.queue.couldHold(one.cost) || one.group.podSets.length > 1) yield one;
    for (const { slots, most, sample, candidates } of this.buckets) {
      if (slots.every((slot, i) => (most[i] ?? 0n) <= sample.queue.ceiling(slot))) continue;
      for (const one of candidates) if (!one.queue.couldHold(one.cost)) yield one;
    }
  }

  /** Enters a candidate, or with -1 takes it out. */
  enter(candidate: Candidate, by: 1 | -1): void {
    const key = bucketKeyOf(candidate);
    const { candidates } = ensure(this.#byKey, key, () => new Bucket(candidate));
    if (candidates.size === 0) this.#buckets = undefined;
    if (by > 0) candidates.add(candidate);
    else candidates.delete(candidate);
    if (candidates.size === 0 && this.#byKey.delete(key)) this.#buckets = undefined;
    if (candidate.overdue) this.overdue += by;
    addTo(this.demand, candidate.rise, BigInt(by * candidate.copies));
    for (const slot of candidate.rise.keys()) if (this.demand.get(slot) === 0n) this.demand.delete(slot);
  }
}
