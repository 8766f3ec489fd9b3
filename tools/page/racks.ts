import { ensure, groupBy } from '../../policies/collections.ts';
import type { Policy } from '../../policies/config/policy.ts';
import { isDevice, type NodeRecord } from '../../policies/nodes/records.ts';
import { selects, valueOf } from '../../policies/pods/selector.ts';
import type { Status } from '../../policies/published/status.ts';
import type { Holder, NodeMap, NodeRow, Room } from './browser/view.ts';
import { amountIn, holderOf, managedIn, sharesByNode, type PodOnNode } from './node-shares.ts';
import { Search } from './search.ts';
import type { Work } from './work.ts';
import { windowRowOf } from './windows.ts';
import { untoleratedTaint } from '../../policies/nodes/suits.ts';

const PAGE_NODES = 256;
const naturally = new Intl.Collator('en', { numeric: true });

interface Cluster {
  readonly nodes: ReadonlyMap<string, NodeRecord>;
  readonly unmanaged: readonly PodOnNode[];
  readonly policy: Policy;
  readonly status: Pick<Status, 'reservations' | 'windows'>;
  readonly work: Work;
}

export interface NodeChoices {
  nodeResource: string;
  nodePage: number;
  search: string;
}

/** A flavor's own topology goes before the policy's. */
function rackOf({ labels }: NodeRecord, { flavors, topology }: Policy): string {
  const own = [...flavors.values()].find(
    (flavor) =>
      flavor.topology && Object.entries(flavor.nodeLabels).every(([key, value]) => valueOf(labels, key) === value),
  );
  const values = (own?.topology ?? topology).map((level) => valueOf(labels, level));
  return values.some(Boolean) ? values.map((value) => value ?? '?').join(' / ') : '';
}

const hostOf = (name: string): string => name.split('.', 1).join();

/** A name loses its domain, unless it is an IP address or that would make two alike. */
function shortener(names: readonly string[]): (name: string) => string {
  const hosts = groupBy(names, hostOf);
  return (name) => (hosts.get(hostOf(name))?.length === 1 && !/^\d+\./.test(name) ? hostOf(name) : name);
}

/** The answers say which workload has a reservation. Without them, the status still names its queue. */
function reservationsByNode({ work, status: { reservations = [] } }: Cluster): Map<string, Holder[]> {
  const byNode = new Map<string, Holder[]>();
  for (const { queue, nodes } of reservations) {
    const item = work.items.find((one) => one.queue === queue && work.reservedNodesOf(one).length > 0);
    const holder = item ? holderOf(item) : { queue, title: 'work', id: '' };
    for (const node of item ? work.reservedNodesOf(item) : nodes) ensure(byNode, node, () => []).push(holder);
  }
  return byNode;
}

/** As in the status, what a pod is pinned to is not free. */
function roomOn(nodes: readonly NodeRow[]): Room {
  const room = { total: 0, free: 0, wholeNodesFree: 0, closedNodes: 0 };
  for (const { total, shares, closed } of nodes) {
    if (closed) room.closedNodes++;
    else {
      room.total += total;
      room.free += Math.max(0, total - shares.reduce((sum, { amount }) => sum + amount, 0));
      if (shares.length === 0) room.wholeNodesFree++;
    }
  }
  return room;
}

/** A page ends between racks. Only a rack that is larger than a page is split. */
function pagesOf(nodes: readonly NodeRow[]): NodeRow[][] {
  const pages: NodeRow[][] = [];
  for (const rack of groupBy(nodes, (node) => node.rack).values()) {
    const last = pages.at(-1);
    if (last && last.length + rack.length <= PAGE_NODES) last.push(...rack);
    else for (let from = 0; from < rack.length; from += PAGE_NODES) pages.push(rack.slice(from, from + PAGE_NODES));
  }
  return pages;
}

/**
 * Who holds one resource, rack by rack, on each node that offers it or still has a pod that takes it. The first kind of
 * device is the default. A search that finds nodes, by their name or their rack's, leaves only those.
 */
export function nodeMapOf(cluster: Cluster, { nodeResource: wanted, nodePage, search: text }: NodeChoices): NodeMap {
  const records = [...cluster.nodes.values()];
  const pods = [...cluster.unmanaged, ...cluster.work.items.flatMap(managedIn)];
  const amounts = [...records.map(({ allocatable }) => allocatable), ...pods.map(({ takes }) => takes)];
  const devices = new Set(amounts.flatMap((takes) => takes.map(([name]) => name).filter(isDevice)));
  const resources = [...[...devices].sort(), 'cpu', 'memory'];
  const resource = resources.includes(wanted) ? wanted : (resources[0] ?? 'cpu');
  const shares = sharesByNode(pods, resource);
  const reserved = reservationsByNode(cluster);
  const flavors = [...cluster.policy.flavors.values()];
  const shorten = shortener([...cluster.nodes.keys()]);
  const rowOf = (node: NodeRecord): NodeRow => {
    const { name, allocatable, unusable } = node;
    const taint = unusable ? undefined : untoleratedTaint(node, flavors);
    const window = cluster.status.windows?.find(({ nodes }) => nodes && selects({ matchLabels: nodes }, node.labels));
    return {
      window: window && windowRowOf(window),
      name,
      shortName: shorten(name),
      rack: rackOf(node, cluster.policy),
      total: amountIn(allocatable, resource),
      shares: shares.get(name) ?? [],
      reservedFor: reserved.get(name) ?? [],
      taint,
      closed: taint === undefined ? (unusable ?? (window?.open ? 'kept free' : undefined)) : 'tainted',
    };
  };
  const all = records.map(rowOf).sort((a, b) => naturally.compare(a.rack, b.rack) || naturally.compare(a.name, b.name));
  const offering = all.filter((node) => node.total > 0 || node.shares.length > 0);
  const search = new Search(text);
  const found = search.isEmpty ? [] : offering.filter(({ name, rack }) => search.isIn(`node/${name} ${rack}`));
  const pages = pagesOf(found.length > 0 ? found : offering);
  const page = Math.max(1, Math.min(nodePage, pages.length));
  const rows = pages[page - 1] ?? [];
  const racks = groupBy(offering, ({ rack }) => rack);
  return {
    rows,
    page,
    pages: Math.max(1, pages.length),
    total: offering.length,
    found: found.length,
    resource,
    resources,
    room: roomOn(offering),
    racks: [...new Set(rows.map(({ rack }) => rack))].map((name) => ({ name, ...roomOn(racks.get(name) ?? []) })),
  };
}
