import { controllerOf } from '../pods/identity.ts';
import { at } from './fields.ts';
import { failureTarget } from './job.ts';
import type { Kind } from './kind.ts';
import { failTraining, rolesIn, TRAINING } from './training-job.ts';

const JOB_NAME = 'training.kubeflow.org/job-name';

/**
 * The workers belong to the MPIJob, and the launcher to a Job. The launcher fails when it loses a worker, so all are
 * evicted together. The operator then makes the workers again, and counts nothing.
 */
export const mpiJob: Kind = {
  ...TRAINING,
  name: 'MPIJob',
  resource: 'mpijobs',
  nameOnPod(pod) {
    const owner = controllerOf(pod);
    return owner?.kind === 'MPIJob' ? owner.name : owner?.kind === 'Job' ? pod.labels?.[JOB_NAME] : undefined;
  },
  gangs(workload) {
    const awaitsWorkers = at(workload.spec, 'launcherCreationPolicy') === 'WaitForWorkersReady';
    const members = rolesIn(workload, 'mpiReplicaSpecs', 0).map((role) => ({
      ...role,
      isLate: awaitsWorkers && role.path.includes('/Launcher/'),
    }));
    return [{ members, groupBy: JOB_NAME, scales: true }];
  },
  // In v1 the launcher is a pod, which is counted as in Kubeflow's other kinds.
  interrupt: ({ apiVersion }) => (apiVersion === 'kubeflow.org/v1' ? 'suspend' : 'evict'),
  // The operator leaves the launcher's Job alone when the MPIJob ends, so that would go on making pods.
  fail: (workload, why) =>
    failTraining(workload, why, [{ job: `${workload.metadata?.name}-launcher`, status: failureTarget({}, why) }]),
};
