import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, until, useCluster } from '../support/cluster.ts';
import { addClass, addSlice, addTemplates, devicePath, DRIVER, withDeviceGates } from '../support/devices.ts';
import { job } from '../support/manifests.ts';
import { useObserver, warningsFor, warningsOn } from '../support/observer.ts';
import { block, gpu, numbered, poolIn, rack, stampOf } from '../support/pool.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster(withDeviceGates);
const observer = useObserver(cluster);
const HOST = 'kubernetes.io/hostname';
const term = (app, topologyKey) => ({ topologyKey, labelSelector: { matchLabels: { app } } });
const apartFrom = (...args) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term(...args)] } },
});
const ownedBy = (kind, apiVersion = 'example.test/v1') => ({
  ownerReferences: [{ apiVersion, kind, name: 'owner', uid: 'owner', controller: true }],
});
const owned = { metadata: ownedBy('Keeper') };
const inRack = { annotations: { 'podgate.dev/require-topology': rack } };
const claiming = (name) => ({ requests: {}, spec: { resourceClaims: [{ name, resourceClaimTemplateName: name }] } });

beforeAll(async () => {
  await cluster.setSettings({ topology: [block, rack] });
  for (const [name, value] of Object.entries({ placeholder: -5, urgent: 100 }))
    await cluster.client.create(resourcePath('scheduling.k8s.io/v1/priorityclasses'), { metadata: { name }, value });
});

test("anti-affinity counts both ways: a running pod's, and a newcomer's against a plain pod", async () => {
  const pool = await poolIn(cluster);
  await pool.add(['repelling', 'plain', 'empty']);
  await pool.occupy('repellent', 'repelling', 1, { spec: { nodeName: 'repelling', ...apartFrom('new', HOST) } });
  await pool.occupy('db', 'plain', 1, { labels: { app: 'db' } });
  await pool.settle();
  const names = numbered('new', 7);
  for (const name of names)
    await pool.submit(name, 1, { ...owned, labels: { app: 'new' }, spec: apartFrom('db', HOST) });
  expect(new Set(await pool.nodesOf(names))).toEqual(new Set(['empty']));
});

test('nothing is pinned into the gap that kube-scheduler clears for an unmanaged pod', async () => {
  const pool = await poolIn(cluster);
  await pool.add(['only']);
  for (const name of ['first', 'second']) await pool.submit(name, 4, owned);
  await pool.nodesOf(['first', 'second']);
  await pool.submit('urgent', 8, { queue: undefined, spec: { priorityClassName: 'urgent' } });
  await until(async () => (await pool.team.get('urgent')).status.nominatedNodeName, 'the nomination');
  await pool.settle();
  await pool.team.delete('first');
  await pool.submit('hopeful', 4, owned);
  expect(await observer.waiting(pool.team)).toEqual(['hopeful']);
});

test("a new node keeps room for a DaemonSet's pod, which no default-queue holds back", async () => {
  const pool = await poolIn(cluster);
  const { team } = pool;
  await pool.addDaemonSet('1');
  const names = numbered('work', 4);
  for (const name of names) await team.submit(name, { ...owned, requests: { cpu: 24 } });
  await pool.settle();
  await cluster.client.mergePatch(resourcePath('v1/namespaces', { name: team.name }), {
    metadata: { labels: { 'podgate.dev/default-queue': team.name } },
  });
  const forged = { queue: undefined, requests: { cpu: 200 }, metadata: ownedBy('DaemonSet', 'apps/v1') };
  const tenant = await tenantOf(cluster, team);
  await until(async () => isGated(await tenant.submit(`forged-${Date.now()}`, forged)), 'the default queue');
  await pool.add(['new'], { labels: { agent: 'yes' } });
  await pool.nodesOf(names.slice(0, 3));
  const agent = await until(async () =>
    (await team.list()).find(({ metadata, spec }) => metadata.labels?.app === 'agent' && spec.nodeName),
  );
  expect([agent.metadata.labels['podgate.dev/queue'], await team.isGated('work-3')]).toEqual([undefined, true]);
});

test('a managed pod takes the place of a placeholder', async () => {
  const pool = await poolIn(cluster);
  await pool.add(['only']);
  await pool.occupy('placeholder', 'only', 8, {
    spec: { nodeName: 'only', priorityClassName: 'placeholder', terminationGracePeriodSeconds: 0 },
  });
  await pool.settle();
  await pool.submit('work', 8, owned);
  expect(await pool.nodesOf(['work'])).toEqual(['only']);
});

test('a bare pod whose node is taken before it is bound goes to another', async () => {
  const pool = await poolIn(cluster);
  await pool.add(['a', 'b']);
  let taken;
  await cluster.plane.withoutScheduler(async () => {
    await pool.submit('bare', 8);
    await pool.team.untilReleased('bare');
    await pool.remove((taken = stampOf(await pool.team.get('bare'))));
  });
  // kube-scheduler may still see the pod before it sees the node go.
  expect(await until(async () => (await pool.team.get('bare')).spec.nodeName)).toMatch(/^[ab]$/);
  expect([taken, (await pool.team.get('bare')).spec.affinity]).toEqual([expect.stringMatching(/^[ab]$/), undefined]);
});

test("a Job's slices each share a rack and a host, and one that no nodes could hold is told so", async () => {
  const pool = await poolIn(cluster);
  const { team } = pool;
  await pool.addRack('b1', 'r1', numbered('r1', 3));
  await pool.addRack('b1', 'r2', numbered('r2', 2));
  await pool.settle();
  const path = resourcePath('batch/v1/jobs', { namespace: team.name });
  onTestFinished(() => cluster.client.delete(path));
  const sliced = (slices) => {
    const manifest = job(
      { queue: team.name, gang: 'true', slices },
      { parallelism: 8, completions: 8, completionMode: 'Indexed' },
    );
    manifest.spec.template.spec.containers[0].resources = { limits: { [gpu]: '4' } };
    return manifest;
  };
  expect(await warningsOn(cluster, path, sliced(`${HOST}=4`))).toMatch(/NoSuchNodes.*in slices of 4 to a node/);
  await cluster.client.create(path, sliced(`${rack}=4,${HOST}=2`));
  const pods = await until(() => team.list().then((all) => all.length === 8 && all));
  const nodes = await pool.nodesOf(pods.map(({ metadata }) => metadata.name).sort());
  expect(nodes.join()).toMatch(/^(r1-\d),\1,(r1-\d),\2,r2-0,r2-0,r2-1,r2-1$/);
});

test('a node that serves GPUs only through a slice runs ordinary pods and claims, on devices that no rule taints', async () => {
  const pool = await poolIn(cluster, { quota: { [gpu]: 8 } });
  await addClass(cluster, { extendedResourceName: gpu });
  await addTemplates(cluster, pool.team);
  const rules = (name?) => resourcePath('resource.k8s.io/v1alpha3/devicetaintrules', { name });
  const spec = { deviceSelector: { driver: DRIVER, pool: 'r3' }, taint: { key: 'broken', effect: 'NoSchedule' } };
  await cluster.client.create(rules(), { metadata: { name: 'broken' }, spec });
  onTestFinished(() => cluster.client.delete(devicePath('resourceslices')));
  for (const name of ['r1', 'r2', 'r3']) {
    await pool.add([name], { labels: { [block]: 'b1', [rack]: name }, capacity: { [gpu]: undefined } });
    await addSlice(cluster, name);
  }
  for (const name of ['first', 'second']) await pool.team.submit(name, { ...claiming('two'), ...inRack });
  expect((await pool.nodesOf(['first', 'second'])).sort()).toEqual(['r1', 'r2']);
  await pool.submit('ordinary', 2, owned);
  await pool.untilWaiting(['ordinary'], /NoRoom/);
  await cluster.client.delete(rules('broken'));
  expect(await pool.nodesOf(['ordinary'])).toEqual(['r3']);
});

test('while podgate may not watch nodes it places nothing, and says why', async () => {
  const pool = await poolIn(cluster);
  await pool.add(['old']);
  await pool.settle();
  const path = resourcePath('rbac.authorization.k8s.io/v1/clusterroles', { name: 'podgate' });
  const { rules } = await cluster.client.get(path);
  await cluster.client.mergePatch(path, { rules: rules.filter(({ resources }) => !resources.includes('nodes')) });
  // A watch that is open goes on until its time is up.
  await until(
    async () => (await warningsFor(cluster, pool.team, {})).includes('cannot watch the nodes'),
    'the refusal',
  );
  await pool.remove('old');
  await pool.add(['new']);
  await pool.submit('work', 8, owned);
  await pool.untilWaiting(['work'], /cannot watch the nodes/);
  await cluster.client.mergePatch(path, { rules });
  expect(await pool.nodesOf(['work'])).toEqual(['new']);
});
