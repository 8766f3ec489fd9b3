import { ensure, firstBy } from '../collections.ts';
import { domainsAt, type Domain, type Layout, type Topology } from './layout.ts';
import { fitOn, OnNodes, type Free, type Node } from './node.ts';
import { isDevice } from './records.ts';
import { depthOf, type Shape } from './shape.ts';

type Pods = Shape['pods'][number];

/** A node for each pod, by the key of its shape. Neighbours are side by side. */
export type NodeAssignment = ReadonlyMap<string, readonly Node[]>;

/** How many pods of one shape fit on each of some nodes, and so in any domain of them. */
class Fits {
  readonly #onNode = new Map<Node, number>();

  constructor(layout: Layout, nodes: readonly Node[], { rules, takes }: Pods, free: Free) {
    const suits = layout.suits(rules);
    for (const node of nodes) {
      const fit = suits(node) ? fitOn(node, takes, free) : 0;
      if (fit > 0) this.#onNode.set(node, fit);
    }
  }

  readonly on = (node: Node): number => this.#onNode.get(node) ?? 0;
  readonly in = ({ nodes }: Pick<Domain, 'nodes'>): number => nodes.reduce((sum, node) => sum + this.on(node), 0);
}

/** As few domains as hold the pods: the roomiest first, and last the smallest that holds the rest. */
function fewest(domains: readonly Domain[], count: number, fits: Fits): Map<Domain, number> {
  const rooms = domains.map((domain) => ({ domain, room: fits.in(domain) })).sort((a, b) => b.room - a.room);
  const chosen = new Map<Domain, number>();
  for (const [i, { domain, room }] of rooms.entries()) {
    if (count === 0 || room === 0) break;
    const last =
      room < count
        ? undefined
        : firstBy(
            rooms.slice(i).filter((one) => one.room >= count),
            (a, b) => a.room - b.room,
          );
    chosen.set(last?.domain ?? domain, Math.min(room, count));
    count -= Math.min(room, count);
  }
  return chosen;
}

/** What part of its devices a node has free. Filling the nodes with the least keeps whole nodes free, and CPU work off them. */
function freeDevices(node: Node, free: Free): number {
  let sum = 0;
  for (const [resource, { total }] of node.rows)
    if (total > 0 && isDevice(resource)) sum += free(node, resource) / total;
  return sum;
}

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
    const { levels, require, prefer } = shape;
    this.#topology = layout.topology(levels);
    this.#asksTopology = (require ?? prefer) !== undefined;
    this.#required = depthOf(shape, require);
    this.#preferred = Math.max(this.#required, depthOf(shape, prefer) || levels.length);
  }

  /** The domains that the group may be confined to. */
  get allowed(): Domain[] {
    const { root } = this.#topology;
    if (!this.#asksTopology) return [{ ...root, children: [], nodes: this.layout.usable }];
    if (this.shape.require !== undefined && this.#required === 0) return [];
    if (!this.shape.near) return domainsAt(root, this.#required);
    return this.#nearby().slice(this.#required, this.#required + 1);
  }

  /** Those domains and the ones in them, down to the preferred level, the narrowest first. */
  scopes(allowed = this.allowed): Domain[][] {
    const depths = this.#asksTopology ? this.#preferred - (allowed[0]?.depth ?? 0) : 0;
    const at = (up: number): Domain[] => allowed.flatMap((domain) => domainsAt(domain, this.#preferred - up));
    return [...Array.from({ length: depths }, (_, up) => at(up)), allowed];
  }

  /** How many of these pods one allowed domain has room for. `look` hears of each node that it tries. */
  mostOf({ rules, takes, count }: Pods, free: Free, look?: () => void): number {
    const suits = this.layout.suits(rules);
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

  place(free: Free, allowed = this.allowed): NodeAssignment | undefined {
    const { pods, near } = this.shape;
    const [first] = pods;
    if (!first) return undefined;
    const fits = new Fits(
      this.layout,
      allowed.flatMap(({ nodes }) => nodes),
      first,
      free,
    );
    const nearby = near ? this.#nearby() : [];
    const rank = (domains: readonly Domain[]): Domain[] =>
      domains
        .map((domain) => ({ domain, room: fits.in(domain) }))
        .filter(({ room }) => room >= first.count)
        .map((one) => ({ ...one, spread: this.#spread(one.domain, first.count, fits) }))
        .sort((a, b) => a.spread - b.spread || b.domain.depth - a.domain.depth || a.room - b.room)
        .map(({ domain }) => domain);
    const [narrowest = [], ...wider] = this.scopes(allowed);
    const within = new Set([narrowest, ...wider].flat());
    for (const domains of [
      ...nearby.toReversed().map((one) => (within.has(one) ? [one] : [])),
      narrowest,
      wider.flat(),
    ]) {
      for (const scope of rank(domains)) {
        const assigned =
          this.#placeIn(scope, pods, free, fits) ??
          (pods.length > 1 ? this.#placeIn(scope, pods.toReversed(), free) : undefined);
        if (assigned) return assigned;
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

  #spread(scope: Domain, count: number, fits: Fits): number {
    return this.#asksTopology ? fewest(domainsAt(scope, this.#preferred), count, fits).size : 1;
  }

  #placeIn(scope: Domain, shapes: readonly Pods[], before: Free, known?: Fits): NodeAssignment | undefined {
    const taken = new OnNodes();
    const used = new Set<Domain>();
    const assigned = new Map<string, Node[]>();
    for (const pods of shapes) {
      const free = taken.upon(before, -1);
      const fits = (assigned.size === 0 ? known : undefined) ?? new Fits(this.layout, scope.nodes, pods, free);
      if (fits.in(scope) < pods.count) return undefined;
      const beside = fewest([...used], pods.count, fits);
      const rest = pods.count - [...beside.values()].reduce((sum, count) => sum + count, 0);
      const others = this.#asksTopology ? domainsAt(scope, this.#preferred) : [scope];
      const shares = [
        ...beside,
        ...fewest(
          others.filter((domain) => !used.has(domain)),
          rest,
          fits,
        ),
      ];
      const nodes = shares.flatMap(([domain, count]) => this.#fill(domain, count, fits, free));
      for (const [domain] of shares) used.add(domain);
      for (const node of nodes) taken.add(node, pods.takes);
      const { order } = this.#topology;
      assigned.set(
        pods.key,
        nodes.sort((a, b) => (order.get(a) ?? 0) - (order.get(b) ?? 0)),
      );
    }
    return assigned;
  }

  /** Takes the fewest domains at each level, and then the fullest nodes. Of equal nodes, those of the fullest domain go first. */
  #fill(domain: Domain, count: number, fits: Fits, free: Free): Node[] {
    if (domain.depth < this.shape.levels.length && domain.children.length > 0)
      return [...fewest(domain.children, count, fits)].flatMap(([child, share]) =>
        this.#fill(child, share, fits, free),
      );
    const rooms = new Map<Domain | undefined, number>();
    const { hosts, order } = this.#topology;
    const options = domain.nodes.filter(fits.on).map((node) => {
      const parent = hosts.get(node)?.parent;
      const around = ensure(rooms, parent, () => (parent ? fits.in(parent) : 0));
      return { node, devices: freeDevices(node, free), fit: fits.on(node), around, place: order.get(node) ?? 0 };
    });
    const byFullness = (a: (typeof options)[number], b: typeof a): number =>
      a.devices - b.devices || a.fit - b.fit || a.around - b.around || a.place - b.place;
    const nodes: Node[] = [];
    for (const { node, fit } of count === 1 ? [firstBy(options, byFullness) ?? []].flat() : options.sort(byFullness)) {
      for (let left = fit; left > 0 && nodes.length < count; left--) nodes.push(node);
    }
    return nodes;
  }
}

/** What an assignment takes of each node. */
export function takenBy({ pods }: Shape, assigned: NodeAssignment): OnNodes {
  const taken = new OnNodes();
  for (const { key, takes } of pods) for (const node of assigned.get(key) ?? []) taken.add(node, takes);
  return taken;
}
