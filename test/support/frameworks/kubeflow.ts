import { childOf, conditionOf, create, hasEnded, holds, indexes, isDeleted, isOwnedBy, marked } from './objects.ts';
import { now, POD, remove, restartsOf, setCondition } from './objects.ts';

export const key = (name) => `training.kubeflow.org/${name}`;
export const isOver = (job) => holds(job, 'Succeeded') || holds(job, 'Failed');

/** A role's `restartPolicy` replaces that of its template. With ExitCode, the controller does the restarting. */
export const withRestartPolicy = (template, policy) => ({
  ...template,
  spec: { ...template.spec, restartPolicy: policy === 'ExitCode' ? 'Never' : policy },
});

/** By default, the pods of a job that is over keep running. */
export function cleanUp(client, { spec }, pods) {
  const policy = spec.runPolicy?.cleanPodPolicy;
  const unwanted = pods.filter((pod) => policy === 'All' || (policy === 'Running' && !hasEnded(pod)));
  return Promise.all(unwanted.map((pod) => remove(client, pod)));
}

export function end(job, state, reason = `${job.kind}${state}`) {
  if (isOver(job)) return;
  setCondition(job, 'Running', false, `${job.kind}Running`);
  setCondition(job, state, true, reason);
  job.status.completionTime ??= now();
}

/** Records the start, a suspension or a resumption. The job's deadline counts from the last start. */
export function recordSuspension(job, isSuspended) {
  setCondition(job, 'Created', true, `${job.kind}Created`);
  if (isSuspended) setCondition(job, 'Running', false, `${job.kind}Suspended`);
  else if (holds(job, 'Suspended') || !job.status.startTime) job.status.startTime = now();
  setCondition(job, 'Suspended', isSuspended, `${job.kind}${isSuspended ? 'Suspended' : 'Resumed'}`);
}

export const pyTorchJobs = trainingKind('PyTorchJob', 'pytorchReplicaSpecs', {
  defaultRestartPolicy: 'OnFailure',
  survivesFailure: (job, role) => role.restartPolicy !== 'Never',
});

export const tfJobs = trainingKind('TFJob', 'tfReplicaSpecs', {
  defaultRestartPolicy: 'Never',
  // Only a pod in the phase Failed starts a restart. So a terminating one fails the job under any restartPolicy.
  survivesFailure: (job) => conditionOf(job, 'Restarting') !== undefined,
  firstWorkerDecides: (job) => job.spec.successPolicy !== 'AllWorkers',
});

/** A kind of Kubeflow's training operator. It owns its pods, and counts them afresh on each pass. */
function trainingKind(kind, field, rules) {
  return {
    apiVersion: 'kubeflow.org/v1',
    kind,
    async reconcile(job, { client, pods }) {
      const owned = pods.filter(isOwnedBy(job));
      if (isOver(job)) return cleanUp(client, job, owned);
      const isSuspended = job.spec.runPolicy?.suspend ?? false;
      recordSuspension(job, isSuspended);
      if (isSuspended) {
        for (const counts of Object.values(job.status.replicaStatuses ?? {})) delete counts.active;
        return Promise.all(owned.map((pod) => remove(client, pod)));
      }
      if (isPastLimit(job, owned)) return end(job, 'Failed');

      const roles = Object.entries(job.spec[field]).map(([name, role]) => ({
        ...{ name, replicas: 1, restartPolicy: rules.defaultRestartPolicy, ...role },
        pods: owned.filter(({ metadata }) => metadata.labels[key('replica-type')] === name.toLowerCase()),
      }));
      for (const role of roles) await keepPods(client, job, role);
      job.status.replicaStatuses = Object.fromEntries(roles.map((role) => [role.name, countPods(role.pods)]));
      judge(job, roles, rules);
    },
  };
}

/** Counts as the status has them, without zeros. A pod that still runs while it terminates has failed. */
export function countPods(pods, terminating = 'failed') {
  const counts = {};
  for (const pod of pods) {
    const running = isDeleted(pod) ? terminating : 'active';
    const field = { Running: running, Succeeded: 'succeeded', Failed: 'failed' }[pod.status.phase];
    if (field) counts[field] = (counts[field] ?? 0) + 1;
  }
  return counts;
}

/**
 * No timer runs, so a deadline is noticed at the next change. `backoffLimit` counts the restarts of running pods'
 * containers, and not pods that were made again. Only a limit of 0 is passed by a failed pod.
 */
function isPastLimit({ spec, status }, pods) {
  const { activeDeadlineSeconds = Infinity, backoffLimit = Infinity } = spec.runPolicy ?? {};
  if (Date.now() - Date.parse(status.startTime) >= 1000 * activeDeadlineSeconds) return true;
  const inPhase = (phase) => pods.filter((pod) => pod.status.phase === phase);
  const restarts = inPhase('Running').reduce((sum, pod) => sum + restartsOf(pod), 0);
  const knownFailures = Object.values(status.replicaStatuses ?? {}).reduce((sum, { failed = 0 }) => sum + failed, 0);
  return restarts >= Math.max(1, backoffLimit) || (backoffLimit === 0 && inPhase('Failed').length > knownFailures);
}

const indexOf = ({ metadata }) => Number(metadata.labels[key('replica-index')]);

async function keepPods(client, job, role) {
  for (const pod of role.pods) {
    if (indexOf(pod) >= role.replicas) await remove(client, pod);
    if (pod.status.phase !== 'Failed' || role.restartPolicy === 'Never') continue;
    const wasSignalled = (pod.status.containerStatuses?.[0]?.state.terminated?.exitCode ?? Infinity) >= 128;
    if (role.restartPolicy === 'ExitCode' && !wasSignalled) return end(job, 'Failed');
    await remove(client, pod);
    setProgress(job, 'Restarting');
  }
  const type = role.name.toLowerCase();
  for (const index of indexes(role.replicas).filter((index) => !role.pods.some((pod) => indexOf(pod) === index))) {
    const template = marked(withRestartPolicy(role.template, role.restartPolicy), {
      [key('operator-name')]: `${job.kind.toLowerCase()}-controller`,
      [key('job-name')]: job.metadata.name,
      [key('replica-type')]: type,
      [key('replica-index')]: String(index),
      ...(isChief(role) && { [key('job-role')]: 'master' }),
    });
    await create(client, childOf(job, POD, `${job.metadata.name}-${type}-${index}`, template));
  }
}

const isChief = ({ name }) => name === 'Master' || name === 'Chief';

/** Running and Restarting replace each other. */
function setProgress(job, type) {
  if (isOver(job)) return;
  const other = type === 'Running' ? 'Restarting' : 'Running';
  job.status.conditions = job.status.conditions.filter((condition) => condition.type !== other);
  setCondition(job, type, true, `${job.kind}${type}`);
}

/** The chief decides on success, or else the workers do. A pod that exits 0 while it terminates has succeeded. */
function judge(job, roles, { survivesFailure, firstWorkerDecides }) {
  const countsOf = (role) => job.status.replicaStatuses[role.name];
  const failing = roles.filter((role) => countsOf(role).failed);
  const isFatal = failing.some((role) => !survivesFailure(job, role));
  const lead = roles.find(isChief) ?? roles.find(({ name }) => name === 'Worker');
  const isFirstDone = lead.pods.some((pod) => indexOf(pod) === 0 && pod.status.phase === 'Succeeded');
  if (countsOf(lead).succeeded === lead.replicas || (isFirstDone && firstWorkerDecides?.(job))) end(job, 'Succeeded');
  else if (isFatal) end(job, 'Failed');
  else if (failing.length > 0) setProgress(job, 'Restarting');
  else if (countsOf(lead).active) setProgress(job, 'Running');
}
