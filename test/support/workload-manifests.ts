import { kindNamed } from '../../policies/workloads/kinds.ts';
import { podOf } from './engine.ts';

const [JOBSET, LWS] = ['jobset.sigs.k8s.io', 'leaderworkerset.sigs.k8s.io'];

export const controlledBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true },
];

const jobSpec = ({ size }, template) => ({ parallelism: size, completions: size, template });

/** For each kind: its `spec`, and the labels and terms that its pods get besides their author's. */
const KINDS = {
  Job: { spec: jobSpec },
  JobSet: {
    spec: (work, template) => ({ replicatedJobs: [{ name: 'w', template: { spec: jobSpec(work, template) } }] }),
    marks: ({ name, uid }) => ({
      groupBy: `${JOBSET}/jobset-uid`,
      labels: { [`${JOBSET}/jobset-name`]: name, [`${JOBSET}/jobset-uid`]: uid },
    }),
  },
  PyTorchJob: { spec: ({ size }, template) => ({ pytorchReplicaSpecs: { Worker: { replicas: size, template } } }) },
  StatefulSet: { spec: ({ size }, template) => ({ replicas: size, podManagementPolicy: 'Parallel', template }) },
  LeaderWorkerSet: {
    spec: ({ size }, workerTemplate) => ({ replicas: 1, leaderWorkerTemplate: { size, workerTemplate } }),
    marks: ({ name }) => ({
      groupBy: `${LWS}/group-key`,
      labels: { [`${LWS}/name`]: name, [`${LWS}/group-index`]: '0', [`${LWS}/group-key`]: name },
    }),
  },
};

/** The pod template of `work`, as the webhook and its framework leave it. */
export function templateOf(work) {
  const { kind, id, size, gang, requests, terms } = work;
  const marks = KINDS[kind].marks?.(work);
  const { metadata, spec } = podOf(id, requests, {
    ...terms,
    ...(gang && { groupSize: size, ...marks }),
    labels: { app: work.name, ...marks?.labels },
  });
  if (kind === 'LeaderWorkerSet') metadata.annotations[`${LWS}/size`] = String(size);
  return { metadata: { labels: metadata.labels, annotations: metadata.annotations }, spec };
}

export const specOf = (work) => KINDS[work.kind].spec(work, templateOf(work));

export const manifestOf = (work, now) => ({
  apiVersion: `${kindNamed(work.kind).group}/v1`,
  kind: work.kind,
  metadata: {
    namespace: 'team',
    name: work.name,
    uid: work.uid,
    annotations: {},
    creationTimestamp: new Date(now - (now % 1000)).toISOString(),
  },
  spec: specOf(work),
  status: {},
});

/** The Job that a JobSet makes, which is a new one after each restart. */
export function childJobOf(work, now) {
  const job = manifestOf({ ...work, kind: 'Job', name: `${work.name}-w`, uid: `${work.uid}-${work.restarts}` }, now);
  job.metadata.ownerReferences = controlledBy(work.manifest);
  return { ...job, spec: jobSpec(work, templateOf(work)) };
}
