import { beforeEach } from 'vitest';
import { jobSets } from './job-set.ts';
import { defineKind } from './kinds.ts';
import { pyTorchJobs, tfJobs } from './kubeflow.ts';
import { leaderWorkerSets } from './leader-worker-set.ts';
import { startLoop } from './loop.ts';
import { mpiJobs } from './mpi-job.ts';
import { startWebhooks } from './webhooks.ts';

export { defineKind };
export * from './manifests.ts';
export { submit } from './workload.ts';

const FRAMEWORKS = [jobSets, leaderWorkerSets, mpiJobs, pyTorchJobs, tfJobs];

/** `useFrameworks`, for use outside a test. The returned set collects the controllers' errors. */
export async function startFrameworks(cluster) {
  await Promise.all(FRAMEWORKS.map((framework) => defineKind(cluster.client, framework)));
  const webhooks = FRAMEWORKS.flatMap((framework) => framework.webhooks ?? []);
  await startWebhooks(cluster.plane, webhooks);
  return startLoop(cluster.plane, FRAMEWORKS);
}

/**
 * Stand-ins for the controllers of JobSet, LeaderWorkerSet, MPIJob, PyTorchJob and TFJob, with their CRDs and
 * webhooks. They restart, suspend and count as the real ones do. They make no Services, ConfigMaps or Events.
 *
 *     const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: true });
 *     useFrameworks(cluster);
 *     test('a JobSet fails with its driver', async () => {
 *       const run = await submit(await cluster.namespace(), jobSet());
 *       const [driver] = await run.untilRunning(3);
 *       await cluster.kubelet.failPod(driver);
 *       await run.untilCondition('Failed');
 *     });
 */
export function useFrameworks(cluster) {
  let errors;
  cluster.setUp(async () => {
    errors = await startFrameworks(cluster);
  });
  beforeEach(({ onTestFailed }) => {
    errors.clear();
    onTestFailed(() => errors.forEach((error) => console.error(error)));
  });
}
