import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import {
  job,
  jobSet,
  mpiJob,
  onSigterm,
  replicatedJob,
  submit,
  tfJob,
  useFrameworks,
} from '../support/frameworks/index.ts';
import {
  endless,
  expectNothingCounted,
  gangIn,
  idsOf,
  preempt,
  preempting,
  uidsOf,
  untilListed,
} from '../support/runs.ts';

const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } });
useFrameworks(cluster);

const podgate = (team, ...args) => runPodgate(cluster.plane, [...args, '-n', team.name]);
const saves = { command: onSigterm(0, 1) };

describe.concurrent('an interruption costs nothing but time', () => {
  test.each([
    ['saves its state and exits 0', { pod: saves, backoffLimit: 6 }],
    ['is killed, with backoffLimit: 0', {}],
    ['restarts its containers in place', { pod: { restartPolicy: 'OnFailure' } }],
    ['is indexed', { pod: saves, completionMode: 'Indexed' }],
  ])('a preempted gang Job that %s counts nothing, and runs again whole', async (_, options) => {
    const team = await cluster.team(preempting(4));
    const run = await submit(team, job(gangIn(team), { pods: 4, ...options }));
    const first = await run.untilRunning(4);
    const end = await preempt(team, 1);
    await run.untilWaiting(4);
    expectNothingCounted(await run.status());
    expect(await run.untilEvents('Preempted')).toEqual([expect.stringMatching(/lowerPriority.*pod\/urgent/)]);
    await end();
    const second = await run.untilRunning(4, first);
    expect(idsOf(second)).toEqual(idsOf(first));
    for (const { metadata } of second) await team.finish(metadata.name);
    await run.untilCondition('Complete');
    expect(await run.status()).toMatchObject({ succeeded: 4 });
    expect((await run.get()).spec.podFailurePolicy).toBeUndefined();
  });

  test("so does one that is older than its queue's preemption", async () => {
    const team = await cluster.team({ quota: { cpu: 2 } });
    const run = await submit(team, job(gangIn(team), { pods: 2 }));
    await run.untilRunning(2);
    await cluster.setQueue(team.name, preempting(2));
    await preempt(team, 1);
    await run.untilWaiting(2);
    expectNothingCounted(await run.status());
  });

  test.each([
    ['A gang of twelve', 12, { gang: 'true' }],
    ['A Job of one pod', 1, {}],
    ['A sweep', 2, {}],
  ])('%s comes back ahead of a Job that was submitted after it', async (_, pods, keys) => {
    const team = await cluster.team(preempting(pods));
    const run = await submit(team, job({ queue: team.name, ...keys }, { pods }));
    const first = await run.untilRunning(pods);
    // A workload's age is known to the second.
    const { creationTimestamp } = (await run.get()).metadata;
    await until(() => Date.now() >= Date.parse(creationTimestamp) + 1000);
    const later = await submit(team, job(gangIn(team), { name: 'later', pods }));
    await later.untilWaiting(pods);
    const end = await preempt(team, pods);
    await run.untilWaiting(pods);
    await end();
    await run.untilRunning(pods, first);
    expect(await later.waiting()).toHaveLength(pods);
  });

  test('a JobSet with maxRestarts: 1 is preempted three times, and gets an Event for each', async () => {
    const team = await cluster.team(preempting(3));
    const run = await submit(team, jobSet(gangIn(team), { pod: saves, failurePolicy: { maxRestarts: 1 } }));
    const first = await run.untilRunning(3);
    let pods = first;
    for (const round of [1, 2, 3]) {
      const end = await preempt(team, 1, `urgent-${round}`);
      await run.untilWaiting(3);
      await end();
      pods = await run.untilRunning(3, pods);
    }
    expect(idsOf(pods)).toEqual(idsOf(first));
    expect([(await run.status()).restarts ?? 0, await run.holds('Failed')]).toEqual([0, false]);
    expect(await run.untilEvents('Preempted', 3)).toHaveLength(3);
  });

  test('a JobSet whose first Job has finished, and lost its pod, comes back', async () => {
    const team = await cluster.team(preempting(3));
    const replicatedJobs = [replicatedJob('prepare'), replicatedJob('workers', { pods: 2 })];
    const run = await submit(team, jobSet(gangIn(team), { replicatedJobs }));
    const first = await run.untilRunning(3);
    await team.finish(first[0].metadata.name);
    await until(
      async () => (await run.status()).replicatedJobsStatus?.some(({ succeeded }) => succeeded),
      'a Job to end',
    );
    await team.delete(first[0].metadata.name);
    const end = await preempt(team, 3);
    await run.untilWaiting(2);
    await end();
    await run.untilRunning(2, first);
  });

  test.each([
    ['a TFJob that would count a failure', tfJob, { restartPolicy: 'Never' }],
    ['a TFJob that would count a success', tfJob, { restartPolicy: 'OnFailure', pod: saves }],
    ['an MPIJob', mpiJob, { runPolicy: { backoffLimit: 0 }, pod: saves }],
  ])('%s is preempted, and runs again', async (_, build, options) => {
    const team = await cluster.team(preempting(3));
    const run = await submit(team, build(gangIn(team), options));
    const first = await run.untilRunning(3);
    const end = await preempt(team, 1);
    await run.untilWaiting(3);
    await end();
    expect(idsOf(await run.untilRunning(3, first))).toEqual(idsOf(first));
    expect([await run.holds('Failed'), await run.holds('Succeeded')]).toEqual([false, false]);
    expect(await run.untilEvents('Preempted')).toHaveLength(1);
    expect(Object.keys((await run.get()).metadata.annotations).join()).not.toContain('interruption');
  });

  test.each([
    ['a Job', (keys, pod) => job(keys, { pods: 3, pod })],
    ['a TFJob', (keys, pod) => tfJob(keys, { pod })],
  ])('podgate evict interrupts %s in the same way', async (_, build) => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const run = await submit(team, build(gangIn(team), saves));
    const first = await run.untilRunning(3);
    await team.submit('smaller', endless(1));
    expect(await podgate(team, 'evict', '--queue', team.name)).toMatchObject({ code: 0, stderr: '' });
    await run.untilRunning(3, first);
    const { succeeded, failed, conditions = [] } = await run.status();
    expect([succeeded, failed, conditions.filter(({ type }) => /Complete|Succeeded|Failed/.test(type))]).toEqual([
      undefined,
      undefined,
      [],
    ]);
    expect(await run.untilEvents('Evicted')).toEqual([expect.stringContaining('podgate evict')]);
  });

  test('a victim whose run limit passes while it saves its state is not failed for that', async () => {
    const team = await cluster.team(preempting(2));
    const run = await submit(
      team,
      job(gangIn(team, { 'max-runtime': '15s' }), { pods: 2, pod: { command: onSigterm(0, 16) } }),
    );
    await run.untilRunning(2);
    await preempt(team, 1);
    await run.untilWaiting(2);
    expectNothingCounted(await run.status());
  });

  test('a gang that is past its first wave comes back whole', async () => {
    const team = await cluster.team(preempting(2));
    const run = await submit(team, job(gangIn(team), { pods: 2, completions: 4 }));
    const first = await run.untilRunning(2);
    for (const { metadata } of first) await team.finish(metadata.name);
    const second = await run.untilRunning(2, first);
    const end = await preempt(team, 1);
    await until(async () => (await run.waiting()).length === 2, 'two new pods');
    await team.submit('witness', endless(1));
    await team.untilReleased('witness');
    expect(await run.waiting()).toHaveLength(2);
    await Promise.all([end(), team.delete('witness')]);
    await run.untilRunning(2, second);
  });

  test('a Job with no completions is left to finish once a pod has succeeded, since it would make no more', async () => {
    const team = await cluster.team(preempting(2));
    const run = await submit(team, job({ queue: team.name }, { pods: 2, completions: undefined }));
    const [done, last] = await run.untilRunning(2);
    await team.finish(done.metadata.name);
    await until(async () => (await run.status()).succeeded === 1, 'the Job to count it');
    expect(await podgate(team, 'evict', '--queue', team.name)).toMatchObject({
      code: 3,
      stdout: expect.stringContaining('Failed'),
    });
    await team.submit('urgent', endless(2, { priority: 100 }));
    await untilListed(cluster, team, 'urgent', ({ reason }) => reason === 'QuotaFull');
    expect(uidsOf(await run.running())).toEqual(uidsOf([last]));
    await team.finish(last.metadata.name);
    await team.untilReleased('urgent');
  });

  test("a copied pod loses an interruption's annotations, and a removed priority gives way to the class's", async () => {
    const team = await cluster.team({ quota: { cpu: 0 } });
    const annotations = { 'interruption.podgate.dev/cause': 'operator', 'interruption.podgate.dev/untracked': 'true' };
    expect(Object.keys((await team.submit('copy', { annotations })).metadata.annotations).join()).not.toContain(
      'interr',
    );
    await cluster.client.create(resourcePath('scheduling.k8s.io/v1/priorityclasses'), {
      metadata: { name: 'high' },
      value: 1000,
    });
    const run = await submit(team, job({ queue: team.name, priority: '5' }, { pod: { priorityClassName: 'high' } }));
    await untilListed(cluster, team, 'run', ({ priority }) => priority === 5);
    await run.edit({ metadata: { annotations: { 'podgate.dev/priority': null } } });
    await untilListed(cluster, team, 'run', ({ priority }) => priority === 1000);
  });

  test('a workload stays in the list while it has no pod', async () => {
    const team = await cluster.team(preempting(2));
    const run = await submit(team, job(gangIn(team), { pods: 2 }));
    await run.untilRunning(2);
    const { since } = await untilListed(cluster, team, 'run');
    // Its new pods are refused, as if its controller were slow.
    const quotas = resourcePath('v1/resourcequotas', { namespace: team.name });
    const scopeSelector = { matchExpressions: [{ scopeName: 'NotTerminating', operator: 'Exists' }] };
    await cluster.client.create(quotas, { metadata: { name: 'none' }, spec: { hard: { pods: '0' }, scopeSelector } });
    await until(async () => (await cluster.client.get(`${quotas}/none`)).status?.used, 'the ResourceQuota');
    await team.submit('urgent', { priority: 100, spec: { activeDeadlineSeconds: 3600 } });
    await run.untilNoPods();
    expect(await untilListed(cluster, team, 'run', ({ reason }) => reason === 'NoPods')).toMatchObject({
      kind: 'Job',
      queue: team.name,
      since: expect.stringContaining(since.slice(0, 17)),
    });
    expect((await podgate(team, 'why', 'job/run')).stdout).toContain('no pod');
  });

  test('a disruption budget keeps a gang from being touched at all', async () => {
    const team = await cluster.team(preempting(2));
    const run = await submit(team, job(gangIn(team), { pods: 2 }));
    const pods = await run.untilRunning(2);
    const budgets = resourcePath('policy/v1/poddisruptionbudgets', { namespace: team.name });
    await cluster.client.create(budgets, { metadata: { name: 'one' }, spec: { minAvailable: 1, selector: {} } });
    await until(async () => (await cluster.client.get(`${budgets}/one`)).status.disruptionsAllowed === 1, 'the budget');
    expect((await podgate(team, 'evict', '--queue', team.name)).code).not.toBe(0);
    const after = await run.running();
    expect(uidsOf(after)).toEqual(uidsOf(pods));
    expect(after.map(({ metadata }) => metadata.finalizers)).toEqual(pods.map(({ metadata }) => metadata.finalizers));
  });

  test('a Job that asks to be requeued at its run limit counts nothing, and takes turns with none younger', async () => {
    const team = await cluster.team({ quota: { cpu: 2 } });
    const keys = gangIn(team, { 'max-runtime': '8s', 'at-limit': 'requeue' });
    const run = await submit(team, job(keys, { pods: 2, pod: { command: onSigterm(0, 3) } }));
    const first = await run.untilRunning(2);
    await team.submit('later', endless(1));
    await run.untilRunning(2, first);
    expectNothingCounted(await run.status());
    expect(await run.untilEvents('RunLimitReached')).toContainEqual(expect.stringContaining('requeue'));
    await run.delete();
    await team.untilReleased('later');
  });
});

test('none of that is a warning in the log', () => {
  expect(cluster.problems()).toEqual([]);
});
