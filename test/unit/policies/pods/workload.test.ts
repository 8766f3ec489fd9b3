import { expect, test } from 'vitest';
import { formatWorkload, workloadOf } from '../../../../policies/pods/workload.ts';
import { workloadIn } from '../../../../policies/workloads/membership.ts';

const under = (kind, name) => [{ kind, name, uid: name, controller: true }];

test.each([
  [{}, undefined, 'pod/p'],
  [{ 'podgate.dev/group': 'pair' }, undefined, 'group/pair'],
  [{ 'podgate.dev/group': 'pair' }, under('Job', 'train'), 'job/train'],
  [{ 'pod-template-hash': 'abc' }, under('ReplicaSet', 'web-abc'), 'deployment/web'],
  [{}, under('ReplicaSet', 'web-abc'), 'replicaset/web-abc'],
  [{ 'jobset.sigs.k8s.io/jobset-name': 'big' }, under('Job', 'big-workers-0'), 'jobset/big'],
  [{ 'training.kubeflow.org/job-name': 'mpi' }, under('Job', 'mpi-launcher'), 'mpijob/mpi'],
  [{ 'training.kubeflow.org/job-name': 'net' }, under('PyTorchJob', 'net'), 'pytorchjob/net'],
])('a pod with labels %j and owners %j is known as %s', (labels, ownerReferences, expected) => {
  expect(formatWorkload(workloadOf({ name: 'p', workload: workloadIn({ labels, ownerReferences }) }))).toBe(expected);
});
