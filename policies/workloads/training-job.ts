import { at, entriesOf, hasCondition, numberAt, replicasOf, type Workload } from './fields.ts';
import { conditionsWith, type Ending, type Kind, type Replicas, type Write } from './kind.ts';
import { pointer } from '../json-patch.ts';

// Kubeflow's v1 kinds differ only in their names. MPIJob shares their fields.

/** A job lists its roles in one map. An elastic one starts with the least number of workers. */
export function rolesIn({ spec }: Workload, field: string, defaultWorkers = 1): Replicas[] {
  const policy = at(spec, 'elasticPolicy');
  const elastic = numberAt(policy, 'minReplicas') ?? numberAt(policy, 'maxReplicas') ?? Infinity;
  const workers = (role: unknown): number => Math.min(numberAt(role, 'replicas') ?? defaultWorkers, elastic);
  return entriesOf(at(spec, field)).map(([name, role]) => ({
    path: `${pointer(`/spec/${field}`, name)}/template`,
    count: /^worker$/i.test(name) ? workers(role) : replicasOf(role),
  }));
}

/** By default the pods of a job that has failed go on running, so that changes first. */
export function failTraining(workload: Workload, why: Ending, first: readonly Write[] = []): Write[] {
  if ((at(workload.spec, 'runPolicy', 'cleanPodPolicy') ?? 'None') === 'None')
    return [{ spec: { runPolicy: { cleanPodPolicy: 'Running' } } }];
  const conditions = conditionsWith(workload, 'Failed', why).filter((one) => at(one, 'type') !== 'Running');
  return [...first, { status: { conditions, completionTime: why.lastTransitionTime } }];
}

export const TRAINING = {
  group: 'kubeflow.org',
  runs: 'toCompletion',
  isOver: (workload) => hasCondition(workload, 'Succeeded', 'Failed'),
  hasSucceeded: (workload) => hasCondition(workload, 'Succeeded'),
  needs: ({ started }) => started,
  suspension: { fields: ['spec.runPolicy.suspend'] },
} satisfies Partial<Kind>;

/** The operator counts a terminating pod as failed, or as done if it exits 0. It counts nothing while suspended. */
const trainingJob = (name: string, roles: string): Kind => ({
  ...TRAINING,
  name,
  resource: `${name.toLowerCase()}s`,
  gangs: (workload) => [{ members: rolesIn(workload, roles), scales: true }],
  interrupt: () => 'suspend',
  fail: failTraining,
});

export const trainingJobs: readonly Kind[] = [
  { ...trainingJob('PyTorchJob', 'pytorchReplicaSpecs'), scaled: ['spec', 'pytorchReplicaSpecs', 'Worker'] },
  trainingJob('TFJob', 'tfReplicaSpecs'),
  trainingJob('XGBoostJob', 'xgbReplicaSpecs'),
  trainingJob('PaddleJob', 'paddleReplicaSpecs'),
  trainingJob('JAXJob', 'jaxReplicaSpecs'),
];
