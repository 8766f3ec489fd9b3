import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { protectJob } from '../../../../policies/admission/surroundings.ts';
import { outlookOf } from '../../../../policies/admission/outlook.ts';
import { stampWorkload } from '../../../../policies/admission/workloads.ts';
import { given, parent, queue } from '../../../support/engine.ts';
import * as make from '../../../support/manifests.ts';

const leaf = (name, more = {}) => queue(name, { cpu: 2 }, { parent: 'root', ...more });
const { view } = given(
  queue('plain', { cpu: 2, gpu: 2 }),
  queue('paused', { cpu: 2 }, { paused: true }),
  queue('urgent', { cpu: 8 }, { preemption: { lowerPriority: true } }),
  queue('timed', { cpu: 8 }, { startTimeout: { evict: true } }),
  parent('root'),
  leaf('owner', { preemption: { reclaim: true } }),
  leaf('borrower'),
  leaf('modest', { borrowLimit: { cpu: 0 } }),
);
const surroundings = { view, namespace: view.namespace('team'), kueueLabels: false };

function stamped(workload) {
  const { patch } = stampWorkload({ workload, namespace: surroundings.namespace, policy: view.policy });
  return fastJsonPatch.applyPatch(workload, [...patch], true, false).newDocument;
}

test.each([
  [{ queue: 'urgent' }, true],
  [{ queue: 'borrower' }, true],
  [{ queue: 'timed', preemptible: 'false' }, true],
  [{ queue: 'urgent', preemptible: 'false' }, false],
  [{ queue: 'plain' }, false],
  [{ queue: 'owner' }, false],
  [{ queue: 'modest' }, false],
])('a Job with %j gets a podFailurePolicy: %s', (keys, gets) => {
  expect(protectJob(stamped(make.job(keys)), surroundings).length > 0).toBe(gets);
});

const gang = { queue: 'plain', gang: 'true' };
const urgent = { queue: 'urgent' };
const retried = { template: make.template('OnFailure') };
const withMetadata = (workload, more) => ({ ...workload, metadata: { ...workload.metadata, ...more } });
const limitsOnly = { spec: { containers: [{ resources: { limits: { 'nvidia.com/gpu': 2 } } }] } };
const ownPolicy = (action) => ({
  podFailurePolicy: { rules: [{ action, onPodConditions: [{ type: 'DisruptionTarget' }] }] },
});

test.each([
  ['a gang that is too large', make.job(gang, { parallelism: 3 }), /NeverFits: cpu: needs 3, the queue can hold 2/],
  ['a gang of several templates', make.pyTorchJob(gang), /NeverFits: cpu: needs 3/],
  ['a gang with limits only', make.job(gang, { parallelism: 2, template: limitsOnly }), /gpu: needs 4/],
  ["a Spark driver's reserve", make.sparkApplication(gang), /NeverFits: cpu: needs 3/],
  ['a paused queue', make.deployment({ queue: 'paused' }), /QueuePaused/],
  ["a Job's deadline", make.job(urgent, { activeDeadlineSeconds: 60 }), /^activeDeadlineSeconds \(60\) also runs/],
  ["a CronJob's", make.cronJob(urgent, { activeDeadlineSeconds: 60 }), /^activeDeadlineSeconds/],
  ["a TrainJob's", make.trainJob(urgent, { activeDeadlineSeconds: 60 }), /^activeDeadlineSeconds/],
  ['a run policy', make.pyTorchJob(urgent, { runPolicy: { activeDeadlineSeconds: 9 } }), /^runPolicy.activeDead/],
  ["an AppWrapper's grace periods", make.appWrapper(urgent), /admissionGracePeriodDuration/],
  ['a Job that restarts in place', make.job(urgent, retried), /backoffLimit.*restartPolicy: Never/],
  ['such a Job in a CronJob', make.cronJob(urgent, retried), /restartPolicy: Never/],
  ['such a Job in a JobSet', make.jobSet(urgent, {}, { template: { spec: retried } }), /restartPolicy: Never/],
  ["an MPIJob's launcher", make.mpiJob(urgent), /restartPolicy: Never/],
  [
    'a policy that fails on exit codes first',
    make.job(urgent, {
      podFailurePolicy: { rules: [{ action: 'FailJob' }, ...ownPolicy('Ignore').podFailurePolicy.rules] },
    }),
    /Put a rule first/,
  ],
  ['a Job that exists already', withMetadata(make.job(urgent), { resourceVersion: '1' }), /Create the Job again/],
  [
    'an applied podReplacementPolicy',
    withMetadata(make.job(urgent, { podReplacementPolicy: 'TerminatingOrFailed' }), {
      managedFields: [{ operation: 'Apply', fieldsV1: { 'f:spec': { 'f:podReplacementPolicy': {} } } }],
    }),
    /Remove podReplacementPolicy/,
  ],
  ['a policy that counts evictions', make.job(urgent, ownPolicy('Count')), /backoffLimit.*DisruptionTarget/],
])('the submitter hears of %s', (_, workload, warning) => {
  expect(outlookOf(stamped(workload), surroundings, 0)).toEqual([expect.stringMatching(warning)]);
});

test.each([
  ['pods that go one by one', make.job({ queue: 'plain' }, { parallelism: 30 })],
  ['a gang that is smaller than its Job', make.job({ ...gang, 'group-size': '2' }, { parallelism: 30 })],
  ['a Job that nothing evicts', make.job({ queue: 'plain' }, retried)],
  ['a policy that ignores evictions', make.job(urgent, ownPolicy('Ignore'))],
  ['a Job in no queue', make.job({}, { activeDeadlineSeconds: 60 })],
])('nothing is said of %s', (_, workload) => {
  expect(outlookOf(stamped(workload), surroundings, 0)).toEqual([]);
});
