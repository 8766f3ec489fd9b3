import type { Domain, Layout } from './layout.ts';
import { OnNodes, type Free, type Node } from './node.ts';
import type { Allocation } from './nodes.ts';
import { Packer, type NodeAssignment } from './pack.ts';
import type { Shape } from './shape.ts';
import { Fits } from './fits.ts';

/** How many domains are tried for a mixed group, whose smaller pods may not fit where the largest would. */
const MOST_SCOPES = 8;

export interface Views {
  readonly now: Free;
  /** What a node would have if all that can leave it had left. */
  readonly cleared: Free;
  /** What clearing it would cost. */
  readonly priceOf: (node: Node) => number;
}

/** Finds nodes for a shape that has no room now, on as few nodes to clear as it can, and of those the cheapest. */
export function placeByClearing(
  layout: Layout,
  shape: Shape,
  { now, cleared, priceOf }: Views,
): NodeAssignment | undefined {
  const packer = new Packer(layout, shape);
  const [largest] = shape.pods;
  if (!largest) return undefined;
  const { allowed } = packer;
  const options = new Map<Node, { node: Node; ready: number; gain: number; price: number | undefined }>();
  const within = allowed.flatMap(({ nodes }) => nodes);
  const fitsIn = (free: Free): Fits[] => shape.pods.map((pods) => new Fits(layout, within, pods, packer.seen(free)));
  const views = [fitsIn(now), fitsIn(cleared)];
  for (const node of within) {
    const [before = [], after = []] = views.map((all) => all.map((fits) => fits.on(node)));
    const ready = before[0] ?? 0;
    const most = after[0] ?? 0;
    options.set(node, {
      node,
      ready,
      gain: most - ready,
      price: after.some((n, i) => n > (before[i] ?? 0)) ? priceOf(node) : undefined,
    });
  }

  function planFor(scope: Domain, count: number): { scope: Domain; nodes: Node[]; needed: number; price: number }[] {
    const all = scope.nodes.flatMap((node) => options.get(node) ?? []);
    const lacking = all.reduce((left, { ready }) => left - ready, count);
    const useful = ({ gain }: { gain: number }): number => Math.max(0, Math.min(gain, lacking));
    const open = all
      .filter(({ price }) => price !== undefined)
      .sort((a, b) => useful(b) - useful(a) || (a.price ?? 0) - (b.price ?? 0));
    let left = lacking;
    let needed = 0;
    let price = 0;
    for (const option of open) {
      if (left <= 0) break;
      left = left - option.gain;
      needed = needed + 1;
      price = price + (option.price ?? 0);
    }
    return left > 0 ? [] : [{ scope, nodes: open.map(({ node }) => node), needed, price }];
  }

  const plans = packer
    .scopes(allowed)
    .flat()
    .flatMap((scope) => planFor(scope, largest.count));
  plans.sort((a, b) => a.needed - b.needed || b.scope.depth - a.scope.depth || a.price - b.price);
  for (const { scope, nodes, needed } of plans.slice(0, MOST_SCOPES)) {
    for (let more = 0, size = -1; size < nodes.length; more = 2 * more || 1) {
      const opened = new Set(nodes.slice(0, (size = needed + more)));
      const assigned = packer.place((node, resource) => (opened.has(node) ? cleared : now)(node, resource), [scope]);
      if (assigned) return assigned;
    }
  }
  return undefined;
}

/** Finds the nodes that come free first, as these allocations end in turn. Nothing, if not even all of them make room. */
export function placeSoonest(
  layout: Layout,
  shape: Shape,
  free: Free,
  ending: readonly Allocation[],
): NodeAssignment | undefined {
  const packer = new Packer(layout, shape);
  const after = (count: number): NodeAssignment | undefined =>
    packer.place(
      ending
        .slice(0, count)
        .reduce((freed, { node, takes }) => freed.add(node, takes), new OnNodes())
        .upon(free),
    );
  let assigned = ending.length > 0 ? after(ending.length) : undefined;
  let tooFew = -1;
  let enough = ending.length;
  while (assigned && enough - tooFew > 1) {
    const middle = (tooFew + enough) >> 1;
    const sooner = after(middle);
    if (sooner) enough = middle;
    else tooFew = middle;
    assigned = sooner ?? assigned;
  }
  return assigned;
}
