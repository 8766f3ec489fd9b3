import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { podTemplatesIn } from '../../../../policies/workloads/templates.ts';
import { stampWorkload } from '../../../../policies/admission/workloads.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import * as make from '../../../support/manifests.ts';

const policy = parsePolicy('version: 1\nqueues: { a: { namespaces: ["*"] }, b: { namespaces: ["*"] } }');
const namespace = { name: 'team', labels: {} };
const queue = 'a';
const gang = { queue, gang: 'true' };

const review = (workload, old?, more = {}) => stampWorkload({ workload, old, namespace, policy, ...more });
const stored = (workload, old?, more?) =>
  fastJsonPatch.applyPatch(structuredClone(workload), [...(review(workload, old, more).patch ?? [])], true).newDocument;
const carried = (workload, key) =>
  podTemplatesIn(workload).map(
    ({ value }) => ({ ...value.metadata?.labels, ...value.metadata?.annotations })[`podgate.dev/${key}`],
  );
const withKeys = (workload, keys) => ({ ...workload, metadata: make.job(keys).metadata });
const withSpec = (workload, spec) => ({ ...workload, spec: { ...workload.spec, ...spec } });
const annotated = (workload, key) => {
  workload.metadata.annotations[key] = 'rack';
  return workload;
};
const [exclusive, labelledNodes] = ['exclusive-topology', 'node-selector'].map(
  (key) => `alpha.jobset.sigs.k8s.io/${key}`,
);
/** A JobSet with these annotations on itself, on its workers' Job template and on their pod template. */
function placedJobSet({ own = [], job = [], pod = [] }, parallelism = 2) {
  const metadata = (keys) => ({ annotations: Object.fromEntries(keys.map((key) => [key, 'rack'])) });
  const spec = { parallelism, template: { metadata: metadata(pod), ...make.template() } };
  return own.reduce(annotated, make.jobSet(gang, {}, { template: { metadata: metadata(job), spec } }));
}
const afterDriver = { dependsOn: [{ name: 'driver', status: 'Ready' }] };
const lateLauncher = { launcherCreationPolicy: 'WaitForWorkersReady' };
const lateWorkers = { startupPolicy: 'LeaderReady' };
const loneLeaders = { startupPolicy: 'LeaderReady', leaderWorkerTemplate: { workerTemplate: make.template() } };

test.each([
  ['a Job', make.job(gang, { parallelism: 4 }), ['4']],
  ['a Job with few completions', make.job(gang, { parallelism: 4, completions: 2 }), ['2']],
  ['a Job with a size of its own', make.job({ ...gang, 'group-size': '2' }, { parallelism: 4 }), ['2']],
  ['a CronJob', make.cronJob(gang, { parallelism: 3 }), ['3']],
  ['a StatefulSet', make.statefulSet(gang), ['3']],
  ['a JobSet', make.jobSet(gang, {}, { replicas: 3 }), ['7', '7']],
  ['a JobSet on labelled nodes', placedJobSet({ own: [exclusive, labelledNodes], job: [exclusive] }), ['3', '3']],
  ['an exclusive JobSet of one pod a Job', placedJobSet({ own: [exclusive] }, 1), ['2', '2']],
  ['a LeaderWorkerSet', make.leaderWorkerSet(gang), ['3', '3']],
  ['a LeaderWorkerSet with no workers', make.leaderWorkerSet(gang, loneLeaders), ['1']],
  ['a RayCluster of 0 hosts, which KubeRay reads as 1', make.rayCluster(gang, {}, { numOfHosts: 0 }), ['3', '3']],
  ['a RayCluster of several hosts', make.rayCluster(gang, {}, { numOfHosts: 4 }), ['9', '9']],
  ['a RayCluster above its maximum', make.rayCluster(gang, {}, { maxReplicas: 1 }), ['2', '2']],
  ['an autoscaled RayCluster', make.rayCluster(gang, { enableInTreeAutoscaling: true }), ['2', '2']],
  ['a RayJob, less its submitter', make.rayJob(gang), [undefined, '3', '3']],
  ['a RayService', make.rayService(gang), ['3', '3']],
  ['an MPIJob', make.mpiJob(gang), ['3', '3']],
  [
    'an MPIJob whose workers have no count',
    make.mpiJob(gang, { mpiReplicaSpecs: { Launcher: { template: make.template() }, Worker: {} } }),
    ['1'],
  ],
  ['a JobSet with a step that depends on another', make.jobSet(gang, {}, afterDriver), ['1', '2']],
  [
    'a JobSet that starts in order',
    make.jobSet(gang, { startupPolicy: { startupPolicyOrder: 'InOrder' } }),
    ['1', '2'],
  ],
  ['an MPIJob whose launcher is late', make.mpiJob(gang, lateLauncher), ['3', '2']],
  ['a LeaderWorkerSet whose workers are late', make.leaderWorkerSet(gang, lateWorkers), ['1', '3']],
  ['a TFJob', make.kubeflowJob('TFJob', 'tfReplicaSpecs', gang), ['3', '3']],
  ['an XGBoostJob', make.kubeflowJob('XGBoostJob', 'xgbReplicaSpecs', gang), ['3', '3']],
  ['a PaddleJob', make.kubeflowJob('PaddleJob', 'paddleReplicaSpecs', gang), ['3', '3']],
  ['a JAXJob', make.kubeflowJob('JAXJob', 'jaxReplicaSpecs', gang), ['3', '3']],
  ['an AppWrapper', make.appWrapper(gang), ['3', '3']],
  ['a PyTorchJob', make.pyTorchJob(gang), ['3', '3']],
  ['an elastic PyTorchJob', make.pyTorchJob(gang, { elasticPolicy: { minReplicas: 1 } }), ['2', '2']],
  ['a PyTorchJob with only a maximum', make.pyTorchJob(gang, { elasticPolicy: { maxReplicas: 1 } }), ['2', '2']],
])('%s gets its size, and the same templates when it is applied again', (_, workload, sizes) => {
  const first = stored(workload);
  expect(carried(first, 'group-size')).toEqual(sizes);
  expect(carried(first, 'queue')).toEqual(sizes.map(() => queue));
  expect(review(first)).toEqual({ patch: [], warnings: [] });
  expect(review(first, first)).toEqual({ patch: [], warnings: [] });
  expect(stored(workload, first)).toEqual(first);
});

test.each([
  [make.job({ queue: 'c' }), /UnknownQueue/],
  [make.job({ queue, gnag: 'true' }), /UnknownKey.*podgate.dev\/gang/],
  [make.job({ queue, 'admitted-at': 'now' }), /UnknownKey/],
  [make.job({ queue, gang: 'yes' }), /InvalidValue/],
  [make.job({ queue, priority: 'high' }), /InvalidValue/],
  [make.job({ queue, group: '' }), /InvalidValue/],
  [make.job({ ...gang, 'group-size': '5' }, { parallelism: 4 }), /GangDeadlock.*only 4/],
  [make.appWrapper(gang, [make.trainJob({})]), /UnsupportedGang.*TrainJob/],
  [make.sparkApplication(gang, { driver: { memory: '1.5 gigs' } }), /InvalidQuantity.*512m/],
  [make.trainJob({ queue, priority: 'high' }), /InvalidValue/],
  [make.deployment(gang), /UnsupportedGang/],
  [make.statefulSet(gang, { replicas: 0 }), /InvalidValue.*group-size/],
  [make.statefulSet(gang, { podManagementPolicy: 'OrderedReady' }), /GangDeadlock.*Parallel/],
  [placedJobSet({ own: [exclusive] }), /GangDeadlock.*Exclusive/],
  [placedJobSet({ job: [exclusive], own: [labelledNodes] }), /GangDeadlock.*Exclusive/],
  [placedJobSet({ pod: [exclusive] }), /GangDeadlock.*Exclusive/],
])('a workload that could not run is refused: %#', (workload, message) => {
  expect(() => review(workload)).toThrow(message);
});

test.each([
  [{}, 'cpu=3,memory=9906Mi,pods=3'],
  [{ type: 'Python', executor: { memory: '1000m', coreRequest: '500m' } }, 'cpu=2,memory=3696Mi,pods=3'],
  [
    { executor: { instances: 1, memoryOverhead: '1024', gpu: { name: 'a.test/gpu', quantity: 2 } } },
    'cpu=2,memory=2944Mi,pods=2,a.test/gpu=2',
  ],
  [{ executor: undefined, dynamicAllocation: { enabled: true, minExecutors: 3 } }, 'cpu=4,memory=5Gi,pods=4'],
])("a Spark gang's driver reserves for its executors: %j", (spec, reserve) => {
  const first = stored(make.sparkApplication(gang, spec));
  const shared = { 'podgate.dev/group-by': 'spark-app-selector' };
  expect(first.spec.driver.annotations).toEqual({ ...shared, 'podgate.dev/reserve': reserve });
  expect(first.spec.executor).toMatchObject({ labels: { 'podgate.dev/queue': queue }, annotations: shared });
  expect(review(first, first).patch).toEqual([]);
});

test.each([
  ['the workers of an MPIJob', make.mpiJob(gang, lateLauncher), [undefined, 'cpu=3,pods=3']],
  ['a leader', make.leaderWorkerSet(gang, lateWorkers), ['cpu=3,pods=3', undefined]],
  [
    'a leader that is placed exclusively',
    annotated(make.leaderWorkerSet(gang), 'leaderworkerset.sigs.k8s.io/exclusive-topology'),
    ['cpu=3,pods=3', undefined],
  ],
])('quota for the members that come late is reserved by %s', (_, workload, reserves) => {
  expect(carried(stored(workload), 'reserve')).toEqual(reserves);
});

test.each([make.jobSet, make.leaderWorkerSet, make.sparkApplication, make.trainJob, make.appWrapper, make.deployment])(
  'a new priority or hold edits no template, and a removed one gets its default: %#',
  (build) => {
    const first = stored(build({ queue, priority: '5', hold: 'true' }));
    const changed = stored(withKeys(first, { queue, priority: '9', hold: 'false' }), first);
    expect(changed.spec).toEqual(first.spec);
    const removed = stored(withKeys(changed, { queue }), changed);
    expect(removed.spec).toEqual(first.spec);
    expect(removed.metadata.annotations).toEqual({ 'podgate.dev/priority': 'default', 'podgate.dev/hold': 'false' });
    expect(() => review(withKeys(first, { queue, priority: 'high' }), first)).toThrow('InvalidValue');
  },
);

test("a TrainJob's keys go to its JobSet, beside the patches of others", () => {
  const { labels, annotations } = make.job(gang).metadata;
  const first = stored(make.trainJob(gang, { runtimePatches: [{ manager: 'mine' }] }));
  expect(first.spec).toMatchObject({ labels, annotations });
  expect(first.spec.runtimePatches).toEqual([
    { manager: 'mine' },
    { manager: 'podgate.dev/manager', trainingRuntimeSpec: { template: { metadata: { labels, annotations } } } },
  ]);
  expect(review(first)).toEqual({ patch: [], warnings: [] });
});

test("each step of a TrainJob's JobSet is a gang of its own", () => {
  const jobSet = make.jobSet(gang, {}, { dependsOn: [{ name: 'driver' }] });
  jobSet.metadata.ownerReferences = [{ kind: 'TrainJob', uid: 'u', controller: true }];
  const first = stored(jobSet);
  expect(carried(first, 'group-size')).toEqual(['1', '2']);
  expect(carried(first, 'group-by')[1]).toContain('replicatedjob-name');
  expect(stored(jobSet, first)).toEqual(first);
});

test('an edit that changes a pod template warns of the rollout, and applying a manifest again does not', () => {
  const first = stored(make.deployment({ queue }));
  expect(review(withKeys(first, { queue: 'b' }), first).warnings).toEqual([
    expect.stringContaining('starts a rollout'),
  ]);
  expect(review(make.deployment({ queue }), first).warnings).toEqual([]);
});

test("a CronJob's Jobs get its queue label, and its gang follows its parallelism", () => {
  const first = stored(make.cronJob(gang, { parallelism: 3 }));
  expect(first.spec.jobTemplate.metadata).toEqual({ labels: { 'podgate.dev/queue': queue } });
  expect(carried(stored(make.cronJob(gang, { parallelism: 2 }), first), 'group-size')).toEqual(['2']);
});

test('a workload that a controller made is left alone', () => {
  const workload = make.job({ queue: 'none' });
  workload.metadata.ownerReferences = [{ uid: 'u', controller: true }];
  expect(review(workload)).toEqual({});
});

test('scaling rewrites no template, and cannot leave a gang short', () => {
  const first = stored(make.statefulSet(gang));
  for (const replicas of [0, 5]) {
    expect(review(withSpec(first, { replicas }), first).patch).toEqual([]);
    expect(stored(make.statefulSet(gang, { replicas }), first).spec.template).toEqual(first.spec.template);
  }
  expect(() => review(withSpec(first, { replicas: 2 }), first)).toThrow(/GangDeadlock.*group-size: "2"/);
  const smaller = make.statefulSet({ ...gang, 'group-size': '2' }, { replicas: 2 });
  expect(carried(stored(smaller, first), 'group-size')).toEqual(['2']);
});

test('scaling a workload that was labelled before podgate came starts no rollout', () => {
  const old = make.deployment({ queue: 'gone' });
  expect(review(withSpec(old, { replicas: 9 }), old).patch).toEqual([]);
});

test('a changed key reaches the template, and a removed one leaves it', () => {
  const first = stored(make.statefulSet({ ...gang, 'max-runtime': '5h' }));
  const moved = stored(withKeys(first, { queue: 'b' }), first);
  expect(moved.spec.template.metadata).toEqual({ labels: { app: 'run', 'podgate.dev/queue': 'b' }, annotations: {} });
  expect(carried(stored(withKeys(moved, {}), moved), 'queue')).toEqual([undefined]);
});

test("a template keeps its own keys, and a warning names one that the workload's replaces", () => {
  const metadata = make.job({ queue: 'b', priority: '7' }).metadata;
  const workload = make.job({ queue }, { template: { metadata, ...make.template() } });
  expect(review(workload).warnings).toEqual([expect.stringContaining('podgate.dev/queue is "b"')]);
  expect(['queue', 'priority'].flatMap((key) => carried(stored(workload), key))).toEqual([queue, '7']);
});

test('a Job changes queue only while it has never started', () => {
  const held = stored(make.job({ queue }, { suspend: true }));
  expect(carried(stored(withKeys(held, { queue: 'b' }), held), 'queue')).toEqual(['b']);
  const started = { ...held, status: { startTime: '2025-01-01T00:00:00Z' } };
  expect(() => review(withKeys(started, { queue: 'b' }), started)).toThrow('FrozenTemplate');
});

test('templates are found in any kind, and keys can be passed in', () => {
  const workload = make.manifest('example.test/v1', 'Thing', { 'a/b': [null, { metadata: null, ...make.template() }] });
  const keys = make.job({ queue }).metadata;
  expect(carried(stored(workload, undefined, { keys }), 'queue')).toEqual([queue]);
  expect(review({ ...workload, spec: {} }, undefined, { keys }).warnings).toEqual([
    expect.stringContaining('no pod template'),
  ]);
});
