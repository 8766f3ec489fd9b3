import { orRefusal, Refusal } from '../errors.ts';
import {
  ADMITTED_AT,
  CHARGED_TO,
  CONSUME_REQUEST,
  DEVICES,
  EVICTED_FOR,
  FLAVOR,
  GATE,
  GROUP_ID,
  NODE,
  PROVISIONING_CLASS,
  QUEUE,
  QUEUED_AT,
  USER,
  WOULD_WAIT,
} from '../keys.ts';
import type { ObjectMeta, Pod, PodSpec } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import { NOTHING, type Amounts } from './amounts.ts';
import { podDevicesOf, type PodDevices } from './devices.ts';
import type { Provisioned } from './flavor.ts';
import { identify, loneGroup, revisionOf, type GroupIdentity, type Revision } from './identity.ts';
import { indexOf, needsOf, type Needs } from './needs.ts';
import { Parts } from './parts.ts';
import { placementOf, type Placement } from './placement.ts';
import { parseQuantity, UNIT } from './quantity.ts';
import { effectiveRequests } from './requests.ts';
import { ranOutOfTime, type RunLimit } from './run-limit.ts';
import type { Labels } from './selector.ts';
import { readTerms } from './terms.ts';
import { ownerOf, workloadIn, type Owner, type WorkloadName } from './workload.ts';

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
  /** Its own, where its Job's have taken their place. */
  readonly ownTerms?: { readonly priority: number; readonly hold: boolean } | undefined;
  readonly specPriority: number;
  readonly preemptible: boolean;
  /** False with `preemptionPolicy: Never`. */
  readonly preempts: boolean;
  /** Its controller. */
  readonly owner: Owner | undefined;
  readonly workload: WorkloadName | undefined;
  /** For disruption budgets, and the anti-affinity of other members. A lone pod that waits keeps none. */
  readonly labels: Labels;
  readonly placement: Placement | undefined;
  readonly needs: Needs | undefined;
  readonly index: number | undefined;
  /** The node that it is bound to, or else pinned to. */
  readonly node: string | undefined;
  readonly hasTolerations: boolean;
  /** How many of `affinity` and `affinity.nodeAffinity` it has. */
  readonly affinityDepth: number;
  readonly flavor: string | undefined;
  /** The path of the queue that it was released in. */
  readonly chargedTo: string | undefined;
  readonly evictedFor: string | undefined;
  readonly scheduled: boolean;
  /** kube-scheduler has tried it, and found no node. */
  readonly unschedulable: boolean;
  /** Past `Pending`, so that a disruption budget protects it. */
  readonly started: boolean;
  readonly revision: Revision | undefined;
  readonly reserve: Amounts;
  /** In the engine's own records, this includes the devices of its own claims. */
  readonly requests: Amounts;
  readonly devices: PodDevices | undefined;
  readonly provisioned: Provisioned | undefined;
  /** The reason for which it would have waited, had its queue been enforced. */
  readonly wouldWait: string | undefined;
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

function timeOf(text: string | undefined): number | undefined {
  const time = text ? Date.parse(text) : NaN;
  return Number.isNaN(time) ? undefined : time;
}

function outcomeOf(pod: Pod): PodRecord['outcome'] {
  const { metadata, status } = pod;
  if (ranOutOfTime(pod)) return 'outOfTime';
  if (status?.phase !== 'Succeeded') return status?.phase === 'Failed' ? 'failed' : undefined;
  const disrupted = status.conditions?.some(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
  return disrupted || metadata?.deletionTimestamp ? 'failed' : 'succeeded';
}

const startedAt = ({ spec, status }: Pod): number | undefined =>
  spec?.activeDeadlineSeconds === undefined ? undefined : timeOf(status?.startTime);

function finishedAt({ status }: Pod): number | undefined {
  const times = (status?.containerStatuses ?? []).flatMap(({ state }) => timeOf(state?.terminated?.finishedAt) ?? []);
  return times.length > 0 ? Math.max(...times) : undefined;
}

const SERVICES = ['ReplicaSet', 'StatefulSet', 'DaemonSet'];
const NO_LABELS: Labels = {};
const BEYOND_ANY_QUOTA = UNIT * 10n ** BigInt(LIMITS.quantityLength + LIMITS.quantityExponent);

export function lenientQuantity(text: string): bigint {
  const amount = orRefusal(() => parseQuantity(text));
  return amount instanceof Refusal ? BEYOND_ANY_QUOTA : amount;
}

const isUnschedulable = ({ status }: Pod): boolean =>
  status?.conditions?.some(({ reason }) => reason === 'Unschedulable') === true;

const hasStarted = ({ status }: Pod): boolean => (status?.phase ?? 'Pending') !== 'Pending';

const affinityDepthOf = ({ affinity }: PodSpec): number => (affinity ? (affinity.nodeAffinity ? 2 : 1) : 0);

function provisionedIn({
  [CONSUME_REQUEST]: request,
  [PROVISIONING_CLASS]: className = '',
}: Labels): Provisioned | undefined {
  return request === undefined ? undefined : { request, className };
}

const queuedAtOf = ({ annotations, creationTimestamp }: ObjectMeta): number =>
  timeOf(annotations?.[QUEUED_AT]) ?? timeOf(creationTimestamp) ?? 0;

function withDefaults({ metadata = {}, spec = { containers: [] } }: Pod): Required<
  Pick<ObjectMeta, 'uid' | 'namespace' | 'name'>
> & {
  metadata: ObjectMeta;
  spec: PodSpec;
  annotations: Labels;
  labels: Labels;
  gates: string[];
} {
  const { uid = '', namespace = '', name = '', annotations = {}, labels = NO_LABELS } = metadata;
  const gates = spec.schedulingGates?.map((gate) => gate.name) ?? [];
  return { uid, namespace, name, metadata, spec, annotations, labels, gates };
}

/**
 * Never refuses: a pod that got in while the webhook was skipped must still be charged. A caller that keeps many records
 * passes the same `parts` for all.
 */
export function recordOf(pod: Pod, parts = new Parts()): PodRecord {
  const { uid, namespace, name, metadata, spec, annotations, labels, gates } = withDefaults(pod);
  const { priority: specPriority = 0 } = spec;
  const terms = readTerms(annotations, true);
  const group = identify(metadata);
  const [gated, isLone] = [gates.includes(GATE), group.kind === 'lone'];
  const pin = gated ? undefined : annotations[NODE];
  const outcome = outcomeOf(pod);
  const requests = parts.amounts.share(effectiveRequests(pod, lenientQuantity));
  const owner = parts.owners.share(ownerOf(metadata));
  // No spread: V8 would keep the fields after it in a second, larger block.
  return {
    uid,
    namespace: parts.texts.share(namespace),
    name,
    generation: metadata.generation,
    queue: parts.texts.share(labels[QUEUE] ?? ''),
    user: parts.texts.share(annotations[USER] ?? ''),
    group,
    groupId: annotations[GROUP_ID],
    groupSize: isLone ? 1 : terms.groupSize,
    priority: terms.priority ?? specPriority,
    hold: terms.hold,
    specPriority,
    preemptible: terms.preemptible,
    preempts: spec.preemptionPolicy !== 'Never',
    owner,
    workload: parts.workloads.share(workloadIn(metadata)),
    labels: gated && isLone ? NO_LABELS : labels,
    // A pin differs from pod to pod, and would keep a group's released members from being alike.
    placement: pin === undefined ? parts.placements.share(placementOf(spec)) : undefined,
    needs: parts.needs.share(needsOf(pod)),
    index: indexOf(metadata),
    node: spec.nodeName ?? pin,
    hasTolerations: spec.tolerations !== undefined,
    affinityDepth: affinityDepthOf(spec),
    flavor: annotations[FLAVOR],
    chargedTo: parts.texts.share(annotations[CHARGED_TO]),
    evictedFor: annotations[EVICTED_FOR],
    scheduled: Boolean(spec.nodeName),
    unschedulable: isUnschedulable(pod),
    started: hasStarted(pod),
    revision: revisionOf(metadata),
    reserve: terms.reserve,
    requests,
    devices: podDevicesOf(pod, requests, annotations[DEVICES]),
    provisioned: provisionedIn(annotations),
    wouldWait: annotations[WOULD_WAIT],
    gates: parts.gates.share(gates),
    gated,
    annotated: metadata.annotations !== undefined,
    outcome,
    queuedAt: queuedAtOf(metadata),
    admittedAt: timeOf(annotations[ADMITTED_AT]),
    deadline: spec.activeDeadlineSeconds,
    maxRuntime: terms.maxRuntime,
    startedAt: startedAt(pod),
    finishedAt: outcome && finishedAt(pod),
    deletedAt: timeOf(metadata.deletionTimestamp),
  };
}

/** Whether its controller keeps it running for ever. */
export const isService = ({ owner }: PodRecord): boolean => SERVICES.includes(owner?.kind ?? '');

/** The pod as a group of its own, as every pod is on a cluster without gates. */
export function alone(pod: PodRecord): PodRecord {
  return { ...pod, group: loneGroup(pod.namespace, pod.queue, pod.uid), groupSize: 1, reserve: NOTHING };
}
