import { expect, onTestFinished, test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { statusOf, useObserver, warningsFor } from '../support/observer.ts';
import { gpu, stampOf } from '../support/pool.ts';

const cluster = useCluster({ version: '1.34.3', scheduler: true, controllerManager: true, audit: true });
const observer = useObserver(cluster);

const [DRIVER, GPU, LARGE, NIC] = ['driver', 'gpu', 'large', 'nic'].map((name) => `${name}.example.test`);
const pathOf = (resource, namespace?, name?) => resourcePath(`resource.k8s.io/v1/${resource}`, { namespace, name });
const exactly = (deviceClassName, count = 1) => ({ name: 'devices', exactly: { deviceClassName, count } });
const using = (source) => ({ requests: {}, spec: { resourceClaims: [{ name: 'claim', ...source }] } });
const [fromTemplate, sharing] = ['resourceClaimTemplateName', 'resourceClaimName'].map(
  (key) => (name) => using({ [key]: name }),
);

const addTemplate = (team, name, ...requests) =>
  cluster.client.create(pathOf('resourceclaimtemplates', team.name), {
    metadata: { name },
    spec: { spec: { devices: { requests } } },
  });
const addClaim = (team, name, ...requests) =>
  cluster.client.create(pathOf('resourceclaims', team.name), { metadata: { name }, spec: { devices: { requests } } });
const statusIn = async (team) => (await statusOf(cluster)).queues.find(({ name }) => name === team.name);
const untilReason = (team, reason) =>
  until(async () => (await statusIn(team))?.line.find((entry) => entry.reason === reason), reason);
const untilBound = (team, name) =>
  until(async () => ((await team.get(name)).spec.nodeName ? team.get(name) : undefined), `${name} to bind`);

cluster.setUp(async () => {
  const ofDriver = `device.driver == "${DRIVER}"`;
  const classes = { [GPU]: ofDriver, [LARGE]: `${ofDriver} && device.attributes["${DRIVER}"].large`, [NIC]: 'false' };
  for (const [name, expression] of Object.entries(classes))
    await cluster.client.create(pathOf('deviceclasses'), {
      metadata: { name },
      spec: { selectors: [{ cel: { expression } }] },
    });
  for (const name of ['a', 'b']) {
    await addNode(cluster.client, name);
    const devices = ['first', 'second'].map((device) => ({
      name: device,
      attributes: { large: { bool: name === 'b' } },
    }));
    const spec = { driver: DRIVER, nodeName: name, pool: { name, generation: 1, resourceSliceCount: 1 }, devices };
    await cluster.client.create(pathOf('resourceslices'), { metadata: { name }, spec });
  }
});

test("with a quota of GPUs no claim is read until a pod has one, and one on NVIDIA's class pays", async () => {
  await cluster.renew();
  const team = await cluster.team({ quota: { [gpu]: 2 } });
  await observer.settle();
  expect((await cluster.requests()).filter(({ requestURI }) => requestURI.includes('resource.k8s.io'))).toEqual([]);
  await addTemplate(team, 'nvidia', exactly('gpu.nvidia.com', 2));
  await addTemplate(team, 'other', exactly(NIC));
  expect(await warningsFor(cluster, team, fromTemplate('other'))).toContain('deviceClasses');
  for (const name of ['first', 'second']) await team.submit(name, fromTemplate('nvidia'));
  await team.untilReleased('first');
  expect(await observer.waiting(team)).toEqual(['second']);
  await team.clear();
});

test('claims cost what ResourceQuota counts for them, also after their template is gone and the leader has changed', async () => {
  const resource = `${NIC}.deviceclass.resource.k8s.io/devices`;
  const team = await cluster.team({ quota: { [resource]: 100 } });
  const quotas = resourcePath('v1/resourcequotas', { namespace: team.name });
  await cluster.client.create(quotas, { metadata: { name: 'all' }, spec: { hard: { [resource]: '100' } } });
  const counted = async () => (await cluster.client.get(`${quotas}/all`)).status.used?.[resource];
  await until(counted, 'the quota to be counted');
  await team.submit('early', fromTemplate('two'));
  await untilReason(team, 'AwaitingClaim');
  await addTemplate(team, 'two', exactly(NIC, 2));
  const alternatives = [5, 3].map((count) => ({ name: `of-${count}`, deviceClassName: NIC, count }));
  await addTemplate(team, 'either', { name: 'devices', firstAvailable: alternatives });
  await addClaim(team, 'all', { name: 'devices', exactly: { deviceClassName: NIC, allocationMode: 'All' } });
  await team.submit('either', fromTemplate('either'));
  for (const name of ['one', 'other']) await team.submit(name, sharing('all'));
  await team.untilReleased('early', 'either', 'one', 'other');
  const charged = async () => (await statusIn(team)).resources[0].used;
  await expect.poll(async () => [await charged(), await counted()], { timeout: 60_000 }).toEqual(['39', '39']);

  await cluster.client.delete(pathOf('resourceclaimtemplates', team.name));
  await cluster.podgate.restart();
  await team.delete('one');
  await until(async () => (await statusIn(team)).running === 3, 'the new leader to count three pods');
  expect(await charged()).toBe('39');
  await team.clear();
});

test('one quota covers both ways to ask, and why knows what a claim costs', async () => {
  const team = await cluster.team({ quota: { [gpu]: 2 } });
  onTestFinished(() => cluster.setSettings({}));
  await cluster.setSettings({ deviceClasses: { [GPU]: gpu, [NIC]: gpu } });
  await addTemplate(team, 'two', exactly(NIC, 2));
  await team.submit('plain', { requests: { [gpu]: 1 } });
  await team.untilReleased('plain');
  await team.submit('claiming', fromTemplate('two'));
  await untilReason(team, 'QuotaFull');
  const { stdout } = await runPodgate(cluster.plane, ['why', 'claiming', '--namespace', team.name]);
  expect(stdout).toContain(`${gpu}: needs 2, 1 of 2 free`);
  await team.delete('plain');
  await team.untilReleased('claiming');
  await team.clear();
});

test('with placement a gang waits for devices and binds where it is pinned, also beside a class with a selector', async () => {
  const team = await cluster.team({ placement: true, quota: { [gpu]: 16 } });
  await addTemplate(team, 'two', exactly(GPU, 2));
  await addTemplate(team, 'large', exactly(LARGE));
  await team.submit('picky', fromTemplate('large'));
  const picky = await untilBound(team, 'picky');
  expect([stampOf(picky), picky.spec.nodeName]).toEqual(['b', 'b']);

  // Claims come in one watch, so podgate has seen the allocation once it has seen a later claim.
  await addClaim(team, 'marker', exactly(GPU));
  await until(
    async () => !(await warningsFor(cluster, team, sharing('marker'))).includes('AwaitingClaim'),
    'the marker',
  );
  const gang = ['first', 'second'];
  for (const name of gang) await team.submit(name, { ...fromTemplate('two'), group: 'gang', groupSize: 2 });
  expect((await untilReason(team, 'NoRoom')).figures).toContain(
    `room for 1 of 2 (of 2 nodes: 1 with too little ${GPU}/devices)`,
  );
  await team.delete('picky');
  const pods = await Promise.all(gang.map((name) => untilBound(team, name)));
  expect(pods.map(stampOf)).toEqual(pods.map(({ spec }) => spec.nodeName));
  expect(pods.map(stampOf).sort()).toEqual(['a', 'b']);
});
