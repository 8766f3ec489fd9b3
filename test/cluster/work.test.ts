import { expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import * as make from '../support/manifests.ts';
import { statusOf } from '../support/observer.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster({ controllerManager: true });

const podgate = (team, ...args) => runPodgate(cluster.plane, [...args, '--namespace', team.name]);
const reasonOf = async (team, ...target) =>
  JSON.parse((await podgate(team, 'why', ...target, '-o', 'json')).stdout).answers[0].reason;
const jobPath = (team, name?) => resourcePath('batch/v1/jobs', { namespace: team.name, name });
const annotate = (team, name, annotations) =>
  cluster.client.mergePatch(jobPath(team, name), { metadata: { annotations } });
const untilHead = (team, matches) =>
  until(
    async () =>
      (await statusOf(cluster)).queues
        .find(({ name }) => name === team.name)
        ?.line.slice(0, 1)
        .some(matches),
    'the line',
  );

/** Creates a Job of one CPU, and gives its pod's name. */
async function submitJob(team, name, annotations = {}) {
  const metadata = { name, labels: { 'podgate.dev/queue': team.name }, annotations };
  await cluster.client.create(jobPath(team), { ...make.job({}), metadata });
  const isItsPod = (pod) => pod.metadata.ownerReferences?.[0].name === name;
  return (await until(async () => (await team.list()).find(isItsPod), `a pod of ${name}`)).metadata.name;
}

test("a Job's priority can be changed while it waits, and its pod keeps that once released", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  await team.submit('running');
  await team.untilReleased('running');
  await team.submit('older');
  const pod = await submitJob(team, 'urgent', { 'podgate.dev/priority': '-1' });
  expect(await refusalOf(annotate(team, 'urgent', { 'podgate.dev/priority': 'high' }))).toContain('[InvalidValue]');
  await annotate(team, 'urgent', { 'podgate.dev/priority': '7' });
  expect(await podgate(team, 'prioritize', 'job', 'urgent', '100')).toMatchObject({ code: 0, stderr: '' });
  expect((await podgate(team, 'prioritize', pod, '3')).stderr).toContain('Run the command on job/urgent');
  await untilHead(team, ({ priority }) => priority === 100);
  await team.finish('running');
  await team.untilReleased(pod);
  expect((await team.get(pod)).metadata.annotations['podgate.dev/priority']).toBe('100');
  expect(await team.gated()).toEqual(['older']);
  expect((await podgate(team, 'hold', 'urgent')).stderr).toContain('for its later pods only');
});

test('a held pod holds up nobody in strict order, and keeps its age', async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, backfillFor: '0s', paused: true });
  for (const name of ['first', 'second', 'third']) await team.submit(name);
  expect((await podgate(team, 'hold', 'first')).code).toBe(0);
  await cluster.setQueue(team.name, { paused: false });
  await team.untilReleased('second');
  expect(await reasonOf(team, 'first')).toBe('Held');
  expect((await podgate(team, 'hold', 'second')).stderr).toContain('No pod of "second" waits');
  await podgate(team, 'unhold', 'pod/first');
  await team.finish('second');
  await team.untilReleased('first');
  expect(await team.gated()).toEqual(['third']);
});

test('a Job that is created on hold goes once the annotation is removed', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const pod = await submitJob(team, 'later', { 'podgate.dev/hold': 'true' });
  expect([await reasonOf(team, 'later'), await reasonOf(team, 'job', 'later')]).toEqual(['Held', 'Held']);
  await annotate(team, 'later', { 'podgate.dev/hold': null });
  await team.untilReleased(pod);
});

test('release takes a workload in each spelling, and status one queue', async () => {
  const team = await cluster.team({ quota: { cpu: 0 } });
  const pod = await submitJob(team, 'train');
  for (const target of [['job/train'], ['job', 'train'], ['train']]) {
    const { stdout } = await podgate(team, 'release', ...target, '--dry-run', '-o', 'json');
    expect(JSON.parse(stdout).pods, target.join(' ')).toMatchObject([{ name: pod, result: 'WouldRelease' }]);
  }
  await untilHead(team, Boolean);
  const { stdout } = await runPodgate(cluster.plane, ['status', team.name, '-o', 'json']);
  expect(JSON.parse(stdout).queues.map(({ name }) => name)).toEqual([team.name]);
  expect((await runPodgate(cluster.plane, ['status', 'nowhere'])).stderr).toContain('no queue "nowhere"');
});

const eventsOn = async (team, kind, name) =>
  (await cluster.client.list(resourcePath('v1/events', { namespace: team.name }))).filter(
    ({ source, involvedObject }) =>
      source.component === 'podgate' && involvedObject.kind === kind && involvedObject.name === name,
  );

test('list has a row a workload in order of turn, and shows a tenant nothing of a neighbour', async () => {
  const team = await cluster.team({ namespaces: ['*'], quota: { cpu: 2 }, maxRuntime: '1h' });
  const tenant = await tenantOf(cluster, await cluster.namespace());
  const queue = team.name;
  await team.submit('secret');
  await tenant.submit('first', { queue });
  await tenant.untilReleased('first');
  await tenant.submit('half', { queue, group: 'pair', groupSize: 2 });
  await tenant.submit('old', { queue });
  await submitJob(team, 'secret-job', { 'podgate.dev/priority': '5' });
  await untilHead(team, ({ priority }) => priority === 5);
  const list = async (...args) =>
    JSON.parse((await runPodgate(cluster.plane, ['list', '--queue', queue, '-o', 'json', ...args])).stdout).items;

  const startsBy = expect.stringMatching(/^\d{4}-.*Z$/);
  const all = await until(async () => {
    const items = await list('-A');
    return items[0].startsBy && items[1].startsBy && items;
  }, 'the estimates');
  expect(all).toMatchObject([
    { kind: 'Job', name: 'secret-job', namespace: team.name, queue, waiting: 1, running: 0, place: 1, startsBy },
    { kind: 'Pod', name: 'old', namespace: tenant.name, reason: 'QuotaFull', place: 2, resources: { cpu: '1' } },
    { kind: 'Group', name: 'pair', reason: 'Incomplete' },
    { name: 'secret', waiting: 0, running: 1 },
    { name: 'first', waiting: 0, running: 1 },
  ]);
  expect(all[2]).not.toHaveProperty('place');
  expect(await list('-A', '--running', '--user', all[1].user)).toMatchObject([{ name: 'first' }]);
  expect(await list('-n', team.name, '--waiting')).toMatchObject([{ name: 'secret-job' }]);
  expect((await podgate(team, 'list', '--queue', 'nowhere')).stderr).toContain('no queue "nowhere"');

  const own = await runPodgate(cluster.plane, ['list', '-A', '-n', tenant.name]);
  expect(own.code).toBe(2);
  const { stdout } = await runPodgate(cluster.plane, ['list', '-n', tenant.name], tenant.kubeconfig);
  expect(stdout).toMatch(/^pod\/old +\S+ +sa:tenant +0\/1 +1 cpu +\w+ +QuotaFull #2 +in \w+$/m);
  expect(stdout).not.toContain('secret');
  expect(await list('-A', '--running', '--user', 'sa:tenant')).toMatchObject([{ name: 'first' }]);
  expect(await reasonOf(tenant, 'pair')).toBe('Incomplete');
});

test('a workload gets one Event when it starts to wait, and one when it is preempted', async () => {
  const team = await cluster.team({ quota: { cpu: 2 }, preemption: { lowerPriority: true } });
  const queue = team.name;
  const named = (name, workload) => ({ ...workload, metadata: { ...workload.metadata, name } });
  await cluster.client.create(jobPath(team), named('sweep', make.job({ queue, gang: 'true' }, { parallelism: 2 })));
  await until(async () => (await team.released()).length === 2, 'the sweep');
  await submitJob(team, 'urgent', { 'podgate.dev/priority': '9' });
  const web = named('web', make.deployment({ queue, priority: '-1' }, { replicas: 2 }));
  await cluster.client.create(resourcePath('apps/v1/deployments', { namespace: team.name }), web);

  await until(async () => (await eventsOn(team, 'Deployment', 'web')).length > 0, 'the Event of the wait');
  await until(async () => (await eventsOn(team, 'Job', 'sweep')).length > 0, 'the Event of the preemption');
  const message = `Evicted under the rule lowerPriority, to make room for job/urgent in queue ${team.name}.`;
  const preempted = (await eventsOn(team, 'Job', 'sweep')).filter(({ reason }) => reason === 'Preempted');
  expect(preempted).toMatchObject([{ message }]);
  expect(await eventsOn(team, 'Deployment', 'web')).toMatchObject([
    { reason: 'Waiting', message: expect.stringContaining('why deployment/web') },
  ]);
  expect(await cluster.kubectl('describe', 'deployment', 'web', '-n', team.name)).toContain('It began to wait');
  expect((await podgate(team, 'why', 'job/sweep')).stdout).toContain(message);
  await cluster.kubectl('delete', 'job', 'sweep', '-n', team.name);
  await until(async () => (await team.list()).every(({ metadata }) => !metadata.name.startsWith('sweep')), 'its end');
  expect((await podgate(team, 'why', 'sweep')).stdout).toContain(`it has no pods; last Event: Preempted: ${message}`);
});
