import type { Operation } from 'fast-json-patch';
import { isExempt, pathOf, queueFor, type NamespaceRecord, type Policy, type QueuePolicy } from '../config/policy.ts';
import {
  ADMITTED_AT,
  CHARGED_TO,
  DEFAULT_QUEUE,
  GATE,
  GROUP_BY,
  GROUP_ID,
  GROUP_SIZE,
  QUEUE,
  QUEUED_AT,
  RESERVE,
  STAMPS,
  INTERRUPTED_BY,
  INTERRUPTION_ID,
  UNTRACKED,
  USER,
  WOULD_WAIT,
} from '../keys.ts';
import type { ObjectMeta, Pod } from '../kubernetes.ts';
import { derivedId, type GroupIdentity } from '../pods/identity.ts';
import { deadlineFor } from '../pods/run-limit.ts';
import { valueOf, type Labels } from '../pods/selector.ts';
import { readTerms } from '../pods/terms.ts';
import { KUEUE_QUEUE, podFromKueue, topologyFromKueue } from './kueue.ts';
import { membershipOf } from '../workloads/membership.ts';
import { isRedisCleanup } from '../workloads/ray-cluster.ts';
import type { WorkloadRef } from '../pods/workload.ts';
import { editMap } from '../json-patch.ts';

/** Pods that the cluster itself, or podgate, needs in order to run. */
export function isNeverManaged(pod: Pod, namespace: string, ownNamespace: string): boolean {
  const mirror = pod.metadata?.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  return mirror || namespace === 'kube-system' || namespace === ownNamespace;
}

function addGate({ spec }: Pod): Operation[] {
  const gates = spec?.schedulingGates;
  // The API server refuses a gate beside nodeName before validation could say what to do about it.
  if (spec?.nodeName || gates?.some(({ name }) => name === GATE)) return [];
  return gates
    ? [{ op: 'add', path: '/spec/schedulingGates/-', value: { name: GATE } }]
    : [{ op: 'add', path: '/spec/schedulingGates', value: [{ name: GATE }] }];
}

export interface Creation {
  readonly pod: Pod;
  readonly namespace: NamespaceRecord;
  readonly now: number;
  readonly policy?: Policy;
  /** Whether Kueue's keys are read too. */
  readonly kueueLabels?: boolean;
  /** False on a cluster without gates, where a pod that is let in is released by that. */
  readonly hasGates?: boolean;
  /** Without gates, in a queue that only observes: why the pod would have been refused. */
  readonly wouldWait?: string | undefined;
  /** Whoever made the pod or its workload, if that is known. */
  readonly user?: string | undefined;
  /** When its workload began to wait, if stand-ins have kept its place. */
  readonly queuedAtOf?: (workload: WorkloadRef | undefined) => number | undefined;
  /** The id of a named group or a lone pod: the live group's, else a new one. */
  readonly idFor: (group: GroupIdentity, pod: ObjectMeta) => string;
}

export function namesQueue({ labels }: ObjectMeta = {}, kueueLabels = false): boolean {
  return labels?.[QUEUE] !== undefined || (kueueLabels && Boolean(labels?.[KUEUE_QUEUE]));
}

function queuedMetadata(creation: Omit<Creation, 'now' | 'idFor'>): ObjectMeta | undefined {
  const {
    pod: { metadata = {} },
    namespace,
    policy,
    kueueLabels,
  } = creation;
  const translate = (): ObjectMeta => (kueueLabels ? podFromKueue(metadata, policy) : metadata);
  if (namesQueue(metadata, kueueLabels)) return translate();
  const queue = namespace.labels[DEFAULT_QUEUE];
  if (!queue || (policy && isExempt(policy, namespace.name, metadata.labels ?? {}))) return undefined;
  const translated = translate();
  return { ...translated, labels: { ...translated.labels, [QUEUE]: queue } };
}

/** The pod's metadata with its queue and the rest in podgate's own keys, or nothing if it is not to be managed. */
export function managedMetadata(creation: Omit<Creation, 'now' | 'idFor'>): ObjectMeta | undefined {
  const { namespace, policy, kueueLabels } = creation;
  const meta = queuedMetadata(creation);
  if (!meta || !kueueLabels || !policy || !queueFor(policy, namespace, meta.labels?.[QUEUE] ?? '')?.placement)
    return meta;
  return { ...meta, annotations: topologyFromKueue(meta.annotations ?? {}) };
}

function userIn(
  queue: QueuePolicy | undefined,
  { labels }: ObjectMeta,
  creator: string | undefined,
): string | undefined {
  const key = queue?.users.label;
  const named = key === undefined ? undefined : valueOf(labels, key);
  return named === undefined || named === '' ? creator : named;
}

/** Without gates there is no later patch to carry the run limit. */
function setDeadline({ spec }: Pod, annotations: Labels, queue: QueuePolicy | undefined): Operation[] {
  const deadline = spec?.activeDeadlineSeconds;
  const seconds = deadlineFor({ ...readTerms(annotations, true), deadline }, queue?.maxRuntime);
  return spec && seconds !== deadline ? [{ op: 'add', path: '/spec/activeDeadlineSeconds', value: seconds }] : [];
}

/** Such a pod cannot be gated, and a queue that only observes must not refuse it. */
const isPinnedAndObserved = ({ spec }: Pod, queue: QueuePolicy | undefined): boolean =>
  queue?.enforce === false && Boolean(spec?.nodeName);

/** The patch that makes a new pod wait. Stamps that it brings along are replaced, so a second pass changes nothing more. */
export function gatePod(creation: Creation): Operation[] {
  const { pod, namespace, now, policy, idFor, hasGates = true } = creation;
  const { metadata = {} } = pod;
  const managed = managedMetadata(creation);
  if (!managed) return [];
  const ofGang = isRedisCleanup(managed.labels) ? [GROUP_BY, GROUP_SIZE, RESERVE] : [];
  const dropped = [...STAMPS, INTERRUPTED_BY, INTERRUPTION_ID, UNTRACKED, ...ofGang];
  const annotations = Object.fromEntries(
    Object.entries(managed.annotations ?? {}).filter(([key]) => !dropped.includes(key)),
  );
  const final = { ...managed, annotations, namespace: namespace.name };
  const { group, workloadRef } = membershipOf(final);
  const stamps = new Map<string, string | undefined>(dropped.map((key) => [key, undefined]));
  stamps.set(GROUP_ID, group.kind === 'owned' ? derivedId(group.key) : idFor(group, final));
  stamps.set(QUEUED_AT, new Date(creation.queuedAtOf?.(workloadRef) ?? now).toISOString());
  const queue = policy && queueFor(policy, namespace, managed.labels?.[QUEUE] ?? '');
  stamps.set(USER, userIn(queue, managed, creation.user));
  const skipsQueue = isPinnedAndObserved(pod, queue);
  stamps.set(WOULD_WAIT, skipsQueue ? 'PinnedNode' : creation.wouldWait);
  const waits = hasGates && !skipsQueue;
  if (!waits) stamps.set(ADMITTED_AT, stamps.get(QUEUED_AT)).set(CHARGED_TO, queue && pathOf(queue));
  return [
    ...editMap('/metadata/labels', metadata.labels, new Map(Object.entries(managed.labels ?? {}))),
    ...editMap(
      '/metadata/annotations',
      metadata.annotations,
      new Map([...Object.entries(managed.annotations ?? {}), ...stamps]),
    ),
    ...(hasGates ? addGate(pod) : []),
    ...(waits ? [] : setDeadline(pod, annotations, queue)),
  ];
}
