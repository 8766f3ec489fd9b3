import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { defineKind, plural } from '../support/frameworks/kinds.ts';
import * as make from '../support/manifests.ts';
import { accessOf, post } from '../support/observer.ts';

// No framework's controller runs in this file. Each test makes pods from the stored templates, with the owners and labels
// that the controller would give them.

const thing = (keys) => make.manifest('example.test/v1', 'Thing', { pods: make.template() }, keys);
const CUSTOM = [make.jobSet, make.leaderWorkerSet, make.rayCluster, make.rayJob, make.rayService, make.pyTorchJob];
CUSTOM.push(make.mpiJob, make.trainJob, make.sparkApplication, make.appWrapper, thing);

const pathOf = (team, workload, name?) =>
  resourcePath(`${workload.apiVersion}/${plural(workload)}`, { namespace: team.name, name });
const create = (team, workload) => team.client.create(pathOf(team, workload), workload);
const read = (team, workload) => team.client.get(pathOf(team, workload, 'run'));
const edit = (team, workload, patch) => team.client.mergePatch(pathOf(team, workload, 'run'), patch);
const gangIn = (team) => ({ queue: team.name, gang: 'true' });
const owner = (apiVersion, kind, uid = randomUUID()) => ({ apiVersion, kind, name: 'owner', uid, controller: true });

function podFrom(team, name, { metadata, spec }, controller, labels = {}) {
  return team.create({
    metadata: { ...metadata, name, labels: { ...metadata.labels, ...labels }, ownerReferences: [controller] },
    spec,
  });
}

/** Each member is `[template, owner, labels]`. None may start until the last exists, and then all do. */
async function expectGang(team, members, prefix = 'member') {
  const names = members.map((_, index) => `${prefix}-${index}`);
  for (const [index, member] of members.slice(0, -1).entries()) await podFrom(team, names[index], ...member);
  // A later pod's release shows that podgate has considered the earlier ones.
  await team.submit(`${prefix}-witness`, { requests: {} });
  await team.untilReleased(`${prefix}-witness`);
  expect(await team.gated()).toEqual(names.slice(0, -1));
  await podFrom(team, names.at(-1), ...members.at(-1));
  await team.untilReleased(...names);
}

const rayMembers = ({ headGroupSpec, workerGroupSpecs: [workers] }, cluster) =>
  [headGroupSpec, workers, workers].map(({ template }) => [template, cluster, { 'ray.io/cluster': 'run' }]);

describe('with CRDs installed after podgate', () => {
  const cluster = useCluster({
    values: { kueueLabels: true, extraWorkloads: [{ group: 'example.test', resource: 'things' }] },
  });
  cluster.setUp(() => Promise.all(CUSTOM.map((build) => defineKind(cluster.client, build({})))));

  test("a JobSet's pods start together, though several Jobs own them", async () => {
    const team = await cluster.team();
    const { metadata, spec } = await create(team, make.jobSet(gangIn(team)));
    const [driver, workers] = spec.replicatedJobs.map(({ template }) => [
      template.spec.template,
      owner('batch/v1', 'Job'),
      { 'jobset.sigs.k8s.io/jobset-uid': metadata.uid },
    ]);
    await expectGang(team, [driver, workers, workers]);
  });

  test('each group of a LeaderWorkerSet is a gang of its own', async () => {
    const team = await cluster.team();
    const { leaderWorkerTemplate } = (await create(team, make.leaderWorkerSet(gangIn(team)))).spec;
    const leaders = owner('apps/v1', 'StatefulSet');
    for (const key of ['first', 'second']) {
      const labels = { 'leaderworkerset.sigs.k8s.io/group-key': key };
      const worker = [leaderWorkerTemplate.workerTemplate, owner('apps/v1', 'StatefulSet'), labels];
      await expectGang(team, [[leaderWorkerTemplate.leaderTemplate, leaders, labels], worker, worker], key);
    }
  });

  test("a RayCluster's head waits for its workers", async () => {
    const team = await cluster.team();
    const { metadata, spec } = await create(team, make.rayCluster(gangIn(team)));
    await expectGang(team, rayMembers(spec, owner('ray.io/v1', 'RayCluster', metadata.uid)));
  });

  test("a RayJob's cluster starts without its submitter, which is queued later", async () => {
    const team = await cluster.team();
    const rayJob = await create(team, make.rayJob(gangIn(team)));
    const derived = { ...make.rayCluster(gangIn(team)), spec: rayJob.spec.rayClusterSpec };
    derived.metadata.ownerReferences = [owner('ray.io/v1', 'RayJob', rayJob.metadata.uid)];
    const { metadata, spec } = await create(team, derived);
    await expectGang(team, rayMembers(spec, owner('ray.io/v1', 'RayCluster', metadata.uid)));
    const submitter = await podFrom(team, 'submitter', rayJob.spec.submitterPodTemplate, owner('batch/v1', 'Job'));
    expect(submitter.spec.schedulingGates).toHaveLength(1);
    await team.untilReleased('submitter');
  });

  test("a PyTorchJob's master waits for its workers", async () => {
    const team = await cluster.team();
    const { metadata, spec } = await create(team, make.pyTorchJob(gangIn(team)));
    const { Master, Worker } = spec.pytorchReplicaSpecs;
    const job = owner('kubeflow.org/v1', 'PyTorchJob', metadata.uid);
    await expectGang(
      team,
      [Master, Worker, Worker].map(({ template }) => [template, job]),
    );
  });

  test.each([{ gang: 'true' }, { 'group-size': '3' }])(
    "an MPIJob's launcher and workers are one group, with %j",
    async (keys) => {
      const team = await cluster.team();
      const { metadata, spec } = await create(team, make.mpiJob({ queue: team.name, ...keys }));
      const { Launcher, Worker } = spec.mpiReplicaSpecs;
      const [mpiJob, labels] = [
        owner('kubeflow.org/v2beta1', 'MPIJob', metadata.uid),
        { 'training.kubeflow.org/job-name': 'run' },
      ];
      const worker = [Worker.template, mpiJob, labels];
      await expectGang(team, [[Launcher.template, owner('batch/v1', 'Job'), labels], worker, worker]);
    },
  );

  test("a RayService's cluster starts together", async () => {
    const team = await cluster.team();
    const { spec } = await create(team, make.rayService(gangIn(team)));
    await expectGang(team, rayMembers(spec.rayClusterConfig, owner('ray.io/v1', 'RayCluster')));
  });

  test("a TrainJob that was written for Kueue is resumed, and its JobSet's pods start together", async () => {
    const team = await cluster.team();
    const trainJob = make.trainJob({ gang: 'true' }, { suspend: true });
    trainJob.metadata.labels = { 'kueue.x-k8s.io/queue-name': team.name };
    const { spec } = await create(team, trainJob);
    expect(spec.suspend).toBe(false);
    const derived = make.jobSet({});
    const ownerReferences = [owner('trainer.kubeflow.org/v1alpha1', 'TrainJob')];
    Object.assign(derived.metadata, spec.runtimePatches[0].trainingRuntimeSpec.template.metadata, { ownerReferences });
    const [driver, workers] = (await create(team, derived)).spec.replicatedJobs.map(({ template }) => [
      template.spec.template,
      owner('batch/v1', 'Job'),
      { 'jobset.sigs.k8s.io/jobset-uid': 'uid' },
    ]);
    await expectGang(team, [driver, workers, workers]);
    expect(await refusalOf(podFrom(team, 'old', driver[0], driver[1]))).toContain('A JobSet older than 0.9');
  });

  test("an AppWrapper's Job and pod start together", async () => {
    const team = await cluster.team();
    const [job, pod] = (await create(team, make.appWrapper(gangIn(team)))).spec.components.map(
      ({ template }) => template,
    );
    const labels = { 'workload.codeflare.dev/appwrapper': 'run' };
    const ofJob = [job.spec.template, owner('batch/v1', 'Job'), labels];
    await expectGang(team, [[pod, owner('workload.codeflare.dev/v1beta2', 'AppWrapper'), labels], ofJob, ofJob]);
  });

  test("a SparkApplication's driver keeps room for its executors", async () => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const { spec } = await create(team, make.sparkApplication(gangIn(team)));
    const start = (name, { labels, annotations }) =>
      podFrom(team, name, { metadata: { labels, annotations }, ...make.template() }, owner('v1', 'Pod'), {
        'spark-app-selector': 'run',
      });
    await start('driver', spec.driver);
    await team.untilReleased('driver');
    await team.submit('other');
    for (const name of ['first', 'second']) await start(name, spec.executor);
    await team.untilReleased('first', 'second');
    expect(await team.gated()).toEqual(['other']);
  });

  test('a kind from extraWorkloads is queued', async () => {
    const team = await cluster.team();
    const { spec } = await create(team, thing({ queue: team.name }));
    expect(spec.pods.metadata.labels).toEqual({ 'podgate.dev/queue': team.name });
  });

  test('a suspended Job that names its Kueue queue in an annotation is queued', async () => {
    const team = await cluster.team();
    const job = make.job({}, { suspend: true });
    job.metadata.annotations = { 'kueue.x-k8s.io/queue-name': team.name };
    const { spec } = await create(team, job);
    expect(spec).toMatchObject({
      suspend: false,
      template: { metadata: { labels: { 'podgate.dev/queue': team.name } } },
    });
  });

  test('adopt --resume queues what Kueue left suspended', async () => {
    const team = await cluster.team();
    // Without the webhook, as before podgate came.
    const path = resourcePath('admissionregistration.k8s.io/v1/mutatingwebhookconfigurations', { name: 'podgate' });
    const { webhooks } = await cluster.client.get(path);
    await cluster.client.mergePatch(path, { webhooks: webhooks.filter(({ name }) => !name.includes('kueue-')) });
    const left = [
      make.job({}, { suspend: true }),
      make.mpiJob({}, { runPolicy: { suspend: true } }),
      make.manifest('example.test/v1', 'Thing', { suspend: true }),
    ];
    for (const workload of left) workload.metadata.labels = { 'kueue.x-k8s.io/queue-name': team.name };
    const wouldResume = async () =>
      !(
        await team.client.create(
          pathOf(team, left[0]),
          { ...left[0], metadata: { ...left[0].metadata, name: 'trial' } },
          { dryRun: 'All' },
        )
      ).spec.suspend;
    await until(async () => !(await wouldResume()), 'the webhook to go');
    for (const workload of left) await create(team, workload);
    await cluster.client.mergePatch(path, { webhooks });
    await until(wouldResume, 'the webhook to come back');

    const { code, stdout } = await runPodgate(cluster.plane, ['adopt', '--resume', '-n', team.name, '-o', 'json']);
    const results = JSON.parse(stdout).workloads.map(({ name, result }) => `${name} ${result}`);
    expect([code, ...results]).toEqual([3, 'jobs/run Resumed', 'mpijobs/run Resumed', 'things/run Failed']);
    const queued = { metadata: { labels: { 'podgate.dev/queue': team.name } } };
    expect((await read(team, left[0])).spec).toMatchObject({ suspend: false, template: queued });
  });

  test('kubectl scale cannot leave a gang short', async () => {
    const team = await cluster.team();
    await create(team, make.statefulSet(gangIn(team)));
    const scale = (replicas) => cluster.kubectl('scale', '-n', team.name, 'statefulset/run', `--replicas=${replicas}`);
    await expect(scale(2)).rejects.toThrow(/GangDeadlock.*only 2/);
    for (const replicas of [5, 3, 0]) await scale(replicas);
    await expect(scale(1)).rejects.toThrow(/GangDeadlock.*only 1/);
  });

  test('the submitter of a Job hears once of what is known, also in a default queue', async () => {
    const team = await cluster.team({ quota: { cpu: 2 }, preemption: { lowerPriority: true } });
    const { server, ca, authorization } = accessOf(cluster.plane.kubeconfig);
    const submit = (job) =>
      post(`${server}${pathOf(team, job)}?dryRun=All`, JSON.stringify(job), { ca, headers: { authorization } });
    const { headers } = await submit(make.job(gangIn(team), { parallelism: 3, activeDeadlineSeconds: 60 }));
    expect(headers.warning).toEqual([expect.stringContaining('NeverFits')]);
    const large = {
      spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'x', resources: { requests: { cpu: 3 } } }] },
    };
    const isWarned = async () => 'warning' in (await submit(make.job({}, { template: large }))).headers;
    expect(await isWarned()).toBe(false);
    await cluster.kubectl('label', 'namespace', team.name, `podgate.dev/default-queue=${team.name}`);
    await until(isWarned, 'the default queue to apply');
  });

  test.each([
    ['apply', [make.job, make.cronJob, make.statefulSet, make.jobSet, make.rayCluster]],
    ['apply --server-side', [make.job, make.cronJob, make.statefulSet, make.jobSet, make.rayCluster]],
    // Even without podgate, a Job cannot be replaced by a manifest that lacks its generated selector.
    ['replace', [make.cronJob, make.statefulSet, make.jobSet, make.rayCluster]],
  ])('kubectl %s of the same manifests changes no spec', async (command, builds) => {
    const team = await cluster.team();
    const items = builds.map((build) => build(gangIn(team)));
    const folder = await mkdtemp(join(tmpdir(), 'podgate-manifests-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const file = join(folder, 'list.json');
    await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    const run = async (words) => {
      await cluster.kubectl(...words.split(' '), '-n', team.name, '-f', file);
      return Promise.all(items.map(async (item) => (await read(team, item)).spec));
    };
    const first = await run(command === 'replace' ? 'create' : command);
    for (const spec of first) expect(JSON.stringify(spec)).toContain('podgate.dev/group-size');
    expect(await run(command)).toEqual(first);
  });

  test('what would deadlock is denied, at creation and later', async () => {
    const team = await cluster.team();
    const staged = make.statefulSet(gangIn(team), { podManagementPolicy: 'OrderedReady' });
    expect(await refusalOf(create(team, staged))).toContain('[GangDeadlock]');
    const job = await create(team, make.job(gangIn(team), { parallelism: 3 }));
    expect(await refusalOf(edit(team, job, { spec: { parallelism: 2 } }))).toContain('[GangDeadlock]');
  });

  test('while podgate is down, workloads scale and go away, but their templates and keys do not change', async () => {
    cluster.renewAfterwards();
    const team = await cluster.team();
    const keys = { queue: team.name };
    const [deployment, job, ray, pyTorch] = await Promise.all(
      [make.deployment, make.job, make.rayCluster, make.pyTorchJob].map((build) => create(team, build(keys))),
    );
    await cluster.podgate.stop();

    await edit(team, deployment, { spec: { replicas: 4 } });
    await edit(team, job, { metadata: { finalizers: ['example.test/hold'] }, spec: { parallelism: 2, suspend: true } });
    await edit(team, ray, { spec: { workerGroupSpecs: [{ ...ray.spec.workerGroupSpecs[0], replicas: 5 }] } });
    await edit(team, pyTorch, { spec: { pytorchReplicaSpecs: { Worker: { replicas: 5 } } }, status: { seen: true } });
    await team.client.delete(pathOf(team, job, 'run'), { propagationPolicy: 'Background' });
    await edit(team, job, { metadata: { finalizers: null } });
    expect(await team.client.find(pathOf(team, job, 'run'))).toBeUndefined();
    const derived = make.job(keys);
    derived.metadata.ownerReferences = [owner('batch/v1', 'CronJob')];
    await create(team, derived);

    const moved = { metadata: { labels: { 'podgate.dev/queue': 'other' } } };
    for (const [workload, patch] of [
      [deployment, moved],
      [deployment, { spec: { template: moved } }],
      [ray, { spec: make.rayCluster({}).spec }],
      [pyTorch, { spec: { pytorchReplicaSpecs: { Worker: { template: moved } } } }],
    ]) {
      expect(await refusalOf(edit(team, workload, patch))).toContain('failed calling webhook "workloads.podgate.dev"');
    }
  });
});

describe('without matchConditions', () => {
  const cluster = useCluster({ version: '1.25.3' });

  test('keys reach templates, and updates go through while podgate is down', async () => {
    const team = await cluster.team();
    const deployment = await create(team, make.deployment({ queue: team.name }));
    expect(deployment.spec.template.metadata.labels['podgate.dev/queue']).toBe(team.name);
    const { spec } = await edit(team, deployment, { metadata: { annotations: { 'podgate.dev/max-runtime': '3h' } } });
    expect(spec.template.metadata.annotations).toEqual({ 'podgate.dev/max-runtime': '3h' });
    await cluster.podgate.stop();
    expect((await edit(team, deployment, { spec: { replicas: 4 } })).spec.replicas).toBe(4);
    expect(await refusalOf(create(team, make.job({ queue: team.name })))).toContain('failed calling webhook');
  });
});
