import type { Charged, Flavor, NamespaceRecord, Policy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import type { Member } from '../groups/member.ts';
import type { History } from '../order/history.ts';
import type { SearchInput } from '../preempt/search.ts';
import type { Queue } from '../quota/queue.ts';
import type { Usage } from '../quota/usage.ts';
import type { Cache } from './cache.ts';
import { isWorkloadWrite, type Decision } from './decision.ts';
import type { Devices } from './devices.ts';
import type { Evictions } from './evictions.ts';
import type { ProvisioningRequests } from './provisioning.ts';
import type { Placements } from './placements.ts';
import type { Parking } from './parking.ts';
import type { Calendar } from './calendar.ts';

/**
 * What may be read of the engine. Reading changes nothing. Only `explain/` may look into `cache` and `groups`, since it
 * asks the engine's own rules. Everyone else gets values from the methods.
 */
export class View {
  constructor(
    readonly cache: Cache,
    readonly groups: Groups,
    readonly namespaces: ReadonlyMap<string, NamespaceRecord>,
    readonly history: Pick<History, 'version' | 'recordAt' | 'spending' | 'lostAt'>,
    readonly devices: Pick<Devices, 'charged' | 'chargedAs'>,
    readonly placements: Pick<Placements, 'reachOf' | 'volumes' | 'outsiders' | 'needsLabels'>,
    readonly requests: Pick<ProvisioningRequests, 'wanted' | 'isInUse' | 'settled'>,
    readonly parking: Pick<Parking, 'kinds' | 'priorities' | 'queuedAtOf'>,
    private readonly evictions: Pick<Evictions, 'stands' | 'searchInputIn' | 'budgets'>,
    /** The groups that podgate may interrupt under any policy, for which it needs budgets and the health of nodes. */
    readonly watched: ReadonlySet<Group>,
    /** In each queue, the first group that disruption budgets keep from preempting: they are not known, or forbid it. */
    readonly stalled: ReadonlyMap<Queue, Group>,
    /** Whether the cache is far from up to date, as after a policy edit or a change to what a percentage comes to. */
    readonly behind: boolean,
    /** Whether the nodes are still to be listed for the policy's percentages. */
    readonly awaitsNodes: boolean,
    readonly calendar: Pick<Calendar, 'written' | 'spans' | 'spansIn' | 'queuesAtEdgesOf'> | undefined,
  ) {}

  /** With its open windows, and its percentages worked out. */
  get policy(): Policy | undefined {
    return this.cache.policy;
  }

  /** The same map until the policy is edited. */
  get queues(): ReadonlyMap<string, Queue> {
    return this.cache.queues;
  }

  /** By UID. */
  get members(): ReadonlyMap<string, Readonly<Member>> {
    return this.groups.members;
  }

  get groupsByKey(): ReadonlyMap<string, Group> {
    return this.groups.byKey;
  }

  get workloads(): Pick<Groups['workloads'], 'inUse' | 'unread' | 'suspended' | 'dependencies' | 'peek'> {
    return this.groups.workloads;
  }

  get budgets(): Pick<Evictions['budgets'], 'inputs' | 'known'> {
    return this.evictions.budgets;
  }

  /** Rises with every change to a node, its health or what it holds. */
  get nodesVersion(): number {
    return this.cache.room.nodes.version + this.groups.downNodes.version;
  }

  /** How much of a resource the usable nodes have: those of one flavor, or else all. */
  offered(resource: string, flavor: Flavor | undefined): bigint {
    return this.cache.room.nodes.offered(resource, flavor);
  }

  /** One that is not known has no labels. */
  namespace(name: string): NamespaceRecord {
    return this.namespaces.get(name) ?? { name, labels: {} };
  }

  /** Where a pod with this label waits, or with a stamp where it is charged. */
  queueFor(namespace: NamespaceRecord, name: string, charged?: Charged): Queue | undefined {
    return this.cache.queueFor(namespace, name, charged);
  }

  queueOf({ namespace, queueName }: Pick<Group, 'namespace' | 'queueName'>, charged?: Charged): Queue | undefined {
    return this.queueFor(this.namespace(namespace), queueName, charged);
  }

  /** A copy of what a tree's queues use at present. */
  usageOf(root: Queue): Usage {
    return this.cache.treeOf(root).present.snapshot(root.subtree());
  }

  /** How many pods wait in a queue, or are on their way there. */
  backlogOf(queue: Queue): number {
    return this.cache.treeOf(queue).lines.get(queue)?.backlog.pods ?? 0;
  }

  /** The id that a new member of this named group should carry, if the group still lasts. */
  liveId(key: string, now: number): string | undefined {
    const group = this.groups.byKey.get(key);
    return group && now < this.groups.lifetimes.endOf(group) ? group.settledId() : undefined;
  }

  /** The id that is kept for the next lone pod of a controller. */
  keptId(owner: string | undefined): string | undefined {
    return this.groups.places.openTo(owner)?.place?.id;
  }

  hasEnded(id: string): boolean {
    return this.groups.lifetimes.hasEnded(id);
  }

  searchInputOf(queue: Queue, now: number): SearchInput {
    return this.evictions.searchInputIn(this.cache, queue, now);
  }

  /** Whether a decision still stands. One that waited its turn may have been overtaken. */
  stands(decision: Decision): boolean {
    if (decision.kind === 'evict') return this.evictions.stands(decision);
    if (decision.kind === 'missingPods' || isWorkloadWrite(decision)) return true;
    const member = this.groups.members.get(decision.pod.uid);
    if (decision.kind === 'release') return member?.release === decision;
    if (decision.kind === 'readBack') return member?.release === decision.release;
    if (decision.kind === 'remove') return member !== undefined;
    if (decision.kind === 'reprieve') return member?.isLeftStamped === true;
    return member !== undefined && this.groups.podSetOf(member)?.state === 'running';
  }
}
