import fastJsonPatch from 'fast-json-patch';
import { queueFor } from '../../../policies/config/policy.ts';
import { FLAVOR, PREEMPTIBLE, PRIORITY, QUEUE, STAMPS } from '../../../policies/keys.ts';
import type { ObjectMeta, Pod } from '../../../policies/kubernetes.ts';
import { lenientQuantity } from '../../../policies/pods/record.ts';
import { effectiveRequests } from '../../../policies/pods/requests.ts';
import { selects, type Labels, pick } from '../../../policies/pods/selector.ts';
import { fromKueue } from '../../../policies/admission/kueue.ts';
import { gatePod, type Creation } from '../../../policies/admission/mutate.ts';
import { checkQueue } from '../../../policies/admission/validate.ts';

interface Adoption {
  readonly queue: string;
  /** A merge patch. It touches only metadata, so nothing restarts, and its `uid` keeps it off a namesake. */
  readonly patch: object;
}

function changes(before: Labels = {}, after: Labels = {}): Labels {
  return Object.fromEntries(Object.entries(after).filter(([key, value]) => before[key] !== value));
}

/** A workload's group is left out: its pods already run, and it may be the workload that names their size. */
function inherit(meta: ObjectMeta, workload: ObjectMeta): ObjectMeta {
  return {
    ...meta,
    labels: { ...pick(workload.labels, [QUEUE]), ...meta.labels },
    annotations: { ...pick(workload.annotations, [PRIORITY, PREEMPTIBLE]), ...meta.annotations },
  };
}

/**
 * Gives a pod that already runs the keys that it would get if it were created and released now, or nothing if it would
 * not be managed. `workload` is the metadata of the nearest of the pod and its owners that names a queue. With the labels
 * of its node it gets that node's flavor, and otherwise is charged to each of its queue's.
 */
export function adoptionOf(creation: Creation, workload: ObjectMeta = {}, node?: Labels): Adoption | undefined {
  const { namespace, policy, kueueLabels } = creation;
  const { metadata: before = {} } = creation.pod;
  const pod: Pod = { metadata: inherit(before, kueueLabels ? fromKueue(workload, policy) : workload) };
  fastJsonPatch.applyPatch(pod, gatePod({ ...creation, pod, hasGates: false }));
  const { labels, annotations = {} } = pod.metadata ?? {};
  const queue = labels?.[QUEUE];
  if (queue === undefined) return undefined;
  checkQueue(queue, namespace, policy);
  const { flavors = [] } = (policy && queueFor(policy, namespace, queue)) ?? {};
  const resources = [...effectiveRequests(creation.pod, lenientQuantity).keys()];
  const onNode =
    node &&
    flavors.find(
      ({ flavor, quota }) =>
        resources.some((resource) => quota.has(resource)) && selects({ matchLabels: flavor.nodeLabels }, node),
    );
  if (onNode) annotations[FLAVOR] = onNode.flavor.name;
  const stamps = Object.fromEntries(STAMPS.map((key) => [key, annotations[key] ?? null]));
  const metadata = {
    uid: before.uid,
    labels: changes(before.labels, labels),
    annotations: { ...changes(before.annotations, annotations), ...stamps },
  };
  return { queue, patch: { metadata } };
}
