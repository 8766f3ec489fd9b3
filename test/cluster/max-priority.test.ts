import { expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import * as make from '../support/manifests.ts';
import { overrideRule, tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const PRIORITY = 'podgate.dev/priority';
const DENIED = /InvalidValue.*maxPriority of 10/;
const asking = (priority) => ({ annotations: { [PRIORITY]: String(priority) } });
const pathOf = (resource, { name: namespace }, name?) => resourcePath(resource, { namespace, name });
const jobs = (team, name?) => pathOf('batch/v1/jobs', team, name);

async function capped() {
  const team = await cluster.team({ quota: { cpu: 0 }, maxPriority: 10, paused: true });
  return {
    team,
    tenant: await tenantOf(cluster, team),
    operator: await tenantOf(cluster, team, 'operator', [overrideRule]),
  };
}

/** The sandbox's own controllers are administrators. This one has only the rights that Kubernetes gives them. */
const controllerIn = (team) =>
  tenantOf(cluster, team, 'controller', [
    { apiGroups: ['batch', 'apps'], resources: ['jobs/status', 'replicasets/status'], verbs: ['update'] },
  ]);

const podOf = (team, name, priority, { apiVersion, kind, metadata }) => {
  const pod = team.pod(name, asking(priority));
  pod.metadata.ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  return pod;
};

test('a pod may ask for more only if its sender may override the guard', async () => {
  const { team, tenant, operator } = await capped();
  await tenant.submit('modest', asking(10));
  await operator.submit('urgent', asking(11));
  expect(await refusalOf(tenant.submit('greedy', asking(11)))).toMatch(DENIED);
  expect(await refusalOf(tenant.client.mergePatch(team.path('modest'), { metadata: asking(11) }))).toMatch(DENIED);
  await tenant.client.mergePatch(team.path('urgent'), { metadata: { annotations: { 'podgate.dev/hold': 'true' } } });
  const open = await cluster.team({ namespaces: [team.name], paused: true });
  await tenant.submit('elsewhere', { ...asking(11), queue: open.name });
  const move = { metadata: { labels: { 'podgate.dev/queue': team.name } } };
  expect(await refusalOf(tenant.client.mergePatch(team.path('elsewhere'), move))).toMatch(DENIED);
});

test("an operator's Job gets its pods, also once its priority is lowered, and a tenant cannot pass for its controller", async () => {
  const { team, tenant, operator } = await capped();
  const controller = await controllerIn(team);
  const manifest = make.job({ queue: team.name, priority: '1000' });
  expect(await refusalOf(tenant.client.create(jobs(team), manifest))).toMatch(DENIED);
  const job = await operator.client.create(jobs(team), manifest);
  await controller.create(podOf(team, 'first', 1000, job));
  expect(await refusalOf(tenant.create(podOf(team, 'forged', 1000, job)))).toMatch(DENIED);
  expect(await refusalOf(tenant.client.mergePatch(jobs(team, 'run'), { metadata: asking(1001) }))).toMatch(DENIED);
  await tenant.client.mergePatch(jobs(team, 'run'), { metadata: asking(0) });
  await controller.create(podOf(team, 'second', 1000, job));
  expect(await team.gated()).toEqual(['first', 'second']);
});

test('a Job that a controller made is held to it too', async () => {
  const { team, tenant } = await capped();
  const { metadata } = await tenant.client.create(
    pathOf('batch/v1/cronjobs', team),
    make.cronJob({ queue: team.name }),
  );
  const job = make.job({ queue: team.name });
  job.metadata.ownerReferences = [
    { apiVersion: 'batch/v1', kind: 'CronJob', name: 'run', uid: metadata.uid, controller: true },
  ];
  await tenant.client.create(jobs(team), job);
  expect(await refusalOf(tenant.client.mergePatch(jobs(team, 'run'), { metadata: asking(11) }))).toMatch(DENIED);
});

test('an edit that podgate does not review is no way round it', async () => {
  const { team, tenant } = await capped();
  const [{ spec }, path] = [make.deployment({}), pathOf('apps/v1/replicasets', team)];
  spec.template.metadata.labels['podgate.dev/queue'] = team.name;
  const replicaSet = await tenant.client.create(path, { metadata: { name: 'run' }, spec });
  await tenant.client.mergePatch(`${path}/run`, { spec: { template: { metadata: asking(11) } } });
  const controller = await controllerIn(team);
  expect(await refusalOf(controller.create(podOf(team, 'made', 11, replicaSet)))).toMatch(DENIED);
});

test("nor is a Job's status", async () => {
  const { team, tenant } = await capped();
  await tenant.client.create(jobs(team), make.job({ queue: team.name }));
  const edit = tenant.client.mergePatch(`${jobs(team, 'run')}/status`, { metadata: asking(11) });
  expect(await refusalOf(edit)).toMatch(DENIED);
});

test('an owner that names no queue gives no more than the cap', async () => {
  const { team, tenant } = await capped();
  const { metadata } = await tenant.client.create(pathOf('batch/v1/cronjobs', team), make.cronJob({ priority: '99' }));
  const manifest = make.job({});
  manifest.spec.template.metadata = { labels: { 'podgate.dev/queue': team.name } };
  manifest.metadata.ownerReferences = [
    { apiVersion: 'batch/v1', kind: 'CronJob', name: 'run', uid: metadata.uid, controller: true },
  ];
  const job = await tenant.client.create(jobs(team), manifest);
  await (await controllerIn(team)).create(podOf(team, 'made', 0, job));
  await cluster.setQueue(team.name, { paused: false, quota: { cpu: 1 } });
  await until(async () => (await team.gated()).length === 0);
  expect((await team.list())[0].metadata.annotations[PRIORITY]).toBe('10');
});
