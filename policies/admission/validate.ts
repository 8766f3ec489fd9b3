import {
  mayUse,
  queueFor,
  queuesOpenTo,
  type NamespaceRecord,
  type Policy,
  type QueuePolicy,
} from '../config/policy.ts';
import { didYouMean, listOf, quote, Refusal } from '../errors.ts';
import {
  AFTER,
  AFTER_SUCCEEDED,
  AT_LIMIT,
  GATE,
  GROUP,
  GROUP_BY,
  GROUP_SIZE,
  PARKED,
  PREFIX,
  QUEUE,
  STAMPS,
  USER_ANNOTATIONS,
  USER_LABELS,
} from '../keys.ts';
import type { ObjectMeta, Pod } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import { alone, type PodRecord } from '../pods/record.ts';
import { recordOf } from '../workloads/pod-record.ts';
import { limitOf, type RunLimit } from '../pods/run-limit.ts';
import { effectiveRequests } from '../pods/requests.ts';
import { groupByKeys } from '../pods/identity.ts';
import { valueOf } from '../pods/selector.ts';
import { readTerms } from '../pods/terms.ts';
import type { View } from '../engine/view.ts';
import { forecast, forecastGated } from '../explain/forecast.ts';
import { JOBSET_UID } from '../workloads/job-set.ts';
import { checkTopology } from './topology.ts';
import { nativeGangWarning } from './native-gang.ts';
import type { Verdict } from './review.ts';
import { unchargedDevices, uncountedDevices } from './devices.ts';
import { describeWait } from '../published/reasons.ts';
import { formatDuration } from '../pods/time.ts';

interface Subject {
  readonly pod: Pod;
  readonly record: PodRecord;
  readonly namespace: NamespaceRecord;
  readonly view: View;
  readonly now: number;
}

/** Throws a `Refusal` to deny, or returns a warning. */
type Rule = (subject: Subject) => string | undefined;

/** Refuses a key under podgate's prefix, or a near miss of it, that podgate would not read in that place. */
export function checkKeys(
  meta: ObjectMeta,
  labels = USER_LABELS,
  annotations = [...USER_ANNOTATIONS, ...STAMPS],
): void {
  const places = [
    { place: 'label', written: meta.labels, valid: labels, elsewhere: annotations },
    { place: 'annotation', written: meta.annotations, valid: annotations, elsewhere: labels },
  ];
  for (const { place, written = {}, valid, elsewhere } of places) {
    const [here, other] = place === 'label' ? ['a label', 'an annotation'] : ['an annotation', 'a label'];
    const key = Object.keys(written).find((key) => /^podgate(\.\w+)?\//i.test(key) && !valid.includes(key));
    if (key === undefined) continue;
    if (key === AFTER && !elsewhere.includes(key))
      throw new Refusal('UnknownKey', `${AFTER} is not read on a pod or its template. Annotate the workload with it.`);
    if (elsewhere.includes(key)) throw new Refusal('UnknownKey', `${key} is not read as ${here}. Make it ${other}.`);
    const known = [...labels, ...annotations].filter((name) => ![...STAMPS, PARKED, AFTER_SUCCEEDED].includes(name));
    const hint = didYouMean(
      key.slice(key.indexOf('/') + 1),
      known.map((name) => name.slice(PREFIX.length)),
    );
    const remedy = hint.replace('"', `"${PREFIX}`) || ` The keys are ${listOf(known)}.`;
    throw new Refusal('UnknownKey', `podgate has no ${place} ${quote(key)}.${remedy}`);
  }
}

export function checkGroupName(name: string | null | undefined): void {
  if (name === '') throw new Refusal('InvalidValue', `${GROUP} is empty. Name the group, or remove the label.`);
}

export function checkQueue(name: string, namespace: NamespaceRecord, policy: Policy | undefined): void {
  const queue = policy && queueFor(policy, namespace, name);
  if (!policy || (queue?.isLeaf && mayUse(namespace, queue))) return;
  const leaves = queue && !queue.isLeaf ? queuesOpenTo(namespace, policy, queue) : [];
  const open = leaves.length > 0 ? leaves : queuesOpenTo(namespace, policy);
  const remedy =
    open.length > 0
      ? `Set ${QUEUE} to one that namespace ${namespace.name} may use: ${listOf(open)}.`
      : `Namespace ${namespace.name} may use no queue: ask an operator to add it to the policy.`;
  if (queue && !queue.isLeaf)
    throw new Refusal('ParentQueue', `Queue ${quote(name)} is a parent, and pods go to leaves. ${remedy}`);
  throw queue
    ? new Refusal('NamespaceNotAllowed', `Queue ${quote(name)} is not open to this namespace. ${remedy}`)
    : new Refusal('UnknownQueue', `There is no queue ${quote(name)}.${didYouMean(name, open)} ${remedy}`);
}

/** For work that asks for more time than its queue gives. */
export function cappedWarning(own: RunLimit, queue: QueuePolicy | undefined): string | undefined {
  const asked = limitOf(own);
  const given = limitOf(own, queue?.maxRuntime);
  if (!queue || asked === Infinity || asked === given) return undefined;
  return (
    `the run limit of ${formatDuration(asked)} is cut to ${formatDuration(given)}, the maxRuntime of queue ` +
    `${quote(queue.name)}. For longer work, use another queue.`
  );
}

function checkGroupBy(meta: ObjectMeta): void {
  if (meta.annotations?.[GROUP_BY] === undefined) return;
  const keys = groupByKeys(meta);
  if (keys.length === 0) throw new Refusal('InvalidValue', `${GROUP_BY} is empty. List label keys, or remove it.`);
  if (meta.labels?.[GROUP] !== undefined)
    throw new Refusal('InvalidValue', `${GROUP} and ${GROUP_BY} both name the group. Remove one.`);
  const missing = keys.find((key) => !valueOf(meta.labels, key));
  if (missing === undefined) return;
  const remedy =
    missing === JOBSET_UID
      ? ` A JobSet older than 0.9 does not set it. Upgrade JobSet, or annotate the JobSet with ${GROUP_BY}: ` +
        'jobset.sigs.k8s.io/jobset-name.'
      : didYouMean(missing, Object.keys(meta.labels ?? {})) || ' Add that label, or name one that the pod has.';
  throw new Refusal(
    'MissingGroupLabel',
    `${GROUP_BY} names the label ${quote(missing)}, which the pod lacks.${remedy}`,
  );
}

const refuseBadKeys: Rule = ({ pod, record }) => {
  const { metadata = {} } = pod;
  checkKeys(metadata);
  const { groupSize } = readTerms(metadata.annotations ?? {});
  checkGroupName(metadata.labels?.[GROUP]);
  checkGroupBy(metadata);
  if (groupSize > 1 && record.group.kind === 'lone') {
    throw new Refusal(
      'InvalidValue',
      `${GROUP_SIZE} is ${groupSize}, but no other pod can join this one. Add the label ${GROUP}.`,
    );
  }
  return undefined;
};

const refuseHugeRequests: Rule = ({ pod }) => void effectiveRequests(pod);

const refuseFullAnnotations: Rule = ({ pod }) => {
  const bytes = Buffer.byteLength(
    Object.entries(pod.metadata?.annotations ?? {})
      .flat()
      .join(''),
  );
  if (bytes <= LIMITS.annotationBytes) return undefined;
  throw new Refusal(
    'InvalidValue',
    `The pod's annotations take ${bytes} bytes, which leaves no room under Kubernetes' 256 KiB for the stamps of its ` +
      `release. Keep them to ${LIMITS.annotationBytes}. If "kubectl apply" adds a copy of the pod, use --server-side.`,
  );
};

const refuseClosedQueue: Rule = ({ record, namespace, view }) => {
  checkQueue(record.queue, namespace, view.policy);
  return undefined;
};

const refuseBadTopology: Rule = ({ pod, record, namespace, view }) => {
  checkTopology(pod.metadata?.annotations ?? {}, view.queueFor(namespace, record.queue)?.policy, view.policy);
  return undefined;
};

const warnOfNoPin: Rule = ({ record: { needs, queue }, namespace, view }) =>
  needs?.unpinnable && view.queueFor(namespace, queue)?.policy.placement
    ? `podgate cannot be sure of a node for a pod with ${needs.unpinnable}, so it checks for room but pins the pod to no node. The pod may stay Pending.`
    : undefined;

const isObserved = ({ record, namespace, view }: Subject): boolean =>
  view.queueFor(namespace, record.queue)?.policy.enforce === false;

const warnOfNativeGang: Rule = ({ pod, record }) =>
  // The Job controller can give the field to the pods of any Job. One whose template has it is warned of as a workload.
  record.owner?.kind === 'Job' ? undefined : nativeGangWarning(pod.spec, pod.metadata?.annotations);

const refusePinnedNode: Rule = (subject) => {
  if (!subject.pod.spec?.nodeName) return undefined;
  if (isObserved(subject))
    return 'once its queue is enforced, a pod with spec.nodeName is refused. Use a nodeSelector on kubernetes.io/hostname.';
  throw new Refusal(
    'PinnedNode',
    'A pod with spec.nodeName cannot wait. Use a nodeSelector on kubernetes.io/hostname.',
  );
};

const refuseMissingGate: Rule = (subject) => {
  if (subject.record.gated || isObserved(subject)) return undefined;
  throw new Refusal(
    'MissingGate',
    `The pod has ${QUEUE} but not the gate ${GATE}: a later webhook added the label or removed the gate. ` +
      'Put the label on the pod itself, or give its namespace a default-queue. ' +
      'If it was there, podgate missed the first of its two reviews: create the pod again.',
  );
};

const warnOfWait: Rule = ({ view, record, namespace, now }) => {
  const wait = forecastGated(view, record, namespace, now);
  return wait && `the pod will wait. ${describeWait(wait)}`;
};

const warnOfOtherSize: Rule = ({ view, record }) => {
  const group = view.groupsByKey.get(record.group.key);
  const size = group?.alive ? group.census().size : record.groupSize;
  if (size === record.groupSize) return undefined;
  return `${GROUP_SIZE} is ${record.groupSize} here and ${size} in the rest of the group. The largest wins.`;
};

const warnOfShorterRun: Rule = ({ record, namespace, view }) =>
  cappedWarning(record, view.queueFor(namespace, record.queue)?.policy);

const warnOfNoRequeue: Rule = ({ record: { requeues, owner } }) =>
  requeues && !owner
    ? `nothing would make this pod again, so it fails at its run limit despite ${AT_LIMIT}. Run it as a Job.`
    : undefined;

const warnOfClaims: Rule = ({ record, namespace, view }) =>
  unchargedDevices(record, view.queueFor(namespace, record.queue), view);

const warnOfUncounted: Rule = ({ record, namespace, view }) =>
  uncountedDevices(record, view.queueFor(namespace, record.queue), view);

const refuseWait: Rule = (subject) => {
  if (isObserved(subject)) return undefined;
  const { view, record, namespace, now } = subject;
  const wait = forecast(view, alone(record), namespace, now);
  if (!wait)
    return record.groupSize > 1
      ? 'this cluster has no scheduling gates, so the members of a group start one by one.'
      : undefined;
  const remedy = 'This cluster has no scheduling gates, so the pod cannot wait. Create it again when that has changed.';
  throw new Refusal('CannotWait', `${wait.reason}: ${wait.figures}. ${remedy}`);
};

const EVERYWHERE = [refuseBadKeys, refuseHugeRequests, refuseClosedQueue, refuseBadTopology, refusePinnedNode];
const WITH_GATES = [
  ...EVERYWHERE,
  refuseFullAnnotations,
  refuseMissingGate,
  warnOfWait,
  warnOfOtherSize,
  warnOfNativeGang,
  warnOfClaims,
  warnOfNoPin,
  warnOfUncounted,
  warnOfShorterRun,
  warnOfNoRequeue,
];
const WITHOUT_GATES = [...EVERYWHERE, refuseWait, warnOfClaims];

/** Judges a new pod as every mutating webhook has left it. */
export function validatePod(pod: Pod, namespace: NamespaceRecord, view: View, now: number, hasGates = true): Verdict {
  if (pod.metadata?.labels?.[QUEUE] === undefined) return {};
  const subject = { pod, record: recordOf(pod), namespace, view, now };
  return { warnings: (hasGates ? WITH_GATES : WITHOUT_GATES).flatMap((rule) => rule(subject) ?? []) };
}
