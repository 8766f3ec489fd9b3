import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { addNode, setReachable } from '../../deploy/sandbox/nodes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { ofJob, shows, useUi } from '../support/page.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const browser = useBrowser();
const { startUi, adminUi } = useUi(cluster);

test("a tenant sees every queue, and only their own namespace's pods", async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, preemption: { lowerPriority: true } });
  const other = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['first', 'private']) await other.submit(name);
  for (const name of ['first', 'mine']) await team.submit(name, { spec: { activeDeadlineSeconds: 5400 } });
  for (let n = 0; n < 20; n++) await team.submit(`later-${n}`);
  const { kubeconfig } = await tenantOf(cluster, team);
  const { url } = await startUi(['-n', team.name], kubeconfig);
  const { page } = await browser.open(url, { colorScheme: 'dark' });
  await shows(page, '#waiting', /mine[^]*QuotaFull/);
  await shows(page, '#filters', /^QuotaFull 21$/);
  await shows(page, '#queues', other.name);
  await shows(page, '#use', 'You may not read podgate-usage');
  await page.getByRole('link', { name: 'pod/mine' }).click();
  await shows(page, '#workload', /QuotaFull[^]*by \S+Z \(in 1h(29|30)m\)/);

  await team.bind('first');
  await page.goBack();
  await team.submit('urgent', { priority: 10 });
  const evictions = async () => (await (await fetch(`${url}evictions?workload=${team.name}/Pod/first`)).json()).rows;
  await until(async () => (await evictions()).length > 0, 'the Event of the preemption');
  await page.getByRole('link', { name: 'pod/first' }).click();
  await shows(page, '#evictions', /Preempted\s+Evicted under the rule lowerPriority/);
  await cluster.setQueue(other.name, { placement: true });
  await shows(page, '#nodes', 'only when the page shows the pods of all namespaces');
  await cluster.setQueue(other.name, { placement: undefined });
  for (const route of [
    'overview',
    `overview?workload=${other.name}/Pod/first`,
    `evictions?workload=${other.name}/Pod/first`,
  ])
    expect(await (await fetch(url + route)).text()).not.toMatch(new RegExp(`private|"namespace":"${other.name}"`));

  await page.goto((await startUi([], kubeconfig)).url);
  await shows(page, '#scope', /you may not list pods in namespace .* --namespace/);
});

test('a Job shows its own preemptions, and not those of an earlier Job of its name', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const job = { apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: randomUUID() };
  const pod = team.pod('train-0');
  await team.create({ ...pod, metadata: { ...pod.metadata, ownerReferences: [{ ...job, controller: true }] } });
  for (const [message, uid] of Object.entries({ earlier: randomUUID(), own: job.uid }))
    await team.client.create(resourcePath('v1/events', { namespace: team.name }), {
      ...{ metadata: { name: message }, reason: 'Preempted', message, source: { component: 'podgate' } },
      involvedObject: { ...job, namespace: team.name, uid },
    });
  const { page } = await browser.open(await adminUi());
  await page.getByRole('searchbox').fill(team.name);
  await page.getByRole('link', { name: 'job/train', exact: true }).click();
  await shows(page, '#evictions', /^Preempted own job\/train, \w+ ago$/);
});

test("far back in line, a tenant with no Events reads the administrator's reason, place and start", async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, maxRuntime: '1h' });
  await team.submit('first');
  await team.untilReleased('first');
  await team.bind('first');
  await team.run('first');
  for (let n = 1; n <= 30; n++) await team.submit(`w-${String(n).padStart(2, '0')}`);
  await team.client.delete(resourcePath('v1/events', { namespace: team.name }));
  const { url } = await startUi(['-n', team.name], (await tenantOf(cluster, team)).kubeconfig);
  const factsAt = async (site) => {
    const { page } = await browser.open(`${site}?workload=${team.name}/Pod/w-30`);
    await shows(page, '#workload dl', /place 30[^]*cpu: needs 1[^]*Starts\s+by \S+Z/);
    return async () => (await page.locator('#workload dl').innerText()).replace(/Age\s+\w+|\(in \w+\)/g, '');
  };
  const [tenants, admins] = await Promise.all([url, await adminUi()].map(factsAt));
  await until(async () => (await tenants()) === (await admins()), 'the same facts on both pages');
});

test("a released row shows what it holds, and is Running only while every member's node is Ready", async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  await addNode(cluster.client, 'frail');
  const job = ofJob('sweep');
  for (let n = 0; n < 5; n++) await team.submit(`s-${n}`, job);
  await team.untilReleased('s-0', 's-1');
  const start = async (name) => (await team.bind(name, 'frail'), team.run(name));
  await start('s-0');
  const { page } = await browser.open(`${await adminUi()}?queue=${team.name}`);
  const queue = `[data-queue=${team.name}]`;
  await shows(page, '#running tbody', /2 cpu\s+2 of 5 pods[^]*Released 1 of 2 pods/);
  await shows(page, queue, '1 run · 1 with no Ready node · 3 wait');
  expect(await page.locator('#running').innerText()).not.toContain('Running');
  await start('s-1');
  await shows(page, '#running tbody', /Running\s+frail/);
  await setReachable(cluster.client, 'frail', false);
  // Kubernetes does this next, and it is what makes the leader look at the nodes.
  const status = { conditions: [{ type: 'Ready', status: 'False' }] };
  for (const name of ['s-0', 's-1']) await team.client.mergePatch(team.path(name, 'status'), { status });
  await shows(page, '#running tbody', 'NodeNotReady its node frail is not Ready');
  await shows(page, queue, '0 run · 2 with no Ready node');
  await page.locator('#running a').click();
  await shows(page, '#members', /s-0\s+NodeNotReady/);
  expect(await page.locator('#workload').innerText()).not.toContain('Running');
});

test('a viewer who may read the status, but not the answers, is told whom to ask', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['first', 'second']) await team.submit(name);
  const tenant = await tenantOf(cluster, team);
  const role = resourcePath('rbac.authorization.k8s.io/v1/roles', {
    namespace: podgateNamespace,
    name: 'podgate-status-reader',
  });
  const { rules } = await cluster.client.get(role);
  onTestFinished(async () => void (await cluster.client.mergePatch(role, { rules })));
  const without = (rule) => ({ ...rule, resourceNames: rule.resourceNames.filter((one) => one !== 'podgate-answers') });
  await cluster.client.mergePatch(role, { rules: rules.map(without) });
  const answers = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-answers' });
  await until(() => tenant.client.get(answers).then(() => false, Boolean), 'the loss of the right');
  const { page } = await browser.open((await startUi(['-n', team.name], tenant.kubeconfig)).url);
  await shows(page, '#alerts', /You may not read ConfigMap podgate-answers.* Ask your cluster's administrator/);
  await shows(page, '#waiting', /pod\/second[^]*Unknown/);
});
