import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../../../server/kube/errors.ts';
import { pathOf, pathTo } from './kinds.ts';

export const POD = { apiVersion: 'v1', kind: 'Pod' };
export const JOB = { apiVersion: 'batch/v1', kind: 'Job' };
export const STATEFUL_SET = { apiVersion: 'apps/v1', kind: 'StatefulSet' };

export const now = () => new Date().toISOString().replace(/\.\d+/, '');
export const sha1 = (text) => createHash('sha1').update(text).digest('hex');
export const indexes = (count) => [...Array(count).keys()];

export const isDeleted = ({ metadata }) => Boolean(metadata.deletionTimestamp);
export const hasEnded = (pod) => ['Succeeded', 'Failed'].includes(pod.status.phase);
export const restartsOf = (pod) => pod.status.containerStatuses?.[0]?.restartCount ?? 0;
export const isOwnedBy = (owner) => (object) =>
  object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;

export const conditionOf = ({ status }, type) => status?.conditions?.find((condition) => condition.type === type);
export const holds = (object, type) => conditionOf(object, type)?.status === 'True';

/** Changes the object in place. A condition that never held is not recorded as False. */
export function setCondition(object, type, isTrue, reason) {
  const [old, status] = [conditionOf(object, type), isTrue ? 'True' : 'False'];
  if (old ? old.status === status && old.reason === reason : !isTrue) return;
  const others = (object.status.conditions ?? []).filter((condition) => condition !== old);
  object.status.conditions = [...others, { type, status, reason, message: reason, lastTransitionTime: now() }];
}

/** A copy of a template or an object, with more labels and annotations. */
export const marked = (object, labels, annotations = {}) => ({
  ...object,
  metadata: {
    ...object.metadata,
    labels: { ...object.metadata?.labels, ...labels },
    annotations: { ...object.metadata?.annotations, ...annotations },
  },
});

/** An object of `kind` that `owner` controls, with the template's labels, annotations and spec. */
export function childOf(owner, kind, name, { metadata: { labels, annotations } = {}, spec }) {
  const { namespace, uid } = owner.metadata;
  const reference = { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.metadata.name, uid };
  const ownerReferences = [{ ...reference, controller: true, blockOwnerDeletion: true }];
  return { ...kind, metadata: { name, namespace, labels, annotations, ownerReferences }, spec };
}

export const create = (client, object) =>
  client.create(pathOf(object, { namespace: object.metadata.namespace }), object);

/** Deletes the object, unless that has begun. A later one of the same name is left alone. */
export async function remove(client, object, propagationPolicy = 'Background') {
  if (isDeleted(object)) return;
  const body = { propagationPolicy, preconditions: { uid: object.metadata.uid } };
  await client.send({ method: 'DELETE', path: pathTo(object), body }).catch((error) => {
    if (!hasCode(error, 404, 409)) throw error;
  });
}

export const suspendJob = (client, job) => client.mergePatch(pathTo(job), { spec: { suspend: true } });

/** Resumes a Job with what may change in its pod template. Keys are added or replaced, and never removed. */
export async function resumeJob(client, job, { metadata: { labels, annotations } = {}, spec }) {
  // The API server lets a template change only while the Job has no start time.
  if (job.status.startTime) await client.mergePatch(pathTo(job, 'status'), { status: { startTime: null } });
  const union = (field) => {
    const old = job.spec.template.spec[field] ?? [];
    return [...old, ...(spec[field] ?? []).filter((item) => !old.some((other) => isDeepStrictEqual(item, other)))];
  };
  const [tolerations, schedulingGates] = [union('tolerations'), union('schedulingGates')];
  const template = {
    metadata: { labels, annotations },
    spec: { nodeSelector: spec.nodeSelector, tolerations, schedulingGates },
  };
  await client.mergePatch(pathTo(job), { spec: { suspend: false, template } });
}
