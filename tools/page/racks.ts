import { ensure } from '../../policies/collections.ts';
import type { Policy } from '../../policies/config/policy.ts';
import type { Status } from '../../policies/published/status.ts';
import type { WorkItem } from '../work/items.ts';
import { isDevice, takesOf, type NodeRecord, type Takes } from '../../policies/nodes/records.ts';
import { valueOf } from '../../policies/pods/selector.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import type { SeenNodes } from './node-watch.ts';
import type { NodeMap, NodeRow, RackRow } from './browser/view.ts';
import { pageOf } from './paging.ts';
import { idOf } from './work.ts';

const PAGE_NODES = 256;
const naturally = new Intl.Collator('en', { numeric: true });

interface Cluster extends SeenNodes {
  readonly policy: Policy;
  readonly status: Pick<Status, 'reservations'>;
  readonly work: readonly WorkItem[];
}

/** In cores, bytes and devices. */
const amountIn = (takes: Takes, resource: string): number =>
  (takes.find(([name]) => name === resource)?.[1] ?? 0) / (resource === 'cpu' ? 1000 : 1);

/** A flavor's own topology goes before the policy's. */
function rackOf({ labels }: NodeRecord, { flavors, topology }: Policy): string {
  const own = [...flavors.values()].find(
    (flavor) =>
      flavor.topology && Object.entries(flavor.nodeLabels).every(([key, value]) => valueOf(labels, key) === value),
  );
  const values = (own?.topology ?? topology).map((level) => valueOf(labels, level));
  return values.some(Boolean) ? values.map((value) => value ?? '?').join(' / ') : '';
}

function sharesByNode({ work, outsiders }: Cluster, resource: string): Map<string, NodeRow['shares']> {
  const byNode = new Map<string, NodeRow['shares']>();
  const add = (node: string, amount: number, holder: Omit<NodeRow['shares'][number], 'amount'>): void => {
    if (amount === 0) return;
    const shares = ensure(byNode, node, () => []);
    const last = shares.at(-1);
    if (last?.id === holder.id && last.queue === holder.queue) last.amount += amount;
    else shares.push({ ...holder, amount });
  };
  for (const pod of outsiders.values())
    if (pod) add(pod.node, amountIn(pod.takes, resource), { queue: '', workload: '', id: '' });
  for (const item of work) {
    for (const { node, requests } of item.running) {
      const holder = { queue: item.queue, workload: formatWorkload(item), id: idOf(item) };
      if (node !== undefined) add(node, amountIn(takesOf(requests), resource), holder);
    }
  }
  return byNode;
}

function racksOf(nodes: readonly NodeRow[]): RackRow[] {
  const racks = new Map<string, RackRow>();
  for (const { rack: name, total, shares, unusable } of nodes) {
    const rack = ensure(racks, name, () => ({ name, total: 0, free: 0, wholeNodesFree: 0 }));
    if (unusable) continue;
    rack.total += total;
    rack.free += Math.max(0, total - shares.reduce((sum, { amount }) => sum + amount, 0));
    if (shares.length === 0) rack.wholeNodesFree++;
  }
  return [...racks.values()];
}

/** Who holds one resource on each node that offers it, rack by rack. The first kind of device is the default. */
export function nodeMapOf(cluster: Cluster, wanted: string, page: number): NodeMap {
  const records = [...cluster.nodes.values()];
  const offered = new Set(records.flatMap(({ allocatable }) => allocatable.map(([name]) => name)));
  const resources = [...[...offered].filter(isDevice).sort(), 'cpu', 'memory'];
  const resource = resources.includes(wanted) ? wanted : (resources[0] ?? 'cpu');
  const shares = sharesByNode(cluster, resource);
  const reserved = new Map<string, string[]>();
  for (const { queue, nodes } of cluster.status.reservations ?? [])
    for (const node of nodes) ensure(reserved, node, () => []).push(queue);
  const nodes = records
    .map((node): NodeRow => ({
      name: node.name,
      rack: rackOf(node, cluster.policy),
      total: amountIn(node.allocatable, resource),
      shares: shares.get(node.name) ?? [],
      unusable: node.unusable,
      reservedFor: reserved.get(node.name) ?? [],
    }))
    .filter(({ total }) => total > 0)
    .sort((a, b) => naturally.compare(a.rack, b.rack) || naturally.compare(a.name, b.name));
  const shown = pageOf(nodes, page, PAGE_NODES);
  const names = new Set(shown.rows.map(({ rack }) => rack));
  return { ...shown, resource, resources, racks: racksOf(nodes).filter(({ name }) => names.has(name)) };
}
