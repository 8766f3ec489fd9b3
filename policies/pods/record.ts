import { cached } from '../collections.ts';
import { orElse } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { NOTHING, type Amounts } from './amounts.ts';
import type { Cause } from './causes.ts';
import type { PodDevices } from './devices.ts';
import type { Provisioned } from './flavor.ts';
import { loneGroup, type GroupIdentity, type Revision } from './identity.ts';
import type { Needs } from './needs.ts';
import type { Placement } from './placement.ts';
import { parseQuantity, UNIT } from './quantity.ts';
import type { RunLimit } from './run-limit.ts';
import type { Labels } from './selector.ts';
import type { Owner, WorkloadName, WorkloadRef } from './workload.ts';

/** Marks a record that is no pod. It holds the place of pods that a workload has yet to make. */
export interface StandIn {
  readonly count: number;
  /** False once its workload is resumed, and the pods are on their way. */
  readonly isParked: boolean;
  /** Its workload's own deadline runs from when that is resumed. */
  readonly hasDeadline: boolean;
}

/** What a workload's `after` still asks for. `name` is as in `job/prepare`. */
export interface Unmet {
  readonly cause: 'pending' | 'failed' | 'missing' | 'cycle';
  readonly name: string;
}

/** All that podgate keeps of a managed pod. Times are milliseconds since 1970. */
export interface PodRecord extends RunLimit {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  /** Counts changes to the spec, on clusters where a waiting pod can be resized. */
  readonly generation: number | undefined;
  readonly queue: string;
  /** Empty if it has no stamp. */
  readonly user: string;
  readonly group: GroupIdentity;
  readonly groupId: string | undefined;
  readonly groupSize: number;
  readonly priority: number;
  readonly hold: boolean;
  /** Its own, where its workload's have taken their place. */
  readonly ownTerms?: Pick<PodRecord, 'priority' | 'hold' | 'user'> | undefined;
  /** Its workload has not been read yet, so those may still change. */
  readonly awaitsWorkload?: boolean;
  readonly unmet?: Unmet | undefined;
  readonly standIn?: StandIn | undefined;
  readonly specPriority: number;
  readonly preemptible: boolean;
  /** False with `preemptionPolicy: Never`. */
  readonly preempts: boolean;
  /** Its controller. */
  readonly owner: Owner | undefined;
  readonly workload: WorkloadName | undefined;
  readonly workloadRef: WorkloadRef | undefined;
  /** For a pod whose replacement gets its name: the number of its replica, and how many pods that has. */
  readonly replica: { readonly ordinal: number; readonly size: number | undefined } | undefined;
  /** A lone pod that waits lacks its completion index here, so that a sweep's pods share these. */
  readonly labels: Labels;
  readonly placement: Placement | undefined;
  readonly needs: Needs | undefined;
  readonly index: number | undefined;
  /** The node that it is bound to, or else pinned to. */
  readonly node: string | undefined;
  /** Where it is expected, if it is neither: the node that kube-scheduler has nominated, or that podgate has steered it to. */
  readonly expectedOn: string | undefined;
  readonly hasTolerations: boolean;
  /** How many of `affinity` and `affinity.nodeAffinity` it has. */
  readonly affinityDepth: number;
  readonly flavor: string | undefined;
  /** The path of the queue that it was released in. */
  readonly chargedTo: string | undefined;
  readonly evictedFor: string | undefined;
  readonly interruptedBy: Cause | undefined;
  /** Where its Job's finalizer is in its list, or -1. */
  readonly trackingIndex: number;
  readonly scheduled: boolean;
  /** kube-scheduler has found no node for it and preempts for it nowhere, or the kubelet has rejected it. */
  readonly refused: boolean;
  /** Past `Pending`, so that a disruption budget protects it. */
  readonly started: boolean;
  /** It is not Ready though its containers are. An unmet readiness gate looks the same. */
  readonly seemsOnDownNode: boolean;
  readonly revision: Revision | undefined;
  readonly reserve: Amounts;
  /** In the engine's own records, this includes the devices of its own claims. */
  readonly requests: Amounts;
  readonly devices: PodDevices | undefined;
  readonly provisioned: Provisioned | undefined;
  /** The reason for which it would have waited, had its queue been enforced. */
  readonly wouldWait: string | undefined;
  /** The windows whose nodes its release ruled out, by name and with commas between. */
  readonly avoids: string | undefined;
  /** Its `terminationGracePeriodSeconds`, in milliseconds. */
  readonly grace: number;
  readonly gates: readonly string[];
  readonly gated: boolean;
  readonly annotated: boolean;
  /** A pod that exits 0 because it was evicted or deleted has `failed`. */
  readonly outcome: 'succeeded' | 'failed' | 'outOfTime' | undefined;
  readonly queuedAt: number;
  readonly admittedAt: number | undefined;
  /** Kept only beside a deadline. */
  readonly startedAt: number | undefined;
  readonly finishedAt: number | undefined;
  /** `deletionTimestamp`, which already includes the pod's grace period. */
  readonly deletedAt: number | undefined;
}

const BEYOND_ANY_QUOTA = UNIT * 10n ** BigInt(LIMITS.quantityLength + LIMITS.quantityExponent);

/** A backlog spells the same few quantities over and over. */
const PARSED = new Map<string, bigint>();
const PARSED_KEPT = 256;

export function lenientQuantity(text: string): bigint {
  return cached(PARSED, PARSED_KEPT, text, () => orElse(() => parseQuantity(text), BEYOND_ANY_QUOTA));
}

/** How many pods a record stands for. */
export const countOf = ({ standIn }: PodRecord): number => standIn?.count ?? 1;

export const countAll = (pods: readonly PodRecord[]): number => pods.reduce((sum, pod) => sum + countOf(pod), 0);

const SERVICES = ['ReplicaSet', 'StatefulSet', 'DaemonSet'];

/** Whether its controller keeps it running for ever. */
export const isService = ({ owner, deadline }: PodRecord): boolean =>
  deadline === undefined && SERVICES.includes(owner?.kind ?? '');

/** The pod as a group of its own, as every pod is on a cluster without gates. */
export function alone(pod: PodRecord): PodRecord {
  return { ...pod, group: loneGroup(pod.namespace, pod.queue, pod.uid), groupSize: 1, reserve: NOTHING };
}
