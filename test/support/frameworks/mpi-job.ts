import { cleanUp, countPods, end, isOver, key, recordSuspension, withRestartPolicy } from './kubeflow.ts';
import { childOf, conditionOf, create, hasEnded, holds, indexes, isOwnedBy, JOB, marked, POD } from './objects.ts';
import { remove, resumeJob, setCondition, suspendJob } from './objects.ts';

/** The MPIJob owns its workers, and a Job owns its launcher. That Job alone decides how the MPIJob ends. */
export const mpiJobs = {
  apiVersion: 'kubeflow.org/v2beta1',
  kind: 'MPIJob',

  async reconcile(job, { client, pods, jobs }) {
    const workers = pods.filter(isOwnedBy(job));
    // The launcher is never cleaned up. Without a completion time, even an MPIJob that has failed goes on.
    if (isOver(job) && job.status.completionTime) return cleanUp(client, job, workers);
    const { runPolicy: { suspend = false, cleanPodPolicy } = {}, launcherCreationPolicy, mpiReplicaSpecs } = job.spec;
    const launcher = jobs.find(isOwnedBy(job));
    recordSuspension(job, suspend);
    if (launcher && (holds(launcher, 'Complete') || holds(launcher, 'Failed'))) return finish(job, launcher);

    const wanted = suspend ? 0 : (mpiReplicaSpecs.Worker?.replicas ?? 0);
    const names = indexes(wanted).map((index) => `${job.metadata.name}-worker-${index}`);
    const kept = workers.filter(({ metadata }) => names.includes(metadata.name));
    // A worker that has ended keeps its name, so it is not replaced.
    for (const [index, name] of names.entries()) {
      if (kept.some(({ metadata }) => metadata.name === name)) continue;
      const template = marked(templateOf(job, 'Worker', 'Never'), { [key('replica-index')]: String(index) });
      await create(client, childOf(job, POD, name, template));
    }

    // A suspended MPIJob wants no worker, so it waits for none.
    const areReady = kept.filter((pod) => holds(pod, 'Ready')).length === wanted;
    if (launcher) await alignLauncher(client, job, launcher, suspend);
    else if (areReady || launcherCreationPolicy !== 'WaitForWorkersReady') await create(client, launcherFor(job));

    const isSpared = (pod) => suspend && cleanPodPolicy === 'Running' && hasEnded(pod);
    for (const pod of workers) if (!kept.includes(pod) && !isSpared(pod)) await remove(client, pod);
    report(job, launcher, launcher ? pods.filter(isOwnedBy(launcher)) : [], kept, wanted);
  },
};

function templateOf({ metadata, spec }, role, defaultRestartPolicy) {
  const { template, restartPolicy = defaultRestartPolicy } = spec.mpiReplicaSpecs[role];
  return marked(withRestartPolicy(template, restartPolicy), {
    [key('operator-name')]: 'mpi-operator',
    [key('job-name')]: metadata.name,
    [key('job-role')]: role.toLowerCase(),
  });
}

const launcherTemplate = (job) => templateOf(job, 'Launcher', 'OnFailure');

/** The limits of `runPolicy` are copied here once, so that changing them later does nothing. */
function launcherFor(job) {
  const { name } = job.metadata;
  const { suspend, backoffLimit, activeDeadlineSeconds } = job.spec.runPolicy ?? {};
  const template = launcherTemplate(job);
  const spec = { suspend, backoffLimit, activeDeadlineSeconds, podReplacementPolicy: 'Failed', template };
  return childOf(job, JOB, `${name}-launcher`, { metadata: { labels: { app: name } }, spec });
}

async function alignLauncher(client, job, launcher, suspend) {
  if (suspend && !launcher.spec.suspend) await suspendJob(client, launcher);
  if (!suspend && launcher.spec.suspend) await resumeJob(client, launcher, launcherTemplate(job));
}

const failuresOf = ({ status: { failed } }) => (failed ? { failed } : {});

function finish(job, launcher) {
  const hasSucceeded = holds(launcher, 'Complete');
  const Launcher = { ...failuresOf(launcher), ...(hasSucceeded && { succeeded: 1 }) };
  job.status.replicaStatuses = { Launcher, Worker: {} };
  if (hasSucceeded) end(job, 'Succeeded');
  else end(job, 'Failed', conditionOf(launcher, 'Failed').reason);
}

function report(job, launcher, launcherPods, workers, wanted) {
  const { active } = countPods(launcherPods, 'active');
  const Worker = countPods(workers, 'active');
  const Launcher = launcher && { ...failuresOf(launcher), ...(active && { active }) };
  job.status.replicaStatuses = { Worker, ...(Launcher && { Launcher }) };
  // A kubelet under pressure gives this reason. The eviction API does not.
  if (workers.some(({ status }) => status.phase === 'Failed' && status.reason === 'Evicted')) {
    setCondition(job, 'Running', false, 'MPIJobRunning');
    setCondition(job, 'Failed', true, 'MPIJobEvicted');
  }
  if (active && (Worker.active ?? 0) === wanted && !isOver(job) && !holds(job, 'Suspended'))
    setCondition(job, 'Running', true, 'MPIJobRunning');
}
