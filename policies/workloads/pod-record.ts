import {
  ADMITTED_AT,
  AVOIDS,
  CHARGED_TO,
  CONSUME_REQUEST,
  DEVICES,
  EVICTED_FOR,
  FLAVOR,
  GATE,
  GROUP_ID,
  INTERRUPTED_BY,
  NODE,
  PROVISIONING_CLASS,
  QUEUE,
  QUEUED_AT,
  USER,
  WOULD_WAIT,
} from '../keys.ts';
import type { ObjectMeta, Pod, PodSpec } from '../kubernetes.ts';
import { causeIn } from '../pods/causes.ts';
import { podDevicesOf } from '../pods/devices.ts';
import type { Provisioned } from '../pods/flavor.ts';
import { JOB_TRACKING } from '../pods/interruption.ts';
import { indexOf, JOB_INDEX, needsOf } from '../pods/needs.ts';
import { Parts } from '../pods/parts.ts';
import { placementOf } from '../pods/placement.ts';
import { lenientQuantity, type PodRecord } from '../pods/record.ts';
import { effectiveRequests } from '../pods/requests.ts';
import { ranOutOfTime } from '../pods/run-limit.ts';
import { without, type Labels } from '../pods/selector.ts';
import { readTerms } from '../pods/terms.ts';
import { ownerOf } from '../pods/workload.ts';
import { membershipOf } from './membership.ts';
import { isPinnedTo } from '../pods/pin.ts';

function timeIn(text: string | undefined): number | undefined {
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
  spec?.activeDeadlineSeconds === undefined ? undefined : timeIn(status?.startTime);

function finishedAt({ status }: Pod): number | undefined {
  const times = (status?.containerStatuses ?? []).flatMap(({ state }) => timeIn(state?.terminated?.finishedAt) ?? []);
  return times.length > 0 ? Math.max(...times) : undefined;
}

const NO_LABELS: Labels = {};

function isRefused({ status: { phase, message = '', nominatedNodeName, conditions } = {} }: Pod): boolean {
  if (phase === 'Failed') return message.startsWith('Pod was rejected');
  return !nominatedNodeName && conditions?.some(({ reason }) => reason === 'Unschedulable') === true;
}

/** The node of a released pod: certain or expected. */
function whereIs({ metadata, spec, status }: Pod): [node?: string, expectedOn?: string] {
  const stamp = metadata?.annotations?.[NODE];
  if (spec?.nodeName) return [spec.nodeName];
  if (stamp !== undefined && isPinnedTo(stamp, placementOf(spec)?.terms)) return [stamp];
  return [undefined, status?.nominatedNodeName ?? stamp];
}

/** When a node goes down, Kubernetes marks its pods as not Ready, and leaves the word on their containers as it was. */
function seemsOnDownNode({ status }: Pod): boolean {
  const isNotReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'False');
  return isNotReady === true && status?.containerStatuses?.every(({ ready }) => ready) === true;
}

const hasStarted = ({ status }: Pod): boolean => (status?.phase ?? 'Pending') !== 'Pending';

const affinityDepthOf = ({ affinity }: PodSpec): number => (affinity ? (affinity.nodeAffinity ? 2 : 1) : 0);

function provisionedIn({
  [CONSUME_REQUEST]: request,
  [PROVISIONING_CLASS]: className = '',
}: Labels): Provisioned | undefined {
  return request === undefined ? undefined : { request, className };
}

const queuedAtOf = ({ annotations, creationTimestamp }: ObjectMeta): number =>
  timeIn(annotations?.[QUEUED_AT]) ?? timeIn(creationTimestamp) ?? 0;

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
  const { priority: specPriority = 0, terminationGracePeriodSeconds = 30 } = spec;
  const terms = readTerms(annotations, true);
  const { group, workload, workloadRef, replica, revision } = membershipOf(metadata);
  const gated = gates.includes(GATE);
  const isLone = group.kind === 'lone';
  const [node, expectedOn] = gated ? [] : whereIs(pod);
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
    workload: parts.workloads.share(workload),
    workloadRef: parts.refs.share(workloadRef),
    replica,
    labels: gated && isLone ? parts.labels.share(without(labels, JOB_INDEX)) : labels,
    // A pin differs from pod to pod, and would keep a group's released members from being alike.
    placement: gated || !(NODE in annotations) ? parts.placements.share(placementOf(spec)) : undefined,
    needs: parts.needs.share(needsOf(pod)),
    index: indexOf(metadata),
    node,
    expectedOn,
    hasTolerations: spec.tolerations !== undefined,
    affinityDepth: affinityDepthOf(spec),
    flavor: annotations[FLAVOR],
    chargedTo: parts.texts.share(annotations[CHARGED_TO]),
    evictedFor: annotations[EVICTED_FOR],
    interruptedBy: INTERRUPTED_BY in annotations ? causeIn(annotations[INTERRUPTED_BY]) : undefined,
    trackingIndex: metadata.finalizers?.indexOf(JOB_TRACKING) ?? -1,
    scheduled: Boolean(spec.nodeName),
    refused: isRefused(pod),
    started: hasStarted(pod),
    seemsOnDownNode: seemsOnDownNode(pod),
    revision,
    reserve: terms.reserve,
    requests,
    devices: podDevicesOf(pod, requests, annotations[DEVICES]),
    provisioned: provisionedIn(annotations),
    wouldWait: annotations[WOULD_WAIT],
    avoids: annotations[AVOIDS],
    grace: 1000 * terminationGracePeriodSeconds,
    gates: parts.gates.share(gates),
    gated,
    annotated: metadata.annotations !== undefined,
    outcome,
    queuedAt: queuedAtOf(metadata),
    admittedAt: timeIn(annotations[ADMITTED_AT]),
    deadline: spec.activeDeadlineSeconds,
    maxRuntime: terms.maxRuntime,
    requeues: terms.requeues,
    startedAt: startedAt(pod),
    finishedAt: outcome && finishedAt(pod),
    deletedAt: timeIn(metadata.deletionTimestamp),
  };
}
