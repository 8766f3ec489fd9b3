import { describe, expect, test } from 'vitest';
import { groupId, isGated, refusalOf, until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { startRelay } from '../support/relay.ts';
import { addWebhook } from '../support/webhook.ts';

const cluster = useCluster({ replicas: 0, audit: true });
let relay;
cluster.setUp(async () => {
  relay = await startRelay(cluster);
  await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
});
const { settle, waiting, warnings, untilUsed } = useObserver(cluster);

const gate = { name: 'podgate.dev/admission' };
const otherGates = { spec: { schedulingGates: [{ name: 'example.test/first' }, { name: 'example.test/second' }] } };
const removeGate = (team, name, index = 0) =>
  cluster.client.patch(team.path(name), [{ op: 'remove', path: `/spec/schedulingGates/${index}` }]);
const container = (name, cpu, more) => ({
  name,
  image: 'example.test/work',
  resources: { requests: { cpu } },
  ...more,
});

describe('a release', () => {
  test("is one write, and changes only podgate's own fields", async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const volumeAttributes = JSON.parse('{"__proto__": "kept"}');
    const options = {
      labels: { constructor: 'kept' },
      annotations: { 'example.test/note': '<kept> ~/' },
      spec: { volumes: [{ name: 'data', csi: { driver: 'example.test', volumeAttributes } }] },
    };
    const twin = await team.submit('twin', { ...options, queue: undefined });
    const created = await team.submit('pod', options);
    expect(created.spec.schedulingGates).toEqual([gate]);
    expect(await waiting(team)).toEqual([]);

    const { metadata, spec } = await team.get('pod');
    expect(JSON.stringify(spec)).toBe(JSON.stringify(twin.spec));
    expect(metadata.labels).toEqual({ ...twin.metadata.labels, 'podgate.dev/queue': team.name });
    expect(metadata.finalizers).toBeUndefined();
    const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
    expect(metadata.annotations).toEqual({
      ...twin.metadata.annotations,
      'podgate.dev/group-id': groupId(created),
      'podgate.dev/user': 'admin',
      'podgate.dev/queued-at': time,
      'podgate.dev/admitted-at': time,
      'podgate.dev/charged-to': team.name,
    });
    const requests = (await cluster.requests()).filter(({ objectRef }) => objectRef?.namespace === team.name);
    const onPods = requests.filter(({ objectRef }) => objectRef.resource === 'pods');
    expect(onPods.map(({ verb, objectRef }) => `${verb} ${objectRef.name}`)).toEqual(['patch pod']);
  });

  test("waits for another controller's gate, and holds no quota meanwhile", async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('held', otherGates);
    await team.submit('later');
    expect(await waiting(team)).toEqual(['held']);
    await team.finish('later');
    await removeGate(team, 'held');
    await removeGate(team, 'held');
    await team.untilReleased('held');
  });

  test('removes only its own gate when another goes between judging and patching', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await cluster.setSettings({ ignoreGates: ['example.test/first', 'example.test/second'] });
    const [first, second] = otherGates.spec.schedulingGates;
    const answer = relay.intercept(team, 'pod', () => removeGate(team, 'pod'));
    await team.submit('pod', { spec: { schedulingGates: [first, gate, second] } });
    expect(await answer).toBe(422);
    await team.untilReleased('pod');
    expect((await team.get('pod')).spec.schedulingGates).toEqual([second]);
    await cluster.setSettings({});
  });

  test('does not reach a pod that was recreated under the same name', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const answer = relay.intercept(team, 'pod', async () => {
      await team.delete('pod');
      await team.submit('pod', { requests: { cpu: 2 } });
    });
    await team.submit('pod');
    expect(await answer).toBe(422);
    await team.submit('next');
    expect(await waiting(team)).toEqual(['pod']);
  });

  test.each([
    ['deleted', [], 404],
    ['left terminating', ['example.test/keep'], 422],
  ])('leaks no quota if the pod is %s just then', async (_, finalizers, code) => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const answer = relay.intercept(team, 'pod', () => team.delete('pod'));
    await team.submit('pod', { metadata: { finalizers } });
    expect(await answer).toBe(code);
    await team.submit('next');
    await team.untilReleased('next');
    await team.finish('next');
    await untilUsed(team, '0');
  });

  test('loses no edit that another client makes just then', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const edit = { metadata: { annotations: { note: 'kept' } } };
    const answer = relay.intercept(team, 'pod', () => cluster.client.mergePatch(team.path('pod'), edit));
    await team.submit('pod');
    expect(await answer).toBe(200);
    expect(await team.get('pod')).toMatchObject(edit);
  });

  test('keeps its quota when the reply is lost', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const answer = relay.intercept(team, 'pod', () => team.submit('urgent', { priority: 1 }), { loseReply: true });
    await team.submit('pod');
    expect(await answer).toBe(200);
    expect(await waiting(team)).toEqual(['urgent']);
  });
});

test('a pod made from the JSON of a released one waits like any other', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  await team.submit('original');
  await team.untilReleased('original');
  const original = await team.get('original');
  const stamps = original.metadata.annotations;
  const annotations = { ...stamps, 'podgate.dev/flavor': 'old', 'podgate.dev/evicted-for': 'old' };
  const metadata = { ...original.metadata, name: 'copy', resourceVersion: undefined, annotations };
  const { 'podgate.dev/user': user, ...copy } = (await team.create({ ...original, metadata })).metadata.annotations;
  expect(user).toBe('admin');
  expect(Object.keys(copy)).toEqual(['podgate.dev/group-id', 'podgate.dev/queued-at']);
  for (const key of Object.keys(copy)) expect(copy[key]).not.toBe(stamps[key]);
  expect(await waiting(team)).toEqual(['copy']);
});

describe('the charge', () => {
  const sidecar = container('sidecar', '100m', { restartPolicy: 'Always' });
  const init = container('init', '200m');

  test.each([
    ['a sidecar, then an init container', '0.3', [sidecar, init]],
    ['an init container, then a sidecar', '0.2', [init, sidecar]],
  ])('for %s is %s', async (_, cpu, initContainers) => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('pod', { requests: { cpu: '100m' }, spec: { initContainers } });
    await untilUsed(team, cpu);
    expect(await team.gated()).toEqual([]);
  });

  test('ignores a resource without a quota, and a quota of 0 holds', async () => {
    const team = await cluster.team({ quota: { cpu: 4, 'nvidia.com/gpu': 0 } });
    await team.submit('gpu', { requests: { cpu: 1, 'nvidia.com/gpu': 1 } });
    await team.submit('storage', { requests: { cpu: 1, 'ephemeral-storage': '8Ei' } });
    expect(await waiting(team)).toEqual(['gpu']);
  });

  test('of a pod that never finishes terminating ends by timer', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await cluster.setSettings({ terminatingGrace: '1s' });
    await team.submit('stuck');
    await team.untilReleased('stuck');
    await team.bind('stuck');
    await team.submit('next');
    await team.delete('stuck', 1);
    await team.untilReleased('next');
    const { deletionTimestamp } = (await team.get('stuck')).metadata;
    const admittedAt = (await team.get('next')).metadata.annotations['podgate.dev/admitted-at'];
    expect(Date.parse(admittedAt)).toBeGreaterThanOrEqual(Date.parse(deletionTimestamp) + 1000);
    await cluster.setSettings({});
  });
});

describe('a later webhook', () => {
  test('adds a sidecar: the pod has one gate and pays for it', async () => {
    const team = await cluster.team({ quota: { cpu: 2 } });
    const patch = [{ op: 'add', path: '/spec/containers/-', value: container('mesh', '500m') }];
    await addWebhook(team, 'CREATE', () => ({ patch }));
    expect((await team.submit('pod')).spec.schedulingGates).toEqual([gate]);
    await untilUsed(team, '1.5');
  });

  test('adds the queue label: the pod is denied, with the remedy', async () => {
    const team = await cluster.team();
    const patch = [{ op: 'add', path: '/metadata/labels', value: { 'podgate.dev/queue': team.name } }];
    await addWebhook(team, 'CREATE', () => ({ patch }));
    expect(await refusalOf(team.submit('pod', { queue: undefined }))).toMatch(/\[MissingGate].*Put the label on/);
  });
});

test('races and conflicts log no warning', () => {
  expect(cluster.problems()).toEqual([]);
});

test('a pod whose release another webhook refuses steps aside, and is tried again', async () => {
  cluster.renewAfterwards();
  const team = await cluster.team({ quota: { cpu: 1 }, backfillFor: '0s' });
  let refusing = true;
  const deny = { code: 409, message: 'not this one' };
  await addWebhook(team, 'UPDATE', ({ metadata }) => (refusing && metadata.name === 'refused' ? { deny } : undefined));
  await team.submit('refused');
  await team.submit('next');
  await team.untilReleased('next');
  expect(await team.gated()).toEqual(['refused']);
  expect(cluster.problems()[0]).toMatchObject({
    name: 'refused',
    reason: 'ReleaseRefused',
    cause: expect.stringContaining('not this one'),
  });
  refusing = false;
  await team.finish('next');
  await team.untilReleased('refused');
});

test('one slot goes to one pod, though the leader dies just after its patch and its successor watched late', async () => {
  cluster.renewAfterwards();
  const team = await cluster.team({ quota: { cpu: 1 } });
  const [leader] = cluster.podgate.ready;
  await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
  // The successor last sees both pods gated, and would choose the other one.
  const meanwhile = async () => {
    const { metadata } = await team.submit('urgent', { priority: 1 });
    await until(() => relay.hasShown(metadata.uid));
    relay.stallWatches();
  };
  const answer = relay.intercept(team, 'first', meanwhile, { loseReply: true });
  await team.submit('first');
  expect(await answer).toBe(200);
  await leader.process.kill();
  await until(() => warnings(team).then(Boolean, () => false), 'reviews to reach the successor');

  await settle();
  expect((await team.list()).filter(isGated).map(({ metadata }) => metadata.name)).toEqual(['urgent']);
  await team.finish('first');
  await team.untilReleased('urgent');
});
