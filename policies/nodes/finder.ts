import { fitOn, type Free } from './node.ts';
import type { Nodes } from './nodes.ts';
import { Packer, type NodeAssignment } from './pack.ts';
import type { Shape } from './shape.ts';

interface Found {
  version: number;
  gains: number;
  /** How many more pods must gain room before the shape could fit. At 0 it does. */
  lacking: number;
  assigned?: NodeAssignment | undefined;
  /** There is room enough, and only rules between pods are in the way. Then any gain anywhere could help. */
  layoutVersion?: number;
}

/**
 * Finds room in one view of the nodes, and remembers the answers. A search takes time in proportion to the cluster, so
 * a refusal is kept until the nodes that have gained room since could make up for what was lacking.
 */
export class Finder {
  readonly #found = new WeakMap<Shape, Found>();

  /** `counter` is the one that follows every change to this view. */
  constructor(
    private readonly nodes: Nodes,
    readonly free: Free,
    private readonly counter: 'version' | 'lastingVersion' | 'layoutVersion' = 'version',
  ) {}

  fits(shape: Shape): boolean {
    return this.#find(shape).lacking === 0;
  }

  assign(shape: Shape): NodeAssignment | undefined {
    const found = this.#find(shape);
    return found.lacking === 0 ? (found.assigned ??= this.#place(shape)) : undefined;
  }

  #find(shape: Shape): Found {
    const { nodes, free } = this;
    const known = this.#found.get(shape);
    const version = nodes[this.counter];
    const gains = nodes.gains;
    if (known?.version === version) return known;
    if (known?.layoutVersion === nodes.layoutVersion && known.gains === gains) return Object.assign(known, { version });
    const isCounted = known?.lacking && known.layoutVersion === undefined;
    const lacking = isCounted ? known.lacking - this.#gainedSince(known.gains, shape) : 0;
    const found: Found = { version, gains, lacking: Math.max(0, lacking) };
    this.#found.set(shape, found);
    if (lacking > 0) return found;
    const packer = new Packer(nodes.layout, shape);
    for (const pods of shape.pods) found.lacking ||= pods.count - packer.mostOf(pods, free, () => nodes.searched++);
    const hasTies = shape.pods.some(({ ties }) => ties.length > 0);
    // Counting is exact only for plain pods of one size.
    if (found.lacking > 0 || !(hasTies || shape.pods.length > 1 || shape.pods[0]?.slices.length)) return found;
    found.lacking = Number(!(found.assigned = this.#place(shape)));
    if (found.lacking > 0 && hasTies) found.layoutVersion = nodes.layoutVersion;
    return found;
  }

  #place(shape: Shape): NodeAssignment | undefined {
    this.nodes.searched += this.nodes.layout.usable.length;
    return new Packer(this.nodes.layout, shape).place(this.free);
  }

  #gainedSince(gains: number, { pods }: Shape): number {
    const gained = this.nodes.gainedSince(gains);
    if (!gained) return Infinity;
    let sum = 0;
    for (const { rules, takes } of gained.length > 0 ? pods : []) {
      const suits = this.nodes.suitability.for(rules);
      for (const node of gained) if (suits(node)) sum += fitOn(node, takes, this.free);
    }
    return sum;
  }
}
