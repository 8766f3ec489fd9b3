import { describe, expect, test } from 'vitest';
import { applyChart } from '../../deploy/sandbox/chart.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { minorVersion, podgateNamespace, refusalOf, until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { overrideRule, tenantOf } from '../support/tenant.ts';

const labels = (labels) => ({ metadata: { labels } });
const annotations = (annotations) => ({ metadata: { annotations } });
const ungate = { spec: { schedulingGates: null } };
const edit = (team, name, patch, subresource?) => team.client.mergePatch(team.path(name, subresource), patch);

describe('the guard', () => {
  const apiServerFlags = minorVersion < 33 ? ['--feature-gates=InPlacePodVerticalScaling=true'] : [];
  const cluster = useCluster({ audit: true, apiServerFlags });
  const observer = useObserver(cluster);
  const resize = (team, name, cpu) =>
    team.client.patch(team.path(name, minorVersion >= 32 ? 'resize' : undefined), [
      { op: 'replace', path: '/spec/containers/0/resources', value: { requests: { cpu }, limits: { cpu: '9' } } },
    ]);

  async function fullQueue() {
    const team = await cluster.team({ quota: { cpu: 1 } });
    const spec = {
      containers: [{ name: 'main', image: 'work', resources: { requests: { cpu: '1' }, limits: { cpu: '9' } } }],
    };
    await team.submit('runs', { spec });
    await team.untilReleased('runs');
    await team.submit('waits', { spec });
    await team.submit('member', { group: 'g', groupSize: 2 });
    await team.submit('unmanaged', { queue: undefined });
    return { team, tenant: await tenantOf(cluster, team) };
  }

  test('a tenant with every right can neither skip the queue nor shed a charge', async () => {
    const { team, tenant } = await fullQueue();
    const other = await cluster.team({ namespaces: ['*'] });
    const infeasible = {
      conditions: [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }],
      containerStatuses: [{ name: 'main', resources: { requests: { cpu: '1m' } } }],
    };
    expect(await refusalOf(edit(tenant, 'waits', ungate))).toContain('[Guarded]');
    for (const subresource of [undefined, 'status']) {
      for (const [name, patch] of [
        ['waits', labels({ 'podgate.dev/queue': null })],
        ['waits', annotations({ 'podgate.dev/queued-at': '2000-01-01T00:00:00.000Z' })],
        ['member', annotations({ 'podgate.dev/group-size': '1' })],
        ['member', labels({ 'podgate.dev/queue': other.name })],
        ['runs', { metadata: { labels: null } }],
        ['runs', { metadata: { annotations: null } }],
        ['runs', labels({ 'podgate.dev/queue': other.name })],
        ['runs', annotations({ 'podgate.dev/priority': '9' })],
        ['unmanaged', labels({ 'podgate.dev/queue': team.name })],
      ]) {
        expect(await refusalOf(edit(tenant, name, patch, subresource))).toContain('[Guarded]');
      }
    }
    expect(await refusalOf(resize(tenant, 'runs', '2'))).toContain('cpu from 1 to 2');
    expect(await refusalOf(edit(tenant, 'runs', { status: infeasible }, 'status'))).toContain('[Guarded]');
    const inflated = { containerStatuses: [{ name: 'main', resources: { requests: { cpu: '9' } } }] };
    expect(await refusalOf(edit(tenant, 'runs', { status: inflated }, 'status'))).toContain('[Guarded]');
    const neighbour = await tenantOf(cluster, team, 'neighbour', [{ ...overrideRule, resourceNames: [other.name] }]);
    expect(
      await refusalOf(edit(neighbour, 'waits', { ...ungate, ...labels({ 'podgate.dev/queue': other.name }) })),
    ).toContain('[Guarded]');
    const binding = {
      metadata: { name: 'runs', annotations: { 'podgate.dev/group-id': 'x' } },
      target: { name: 'node' },
    };
    expect(await refusalOf(tenant.client.create(team.path('runs', 'binding'), binding))).toContain('[Guarded]');
    expect(await observer.waiting(team)).toEqual(['member', 'waits']);
    await tenant.finish('runs');
    expect(await refusalOf(edit(tenant, 'runs', { status: { phase: 'Pending' } }, 'status'))).toContain('[Guarded]');
  });

  test('a waiting pod may change its priority, its size and its queue, within the rules for a new one', async () => {
    const { tenant } = await fullQueue();
    const [open, closed] = [await cluster.team({ namespaces: ['*'] }), await cluster.team()];
    await edit(tenant, 'waits', annotations({ 'podgate.dev/priority': '5' }));
    await resize(tenant, 'waits', '2');
    const reported = { containerStatuses: [{ name: 'main', resources: { requests: { cpu: '1' } } }] };
    await edit(tenant, 'runs', { status: reported }, 'status');
    await resize(tenant, 'runs', '500m');
    expect(await refusalOf(edit(tenant, 'runs', { status: { containerStatuses: null } }, 'status'))).toContain(
      '[Guarded]',
    );
    expect(await refusalOf(edit(tenant, 'waits', annotations({ 'podgate.dev/priority': 'high' })))).toContain(
      '[InvalidValue]',
    );
    expect(await refusalOf(edit(tenant, 'waits', labels({ 'podgate.dev/queue': closed.name })))).toContain(
      '[NamespaceNotAllowed]',
    );
    await edit(tenant, 'waits', labels({ 'podgate.dev/queue': open.name }));
    await tenant.untilReleased('waits');
  });

  test('pods that are edited without pause are released in one write each, and lose no edit', async () => {
    const team = await cluster.team({ paused: true });
    const names = ['a', 'b', 'c', 'd'];
    for (const name of names) await team.submit(name);
    const tenant = await tenantOf(cluster, team);
    let editing = true;
    const editors = [...names, ...names].map(async (name, editor) => {
      let edits = 0;
      for (; editing && edits < 2000; edits++)
        await edit(tenant, name, annotations({ [`edit-${editor}-${edits}`]: '' }));
      return edits;
    });
    await cluster.setQueue(team.name, { paused: false });
    await team.untilReleased(...names).finally(() => (editing = false));
    const made = (await Promise.all(editors)).reduce((a, b) => a + b);
    const kept = (await team.list())
      .flatMap((pod) => Object.keys(pod.metadata.annotations))
      .filter((key) => key.startsWith('edit-'));
    expect(kept).toHaveLength(made);
    const writes = (await cluster.requests()).filter(
      ({ verb, requestURI }) => verb === 'patch' && requestURI.includes(`/${team.name}/`),
    );
    expect(writes).toHaveLength(names.length);
    expect(cluster.problems()).toEqual([]);
  });

  test('with podgate down, only new managed pods and guarded edits are refused', async () => {
    const { team, tenant } = await fullQueue();
    const onCall = await tenantOf(cluster, team, 'on-call', [{ ...overrideRule, resourceNames: [team.name] }]);
    await edit(
      team,
      'runs',
      { status: { conditions: [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }] } },
      'status',
    );
    await cluster.podgate.stop('SIGKILL');

    await tenant.submit('plain', { queue: undefined });
    await edit(tenant, 'waits', { metadata: { labels: { any: 'edit' }, finalizers: ['example.com/hold'] } });
    await tenant.bind('runs');
    await tenant.run('runs');
    await tenant.finish('runs');
    await tenant.delete('waits');
    await edit(tenant, 'waits', { metadata: { finalizers: null } });
    expect(await refusalOf(tenant.submit('managed'))).toContain('failed calling webhook');
    expect(await refusalOf(edit(tenant, 'member', ungate))).toContain('failed calling webhook');
    await edit(onCall, 'member', ungate);
    expect(await team.released()).toEqual(['member', 'plain', 'runs', 'unmanaged']);
    await cluster.podgate.startReplica();
  });
});

describe('an install that fails open', () => {
  const cluster = useCluster({ values: { failurePolicy: 'Ignore' }, audit: true });
  const observer = useObserver(cluster);

  test('pods created during an outage run, and are charged afterwards', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await cluster.podgate.stop('SIGTERM');
    await team.submit('early', { requests: { cpu: 2 } });
    await cluster.podgate.startReplica();
    await team.submit('late');
    await observer.untilUsed(team, '2');
    expect(await observer.waiting(team)).toEqual(['late']);
  });

  test('a second install names the first and does not act', async () => {
    const { plane, podgate, client } = cluster;
    await expect(applyChart(plane, { namespace: 'second' })).rejects.toThrow(podgateNamespace);
    await client.create(resourcePath('v1/namespaces'), { metadata: { name: 'forced' } });
    const team = await cluster.team({ paused: true });
    await team.submit('waits');
    const data = { 'policy.yaml': `{ version: 1, queues: { ${team.name}: { namespaces: ["*"] } } }` };
    await client.create(resourcePath('v1/configmaps', { namespace: 'forced' }), {
      metadata: { name: 'podgate-policy' },
      data,
    });
    const second = await podgate.launchReplica({ kubeconfig: plane.kubeconfig, args: ['--namespace', 'forced'] });
    await until(() => second.problems().length > 0, 'the second install to speak');
    expect(await observer.waiting(team)).toEqual(['waits']);
    expect(second.problems().map(({ msg }) => msg)).toEqual([expect.stringContaining(podgateNamespace)]);
    expect(second.ready).toBe(false);
    for (const resource of ['v1/secrets', 'coordination.k8s.io/v1/leases']) {
      expect(await client.list(resourcePath(resource, { namespace: 'forced' }))).toEqual([]);
    }
  });

  test('a misspelt flag or chart value is refused by name', async () => {
    await expect(applyChart(cluster.plane, { values: { failurPolicy: 'Fail' } })).rejects.toThrow('failurPolicy');
    const replica = await cluster.podgate.launchReplica({ args: ['--helth-port', '1'] });
    expect((await replica.process.exited).code).not.toBe(0);
    expect(JSON.stringify(replica.logs)).toMatch(/--helth-port.*--health-port/);
  });
});
