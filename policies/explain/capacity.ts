import { compareText, ensure } from '../collections.ts';
import { hasPercentages } from '../config/percentages.ts';
import { places, type Flavor, type Policy } from '../config/policy.ts';
import { NO_LIMIT } from '../config/resource-doubts.ts';
import type { View } from '../engine/view.ts';
import type { Layout } from '../nodes/layout.ts';
import type { Node } from '../nodes/node.ts';
import { isDevice, unitOf } from '../nodes/records.ts';
import { formatQuantity, parseQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import type { Capacity, ExcessQuota, NodeReservation, NodeResourceStatus } from '../published/status.ts';
import { untoleratedTaint } from '../nodes/suits.ts';

interface Pool {
  readonly flavor: Flavor | undefined;
  readonly nodes: readonly Node[];
  readonly offered: ReadonlyMap<string, bigint>;
}

/** These keep the status small, whatever the nodes offer. */
const MOST = { devices: 16, excessQuotas: 20, reservedNodes: 1000 };

function poolOf(flavor: Flavor | undefined, nodes: readonly Node[]): Pool {
  const offered = new Map<string, bigint>();
  for (const [resource, amount] of nodes.flatMap(({ record }) => record?.allocatable ?? []))
    offered.set(resource, (offered.get(resource) ?? 0n) + BigInt(amount) * unitOf(resource));
  return { flavor, nodes, offered };
}

/** By flavor, the resources that a percentage is taken of. A reader works the quotas out from their rows. */
function percentagesIn({ queues }: Policy): Map<string | undefined, Set<string>> {
  const named = new Map<string | undefined, Set<string>>();
  for (const queue of [...queues.values()].filter(hasPercentages)) {
    for (const { flavor, percentages } of [{ ...queue, flavor: undefined }, ...queue.flavors])
      for (const resource of percentages.keys()) ensure(named, flavor?.name, () => new Set<string>()).add(resource);
  }
  return named;
}

function resourcesShown({ offered }: Pool, named: Iterable<string> = []): string[] {
  const devices = [...offered.keys()].filter(isDevice).sort(compareText).slice(0, MOST.devices);
  return [...new Set([...(devices.length > 0 ? devices : ['cpu']), ...named])].filter((name) => offered.has(name));
}

function* excessIn(root: Queue, pools: ReadonlyMap<string | undefined, Pool>): Generator<ExcessQuota> {
  const quotas = new Map<Slot, bigint>();
  for (const { named } of root.subtree())
    for (const [slot, { quota }] of named) quotas.set(slot, (quotas.get(slot) ?? 0n) + quota);
  const unlimited = parseQuantity(NO_LIMIT);
  for (const [{ resource, flavor }, quota] of quotas) {
    const mayGrow = root.flavors.some(({ name, autoscaled }) => autoscaled && (flavor ?? name) === name);
    const offered = pools.get(flavor)?.offered.get(resource) ?? 0n;
    if (mayGrow || quota <= offered || quota >= unlimited) continue;
    const show = (amount: bigint): string => formatQuantity(amount, resource);
    yield { queue: root.policy.name, resource, flavor, quota: show(quota), offered: show(offered) };
  }
}

/** What follows from a policy and the nodes themselves, whatever runs on them. */
interface Outline {
  readonly policy: Policy;
  /** `open` leaves out the nodes that a taint closes to the pool's flavor or, with none, to every flavor. */
  readonly shown: readonly (Pool & { readonly resources: readonly string[]; readonly open: readonly Node[] })[];
  readonly excessQuotas: ExcessQuota[];
}

function outlineOf({ cache }: View, policy: Policy): Outline {
  const flavors = [...policy.flavors.values(), undefined];
  const pools = new Map(flavors.map((flavor) => [flavor?.name, poolOf(flavor, cache.room.nodes.of(flavor))]));
  const named = percentagesIn(policy);
  const all = [...policy.flavors.values()];
  const openIn = ({ flavor, nodes }: Pool): Node[] =>
    nodes.filter(({ record }) => record && untoleratedTaint(record, flavor ? [flavor] : all) === undefined);
  const queues = [...cache.queues.values()];
  const usesAll =
    named.has(undefined) || queues.some(({ policy, flavors }) => policy.placement && flavors.length === 0);
  return {
    policy,
    shown: [...pools.values()]
      .filter(({ flavor }) => flavor !== undefined || usesAll)
      .map((pool) => ({ ...pool, open: openIn(pool), resources: resourcesShown(pool, named.get(pool.flavor?.name)) })),
    excessQuotas: queues
      .flatMap((queue) => (queue.parent ? [] : [...excessIn(queue, pools)]))
      .slice(0, MOST.excessQuotas),
  };
}

function freeOn(nodes: readonly Node[], resource: string): Pick<NodeResourceStatus, 'free' | 'wholeNodesFree'> {
  let free = 0n;
  let whole = 0;
  for (const node of nodes) {
    const { total, present } = node.row(resource);
    if (total > present) free += BigInt(total - present);
    if (total > 0 && present === 0) whole++;
  }
  // Every node has a DaemonSet's pod or two, so no node's CPUs are ever all free.
  return {
    free: formatQuantity(free * unitOf(resource), resource),
    ...(isDevice(resource) && { wholeNodesFree: whole }),
  };
}

function reservationsOf({ cache }: View): NodeReservation[] {
  const { reserved } = cache.room;
  const most = Math.ceil(MOST.reservedNodes / reserved.size);
  const reservations = [...reserved].map(([queue, { taken }]) => {
    const nodes = [...taken.amounts.keys()].map(({ name }) => name);
    return { queue: queue.policy.name, nodes: nodes.sort(compareText).slice(0, most) };
  });
  return reservations.sort((a, b) => compareText(a.queue, b.queue));
}

const outlines = new WeakMap<Layout, Outline>();

/** What the nodes offer and have free. Nothing, unless the engine knows them. */
export function capacityOf(view: View): Capacity {
  const { policy, cache } = view;
  if (!policy || !cache.room.nodes.known) return {};
  const { layout } = cache.room.nodes;
  const known = outlines.get(layout);
  const outline = known?.policy === policy ? known : outlineOf(view, policy);
  outlines.set(layout, outline);
  const { shown, excessQuotas } = outline;
  const knowsFree = places(policy);
  return {
    nodes: shown.map(({ flavor, nodes, open, offered, resources }) => ({
      flavor: flavor?.name,
      count: nodes.length,
      resources: resources.map((resource) => ({
        resource,
        offered: formatQuantity(offered.get(resource) ?? 0n, resource),
        ...(knowsFree && freeOn(open, resource)),
      })),
    })),
    ...(excessQuotas.length > 0 && { excessQuotas }),
    ...(cache.room.reserved.size > 0 && { reservations: reservationsOf(view) }),
  };
}
