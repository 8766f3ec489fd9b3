import type { NamespaceRecord, Policy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Roster } from '../groups/roster.ts';
import type { History } from '../order/history.ts';
import type { Scene } from '../preempt/search.ts';
import type { Queue } from '../quota/queue.ts';
import type { Books } from './books.ts';
import type { Decision } from './decision.ts';
import type { Devices } from './devices.ts';
import type { Evictions } from './evictions.ts';
import type { ProvisioningRequests } from './provisioning.ts';

/** What may be read of the engine, for reasons, reviews, the status and metrics. Reading changes nothing. */
export class View {
  constructor(
    readonly books: Pick<
      Books,
      | 'policy'
      | 'queues'
      | 'treeOf'
      | 'queueFor'
      | 'split'
      | 'candidatesFor'
      | 'candidatesOf'
      | 'entriesOf'
      | 'room'
      | 'ranks'
    >,
    readonly roster: Pick<
      Roster,
      | 'members'
      | 'groups'
      | 'groupOf'
      | 'preemptorNamed'
      | 'podSetOf'
      | 'liveId'
      | 'lifetimes'
      | 'workloads'
      | 'places'
      | 'downNodes'
      | 'ends'
    >,
    readonly namespaces: ReadonlyMap<string, NamespaceRecord>,
    readonly history: Pick<History, 'version' | 'recordAt'>,
    readonly devices: Pick<Devices, 'charged'>,
    readonly requests: Pick<ProvisioningRequests, 'wanted' | 'isInUse' | 'settled'>,
    private readonly evictions: Pick<Evictions, 'stands' | 'sceneIn' | 'budgets'>,
    /** The groups that podgate may interrupt under any policy, for which it needs budgets and the health of nodes. */
    readonly watched: ReadonlySet<Group>,
    /** In each queue, the group that would preempt if the disruption budgets were known. */
    readonly stalled: ReadonlyMap<Queue, Group>,
    /** Whether the books are far from up to date, as after a policy edit or a change to what a percentage comes to. */
    readonly behind: boolean,
    /** Whether the nodes are still to be listed for the policy's percentages. */
    readonly awaitsNodes: boolean,
  ) {}

  get policy(): Policy | undefined {
    return this.books.policy;
  }

  get budgets(): Pick<Evictions['budgets'], 'inputs'> {
    return this.evictions.budgets;
  }

  /** One that is not known has no labels. */
  namespace(name: string): NamespaceRecord {
    return this.namespaces.get(name) ?? { name, labels: {} };
  }

  /** Where a group's members wait, or with a stamp where they are charged. */
  queueOf({ namespace, queueName }: Group, chargedTo?: string): Queue | undefined {
    return this.books.queueFor(this.namespace(namespace), queueName, chargedTo);
  }

  /** What a search for victims in a queue's tree reads. */
  sceneOf(queue: Queue, now: number): Scene {
    return this.evictions.sceneIn(this.books.treeOf(queue), now);
  }

  /** Whether a decision still stands. One that waited its turn may have been overtaken. */
  stands(decision: Decision): boolean {
    if (decision.kind === 'evict') return this.evictions.stands(decision);
    if (decision.kind === 'fail' || decision.kind === 'resume') return true;
    const member = this.roster.members.get(decision.pod.uid);
    if (decision.kind === 'release') return member?.release === decision;
    if (decision.kind === 'remove') return member !== undefined;
    if (decision.kind === 'reprieve') return member?.isLeftStamped === true;
    return member !== undefined && this.roster.podSetOf(member)?.state === 'running';
  }
}
