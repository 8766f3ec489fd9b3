import { tally } from '../collections.ts';
import { valueOf } from '../pods/selector.ts';
import type { Layout } from './layout.ts';
import { countOn, type Free, type Node, type OnNodes } from './node.ts';
import type { Tie } from '../groups/reach.ts';
import type { PodShape } from './shape.ts';
import { meetsAffinity, toleratesAll } from './suits.ts';

export const domainOf = (node: Node, { level }: Pick<Tie, 'level'>): string | undefined =>
  valueOf(node.record?.labels, level);

export const isHard = ({ weight }: Tie): boolean => weight === undefined;

/** The pods that one rule is about, by domain. */
interface Counts {
  readonly tie: Tie;
  readonly byDomain: Map<string, number>;
  /** For a spread constraint, the fewest in any domain. */
  least?: number | undefined;
}

/** Judges nodes by the rules between pods of one shape, as kube-scheduler's InterPodAffinity and PodTopologySpread do. */
export class Neighbours {
  readonly #counts: readonly Counts[];

  /** `placed` has the group's other pods. `free` leaves them out already. */
  constructor(layout: Layout, { ties, rules }: PodShape, free: Free, placed?: OnNodes) {
    const spreadOver = ties.filter((tie) => tie.spread && isHard(tie));
    const isCounted = (node: Node, { spread, weight }: Tie): boolean => {
      const { record } = node;
      if (!spread || !record) return true;
      if (!weight && spreadOver.some((tie) => domainOf(node, tie) === undefined)) return false;
      return (
        (!spread.honorsAffinity || meetsAffinity(record, rules)) &&
        (!spread.honorsTaints || toleratesAll(record, rules))
      );
    };
    // An affinity is for the pods that are released and stay, whichever view is asked about.
    const countOf = (node: Node, { kind, counter }: Tie): number => {
      if (kind !== 'affinity') return countOn(node, counter, free);
      const { present, planned } = node.row(counter);
      return Math.min(present, planned) + (placed?.get(node, counter) ?? 0);
    };
    this.#counts = ties.map((tie) => {
      const byDomain = new Map<string, number>();
      for (const node of layout.all) {
        const domain = domainOf(node, tie);
        const count = countOf(node, tie);
        if (domain !== undefined && (count > 0 || tie.spread) && isCounted(node, tie))
          byDomain.set(domain, (byDomain.get(domain) ?? 0) + count);
      }
      return { tie, byDomain };
    });
  }

  /** The required affinities of a pod that is the first of those that they are for. It may then go anywhere. */
  get affinitiesWithNoPod(): Tie[] {
    const all = this.#counts.filter(({ tie }) => tie.kind === 'affinity' && isHard(tie));
    return all.every(({ tie, byDomain }) => tie.isMutual && byDomain.size === 0) ? all.map(({ tie }) => tie) : [];
  }

  /** The rule that keeps the pod off a node. With `inTheEnd`, not one that more pods of its shape would lift. */
  objectionTo(node: Node, inTheEnd = false): Tie | undefined {
    return this.#counts.find((counts) => isHard(counts.tie) && !this.#allows(counts, node, inTheEnd))?.tie;
  }

  /** Whether the pods that were added to a node leave it within every skew. */
  isWithinSkew(node: Node): boolean {
    return this.#counts.every(
      (counts) => !counts.tie.spread || !isHard(counts.tie) || this.#hasSkewFor(counts, node, 0),
    );
  }

  /** How many pods its own required spread constraints count there. */
  crowdAt(node: Node): number {
    const own = this.#counts.filter(({ tie }) => tie.spread && tie.isMutual && isHard(tie));
    return own.reduce((sum, { tie, byDomain }) => sum + (byDomain.get(domainOf(node, tie) ?? '') ?? 0), 0);
  }

  likingOf(node: Node): number {
    let liking = 0;
    for (const { tie, byDomain } of this.#counts) {
      const { kind, weight = 0 } = tie;
      const domain = domainOf(node, tie);
      const count = domain === undefined ? (tie.spread ? 1e3 : 0) : (byDomain.get(domain) ?? 0);
      liking += (kind === 'affinity' ? weight : -weight) * count;
    }
    return liking;
  }

  /** Notes one more pod of its shape. */
  add(node: Node): void {
    for (const counts of this.#counts) {
      const domain = counts.tie.isMutual ? domainOf(node, counts.tie) : undefined;
      if (domain !== undefined) tally(counts.byDomain, domain, 1);
      counts.least = undefined;
    }
  }

  #allows(counts: Counts, node: Node, inTheEnd: boolean): boolean {
    const { tie, byDomain } = counts;
    const domain = domainOf(node, tie);
    if (domain === undefined) return tie.kind === 'anti-affinity';
    const count = byDomain.get(domain) ?? 0;
    if (tie.kind === 'anti-affinity') return count === 0;
    if (!tie.spread) return count > 0 || (byDomain.size === 0 && this.affinitiesWithNoPod.length > 0);
    return (inTheEnd && tie.isMutual) || this.#hasSkewFor(counts, node, Number(tie.isMutual));
  }

  #hasSkewFor(counts: Counts, node: Node, more: number): boolean {
    const { tie, byDomain } = counts;
    const { minDomains = 1, maxSkew = 1 } = tie.spread ?? {};
    counts.least ??= byDomain.size < minDomains ? 0 : [...byDomain.values()].reduce((a, b) => Math.min(a, b));
    return (byDomain.get(domainOf(node, tie) ?? '') ?? 0) + more - counts.least <= maxSkew;
  }
}
