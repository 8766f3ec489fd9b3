import { randomUUID } from 'node:crypto';
import { resourcePath } from '../../server/kube/paths.ts';
import type { PodgateStage } from './podgate.ts';
import { byCreators } from './run.ts';

export const PODS_A_JOB = 100;
/** Each is a queue and a namespace. */
export const teams = Array.from({ length: 10 }, (_, index) => `largest-${index}`);

const env = 'RUN_ID DATA_ROOT OUT_DIR NCCL_DEBUG OMP_NUM_THREADS HF_HOME SEED'.split(' ');
const resources = { cpu: '4', memory: '16Gi', 'nvidia.com/gpu': '1' };

/** A training pod, with the token volume and the tolerations that a real cluster adds. */
const specOf = (job: string) => ({
  restartPolicy: 'Never',
  schedulerName: 'podgate-bench',
  nodeSelector: { 'example.com/gpu': 'h100' },
  tolerations: [{ key: 'nvidia.com/gpu', operator: 'Exists', effect: 'NoSchedule' }],
  containers: [
    {
      name: 'main',
      image: 'example.test/research/trainer:2030.01.31-cuda12',
      command: ['python', '-m', 'trainer.main', `--config=/data/configs/${job}.yaml`, '--resume=auto'],
      env: env.map((name) => ({ name, value: `${job}-${name.toLowerCase()}` })),
      resources: { requests: resources, limits: resources },
      volumeMounts: [
        { name: 'data', mountPath: '/data' },
        { name: 'token', mountPath: '/var/run/secrets/kubernetes.io/serviceaccount', readOnly: true },
      ],
    },
  ],
  volumes: [
    { name: 'data', persistentVolumeClaim: { claimName: 'datasets' } },
    { name: 'token', projected: { sources: [{ configMap: { name: 'kube-root-ca.crt' } }] } },
  ],
});

/** A pod as the Job controller makes it and podgate's webhook leaves it. */
export function podOf({ metadata: { name, namespace, uid } }, index: number) {
  const ofJob = { 'controller-uid': uid, 'job-name': name };
  return {
    metadata: {
      generateName: `${name}-${index}-`,
      namespace,
      labels: {
        ...ofJob,
        ...Object.fromEntries(Object.entries(ofJob).map(([key, value]) => [`batch.kubernetes.io/${key}`, value])),
        'batch.kubernetes.io/job-completion-index': `${index}`,
        'podgate.dev/queue': namespace,
      },
      annotations: {
        'batch.kubernetes.io/job-completion-index': `${index}`,
        'podgate.dev/group-id': randomUUID(),
        'podgate.dev/queued-at': new Date().toISOString(),
        'podgate.dev/user': `${namespace}@example.com`,
      },
      finalizers: ['batch.kubernetes.io/job-tracking'],
      ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true, blockOwnerDeletion: true }],
    },
    spec: { ...specOf(name), schedulingGates: [{ name: 'podgate.dev/admission' }] },
  };
}

/** Stores the Jobs with these numbers and their pods, past the webhooks. */
export async function addJobs({ client, floor }: PodgateStage, from: number, to: number) {
  await floor.enter();
  for (const name of from === 0 ? teams : [])
    await client.create(resourcePath('v1/namespaces'), { metadata: { name } });
  for (let number = from; number < to; number++) {
    const [name, namespace] = [`sweep-${number}`, teams[number % teams.length]];
    const size = { parallelism: PODS_A_JOB, completions: PODS_A_JOB, completionMode: 'Indexed' };
    const job = await client.create(resourcePath('batch/v1/jobs', { namespace }), {
      metadata: { name, labels: { 'podgate.dev/queue': namespace } },
      spec: { ...size, template: { spec: specOf(name) } },
    });
    const path = resourcePath('v1/pods', { namespace });
    await byCreators(PODS_A_JOB, (index) => client.send({ method: 'POST', path, body: podOf(job, index) }));
  }
}
