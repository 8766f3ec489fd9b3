import { ensure } from '../collections.ts';
import { HOSTNAME } from '../keys.ts';
import type { LabelSelector } from '../kubernetes.ts';
import type { Amounts } from '../pods/amounts.ts';
import type { Flavor } from '../pods/flavor.ts';
import { fitsPattern, selects, type Labels } from '../pods/selector.ts';
import type { PolicyFile } from './schema.ts';

export type { Flavor, Toleration } from '../pods/flavor.ts';

/** A resource that a limit leaves out has no limit. */
export interface Allowance {
  readonly quota: Amounts;
  /** The quotas that were written as percentages. In `quota` they are 0 until the nodes are known. */
  readonly percentages: Amounts;
  readonly borrowLimit: Amounts;
  readonly lendLimit: Amounts;
}

export interface Pausable {
  readonly paused: boolean;
  /** The text that waiting users are shown, where it was written. `pauseOf` also finds an ancestor's. */
  readonly pausedBecause: string | undefined;
}

/** Durations are milliseconds. */
export interface QueuePolicy extends Allowance, Pausable {
  readonly name: string;
  readonly parent: QueuePolicy | undefined;
  readonly isLeaf: boolean;
  readonly namespaces: readonly string[];
  readonly namespaceSelector: LabelSelector | undefined;
  readonly flavors: readonly (Allowance & Pausable & { readonly flavor: Flavor })[];
  readonly borrowBeforeNextFlavor: boolean;
  readonly weight: number;
  readonly rolloutSurge: Amounts;
  readonly backfillFor: number;
  readonly maxWaitingPods: number;
  readonly preemption: {
    readonly lowerPriority: boolean;
    readonly reclaim: boolean;
    readonly fairShare: boolean;
    readonly lowerPriorityBorrowers: boolean;
    readonly after: number;
    readonly minRuntime: number;
  };
  /** `Infinity` is none. */
  readonly maxRuntime: number;
  /** `Infinity` is none. */
  readonly maxPriority: number;
  readonly usageHalfLife: number | undefined;
  readonly users: { readonly limit: Amounts; readonly fair: boolean; readonly label: string | undefined };
  readonly startTimeout: Timeout;
  readonly recovery: Timeout;
  readonly placement: boolean;
  /** If this is false, the settings that would evict a pod or end it are off here, whatever the file says. */
  readonly enforce: boolean;
  /** Also true when an ancestor is paused. */
  readonly paused: boolean;
  /** Set if the queue itself is paused: when a window ends that, or else `Infinity`. */
  readonly pausedUntil: number | undefined;
  readonly budget: HoursBudget | undefined;
}

export interface HoursBudget {
  readonly per: 'month' | 'week';
  /** Core-hours, byte-hours and device-hours. */
  readonly hours: ReadonlyMap<string, number>;
}

/** What a window puts in place of a queue's settings. A resource that it leaves out stays as it is. */
export interface Override extends Allowance {
  readonly flavors: ReadonlyMap<string, Allowance>;
  readonly weight: number | undefined;
  readonly pause: Pausable | undefined;
}

export interface Window {
  readonly name: string;
  /** A time, or a schedule in CronJob's syntax. */
  readonly starts: number | { readonly schedule: string; readonly timeZone: string };
  readonly lasts: number;
  readonly nodes: Labels | undefined;
  readonly queues: ReadonlyMap<string, Override>;
}

export interface Backoff {
  readonly base: number;
  readonly max: number;
}

export interface Policy {
  /** Node labels, widest first, without the host. */
  readonly topology: readonly string[];
  readonly flavors: ReadonlyMap<string, Flavor>;
  readonly deviceClasses: ReadonlyMap<string, string>;
  readonly queues: ReadonlyMap<string, QueuePolicy>;
  /** In file order. */
  readonly windows: readonly Window[];
  /** By `name` or `namespace/name`, the queues that answer to it, in file order. */
  readonly aliases: ReadonlyMap<string, readonly QueuePolicy[]>;
  readonly exempt: readonly { readonly namespaces?: readonly string[]; readonly selector?: LabelSelector }[];
  readonly priorityClasses: ReadonlyMap<string, number>;
  readonly replacementGrace: number;
  readonly terminatingGrace: number;
  readonly backoff: Backoff;
  readonly ignoreGates: readonly string[];
  readonly logLevel: PolicyFile['logLevel'];
}

export interface NamespaceRecord {
  readonly name: string;
  readonly labels: Labels;
}

export const evictsBorrowers = ({ preemption }: QueuePolicy): boolean =>
  preemption.reclaim || preemption.fairShare || preemption.lowerPriorityBorrowers;

export const hasPreemption = (queue: QueuePolicy): boolean => queue.preemption.lowerPriority || evictsBorrowers(queue);

/** The queue, then each of its ancestors. */
export function lineageOf(queue: QueuePolicy): QueuePolicy[] {
  return queue.parent ? [queue, ...lineageOf(queue.parent)] : [queue];
}

/** A parent that lists namespaces narrows its descendants to them. One that lists none narrows nothing. */
export function mayUse(namespace: NamespaceRecord, queue: QueuePolicy): boolean {
  const { namespaces, namespaceSelector, isLeaf, parent } = queue;
  const admits =
    (!isLeaf && namespaces.length === 0 && !namespaceSelector) ||
    namespaces.some((pattern) => fitsPattern(pattern, namespace.name)) ||
    (namespaceSelector !== undefined && selects(namespaceSelector, namespace.labels));
  return admits && (!parent || mayUse(namespace, parent));
}

/** The leaves that a namespace may send pods to: all of them, or those `under` one queue. */
export function queuesOpenTo(namespace: NamespaceRecord, policy: Policy, under?: QueuePolicy): string[] {
  return [...policy.queues.values()]
    .filter((queue) => queue.isLeaf && mayUse(namespace, queue) && (!under || lineageOf(queue).includes(under)))
    .map(({ name }) => name);
}

/**
 * The queue that a name means in a namespace. An alias goes before a real name. A name stays with its queue when the
 * namespace loses the right to it, so that running pods are still charged.
 */
export function queueFor(
  { aliases, queues }: Policy,
  namespace: NamespaceRecord,
  name: string,
): QueuePolicy | undefined {
  if (aliases.size === 0) return queues.get(name);
  const named = [...(aliases.get(`${namespace.name}/${name}`) ?? []), ...(aliases.get(name) ?? [])];
  return named.find((queue) => mayUse(namespace, queue)) ?? queues.get(name) ?? named[0];
}

/** The value of `podgate.dev/charged-to`: the names from the root down to this queue. */
export function pathOf({ name, parent }: QueuePolicy): string {
  return parent ? `${pathOf(parent)}/${name}` : name;
}

/** What says where a released pod is charged. */
export interface Charged {
  readonly chargedTo: string | undefined;
  readonly requests: Amounts;
}

const heirs = new WeakMap<Policy, Map<string, QueuePolicy | null>>();

/**
 * The leaf that stands in for a tree that has left the policy: one that has a quota of the pod's devices, or else of any
 * of its resources. Of those, one that is open to all namespaces comes last.
 */
function heirIn(policy: Policy, namespace: NamespaceRecord, resources: readonly string[]): QueuePolicy | undefined {
  const find = (): QueuePolicy | null => {
    const open = [...policy.queues.values()].filter((queue) => queue.isLeaf && mayUse(namespace, queue));
    const limitedBy = (leaf: QueuePolicy): string[] => {
      const allowances = lineageOf(leaf).flatMap((queue) => [queue, ...queue.flavors]);
      return resources.filter((resource) => allowances.some(({ quota }) => quota.has(resource)));
    };
    const devices = open.filter((leaf) => limitedBy(leaf).some((resource) => resource.includes('/')));
    const best = [devices, open.filter((leaf) => limitedBy(leaf).length > 0)].find((some) => some.length > 0) ?? open;
    return best.find(({ namespaces }) => !namespaces.includes('*')) ?? best[0] ?? null;
  };
  const known = heirs.get(policy) ?? new Map<string, QueuePolicy | null>();
  heirs.set(policy, known);
  return ensure(known, JSON.stringify([namespace, resources]), find) ?? undefined;
}

/**
 * Where a pod that was released at this path is charged: its leaf, or the leaf that took that name as an alias, or the
 * nearest queue of the path that is left. Only with none of those does it matter which queues its namespace may use.
 */
export function queueAt(
  policy: Policy,
  path: string,
  namespace: NamespaceRecord,
  requests: Amounts,
): QueuePolicy | undefined {
  const { aliases, queues } = policy;
  const name = path.slice(path.lastIndexOf('/') + 1);
  const leaf = queues.get(name);
  if (leaf?.isLeaf) return leaf;
  const named = aliases.get(`${namespace.name}/${name}`) ?? aliases.get(name) ?? [];
  const nearest = path.split('/').findLast((above) => queues.has(above));
  const listed = named.find(({ namespaces }) => namespaces.some((pattern) => fitsPattern(pattern, namespace.name)));
  return (
    listed ??
    named[0] ??
    (nearest === undefined ? heirIn(policy, namespace, [...requests.keys()]) : queues.get(nearest))
  );
}

export function isExempt({ exempt }: Policy, namespace: string, labels: Labels): boolean {
  return exempt.some(
    ({ namespaces = ['*'], selector = {} }) =>
      namespaces.some((pattern) => fitsPattern(pattern, namespace)) && selects(selector, labels),
  );
}

/** The levels that a queue's pods may name, widest first. */
export function levelsOf({ topology }: Policy, { flavors }: QueuePolicy): string[] {
  return [...new Set([...topology, ...flavors.flatMap(({ flavor }) => flavor.topology ?? []), HOSTNAME])];
}

export const places = ({ queues }: Policy): boolean => [...queues.values()].some(({ placement }) => placement);

export const closesNodes = ({ windows }: Policy): boolean => windows.some(({ nodes }) => nodes);

/** The quotas and limits that the windows set. */
export const allowancesIn = (windows: readonly Window[]): Allowance[] =>
  windows.flatMap(({ queues }) => [...queues.values()].flatMap((one) => [one, ...one.flavors.values()]));

/** A copy of the policy with each queue changed. `change` is given the copy of the queue's parent. */
export function withQueues(
  policy: Policy,
  change: (queue: QueuePolicy, parent: QueuePolicy | undefined) => QueuePolicy,
): Policy {
  const copies = new Map<QueuePolicy, QueuePolicy>();
  const copyOf = (queue: QueuePolicy): QueuePolicy =>
    ensure(copies, queue, () => change(queue, queue.parent && copyOf(queue.parent)));
  return {
    ...policy,
    queues: new Map([...policy.queues].map(([name, queue]) => [name, copyOf(queue)])),
    aliases: new Map([...policy.aliases].map(([alias, queues]) => [alias, queues.map(copyOf)])),
  };
}

/** The resources that any quota or limit names. */
export function limitedIn(queues: Policy['queues'], windows: readonly Window[] = []): Set<string> {
  const named = new Set<string>();
  const note = (amounts: ReadonlyMap<string, unknown>): void => amounts.forEach((_, resource) => named.add(resource));
  for (const { quota } of allowancesIn(windows)) note(quota);
  for (const { quota, users, flavors, budget } of queues.values()) {
    if (budget) note(budget.hours);
    note(quota);
    note(users.limit);
    flavors.forEach((entry) => note(entry.quota));
  }
  return named;
}

/** Whether any quota or limit counts devices that come by a claim. */
export const limitsDevices = ({ queues, windows }: Policy): boolean =>
  [...limitedIn(queues, windows)].some((name) => name.includes('/'));

export const provisions = ({ queues }: Policy): boolean =>
  [...queues.values()].some(({ flavors }) => flavors.some(({ flavor }) => flavor.provisioning));

/** How long a released group may be in trouble, and whether it is interrupted then. */
export interface Timeout {
  readonly after: number;
  readonly evict: boolean;
}
