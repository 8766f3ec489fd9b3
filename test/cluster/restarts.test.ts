import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import {
  defineKind,
  job,
  jobSet,
  leaderWorkerSet,
  mpiJob,
  podTemplate,
  pyTorchJob,
  replicatedJob,
  submit,
  useFrameworks,
} from '../support/frameworks/index.ts';
import * as make from '../support/manifests.ts';
import { statusOf, useObserver } from '../support/observer.ts';
import { endless, gangIn, idsOf, uidsOf, untilListed } from '../support/runs.ts';

const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } });
useFrameworks(cluster);
const observer = useObserver(cluster);

const podgate = (team, ...args) => runPodgate(cluster.plane, [...args, '-n', team.name]);
const revised = { metadata: { annotations: { revision: 'next' } } };
const priorityOf = async (team, name) => (await untilListed(cluster, team, name)).priority;

describe.concurrent('a restart keeps its room', () => {
  test.each([
    ['JobSet', (keys) => jobSet(keys, { failurePolicy: { maxRestarts: 9 } }), (pod) => cluster.kubelet.failPod(pod)],
    ['LeaderWorkerSet', leaderWorkerSet, (pod) => cluster.kubelet.failPod(pod)],
  ])('a %s makes all its pods again, and urgent work does not get their quota meanwhile', async (_, build, fail) => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const run = await submit(team, build(gangIn(team)));
    const first = await run.untilRunning(3);
    await team.submit('other', endless(1, { priority: 100 }));
    let pods = first;
    for (const member of [0, 2]) {
      await fail(pods[member]);
      pods = await run.untilRunning(3, pods);
    }
    expect([await team.isGated('other'), idsOf(pods)]).toEqual([true, idsOf(first)]);
    await run.delete();
    await team.untilReleased('other');
  });

  test.each([
    ['is suspended', (run) => run.edit({ spec: { suspend: true } })],
    ['fails', async (run) => cluster.kubelet.failPod((await run.running())[0])],
  ])('a JobSet that %s keeps nothing', async (_, end) => {
    await cluster.setSettings({ replacementGrace: '1h' });
    const team = await cluster.team({ quota: { cpu: 3 } });
    const run = await submit(team, jobSet(gangIn(team)));
    await run.untilRunning(3);
    await team.submit('other', endless(3));
    await end(run);
    await team.untilReleased('other');
  });

  test("a StatefulSet rolls at full quota and keeps both replicas', until it is scaled down", async () => {
    const team = await cluster.team({ quota: { cpu: 2 } });
    const path = resourcePath('apps/v1/statefulsets', { namespace: team.name });
    const template = { metadata: { labels: { app: 'run' } }, ...podTemplate() };
    await cluster.client.create(path, make.statefulSet({ queue: team.name }, { replicas: 2, template }));
    const status = async () => (await cluster.client.get(`${path}/run`)).status;
    await until(async () => (await status()).readyReplicas === 2, 'both replicas');
    const { updateRevision: before } = await status();
    await team.submit('other', endless(1, { priority: 100 }));
    await cluster.client.mergePatch(`${path}/run`, { spec: { template: revised } });
    await until(async () => {
      const { currentRevision, readyReplicas } = await status();
      return currentRevision !== before && readyReplicas === 2;
    }, 'the rollout');
    expect(await team.gated()).toEqual(['other']);
    await cluster.client.mergePatch(`${path}/run`, { spec: { replicas: 1 } });
    await team.untilReleased('other');
  });

  test("a LeaderWorkerSet's group that grows from 2 to 4 at full quota runs whole or not at all", async () => {
    const team = await cluster.team({ quota: { cpu: 2 } });
    const run = await submit(team, leaderWorkerSet(gangIn(team), { size: 2 }));
    const first = await run.untilRunning(2);
    await run.edit({ spec: { leaderWorkerTemplate: { size: 4 } } });
    await run.untilWaiting(4);
    await team.submit('other', endless(2));
    await team.untilReleased('other');
    expect(await run.waiting()).toHaveLength(4);
    await cluster.setQueue(team.name, { quota: { cpu: 6 } });
    await run.untilRunning(4, first);
  });

  test('with maxSurge it shows RolloutBlocked, also under its short name', async () => {
    const team = await cluster.team({ quota: { cpu: 4 } });
    const rolloutStrategy = { type: 'RollingUpdate', rollingUpdateConfiguration: { maxSurge: 1, maxUnavailable: 0 } };
    const run = await submit(team, leaderWorkerSet(gangIn(team), { size: 2, rolloutStrategy }));
    const first = await run.untilRunning(2);
    await run.edit({ spec: { leaderWorkerTemplate: { size: 4 } } });
    await untilListed(cluster, team, 'run', ({ reason, waiting }) => reason === 'RolloutBlocked' && waiting === 4);
    expect(uidsOf(await run.running())).toEqual(uidsOf(first));
    expect((await podgate(team, 'why', 'lws/run')).stdout).toContain('RolloutBlocked');
  });

  test.each([2, 3])('with rolloutSurge as well it rolls at full quota, to groups of %i', async (size) => {
    const team = await cluster.team({ quota: { cpu: size }, rolloutSurge: { cpu: size } });
    const rolloutStrategy = { type: 'RollingUpdate', rollingUpdateConfiguration: { maxSurge: 1, maxUnavailable: 0 } };
    const run = await submit(team, leaderWorkerSet(gangIn(team), { size: 2, rolloutStrategy }));
    const first = await run.untilRunning(2);
    await run.edit({
      spec: { leaderWorkerTemplate: { size, workerTemplate: { metadata: { labels: { edition: 'second' } } } } },
    });
    await run.untilRunning(size, first);
  });
});

describe.concurrent('staged workloads', () => {
  test('four LeaderReady groups of four meet a quota of four, and run one after another', async () => {
    const team = await cluster.team({ quota: { cpu: 4 } });
    const names = ['a', 'b', 'c', 'd'];
    const staged = (name) => leaderWorkerSet(gangIn(team), { name, size: 4, startupPolicy: 'LeaderReady' });
    const runs = [];
    for (const name of names) {
      runs.push(await submit(team, staged(name)));
      await until(async () => (await runs.at(-1).pods()).length > 0, 'its leader');
    }
    for (const [index, run] of runs.entries()) {
      await run.untilRunning(4);
      expect(await team.gated()).toEqual(names.slice(index + 1).map((name) => `${name}-0`));
      await run.delete();
    }
  });

  test("each step of a JobSet is a gang, and an MPIJob's workers reserve for its late launcher", async () => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const dependsOn = [{ name: 'prepare', status: 'Complete' }];
    const replicatedJobs = [replicatedJob('prepare'), replicatedJob('workers', { pods: 3, dependsOn })];
    const steps = await submit(team, jobSet(gangIn(team), { replicatedJobs }));
    const [prepare] = await steps.untilRunning(1);
    await team.finish(prepare.metadata.name);
    await steps.untilRunning(3, [prepare]);
    const mpi = await submit(
      team,
      mpiJob(gangIn(team), { name: 'mpi', launcherCreationPolicy: 'WaitForWorkersReady' }),
    );
    await mpi.untilWaiting(2);
    await team.submit('other', endless(1));
    await cluster.setQueue(team.name, { quota: { cpu: 6 } });
    await mpi.untilRunning(3);
    expect(await team.gated()).toEqual(['other']);
  });
});

describe.concurrent('a run limit ends a run', () => {
  test.each([
    ['a Job of one pod', (keys) => job({ ...keys, gang: 'false' }, { backoffLimit: 6 })],
    ['a gang Job', (keys) => job(keys, { pods: 3, backoffLimit: 100 })],
    ['an MPIJob', mpiJob],
    ['a PyTorchJob', (keys) => pyTorchJob(keys, { restartPolicy: 'OnFailure' })],
    ['a JobSet that restarts without limit', (keys) => jobSet(keys, { failurePolicy: { maxRestarts: 1000 } })],
  ])('%s fails once, says why, and frees its quota', async (_, build) => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const run = await submit(team, build(gangIn(team, { 'max-runtime': '5s' })));
    await until(async () => (await team.released()).length > 0, 'its release');
    await team.submit('next', endless(3));
    expect(await run.untilCondition('Failed')).toMatchObject({
      reason: 'RunLimitReached',
      message: expect.stringContaining('run limit of 5s'),
    });
    await team.untilReleased('next');
    await until(async () => (await run.waiting()).length + (await run.running()).length === 0, 'its last pod to end');
    expect(await run.untilEvents('RunLimitReached')).toHaveLength(1);
  });

  test('list and why show the time that is left', async () => {
    const team = await cluster.team();
    await (await submit(team, job({ queue: team.name, 'max-runtime': '2h' }))).untilRunning(1);
    expect((await podgate(team, 'list')).stdout).toMatch(/LEFT\n.*job\/run.*1h59m/);
    expect((await podgate(team, 'why', 'job/run')).stdout).toMatch(/Left.*1h59m/);
  });
});

describe('priority and hold live on the workload', () => {
  test('a JobSet is created on hold, and both can be changed with no restart, and outlast one', async () => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const run = await submit(team, jobSet(gangIn(team, { hold: 'true' }), { failurePolicy: { maxRestarts: 1 } }));
    const [held, { spec }] = [await run.untilWaiting(3), await run.get()];
    expect(await observer.waiting(team)).toHaveLength(3);
    expect((await podgate(team, 'prioritize', 'jobset/run', '7')).code).toBe(0);
    expect(await priorityOf(team, 'run')).toBe(7);
    expect((await podgate(team, 'unhold', 'jobset/run')).code).toBe(0);
    const first = await run.untilRunning(3);
    expect([uidsOf(first), (await run.get()).spec]).toEqual([uidsOf(held), spec]);
    await cluster.kubelet.failPod(first[0]);
    await run.untilRunning(3, first);
    expect(await priorityOf(team, 'run')).toBe(7);
  });

  test('a running SparkApplication gets a new priority, and its spec stays as it is', async () => {
    await defineKind(cluster.client, make.sparkApplication({}));
    const team = await cluster.team({ quota: { cpu: 1 } });
    const path = resourcePath('sparkoperator.k8s.io/v1beta2/sparkapplications', { namespace: team.name });
    const { spec } = await cluster.client.create(path, make.sparkApplication({ queue: team.name }));
    const labels = { 'sparkoperator.k8s.io/app-name': 'run' };
    await team.submit('driver', { labels });
    await team.untilReleased('driver');
    await team.submit('other');
    await team.submit('executor', { labels });
    expect((await podgate(team, 'prioritize', 'sparkapp/run', '7')).code).toBe(0);
    expect((await cluster.client.get(`${path}/run`)).spec).toEqual(spec);
    await until(async () => (await statusOf(cluster)).queues.some(({ line }) => line?.[0]?.priority === 7), 'the line');
    expect(await priorityOf(team, 'run')).toBe(7);
    await cluster.setQueue(team.name, { quota: { cpu: 2 } });
    await team.untilReleased('executor');
    expect(await team.gated()).toEqual(['other']);
  });

  test("a workload's keys apply in a namespace with a default queue, though it has no label", async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await cluster.kubectl('label', 'namespace', team.name, `podgate.dev/default-queue=${team.name}`);
    const probe = () => cluster.client.create(team.path(), team.pod('probe', { queue: undefined }), { dryRun: 'All' });
    await until(async () => isGated(await probe()), 'the default queue');
    const run = await submit(team, job({ gang: 'true', 'max-runtime': '1h', priority: '5' }, { pods: 2 }));
    await run.untilWaiting(2);
    expect([await observer.waiting(team), await priorityOf(team, 'run')]).toEqual([
      [expect.anything(), expect.anything()],
      5,
    ]);
    await cluster.setQueue(team.name, { quota: { cpu: 2 } });
    expect((await run.untilRunning(2)).map(({ spec }) => spec.activeDeadlineSeconds)).toEqual([3600, 3600]);
  });
});

test('none of that is a warning in the log', () => {
  expect(cluster.problems()).toEqual([]);
});
