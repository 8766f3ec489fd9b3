import { ensure, firstBy, tally } from '../collections.ts';
import type { Fits } from './fits.ts';
import { domainsAt, type Domain, type Topology } from './layout.ts';
import type { Free, Node } from './node.ts';
import { isDevice } from './records.ts';

// Shares some pods of one shape out among domains, and then among hosts.

interface Room<Place> {
  readonly place: Place;
  readonly room: number;
}

/** As few places as hold the pods: the roomiest first, and last the smallest that holds the rest. Of equals, the first. */
function fewest<Place>(rooms: readonly Room<Place>[], count: number): Room<Place>[] {
  const sorted = rooms.filter(({ room }) => room > 0).sort((a, b) => b.room - a.room);
  const chosen: Room<Place>[] = [];
  for (const [i, next] of sorted.entries()) {
    if (count <= 0) break;
    const enough = next.room < count ? [] : sorted.slice(i).filter(({ room }) => room >= count);
    chosen.push(firstBy(enough, (a, b) => a.room - b.room) ?? next);
    count -= next.room;
  }
  return chosen;
}

/** How many pods go to which domains: as few as will do, and to those as evenly as their room allows. */
export function shareOut(domains: readonly Domain[], count: number, fits: Fits): Map<Domain, number> {
  const unit = fits.unitAt(domains[0]?.depth ?? 0);
  const rooms = domains.map((place) => ({ place, room: fits.in(place) / unit })).sort((a, b) => b.room - a.room);
  let left = count / unit;
  const needed = fewest(rooms, left).length;
  const even = rooms.filter(({ room }) => room >= left / needed).sort((a, b) => a.room - b.room);
  const chosen = even.length >= needed ? even.slice(0, needed) : rooms.slice(0, needed).reverse();
  return new Map(
    chosen.map(({ place, room }, i) => {
      const share = Math.min(room, Math.floor(left / (needed - i)));
      left -= share;
      return [place, share * unit];
    }),
  );
}

/** Of two domains, the one in the tighter block, and then the one in the tighter rack. */
export function compareTightness(a: Domain | undefined, b: Domain | undefined, fits: Fits): number {
  return a && b && a !== b ? compareTightness(a.parent, b.parent, fits) || fits.in(a) - fits.in(b) : 0;
}

/** What part of its devices a node has free. Filling the nodes with the least keeps whole nodes free, and CPU work off them. */
function freeDevices(node: Node, free: Free): number {
  let sum = 0;
  for (const [resource, { total }] of node.rows)
    if (total > 0 && isDevice(resource)) sum += free(node, resource) / total;
  return sum;
}

interface Host extends Room<Node> {
  readonly liking: number;
  readonly devices: number;
}

/** The hosts with room: the best liked first, then the fullest, and then those in the tightest domains. */
function hostsAmong(nodes: readonly Node[], fits: Fits, { hosts, order }: Topology, onlyFirst: boolean): Host[] {
  const all: Host[] = [];
  for (const place of nodes) {
    const room = fits.on(place);
    if (room > 0) all.push({ place, room, liking: fits.likingOf(place), devices: freeDevices(place, fits.free) });
  }
  const compare = (a: Host, b: Host): number =>
    b.liking - a.liking ||
    a.devices - b.devices ||
    a.room - b.room ||
    compareTightness(hosts.get(a.place)?.parent, hosts.get(b.place)?.parent, fits) ||
    (order.get(a.place) ?? 0) - (order.get(b.place) ?? 0);
  return onlyFirst ? [firstBy(all, compare) ?? []].flat() : all.sort(compare);
}

/** A node for each pod. It takes the fewest domains at each level, and then the fewest hosts. */
export function fill(domain: Domain, count: number, fits: Fits, topology: Topology): Node[] {
  if (domain.children[0]?.children.length)
    return [...shareOut(domain.children, count, fits)].flatMap(([child, share]) => fill(child, share, fits, topology));
  const unit: number = fits.unitAt(domain.depth + 1);
  const nodes: Node[] = [];
  const byLiking = new Map<number, Host[]>();
  for (const host of hostsAmong(domain.nodes, fits, topology, count === 1))
    ensure(byLiking, host.liking, () => []).push({ ...host, room: host.room - (host.room % unit) });
  const needsDevices = fits.pods.takes.some(([resource]) => isDevice(resource));
  for (const hosts of byLiking.values()) {
    // The roomiest hosts have idle GPUs, which work that needs none would leave without CPUs.
    const goesByFullness = !needsDevices && hosts.some(({ devices }) => devices > 0);
    for (const { place, room } of goesByFullness ? hosts : fewest(hosts, count - nodes.length))
      for (let left = room; left > 0 && nodes.length < count; left--) nodes.push(place);
  }
  return nodes;
}

/** For pods that bind each other. Each takes the best node that those before it leave open. It may place too few. */
export function fillOneByOne(among: readonly Node[], count: number, fits: Fits, topology: Topology): Node[] {
  const left = new Map(hostsAmong(among, fits, topology, false).map(({ place, room }) => [place, room]));
  const { neighbours }: Fits = fits;
  const nodes: Node[] = [];
  const likingsChange = fits.pods.ties.some(({ isMutual, weight }) => isMutual && weight);
  while (nodes.length < count) {
    let best: { node: Node; liking: number } | undefined;
    for (const node of left.keys()) {
      const liking = likingsChange ? fits.likingOf(node) : 0;
      if ((!best || liking > best.liking) && !neighbours?.objectionTo(node)) best = { node, liking };
      if (best && !likingsChange) break;
    }
    if (!best) break;
    nodes.push(best.node);
    neighbours?.add(best.node);
    tally(left, best.node, -1);
  }
  return nodes;
}

/** The same for slices. Each goes where the pods' own rules find the least crowd, and the skew must be right in the end. */
export function fillSliceBySlice(scope: Domain, fits: Fits): Node[] {
  const { neighbours, pods } = fits;
  const left = new Map(scope.nodes.map((node) => [node, fits.on(node)]));
  const roomOn = (node: Node): number => (neighbours?.objectionTo(node, true) ? 0 : (left.get(node) ?? 0));
  const compare = (a: Node, b: Node): number =>
    (neighbours?.crowdAt(a) ?? 0) - (neighbours?.crowdAt(b) ?? 0) || fits.likingOf(b) - fits.likingOf(a);
  const bestIn = ({ nodes }: Domain): Node | undefined => firstBy(nodes.filter(roomOn), compare);
  const roomIn = ({ depth, children, nodes }: Domain): number => {
    const sum =
      children.length > 0
        ? children.reduce((all, child) => all + roomIn(child), 0)
        : nodes.reduce((all, node) => all + roomOn(node), 0);
    return sum - (sum % fits.unitAt(depth));
  };
  const nodes: Node[] = [];

  function place(domain: Domain, count: number, [slice, ...inner]: typeof pods.slices): void {
    for (let placed = 0; placed < count; placed += slice?.size ?? 1) {
      const parts = slice ? domainsAt(domain, slice.depth).filter((one) => roomIn(one) >= slice.size) : [domain];
      const options = parts.flatMap((part) => [bestIn(part) ?? []].flat().map((node) => ({ part, node })));
      const best = firstBy(options, (a, b) => compare(a.node, b.node));
      if (!best) return;
      if (slice) place(best.part, slice.size, inner);
      else {
        nodes.push(best.node);
        neighbours?.add(best.node);
        tally(left, best.node, -1);
      }
    }
  }

  place(scope, pods.count, pods.slices);
  return nodes.every((node) => neighbours?.isWithinSkew(node)) ? nodes : [];
}
