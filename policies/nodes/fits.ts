import { ensure } from '../collections.ts';
import { HOSTNAME } from '../keys.ts';
import type { Domain, Layout } from './layout.ts';
import { isHard, Neighbours } from './neighbours.ts';
import { countOn, fitOn, type Free, type Node, type OnNodes } from './node.ts';
import type { Tie } from '../groups/reach.ts';
import { isCounter, spareOf } from './records.ts';
import type { Pods } from './shape.ts';
import { likingOf } from './suits.ts';

/** The same view, with the room of pods of a negative priority taken. */
export function withoutSpare(layout: Layout, free: Free): Free {
  if (!layout.hasSpare('pods')) return free;
  return (node, resource) => free(node, resource) - (isCounter(resource) ? 0 : countOn(node, spareOf(resource), free));
}

const isOneToAHost = (tie: Tie): boolean =>
  tie.isMutual && isHard(tie) && tie.kind === 'anti-affinity' && tie.level === HOSTNAME;

/** Whether each of these pods changes where the next may go, in a way that no count for each node can say. */
export const goOneByOne = ({ count, ties }: Pods): boolean =>
  count > 1 && ties.some((tie) => tie.isMutual && !isOneToAHost(tie) && !(tie.kind === 'affinity' && isHard(tie)));

/** How many pods of one shape fit on each of some nodes, and so in any domain of them. */
export class Fits {
  readonly neighbours: Neighbours | undefined;
  readonly #onNode = new Map<Node, number>();
  readonly #inDomain = new Map<Domain, number>();

  /** `placed` has the group's other pods. `free` leaves them out already. */
  constructor(
    layout: Layout,
    nodes: readonly Node[],
    readonly pods: Pods,
    readonly free: Free,
    { placed, leastLiking }: { placed?: OnNodes | undefined; leastLiking?: number | undefined } = {},
  ) {
    const { rules, takes, ties, count } = pods;
    const suits = layout.suits(rules);
    const most = ties.some(isOneToAHost) ? 1 : Infinity;
    this.neighbours = ties.length > 0 ? new Neighbours(layout, pods, free, placed) : undefined;
    for (const node of nodes) {
      const fit = suits(node) ? fitOn(node, takes, free) : 0;
      if (fit === 0 || this.neighbours?.objectionTo(node, count > 1)) continue;
      if (leastLiking === undefined || this.likingOf(node) >= leastLiking) this.#onNode.set(node, Math.min(fit, most));
    }
  }

  readonly on = (node: Node): number => this.#onNode.get(node) ?? 0;

  /** Only whole slices count. */
  readonly in = (domain: Domain): number =>
    ensure(this.#inDomain, domain, () => {
      const { depth, children, nodes } = domain;
      if (!this.pods.slices.some((slice) => slice.depth >= depth))
        return nodes.reduce((sum, node) => sum + this.on(node), 0);
      const sum = children.reduce(
        (sum, child) => sum + this.in(child),
        children.length > 0 ? 0 : nodes[0] ? this.on(nodes[0]) : 0,
      );
      return sum - (sum % this.unitAt(depth));
    });

  /** A domain of this depth gets its pods in multiples of this. */
  unitAt(depth: number): number {
    return this.pods.slices.find((slice) => slice.depth >= depth)?.size ?? 1;
  }

  /** What the pod's soft rules say of a node. */
  readonly likingOf = (node: Node): number =>
    (node.record ? likingOf(node.record, this.pods.rules, this.pods.preferred) : 0) +
    (this.neighbours?.likingOf(node) ?? 0);

  /** The likings of the nodes with room, the highest first. */
  likings(): number[] {
    const likings = new Set<number>();
    for (const node of this.#onNode.keys()) likings.add(this.likingOf(node));
    return [...likings].sort((a, b) => b - a);
  }
}
