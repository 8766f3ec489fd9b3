import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { setPhase } from '../../deploy/sandbox/pods.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, until, useCluster } from '../support/cluster.ts';
import { addClass, addSlice, addTemplates, devicePath, withDeviceGates } from '../support/devices.ts';
import { useObserver } from '../support/observer.ts';
import { drawCluster, ZONE } from '../support/placement-draw.ts';
import { block, poolIn, rack, type Pool } from '../support/pool.ts';

// kube-scheduler is the oracle: every released pod binds, and every lone pod that waits would be refused.

const cluster = useCluster(withDeviceGates);
const observer = useObserver(cluster);
const [csiNodes, volumesPath] = ['storage.k8s.io/v1/csinodes', 'v1/persistentvolumes'];
const seen = { pods: 0, released: 0, refused: 0 };

beforeAll(async () => {
  await cluster.setSettings({ topology: [block, rack] });
  await addClass(cluster);
  await cluster.client.create(resourcePath('scheduling.k8s.io/v1/priorityclasses'), {
    metadata: { name: 'placeholder' },
    value: -5,
  });
});

// Little would be shown if few pods ran, or if none had to wait.
afterAll(() => expect(Math.min(seen.released, seen.refused), JSON.stringify(seen)).toBeGreaterThan(seen.pods / 5));

async function addNode(pool: Pool, { name, volumeLimit, devices, ...options }) {
  const drivers = [{ name: 'disk.example.test', nodeID: name, allocatable: { count: volumeLimit } }];
  await cluster.client.create(resourcePath(csiNodes), { metadata: { name }, spec: { drivers } });
  if (devices.count > 0) await addSlice(cluster, name, devices);
  await pool.add([name], options);
}

async function addVolume(namespace: string, { name: claim, zone }) {
  const [name, accessModes, size] = [`${namespace}-${claim}`, ['ReadWriteOnce'], { storage: '1Gi' }];
  const csi = { driver: 'disk.example.test', volumeHandle: name };
  await cluster.client.create(resourcePath(volumesPath), {
    metadata: { name, labels: { [ZONE]: zone } },
    spec: { accessModes, capacity: size, csi, claimRef: { namespace, name: claim } },
  });
  await cluster.client.mergePatch(resourcePath(volumesPath, { name, subresource: 'status' }), {
    status: { phase: 'Bound' },
  });
  await cluster.client.create(resourcePath('v1/persistentvolumeclaims', { namespace }), {
    metadata: { name: claim, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
    spec: { accessModes, resources: { requests: size }, volumeName: name },
  });
}

/** The lone pods of which kube-scheduler would place an unmanaged copy. */
async function withRoom({ team }: Pool, lone) {
  const isRefused = ({ status }) => status.conditions?.some(({ reason }) => reason === 'Unschedulable');
  const tries = lone.map(async ({ name, ...options }) => {
    await team.submit(`copy-${name}`, { ...options, queue: undefined });
    const { spec, status } = await until(() =>
      team.get(`copy-${name}`).then((pod) => (pod.spec.nodeName || isRefused(pod)) && pod),
    );
    await team.delete(`copy-${name}`);
    return (spec.nodeName ?? status.nominatedNodeName) ? name : [];
  });
  return (await Promise.all(tries)).flat();
}

const seeds = process.env.PODGATE_SEEDS?.split(',').map(Number) ?? [1, 2, 3];

test.each(seeds)('kube-scheduler agrees with every release on the cluster of seed %i', async (seed) => {
  const pool = await poolIn(cluster);
  const { team } = pool;
  onTestFinished(async () => {
    for (const path of [resourcePath(csiNodes), devicePath('resourceslices'), devicePath('resourceclaims', team.name)])
      await cluster.client.delete(path);
  });
  const { nodes, outsiders, groups, volumes } = drawCluster(seed, { nodes: 10, groups: 20 });
  const joining = nodes.splice(-2).map((node) => ({ ...node, labels: { ...node.labels, agent: 'yes' } }));
  await Promise.all([
    addTemplates(cluster, team),
    pool.addDaemonSet('1500m'),
    ...volumes.map((one) => addVolume(team.name, one)),
  ]);
  await Promise.all(nodes.map((node) => addNode(pool, node)));
  for (const { name, finished, ...options } of outsiders.filter(({ spec }) =>
    nodes.some((node) => node.name === spec.nodeName),
  )) {
    await team.submit(name, { queue: undefined, ...options });
    if (finished) await team.finish(name);
  }
  await pool.settle();
  for (const group of groups) await Promise.all(group.map(({ name, ...options }) => team.submit(name, options)));
  seen.pods += groups.flat().length;

  // Each wave ends, which makes room for the next, until only what no node suits is left.
  for (let [waiting, running] = [groups, []]; ;) {
    const gated = new Set(await observer.waiting(team));
    const wave = waiting.filter((group) => group.some(({ name }) => !gated.has(name)));
    const names = wave.flat().map(({ name }) => name);
    waiting = waiting.filter((group) => !wave.includes(group));
    running.push(...names);
    seen.released += names.length;
    const busy = await pool.nodesOf(running);
    await until(
      async () =>
        (await team.list()).every((pod) => pod.spec.nodeName || isGated(pod) || !pod.metadata.name.startsWith('agent')),
      "the DaemonSet's pods",
    );

    const lone = waiting.flatMap((group) => (group.length === 1 ? group : []));
    const overlooked = await withRoom(pool, lone);
    // Other watches may be behind that of the pods, so podgate gets time to agree.
    if (overlooked.length > 0) {
      await until(
        async () => (await team.gated()).length < gated.size,
        `a release, since ${overlooked.join()} would fit`,
        20_000,
      );
      continue;
    }
    seen.refused += lone.length;
    const [next, idle] = [joining.pop(), nodes.findIndex(({ name }) => !busy.includes(name))];
    if (next && idle >= 0) await pool.remove(nodes.splice(idle, 1)[0].name);
    if (next) await addNode(pool, next);
    if (next) await pool.settle();
    else if (running.length === 0) break;
    else
      await Promise.all(
        (await team.list())
          .filter(({ metadata }) => running.includes(metadata.name))
          .map((pod) => setPhase(cluster.client, pod, 'Succeeded')),
      );
    if (!next) running = [];
  }
});
