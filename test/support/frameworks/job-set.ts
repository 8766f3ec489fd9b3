import { isDeepStrictEqual } from 'node:util';
import { standardStatus } from './kinds.ts';
import { childOf, conditionOf, create, holds, indexes, isOwnedBy, JOB, marked, remove } from './objects.ts';
import { resumeJob, setCondition, sha1, suspendJob } from './objects.ts';

const KIND = { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet' };
const key = (name) => `jobset.sigs.k8s.io/${name}`;
const roleOf = (job) => job.metadata.labels[key('replicatedjob-name')];
const isActive = (job) => !holds(job, 'Complete') && !holds(job, 'Failed');

/** A JobSet sees only its Jobs. When one fails, it deletes them all and makes them again, or it fails itself. */
export const jobSets = {
  ...KIND,
  statusSchema: standardStatus,
  webhooks: [
    { kind: KIND, operations: ['CREATE', 'UPDATE'], mutate: setDefaults },
    { kind: KIND, operations: ['UPDATE'], validate: refuseTemplateEdits },
  ],

  async reconcile(jobSet, { client, jobs }) {
    const { spec, status } = jobSet;
    status.restarts ??= 0;
    const owned = jobs.filter(isOwnedBy(jobSet));
    const current = owned.filter((job) => Number(job.metadata.labels[key('restart-attempt')]) >= status.restarts);
    status.replicatedJobsStatus = spec.replicatedJobs.map(({ name }) => countJobs(name, current));
    const removeAll = (list) => Promise.all(list.map((job) => remove(client, job, 'Foreground')));

    if (holds(jobSet, 'Completed') || holds(jobSet, 'Failed')) return removeAll(current.filter(isActive));
    await removeAll(owned.filter((job) => !current.includes(job)));
    const failed = current.filter((job) => holds(job, 'Failed'));
    if (failed.length > 0) return restartOrFail(jobSet, failed);
    if (hasSucceeded(jobSet)) return end(jobSet, 'Completed', 'AllJobsCompleted');

    for (const role of rolesThatMayStart(jobSet)) {
      // A Job of the last attempt keeps its name until its last pod is gone.
      const missing = indexes(role.replicas)
        .map((index) => jobFor(jobSet, role, index))
        .filter((job) => !owned.some(({ metadata }) => metadata.name === job.metadata.name));
      await Promise.all(missing.map((job) => create(client, job)));
      for (const job of current.filter((job) => isActive(job) && roleOf(job) === role.name))
        if (job.spec.suspend && !spec.suspend) await resumeJob(client, job, role.template.spec.template);
    }
    for (const job of current.filter(isActive)) if (spec.suspend && !job.spec.suspend) await suspendJob(client, job);
    setCondition(jobSet, 'Suspended', spec.suspend, spec.suspend ? 'SuspendedJobs' : 'ResumeJobs');
    if (spec.suspend) setCondition(jobSet, 'RestartingJobSet', false, 'JobSetSuspended');
    else if (spec.replicatedJobs.every(({ name }) => hasReached(jobSet, name, 'Ready')))
      setCondition(jobSet, 'RestartingJobSet', false, 'JobsReady');
  },
};

function setDefaults({ spec }) {
  spec.successPolicy ??= { operator: 'All' };
  spec.startupPolicy ??= { startupPolicyOrder: 'AnyOrder' };
  for (const role of spec.replicatedJobs) {
    role.replicas ??= 1;
    role.template.spec.completionMode ??= 'Indexed';
    role.template.spec.template.spec.restartPolicy ??= 'OnFailure';
  }
}

/** Only what steers a pod may change, and only if the JobSet is suspended before or after the edit. */
function refuseTemplateEdits(jobSet, old) {
  const fixedPart = ({ spec }) => {
    const roles = structuredClone(spec.replicatedJobs);
    if (!jobSet.spec.suspend && !old.spec.suspend) return roles;
    for (const { template } of roles.map((role) => role.template.spec)) {
      delete template.metadata;
      for (const field of ['nodeSelector', 'tolerations', 'schedulingGates']) delete template.spec[field];
    }
    return roles;
  };
  if (!isDeepStrictEqual(fixedPart(jobSet), fixedPart(old))) throw new Error('spec.replicatedJobs: field is immutable');
}

function countJobs(name, jobs) {
  const count = (test) => jobs.filter((job) => roleOf(job) === name && test(job)).length;
  const isReady = ({ spec, status }) =>
    (status.ready ?? 0) + (status.succeeded ?? 0) >= Math.min(spec.parallelism, spec.completions ?? Infinity);
  return {
    name,
    active: count((job) => isActive(job) && job.status.active > 0),
    ready: count((job) => isActive(job) && isReady(job)),
    suspended: count((job) => isActive(job) && job.spec.suspend),
    succeeded: count((job) => holds(job, 'Complete')),
    failed: count((job) => holds(job, 'Failed')),
  };
}

function hasReached({ spec, status }, name, state) {
  const { replicas } = spec.replicatedJobs.find((role) => role.name === name);
  const { ready, succeeded } = status.replicatedJobsStatus.find((role) => role.name === name);
  return succeeded + (state === 'Ready' ? ready : 0) === replicas;
}

/** `InOrder` holds nothing back while the JobSet is suspended: all its Jobs are then made, suspended too. */
function rolesThatMayStart(jobSet) {
  const { replicatedJobs, startupPolicy, suspend } = jobSet.spec;
  const isInOrder = startupPolicy.startupPolicyOrder === 'InOrder' && !suspend;
  return replicatedJobs.filter(({ dependsOn = [] }, index) => {
    const earlier = isInOrder ? replicatedJobs.slice(0, index).map(({ name }) => ({ name, status: 'Ready' })) : [];
    return [...dependsOn, ...earlier].every(({ name, status }) => hasReached(jobSet, name, status));
  });
}

/** In a policy, an empty list stands for everything. */
const covers = (list, item) => !list?.length || list.includes(item);

function hasSucceeded({ spec, status }) {
  const { operator, targetReplicatedJobs } = spec.successPolicy;
  const total = (roles, field) =>
    roles.filter(({ name }) => covers(targetReplicatedJobs, name)).reduce((sum, role) => sum + role[field], 0);
  const needed = operator === 'Any' ? 1 : total(spec.replicatedJobs, 'replicas');
  return total(status.replicatedJobsStatus, 'succeeded') >= Math.max(1, needed);
}

function restartOrFail(jobSet, failedJobs) {
  const { spec, status } = jobSet;
  if (!spec.failurePolicy) return end(jobSet, 'Failed', 'FailedJobs');
  const { rules = [], maxRestarts = 0 } = spec.failurePolicy;
  const rule = rules.find(({ targetReplicatedJobs, onJobFailureReasons }) =>
    failedJobs.some(
      (job) =>
        covers(targetReplicatedJobs, roleOf(job)) && covers(onJobFailureReasons, conditionOf(job, 'Failed').reason),
    ),
  );
  if (rule?.action === 'FailJobSet') return end(jobSet, 'Failed', 'FailJobSetFailurePolicyAction');
  if (rule?.action !== 'RestartJobSetAndIgnoreMaxRestarts') {
    const counted = status.restartsCountTowardsMax ?? 0;
    if (counted >= maxRestarts) return end(jobSet, 'Failed', 'ReachedMaxRestarts');
    status.restartsCountTowardsMax = counted + 1;
  }
  status.restarts += 1;
  setCondition(jobSet, 'RestartingJobSet', true, rule ? 'FailurePolicy' : 'DefaultFailurePolicy');
}

function end(jobSet, state, reason) {
  setCondition(jobSet, 'RestartingJobSet', false, `JobSet${state}`);
  setCondition(jobSet, state, true, reason);
  jobSet.status.terminalState = state;
}

/** The JobSet's own labels and annotations reach neither its Jobs nor its pods. */
function jobFor(jobSet, role, index) {
  const { metadata, spec, status } = jobSet;
  const name = `${metadata.name}-${role.name}-${index}`;
  const jobsIn = (roles) => roles.reduce((sum, { replicas }) => sum + replicas, 0);
  const facts = {
    'jobset-name': metadata.name,
    'jobset-uid': metadata.uid,
    'restart-attempt': status.restarts,
    'replicatedjob-name': role.name,
    'replicatedjob-replicas': role.replicas,
    'global-replicas': jobsIn(spec.replicatedJobs),
    'job-index': index,
    'job-global-index': jobsIn(spec.replicatedJobs.slice(0, spec.replicatedJobs.indexOf(role))) + index,
    'job-key': sha1(`${metadata.namespace}/${name}`),
  };
  const marks = Object.fromEntries(Object.entries(facts).map(([fact, value]) => [key(fact), String(value)]));
  const template = marked(role.template.spec.template, marks, marks);
  const job = { ...role.template, spec: { ...role.template.spec, suspend: spec.suspend ?? false, template } };
  return childOf(jobSet, JOB, name, marked(job, marks, marks));
}
