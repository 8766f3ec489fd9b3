import { compareTightness, fill, fillOneByOne, fillSliceBySlice, shareOut } from './fill.ts';
import { Fits, goOneByOne, withoutSpare } from './fits.ts';
import { domainsAt, type Domain, type Layout, type Topology } from './layout.ts';
import { domainOf, isHard } from './neighbours.ts';
import { fitOn, OnNodes, type Free, type Node } from './node.ts';
import { depthOf, type Pods, type Shape } from './shape.ts';
import type { Tie } from '../groups/reach.ts';

/** A node for each pod, by the key of its shape. Neighbours are side by side. */
export type NodeAssignment = ReadonlyMap<string, readonly Node[]>;

/** How many of the best likings get a search of their own, for a group that asks for a topology. */
const MOST_LIKINGS = 4;

/** Finds nodes for one shape. It is exact for equal pods, and takes the pods of a mixed group one size after another. */
export class Packer {
  readonly #topology: Topology;
  readonly #asksTopology: boolean;
  /** The depth of the one domain that the group must be in, and of those that it should be in as few of as it can. */
  readonly #required: number;
  readonly #preferred: number;

  constructor(
    private readonly layout: Layout,
    private readonly shape: Shape,
  ) {
    const { levels, require, prefer, pods } = shape;
    const sliced = pods.flatMap(({ slices }) => slices[0]?.depth ?? []);
    this.#topology = layout.topology(levels);
    this.#asksTopology = (require ?? prefer) !== undefined || sliced.length > 0;
    this.#required = depthOf(shape, require);
    this.#preferred = Math.max(this.#required, Math.min(depthOf(shape, prefer) || levels.length, ...sliced));
  }

  /** The domains that the group may be confined to. */
  get allowed(): Domain[] {
    const { root } = this.#topology;
    if (!this.#asksTopology) return [{ ...root, children: [], nodes: this.layout.ready }];
    if (this.shape.unknownLevel !== undefined) return [];
    if (!this.shape.near) return domainsAt(root, this.#required);
    return this.#nearby().slice(this.#required, this.#required + 1);
  }

  /** Those domains and the ones in them, down to the preferred level, the narrowest first. */
  scopes(allowed = this.allowed): Domain[][] {
    const depths = this.#asksTopology ? this.#preferred - (allowed[0]?.depth ?? 0) : 0;
    const at = (up: number): Domain[] => allowed.flatMap((domain) => domainsAt(domain, this.#preferred - up));
    return [...Array.from({ length: depths }, (_, up) => at(up)), allowed];
  }

  /** kube-scheduler preempts no pod that the preemptor must be near. */
  get #displaces(): boolean {
    const isForSpare = ({ kind, counter }: Tie): boolean => kind === 'affinity' && this.layout.hasSpare(counter);
    return this.shape.displaces && !this.shape.pods.some(({ ties }) => ties.filter(isHard).some(isForSpare));
  }

  /** What of this view the group can have. */
  seen(free: Free): Free {
    return this.#displaces ? free : withoutSpare(this.layout, free);
  }

  /** How many of these pods one allowed domain has room for, slices and other pods' labels apart. `look` hears of each node. */
  mostOf({ rules, takes, count }: Pods, view: Free, look?: () => void): number {
    const suits = this.layout.suits(rules);
    const free = this.seen(view);
    let most = 0;
    for (const { nodes } of this.allowed) {
      let sum = 0;
      for (const node of nodes) {
        look?.();
        if (suits(node) && (sum += fitOn(node, takes, free)) >= count) return count;
      }
      most = Math.max(most, sum);
    }
    return most;
  }

  /** It takes the room of pods of a negative priority only if it must. */
  place(free: Free, allowed = this.allowed): NodeAssignment | undefined {
    const firm = withoutSpare(this.layout, free);
    return (
      this.#bestLiked(firm, allowed) ?? (firm === free || !this.#displaces ? undefined : this.#bestLiked(free, allowed))
    );
  }

  /** Soft rules choose among the placements that are no more spread out than the best. */
  #bestLiked(free: Free, allowed: Domain[]): NodeAssignment | undefined {
    const [first] = this.shape.pods;
    if (!first) return undefined;
    const nodes = allowed.flatMap((domain) => domain.nodes);
    const fits = new Fits(this.layout, nodes, first, free);
    const any = this.#pack(fits, allowed);
    const likings = any && this.#asksTopology && !goOneByOne(first) ? fits.likings().slice(0, -1) : [];
    for (const leastLiking of likings.slice(0, MOST_LIKINGS)) {
      const liked = this.#pack(new Fits(this.layout, nodes, first, free, { leastLiking }), allowed);
      if (liked && any && liked.spread <= any.spread) return liked.assigned;
    }
    return any?.assigned;
  }

  /** `fits` is for the largest pods. */
  #pack(fits: Fits, allowed: Domain[]): { assigned: NodeAssignment; spread: number } | undefined {
    const { pods, near } = this.shape;
    const { count } = fits.pods;
    const spreadIn = (scope: Domain): number =>
      this.#asksTopology ? shareOut(domainsAt(scope, this.#preferred), count, fits).size : 1;
    const rank = (domains: readonly Domain[]): { scope: Domain; spread: number }[] =>
      domains
        .filter((scope) => fits.in(scope) >= count)
        .map((scope) => ({ scope, spread: spreadIn(scope) }))
        .sort(
          (a, b) => a.spread - b.spread || b.scope.depth - a.scope.depth || compareTightness(a.scope, b.scope, fits),
        );
    const [narrowest = [], ...wider] = this.scopes(allowed);
    const within = new Set([narrowest, ...wider].flat());
    const nearby = (near ? this.#nearby() : []).toReversed().map((one) => (within.has(one) ? [one] : []));
    for (const domains of [...nearby, narrowest, wider.flat()]) {
      for (const { scope, spread } of rank(domains)) {
        const assigned =
          this.#placeIn(scope, pods, fits.free, new OnNodes(), fits) ??
          (pods.length > 1 ? this.#placeIn(scope, pods.toReversed(), fits.free, new OnNodes()) : undefined);
        if (assigned) return { assigned, spread };
      }
    }
    return undefined;
  }

  /** The domains that hold the group's running members, widest first. */
  #nearby(): Domain[] {
    const path = [this.#topology.root];
    for (const value of this.shape.near ?? []) {
      const child = path.at(-1)?.children.find((one) => one.value === value);
      if (!child) break;
      path.push(child);
    }
    return path;
  }

  /** `placed` grows with each size of pod. `known` is for the first. */
  #placeIn(
    scope: Domain,
    shapes: readonly Pods[],
    before: Free,
    placed: OnNodes,
    known?: Fits,
  ): NodeAssignment | undefined {
    const used = new Set<Domain>();
    const assigned = new Map<string, readonly Node[]>();
    const { order } = this.#topology;
    for (const [i, pods] of shapes.entries()) {
      const reused = i === 0 && !goOneByOne(pods) ? known : undefined;
      const fits = reused ?? new Fits(this.layout, scope.nodes, pods, placed.upon(before, -1), { placed });
      if (fits.in(scope) < pods.count) return undefined;
      if (fits.neighbours?.affinitiesWithNoPod.length && (pods.count > 1 || shapes.length > 1)) {
        const rest = this.#placeInAnyDomain(scope, shapes.slice(i), before, placed, fits);
        return rest && new Map([...assigned, ...rest]);
      }
      const nodes = this.#nodesIn(scope, fits, used);
      if (nodes.length < pods.count) return undefined;
      for (const node of nodes) placed.add(node, pods.takes);
      // Those that were placed slice by slice are in the order of their slices already.
      if (!goOneByOne(pods) || pods.slices.length === 0)
        nodes.sort((a, b) => (order.get(a) ?? 0) - (order.get(b) ?? 0));
      assigned.set(pods.key, nodes);
    }
    return assigned;
  }

  /** Pods with an affinity for each other may start anywhere, so each domain is tried as if one of them were there. */
  #placeInAnyDomain(
    scope: Domain,
    shapes: readonly Pods[],
    before: Free,
    placed: OnNodes,
    fits: Fits,
  ): NodeAssignment | undefined {
    const ties = fits.neighbours?.affinitiesWithNoPod ?? [];
    const domains = new Map<string, { node: Node; room: number }>();
    for (const node of scope.nodes.filter(fits.on)) {
      const key = JSON.stringify(ties.map((tie) => domainOf(node, tie)));
      domains.set(key, { node, room: (domains.get(key)?.room ?? 0) + fits.on(node) });
    }
    const enough = [...domains.values()].filter(({ room }) => room >= fits.pods.count).sort((a, b) => a.room - b.room);
    // Any member that the affinity is for may be bound first, and must then be in that domain.
    const isSought = ({ takes }: Pods): boolean => takes.some(([resource]) => resource === ties[0]?.counter);
    const bound = shapes.map((pods) => (isSought(pods) ? { ...pods, ties: [...pods.ties, ...ties] } : pods));
    for (const { node } of enough) {
      const seed = new OnNodes().add(
        node,
        ties.slice(0, 1).map(({ counter }) => [counter, 1]),
      );
      const withSeed = new OnNodes().addAll(placed).addAll(seed);
      // No other rule may count the one that is only supposed to be there.
      const assigned = this.#placeIn(scope, bound, seed.upon(before), withSeed);
      if (assigned) return assigned;
    }
    return undefined;
  }

  /** It goes beside the group's other pods first, and adds the domains that it takes to `used`. */
  #nodesIn(scope: Domain, fits: Fits, used: Set<Domain>): Node[] {
    const { pods } = fits;
    const topology = this.#topology;
    if (goOneByOne(pods))
      return pods.slices.length > 0
        ? fillSliceBySlice(scope, fits)
        : fillOneByOne(scope.nodes, pods.count, fits, topology);
    const beside = shareOut([...used], pods.count, fits);
    const rest = pods.count - [...beside.values()].reduce((sum, count) => sum + count, 0);
    const others = (this.#asksTopology ? domainsAt(scope, this.#preferred) : [scope]).filter((one) => !used.has(one));
    const shares = [...beside, ...shareOut(others, rest, fits)];
    for (const [domain] of shares) used.add(domain);
    return shares.flatMap(([domain, count]) => fill(domain, count, fits, topology));
  }
}

/** What an assignment takes of each node. */
export function takenBy({ pods }: Shape, assigned: NodeAssignment): OnNodes {
  const taken = new OnNodes();
  for (const { key, takes } of pods) for (const node of assigned.get(key) ?? []) taken.add(node, takes);
  return taken;
}
