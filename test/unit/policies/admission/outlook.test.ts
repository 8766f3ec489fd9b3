import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { outlookOf } from '../../../../policies/admission/outlook.ts';
import { stampWorkload } from '../../../../policies/admission/workloads.ts';
import { given, queue } from '../../../support/engine.ts';
import * as make from '../../../support/manifests.ts';

const { view } = given(
  queue('plain', { cpu: 2, gpu: 2 }),
  queue('paused', { cpu: 2 }, { paused: true }),
  queue('urgent', { cpu: 8 }, { preemption: { lowerPriority: true } }),
);
const surroundings = { view, namespace: view.namespace('team'), kueueLabels: false };

function stamped(workload) {
  const { patch } = stampWorkload({ workload, namespace: surroundings.namespace, policy: view.policy });
  return fastJsonPatch.applyPatch(workload, [...patch], true, false).newDocument;
}

const gang = { queue: 'plain', gang: 'true' };
const urgent = { queue: 'urgent' };
const [shared, timed] = [{ ...urgent, group: 'shared' }, { activeDeadlineSeconds: 60 }];
const retried = { template: make.template('OnFailure') };
const limitsOnly = { spec: { containers: [{ resources: { limits: { 'nvidia.com/gpu': 2 } } }] } };

test.each([
  ['a gang that is too large', make.job(gang, { parallelism: 3 }), /NeverFits: cpu: needs 3, the queue can hold 2/],
  ['a gang of several templates', make.pyTorchJob(gang), /NeverFits: cpu: needs 3/],
  ['a gang with limits only', make.job(gang, { parallelism: 2, template: limitsOnly }), /gpu: needs 4/],
  ["a Spark driver's reserve", make.sparkApplication(gang), /NeverFits: cpu: needs 3/],
  ['a paused queue', make.deployment({ queue: 'paused' }), /QueuePaused/],
  ['a deadline of a Job that cannot be parked', make.job(shared, timed), /^activeDeadlineSeconds \(60\) also runs/],
  ['the same in a run policy', make.pyTorchJob(shared, { runPolicy: timed }), /^runPolicy.activeDead/],
  ["the same of an AppWrapper's grace periods", make.appWrapper(shared), /admissionGracePeriodDuration/],
])('the submitter hears of %s', (_, workload, warning) => {
  expect(outlookOf(stamped(workload), surroundings, 0)).toEqual([expect.stringMatching(warning)]);
});

test.each([
  ['pods that go one by one', make.job({ queue: 'plain' }, { parallelism: 30 })],
  ['a gang that is smaller than its Job', make.job({ ...gang, 'group-size': '2' }, { parallelism: 30 })],
  ['a Job that restarts in place, and can be preempted', make.job(urgent, retried)],
  ['a deadline, for which a Job is parked', make.job(urgent, timed)],
  ["a deadline of a CronJob's Jobs", make.cronJob(urgent, timed)],
  ['a Job in no queue', make.job({}, { activeDeadlineSeconds: 60 })],
])('nothing is said of %s', (_, workload) => {
  expect(outlookOf(stamped(workload), surroundings, 0)).toEqual([]);
});
