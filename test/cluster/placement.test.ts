import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { job } from '../support/manifests.ts';
import { statusOf, useObserver } from '../support/observer.ts';
import { block, gpu, numbered, Pool, poolIn, rack, stampOf } from '../support/pool.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster({ scheduler: true, audit: true });
const observer = useObserver(cluster);

const requiring = (level) => ({ annotations: { 'podgate.dev/require-topology': level } });
const preferring = (level) => ({ annotations: { 'podgate.dev/prefer-topology': level } });
const evicting = { startTimeout: { evict: true } };

async function untilEvent(team, name, reason) {
  const events = () => cluster.client.list(resourcePath('v1/events', { namespace: team.name }));
  const matches = (event) => event.involvedObject.name === name && event.reason === reason;
  return (await until(async () => (await events()).find(matches), `${reason} for ${name}`)).message;
}

const namesIn = async (team) => (await team.list()).map(({ metadata }) => metadata.name);

test('only a percentage or placement makes podgate read nodes, and a percentage follows them', async () => {
  await cluster.renew();
  async function read() {
    const kinds = (await cluster.requests()).flatMap(({ objectRef, requestURI }) => {
      if (['nodes', 'persistentvolumes'].includes(objectRef?.resource)) return objectRef.resource;
      const isManaged =
        new URL(requestURI, 'https://localhost').searchParams.get('labelSelector') === 'podgate.dev/queue';
      return requestURI.startsWith('/api/v1/pods?') && !isManaged ? 'unmanaged pods' : [];
    });
    return [...new Set(kinds)].sort();
  }
  await observer.settle();
  expect(await read()).toEqual([]);

  const pool = await poolIn(cluster, { placement: false, quota: { [gpu]: '30%' } });
  const { team } = pool;
  const quota = async () => (await statusOf(cluster)).queues.find(({ name }) => name === team.name).resources[0]?.quota;
  await pool.add(['a']);
  for (const name of ['first', 'second', 'third']) await pool.submit(name, 2);
  await team.untilReleased('first');
  expect(await observer.waiting(team)).toEqual(['second', 'third']);
  await pool.add(['b']);
  await team.untilReleased('second');
  await pool.edit('b', { spec: { unschedulable: true } });
  await until(async () => (await quota()) === '2', '30% of 8 GPUs');
  expect(await observer.waiting(team)).toEqual(['third']);
  expect(await observer.victims(team)).toEqual([]);
  expect((await team.list()).filter(stampOf)).toEqual([]);
  expect(await read()).toEqual(['nodes']);

  await cluster.setQueue(team.name, { placement: true });
  await expect.poll(read, { timeout: 60_000 }).toEqual(['nodes', 'persistentvolumes', 'unmanaged pods']);
});

test('of two groups that the nodes hold one of, one goes, also with a failover before the binding', async () => {
  const pool = await poolIn(cluster);
  const [first, second] = [await pool.gang('first', 2), await pool.gang('second', 2)];
  await cluster.plane.withoutScheduler(async () => {
    await pool.add(['a', 'b', 'c']);
    await pool.team.untilReleased(...first);
    await cluster.podgate.restart();
    await pool.submit('lone', 8);
    await pool.team.untilReleased('lone');
    expect(await observer.waiting(pool.team)).toEqual(second);
  });
  expect((await pool.nodesOf([...first, 'lone'])).sort()).toEqual(['a', 'b', 'c']);
});

describe('with racks and blocks', () => {
  /** A node counts as lost after 30 s, which pass while the other tests run. One test looks at the outcome. */
  let stranded: Pool;
  cluster.setUp(async () => {
    const flavors = { spot: { nodeLabels: { pool: 'spot' }, autoscaled: true } };
    await cluster.setSettings({ topology: [block, rack], flavors });
    stranded = new Pool(cluster, await cluster.team({ placement: true }));
    await stranded.addRack('b0', 'r0', ['doomed']);
    await stranded.submit('stranded', 8, { ...requiring('kubernetes.io/hostname'), spec: { schedulerName: 'absent' } });
    await stranded.team.untilReleased('stranded');
    await stranded.remove('doomed');
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
    await cluster.client.mergePatch(`${stranded.team.path('stranded')}/status`, { status: { conditions } });
  });

  test('a group waits whole while small pods are scattered, and runs when two nodes clear', async () => {
    const pool = await poolIn(cluster);
    await pool.add(numbered('node', 8));
    for (const node of numbered('node', 6)) await pool.occupy(`on-${node}`, node, 1);
    await pool.settle();
    const gang = await pool.gang('train', 4);
    await pool.untilWaiting(
      gang,
      /^BlockedByServices: .* room for 2 of 4 \(of 8 nodes: 6 with too little nvidia.com\/gpu\)/,
    );

    await pool.team.finish('on-node-0');
    await pool.untilWaiting(gang, /room for 3 of 4/);
    await pool.team.delete('on-node-1');
    expect((await pool.nodesOf(gang)).sort()).toEqual(['node-0', 'node-1', 'node-6', 'node-7']);
  });

  test('six small pods share one node, and a leader and its workers each land where they suit', async () => {
    const pool = await poolIn(cluster);
    await pool.add(numbered('gpu', 8), { labels: { kind: 'gpu' } });
    await pool.add(['cpu'], { labels: { kind: 'cpu' }, capacity: { [gpu]: '0' } });
    const small = numbered('small', 6);
    for (const name of small) await pool.submit(name, 1);
    const [shared, ...others] = new Set(await pool.nodesOf(small));
    expect(others).toEqual([]);

    const member = (kind) => ({ group: 'train', groupSize: 3, spec: { nodeSelector: { kind } } });
    await pool.team.submit('leader', member('cpu'));
    for (const name of ['a', 'b']) await pool.submit(name, 8, member('gpu'));
    const nodes = await pool.nodesOf(['leader', 'a', 'b']);
    expect(nodes.join()).toMatch(/^cpu,gpu-\d,gpu-\d$/);
    expect(nodes).not.toContain(shared);
  });

  test('with two racks of 3, a group of 4 that requires one waits, and one that prefers takes 2 and 2', async () => {
    const pool = await poolIn(cluster);
    await pool.addRack('b1', 'r1', numbered('r1', 4));
    await pool.addRack('b1', 'r2', numbered('r2', 4));
    for (const node of ['r1-0', 'r2-0']) await pool.occupy(`on-${node}`, node, 1);
    await pool.settle();
    const strict = await pool.gang('strict', 4, requiring(rack));
    await pool.untilWaiting(strict, /^BlockedByServices: .* the best rack has room for 3 of 4/);

    const nodes = await pool.nodesOf(await pool.gang('lenient', 4, preferring(rack)));
    expect(['r1', 'r2'].map((name) => nodes.filter((node) => node.startsWith(name)).length).sort()).toEqual([2, 2]);
  });

  test("a DaemonSet's pod, the limit of pods, a taint and a cordon each take the last room, and are named", async () => {
    const pool = await poolIn(cluster);
    await pool.add(['daemon']);
    await pool.add(['crowded'], { capacity: { pods: '1' } });
    await pool.add(['tainted'], { taints: [{ key: 'repair', effect: 'NoSchedule' }] });
    await pool.add(['cordoned'], { unschedulable: true });
    await pool.add(['free']);
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', uid: 'a', controller: true }];
    await pool.occupy('agent', 'daemon', 0, { requests: { cpu: '100m' }, metadata: { ownerReferences } });
    await pool.occupy('idle', 'crowded', 0);
    await pool.settle();
    const whole = { requests: { cpu: 96 } };
    const gang = await pool.gang('train', 2, whole);
    const obstacles = ['with too little cpu', 'at the limit of pods', 'with the taint repair', 'cordoned'];
    for (const obstacle of obstacles)
      await pool.untilWaiting(gang, new RegExp(`^BlockedByServices: .* 1 of 2 .*1 ${obstacle}`));

    await pool.edit('cordoned', { spec: { unschedulable: false } });
    expect((await pool.nodesOf(gang)).sort()).toEqual(['cordoned', 'free']);
    const lifts = {
      tainted: () => pool.edit('tainted', { spec: { taints: null } }),
      crowded: () => pool.team.delete('idle'),
      daemon: () => pool.team.delete('agent'),
    };
    for (const [node, lift] of Object.entries(lifts)) {
      await pool.team.submit(`for-${node}`, whole);
      expect(await observer.waiting(pool.team)).toEqual([`for-${node}`]);
      await lift();
      expect(await pool.nodesOf([`for-${node}`])).toEqual([node]);
    }
  });

  test('a pod of 8 GPUs evicts the small pods of one node, not the eight newest', async () => {
    const pool = await poolIn(cluster, { preemption: { lowerPriority: true } });
    await pool.add(['a', 'b']);
    await pool.settle();
    const small = numbered('small', 16);
    const onto = (index) => ({ spec: { nodeSelector: { 'kubernetes.io/hostname': 'ab'[index % 2] } } });
    for (const [index, name] of small.entries()) await pool.submit(name, 1, onto(index));
    const nodes = await pool.nodesOf(small);

    await pool.submit('urgent', 8, { priority: 1 });
    await until(async () => (await observer.victims(pool.team)).length >= 8, 'eight victims');
    const victims = await observer.victims(pool.team);
    const [cleared, ...others] = new Set(victims.map((name) => nodes[small.indexOf(name)]));
    expect(others).toEqual([]);
    expect(await pool.team.gated()).toEqual(['urgent']);
    for (const name of victims) await pool.team.delete(name);
    expect(await pool.nodesOf(['urgent'])).toEqual([cleared]);
  });

  test('a group of four nodes runs amid a stream of small pods that would refill every gap', async () => {
    const pool = await poolIn(cluster, { backfillFor: '1s' });
    await pool.add(numbered('node', 5), { capacity: { [gpu]: '2' } });
    const running = numbered('small', 10);
    for (const name of running) await pool.submit(name, 1);
    await pool.nodesOf(running);
    const gang = await pool.gang('train', 4, { requests: { [gpu]: 2 } });

    // Each pod that ends has a successor waiting already.
    let count = running.length;
    await until(async () => {
      await pool.submit(`small-${count++}`, 1);
      const pods = await pool.team.list();
      const live = pods.filter(({ spec, status }) => spec.nodeName && status.phase === 'Pending');
      const age = ({ metadata }) => Number(/^small-(\d+)/.exec(metadata.name)?.[1] ?? Infinity);
      const [oldest] = live.filter((pod) => age(pod) < Infinity).sort((a, b) => age(a) - age(b));
      if (oldest) await pool.team.delete(oldest.metadata.name);
      return !(await pool.team.isGated(gang[0]));
    }, "the group's turn");
    expect(new Set(await pool.nodesOf(gang)).size).toBe(4);
  });

  test('when a member loses its node, its replacement goes to the same rack and the others stay', async () => {
    const pool = await poolIn(cluster);
    await pool.addRack('b1', 'r1', numbered('r1', 4));
    const gang = await pool.gang('train', 2, requiring(rack));
    const [lost, kept] = await pool.nodesOf(gang);
    // Tight packing alone would choose this rack.
    await pool.addRack('b1', 'r0', ['r0-0']);
    await pool.remove(lost);
    await pool.settle();
    await pool.team.delete(gang[0]);
    await pool.submit('again', 8, { group: 'train', groupSize: 2, ...requiring(rack) });
    const [replaced, other] = await pool.nodesOf(['again', gang[1]]);
    expect(replaced).toMatch(/^r1-/);
    expect(other).toBe(kept);
    expect(await observer.victims(pool.team)).toEqual([]);
  });

  test('racks of one name in two blocks differ, and a node in no rack serves only those who ask for none', async () => {
    const pool = await poolIn(cluster);
    await pool.addRack('b1', 'r1', ['b1-r1']);
    await pool.addRack('b2', 'r1', ['b2-r1']);
    await pool.add(['loose'], { labels: { [block]: 'b1' } });
    const strict = await pool.gang('strict', 2, requiring(rack));
    await pool.untilWaiting(strict, /^NoSuchNodes: .*best rack has room for 1 of 2 .*1 without the label .*rack/);
    const lenient = await pool.gang('lenient', 3, preferring(rack));
    expect(await observer.waiting(pool.team)).toEqual([...lenient, ...strict]);
    expect(await pool.nodesOf(await pool.gang('any', 3))).toContain('loose');

    await pool.addRack('b2', 'r2', ['b2-r2-0', 'b2-r2-1']);
    expect(await pool.nodesOf(strict)).toEqual(['b2-r2-0', 'b2-r2-1']);
  });

  test('the pods of an autoscaled flavor with no nodes are released, so that an autoscaler sees them', async () => {
    const pool = await poolIn(cluster, { flavors: [{ name: 'spot', quota: { [gpu]: 16 } }] });
    const gang = await pool.gang('train', 2);
    const pods = await until(async () => {
      const pods = await pool.team.list();
      return pods.every(({ status }) => status.conditions.some(({ reason }) => reason === 'Unschedulable')) && pods;
    }, 'the scheduler to ask for nodes');
    expect(pods.map((pod) => [stampOf(pod), pod.spec.affinity])).toEqual(gang.map(() => [undefined, undefined]));
    await pool.add(['new-0', 'new-1'], { labels: { pool: 'spot' } });
    await until(async () => (await pool.team.list()).every(({ spec }) => spec.nodeName), 'the binding');
  });

  test('a pod goes where its bound volume can be reached', async () => {
    const pool = await poolIn(cluster);
    await pool.add(['near'], { labels: { zone: 'near' } });
    await pool.add(['fuller'], { capacity: { [gpu]: '1' } });
    const namespace = pool.team.name;
    const [accessModes, size] = [['ReadWriteOnce'], { storage: '1Gi' }];
    const nodeSelectorTerms = [{ matchExpressions: [{ key: 'zone', operator: 'In', values: ['near'] }] }];
    const volumes = (name?, subresource?) => resourcePath('v1/persistentvolumes', { name, subresource });
    const place = { local: { path: '/data' }, nodeAffinity: { required: { nodeSelectorTerms } } };
    await cluster.client.create(volumes(), {
      metadata: { name: 'disk' },
      spec: { accessModes, capacity: size, claimRef: { namespace, name: 'data' }, ...place },
    });
    await cluster.client.mergePatch(volumes('disk', 'status'), { status: { phase: 'Bound' } });
    await cluster.client.create(resourcePath('v1/persistentvolumeclaims', { namespace }), {
      metadata: { name: 'data', annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
      spec: { accessModes, resources: { requests: size }, volumeName: 'disk' },
    });
    const reader = { spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] } };
    await pool.submit('huge', 9, reader);
    await pool.untilWaiting(['huge'], /1 out of a volume's reach/);
    await pool.submit('reader', 1, reader);
    expect(await pool.nodesOf(['reader'])).toEqual(['near']);
  });

  test("a tenant can neither forge the node's stamp nor take nodes that are reserved for another", async () => {
    const pool = await poolIn(cluster, { backfillFor: '0s' });
    const tenant = await tenantOf(cluster, await cluster.team({ placement: true }));
    const rival = new Pool(cluster, tenant);
    await pool.add(['a', 'b']);
    await pool.settle();
    await pool.submit('small', 1);
    const [busy] = await pool.nodesOf(['small']);
    const idle = busy === 'a' ? 'b' : 'a';
    const gang = await pool.gang('train', 2);
    await observer.settle();

    const annotations = { 'podgate.dev/node': idle, 'podgate.dev/queued-at': '2001-01-01T00:00:00.000Z' };
    const spec = { nodeSelector: { 'kubernetes.io/hostname': idle } };
    expect(stampOf(await rival.submit('forged', 1, { annotations, spec, priority: 1000 }))).toBeUndefined();
    await rival.submit('namesake', 1, { group: 'train', groupSize: 1 });
    await rival.untilWaiting(['forged'], /^NoRoom: .*reserved for earlier work/);
    expect(await observer.waiting(tenant)).toEqual(['forged', 'namesake']);
    expect(await refusalOf(rival.submit('direct', 1, { spec: { nodeName: idle } }))).toContain('PinnedNode');
    const stamp = (name, node) =>
      refusalOf(
        tenant.client.mergePatch(tenant.path(name), { metadata: { annotations: { 'podgate.dev/node': node } } }),
      );
    expect(await stamp('forged', idle)).toMatch(/Guarded.*podgate.dev\/node/);

    await pool.team.finish('small');
    expect((await pool.nodesOf(gang)).sort()).toEqual(['a', 'b']);
    await pool.add(['c']);
    expect(await rival.nodesOf(['namesake'])).toEqual(['c']);
    for (const node of [idle, null]) expect(await stamp('namesake', node)).toMatch(/Guarded.*podgate.dev\/node/);
    await tenant.clear();
  });

  test('a level that the policy lacks, a queue without placement and a wrong percentage are refused', async () => {
    const [{ team }, plain] = [stranded, await cluster.team()];
    for (const asking of [requiring, preferring]) {
      expect(await refusalOf(team.submit('pod', asking('rack')))).toMatch(/InvalidValue.*"rack".*example.com\/rack/);
      expect(await refusalOf(plain.submit('pod', asking(rack)))).toMatch(/InvalidValue.*needs a queue with placement/);
    }
    const jobs = resourcePath('batch/v1/jobs', { namespace: team.name });
    const keys = { queue: team.name, gang: 'true', 'require-topology': 'row' };
    expect(await refusalOf(cluster.client.create(jobs, job(keys)))).toMatch(/InvalidValue.*"row"/);
    const policy = 'version: 1\nqueues: { batch: { namespaces: ["*"], quota: { cpu: 150% } } }';
    expect(await refusalOf(cluster.podgate.writePolicy(policy))).toMatch(/150%/);
  });

  test('an outsider takes pinned room: the pod is told, and with startTimeout.evict it alone is evicted', async () => {
    const [patient, hasty] = [await poolIn(cluster), await poolIn(cluster, evicting)];
    await patient.addRack('b1', 'r1', numbered('node', 3));
    await cluster.plane.withoutScheduler(async () => {
      await patient.submit('lone', 8, requiring(rack));
      await patient.team.untilReleased('lone');
      await hasty.team.untilReleased(...(await hasty.gang('train', 2)));
      await patient.occupy('outsider', stampOf(await patient.team.get('lone')), 1);
      await hasty.occupy('outsider', stampOf(await hasty.team.get('train-0')), 1);
      expect(await untilEvent(patient.team, 'lone', 'PinLost')).toMatch(/node-\d has too little nvidia.com\/gpu left/);
      await until(async () => !(await namesIn(hasty.team)).includes('train-0'), 'the eviction');
    });
    expect(await untilEvent(hasty.team, 'train-0', 'PinLost')).toContain('node-');
    await hasty.nodesOf(['train-1']);
    expect(await namesIn(patient.team)).toContain('lone');

    await hasty.add(['spare']);
    await hasty.submit('again', 8, { group: 'train', groupSize: 2 });
    expect(await hasty.nodesOf(['again'])).toEqual(['spare']);
    expect((await hasty.team.get('train-1')).metadata.deletionTimestamp).toBeUndefined();
  });

  test('a pod whose node is deleted before the binding is told so, and why says it too', async () => {
    expect(await untilEvent(stranded.team, 'stranded', 'PinLost')).toContain('Its node doomed is gone');
    const { stdout } = await runPodgate(cluster.plane, ['why', 'stranded', '-n', stranded.team.name]);
    expect(stdout).toMatch(/PinLost.*node doomed/s);
    expect(cluster.problems()).toEqual([]);
  });
});
