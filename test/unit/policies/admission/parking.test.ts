import { expect, test } from 'vitest';
import { parkPatch } from '../../../../policies/admission/parking.ts';
import { stampWorkload } from '../../../../policies/admission/workloads.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { countAll } from '../../../../policies/pods/record.ts';
import { firstPodsOf } from '../../../../policies/workloads/first-pods.ts';
import { kindOf } from '../../../../policies/workloads/kinds.ts';
import { workloadRecordOf } from '../../../../policies/workloads/record.ts';
import { parkedPodsOf } from '../../../../policies/workloads/stand-ins.ts';
import { unparkPatch } from '../../../../policies/workloads/suspension.ts';
import { applyPatch } from '../../../support/engine.ts';
import * as make from '../../../support/manifests.ts';
import { controlledBy } from '../../../support/workload-manifests.ts';

const gang = { queue: 'q', gang: 'true' };
const CREATED = '2030-01-01T00:00:00Z';

function parked(workload, now = Date.parse(CREATED)) {
  applyPatch(workload, stampWorkload({ workload, namespace: { name: 'team', labels: {} }, policy: undefined }).patch);
  applyPatch(workload, parkPatch(kindOf(workload), workload, 'it must', now));
  return Object.assign(workload, { metadata: { ...workload.metadata, creationTimestamp: CREATED } });
}

const recordOf = (workload) => workloadRecordOf(kindOf(workload), workload);

test.each([
  ['Job', make.job(gang, { parallelism: 3 }), 3],
  ['JobSet', make.jobSet(gang), 3],
  ['PyTorchJob', make.pyTorchJob(gang), 3],
  ['RayCluster', make.rayCluster(gang), 3],
  ['RayJob', make.rayJob(gang), 3],
  ['SparkApplication', make.sparkApplication(gang), 1],
  ['TrainJob', make.trainJob(gang, { trainer: { numNodes: 4, resourcesPerNode: { limits: { cpu: 1 } } } }), 4],
  ['AppWrapper', make.appWrapper(gang), 3],
])('a parked %s is in line for its first pods, as one group', (_, workload, count) => {
  const record = recordOf(parked(workload));
  const pods = parkedPodsOf(record);
  expect([record.state, record.interruptedBy, countAll(pods)]).toEqual(['suspended', undefined, count]);
  expect(new Set(pods.map(({ group, queue, requests }) => `${group.kind} ${queue} ${requests.has('cpu')}`))).toEqual(
    new Set(['owned q true']),
  );
});

test('a RayJob gets back both of the fields that its suspension takes', () => {
  const workload = parked(make.rayJob(gang));
  expect(workload.spec).toMatchObject({ suspend: true, shutdownAfterJobFinishes: true });
  expect(unparkPatch(kindOf(workload), workload).spec).toEqual({ suspend: false, shutdownAfterJobFinishes: false });
});

test('a stamp makes no workload older than it is', () => {
  expect(parkedPodsOf(recordOf(parked(make.job(gang), 0)))[0].queuedAt).toBe(Date.parse(CREATED));
});

test('a template with malformed rules is judged without them', () => {
  const spec = {
    ...make.template().spec,
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: 5 } },
  };
  expect(parkedPodsOf(recordOf(parked(make.job(gang, { template: { spec } }))))).toMatchObject([{ needs: undefined }]);
});

test("a Job is left to the workload that made it, but a CronJob's is not", () => {
  const madeBy = (owner) => ({ ...make.job(gang), metadata: { ownerReferences: controlledBy(owner) } });
  expect([make.jobSet(), make.cronJob()].map((owner) => firstPodsOf(madeBy(owner)) !== undefined)).toEqual([
    false,
    true,
  ]);
});

test.each(['-1', '1.5', 'many'])('maxWaitingPods: %s is refused by its name', (value) => {
  const text = `version: 1\nqueues: { q: { namespaces: [a], maxWaitingPods: ${value} } }`;
  expect(() => parsePolicy(text)).toThrow(/maxWaitingPods/);
});
