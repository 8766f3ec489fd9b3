import type { Reason, Wait } from './reasons.ts';
import type { BudgetStatus, CalendarStatus } from './calendar.ts';
import { groupBy } from '../collections.ts';

// The format of status.json.

/** Amounts are quantities. A parent's are the totals of its subtree. */
export interface ResourceStatus {
  readonly resource: string;
  readonly flavor?: string | undefined;
  readonly quota: string;
  readonly used: string;
  readonly borrowed: string;
  /** How much of its idle quota is in use outside its subtree. Left out if none is. */
  readonly lent?: string;
  /** The most that it could hold if nothing else ran. Left out if that is its quota. */
  readonly ceiling?: string;
  /** Set if the flavor is paused here or in an ancestor, whether or not the whole queue is. */
  readonly paused?: true;
  readonly pausedBecause?: string;
}

/** Gated members of one group that wait for one reason. */
export interface LineEntry extends Wait {
  readonly groupId?: string | undefined;
  /** From 1. */
  readonly place: number;
  readonly pods: number;
  readonly since: string;
  readonly priority: number;
}

export interface QueueStatus {
  readonly name: string;
  readonly parent?: string | undefined;
  readonly resources: ResourceStatus[];
  /** How many more did not fit in the ConfigMap. */
  readonly omittedResources?: number;
  readonly paused: boolean;
  /** The text of its own pause, or else of the nearest ancestor's. */
  readonly pausedBecause?: string;
  /** Set in a queue that only observes. */
  readonly enforce?: false;
  /** There, its own running pods that would have waited. */
  wouldWait?: { readonly reason: string; readonly pods: number }[];
  /** Its own pods, not its children's. */
  running: number;
  waiting: number;
  /** How many workloads are parked. `waiting` counts the pods that they will make. */
  parked?: number;
  /** The part of `running` that is released and has no node, and the part whose node is not Ready. */
  unbound?: number;
  onDownNodes?: number;
  oldestSince?: string | undefined;
  reasons: { readonly reason: Reason; readonly pods: number }[];
  readonly budgets?: BudgetStatus[];
  /** The head of its line. */
  line: LineEntry[];
}

/** What every user of the cluster may know. It names no pod. */
export interface Status extends Capacity, CalendarStatus {
  readonly version: 1;
  readonly policyProblem?: string | undefined;
  /** Live pods, waiting or released, that belong to no queue of the policy. */
  readonly strayPods?: number;
  /** Released pods that are charged to no queue, because none of their path is left in the policy. */
  readonly unchargedPods?: number;
  /** How many queues did not fit in the ConfigMap. */
  readonly omittedQueues?: number;
  readonly unmanaged?: Unmanaged[];
  readonly queues: QueueStatus[];
}

/** What is free is known only with `placement`. */
export interface NodeResourceStatus {
  readonly resource: string;
  readonly offered: string;
  readonly free?: string;
  /** For a device: the nodes that have some, and none of it taken. */
  readonly wholeNodesFree?: number;
}

/** The usable nodes of one flavor or, with none, all of them. */
export interface NodesStatus {
  readonly flavor?: string | undefined;
  readonly count: number;
  readonly resources: NodeResourceStatus[];
}

/** A tree that owns more of a resource than its nodes offer. `queue` is its root. */
export interface ExcessQuota {
  readonly queue: string;
  readonly resource: string;
  readonly flavor?: string | undefined;
  readonly quota: string;
  readonly offered: string;
}

/** The nodes that are kept for a queue's overdue group. */
export interface NodeReservation {
  readonly queue: string;
  readonly nodes: string[];
}

export interface Capacity {
  readonly reservations?: NodeReservation[];
  readonly nodes?: NodesStatus[];
  readonly excessQuotas?: ExcessQuota[];
}

/** What the pods that podgate does not manage hold on nodes. No quota counts it. */
export interface Unmanaged {
  readonly resource: string;
  readonly held: string;
}

/** A queue whose `running`, `waiting`, `parked` and `oldestSince` cover its whole subtree, as its usage does. */
export interface Subtree extends QueueStatus {
  readonly children: readonly Subtree[];
}

/** The queues that have no parent, each with its descendants. */
export function subtreesOf(queues: readonly QueueStatus[]): Subtree[] {
  const families = groupBy(queues, ({ parent }) => parent);
  const below = (parent: string | undefined): Subtree[] =>
    (families.get(parent) ?? []).map((queue) => {
      const children = below(queue.name);
      const all = [queue, ...children];
      return {
        ...queue,
        children,
        running: all.reduce((sum, { running }) => sum + running, 0),
        waiting: all.reduce((sum, { waiting }) => sum + waiting, 0),
        parked: all.reduce((sum, { parked = 0 }) => sum + parked, 0),
        oldestSince: all.flatMap(({ oldestSince }) => oldestSince ?? []).sort()[0],
      };
    });
  return below(undefined);
}

export const labelOf = ({ resource, flavor }: Pick<ResourceStatus, 'resource' | 'flavor'>): string =>
  flavor === undefined ? resource : `${resource} (${flavor})`;

export const describeExcess = (excess: ExcessQuota): string =>
  `the tree of queue ${excess.queue} has a quota of ${excess.quota} ${labelOf(excess)}, but the usable nodes offer ` +
  `${excess.offered}. Lower the quota, write it as a percentage, or add nodes.`;
