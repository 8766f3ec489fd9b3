import { expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import * as make from '../support/manifests.ts';
import { overrideRule, tenantOf } from '../support/tenant.ts';

const cluster = useCluster({ controllerManager: true });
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
  const job = make.job({ queue: team.name, priority: '1000' }, { completions: 2, parallelism: 1 });
  expect(await refusalOf(tenant.client.create(jobs(team), job))).toMatch(DENIED);
  const { metadata } = await operator.client.create(jobs(team), job);
  await until(async () => (await team.gated()).length === 1, "the Job's pod");
  const forged = team.pod('forged', asking(1000));
  forged.metadata.ownerReferences = [
    { apiVersion: 'batch/v1', kind: 'Job', name: 'run', uid: metadata.uid, controller: true },
  ];
  expect(await refusalOf(tenant.create(forged))).toMatch(DENIED);
  expect(await refusalOf(tenant.client.mergePatch(jobs(team, 'run'), { metadata: asking(1001) }))).toMatch(DENIED);
  await tenant.client.mergePatch(jobs(team, 'run'), { metadata: asking(0), spec: { parallelism: 2 } });
  await until(async () => (await team.gated()).length === 2, 'a second pod');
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

test('a template is no way round it', async () => {
  const { team, tenant } = await capped();
  const [deployment, path] = [make.deployment({}), pathOf('apps/v1/deployments', team)];
  deployment.spec.template.metadata.labels['podgate.dev/queue'] = team.name;
  await tenant.client.create(path, deployment);
  const annotate = (target) => tenant.client.mergePatch(target, { metadata: asking(11) });
  expect(await refusalOf(annotate(`${path}/run`))).toMatch(DENIED);
  await tenant.client.mergePatch(`${path}/run`, { spec: { template: { metadata: asking(11) } } });
  const isTold = async () =>
    (await team.client.list(pathOf('v1/events', team))).some(({ message }) => DENIED.test(message));
  await until(isTold, 'the refusal of its new pods');
});
