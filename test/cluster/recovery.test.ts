import { describe, expect, test } from 'vitest';
import { addNode, nodePath } from '../../deploy/sandbox/nodes.ts';
import { until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import {
  job,
  jobSet,
  leaderWorkerSet,
  mpiJob,
  pyTorchJob,
  submit,
  useFrameworks,
} from '../support/frameworks/index.ts';
import { gpu, rack, stampOf } from '../support/pool.ts';
import { expectNothingCounted, gangIn, idsOf, uidsOf, untilListed } from '../support/runs.ts';

const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } });
useFrameworks(cluster);

const soon = { placement: true, recovery: { after: '5s' } };
const inOneRack = { 'require-topology': rack };
const nodesOf = (pods) => pods.map(({ spec }) => spec.nodeName);

/** A team with nodes of its own. `pod` fills one of them. */
async function teamWith(queue, racks) {
  await cluster.setSettings({ topology: [rack] });
  const team = await cluster.team(queue);
  const addRack = async (name, count) => {
    const labels = { pool: team.name, [rack]: `${team.name}-${name}` };
    for (let i = 0; i < count; i++) await addNode(cluster.client, `${team.name}-${name}-${i}`, { labels });
  };
  for (const [name, count] of Object.entries(racks)) await addRack(name, count);
  return { team, addRack, pod: { requests: { [gpu]: 8 }, nodeSelector: { pool: team.name } } };
}

/** What the taint manager does to a pod whose node has been unreachable for five minutes. It hangs in Terminating. */
const giveUp = (team, { metadata }) => team.delete(metadata.name, 30);

const die = (_, { spec }) => cluster.kubelet.killNode(spec.nodeName);

async function drain(team, { metadata: { name }, spec }) {
  await cluster.client.mergePatch(nodePath(spec.nodeName), { spec: { unschedulable: true } });
  await cluster.client.create(team.path(name, 'eviction'), {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name },
  });
}

describe.concurrent('a gang that loses a node', () => {
  test.each([true, false])('gets a replacement for a pod that hangs there, with placement: %s', async (placement) => {
    const queue = { placement, quota: { [gpu]: 24 }, preemption: { lowerPriority: true } };
    const { team, pod } = await teamWith(queue, { a: 3 });
    const run = await submit(team, job(gangIn(team), { pods: 2, pod, backoffLimit: 6 }));
    const [lost, kept] = await run.untilRunning(2);
    await die(team, lost);
    await untilListed(cluster, team, 'run', ({ reason, endsAt }) => reason === 'Recovering' && endsAt);
    await giveUp(team, lost);
    const pods = await until(async () => {
      const found = await run.running();
      return found.length === 2 && !uidsOf(found).includes(lost.metadata.uid) && found;
    }, 'a replacement');
    expect(uidsOf(pods)).toContain(kept.metadata.uid);
    expect(nodesOf(pods)).not.toContain(lost.spec.nodeName);
    await untilListed(cluster, team, 'run', ({ reason }) => reason === undefined);
  });

  test.each([
    ['dies', die, job],
    ['is drained', drain, job],
    ['dies', die, (keys, { pod }) => jobSet(keys, { pod })],
  ])('of the rack that it requires moves to another when that node %s: %#', async (_, lose, build) => {
    const { team, pod, addRack } = await teamWith(soon, { a: 3 });
    const run = await submit(team, build(gangIn(team, inOneRack), { pods: 3, pod, backoffLimit: 1 }));
    const first = await run.untilRunning(3);
    await addRack('b', 3);
    await lose(team, first[0]);
    const moved = await run.untilRunning(3, first);
    expect(nodesOf(moved).sort()).toEqual([0, 1, 2].map((i) => `${team.name}-b-${i}`));
    expect(idsOf(moved)).toEqual(idsOf(first));
    expect(await run.untilEvents('Recovering')).toEqual([expect.stringContaining('recovery')]);
    expect(await run.holds('Failed')).toBe(false);
  });

  test('gives its GPUs back if there is no other rack, and waits with its age', async () => {
    const { team, pod, addRack } = await teamWith(soon, { a: 2 });
    const run = await submit(team, job(gangIn(team, inOneRack), { pods: 2, pod }));
    const first = await run.untilRunning(2);
    const { since } = await untilListed(cluster, team, 'run');
    await die(team, first[0]);
    const small = await submit(team, job({ queue: team.name }, { name: 'small', pod }));
    expect(nodesOf(await small.untilRunning(1))).toEqual([first[1].spec.nodeName]);
    const later = await submit(team, job(gangIn(team, inOneRack), { name: 'later', pods: 2, pod }));
    await later.untilWaiting(2);
    const row = await untilListed(cluster, team, 'run', ({ waiting }) => waiting === 2);
    expect(Date.parse(row.since)).toBeLessThan(Date.parse(since) + 1000);
    await addRack('b', 2);
    await run.untilRunning(2, first);
    expectNothingCounted(await run.status());
    expect(await later.waiting()).toHaveLength(2);
  });

  const waitsForPods = {
    podFailurePolicy: { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] },
  };

  test.each([
    ['a Job with a podFailurePolicy', (keys, pod) => job(keys, { pods: 3, pod, ...waitsForPods }), false],
    ['such a Job whose pod was evicted first', (keys, pod) => job(keys, { pods: 3, pod, ...waitsForPods }), true],
    ['a PyTorchJob', (keys, pod) => pyTorchJob(keys, { pod }), false],
    ['an MPIJob', (keys, pod) => mpiJob(keys, { pod }), false],
  ])('comes back though its controller waits for the pod on that node to go: %s', async (_, build, isEvicted) => {
    const { team, pod } = await teamWith(soon, { a: 4 });
    const run = await submit(team, build(gangIn(team), { ...pod, terminationGracePeriodSeconds: 2 }));
    const first = await run.untilRunning(3);
    await die(team, first[0]);
    if (isEvicted) await team.delete(first[0].metadata.name, 2);
    await run.untilRunning(3, first);
    expect(await run.holds('Failed')).toBe(false);
  });

  test('is left alone if the node comes back in time', async () => {
    const { team, pod } = await teamWith({}, { a: 2 });
    const run = await submit(team, job(gangIn(team), { pods: 2, pod }));
    const first = await run.untilRunning(2);
    await die(team, first[0]);
    await untilListed(cluster, team, 'run', ({ reason }) => reason === 'Recovering');
    const { stdout } = await runPodgate(cluster.plane, ['why', 'job/run', '-n', team.name]);
    expect(stdout.replace(/\s+/g, ' ')).toMatch(/Recovering.*not Ready.*Unless it is whole by/);
    await cluster.kubelet.reviveNode(first[0].spec.nodeName);
    await untilListed(cluster, team, 'run', ({ reason }) => reason === undefined || reason === 'Running');
    expect(uidsOf(await run.running())).toEqual(uidsOf(first));
  });

  test('is only reported if it is a service', async () => {
    const { team, pod } = await teamWith(soon, { a: 2 });
    const run = await submit(team, leaderWorkerSet(gangIn(team), { size: 2, pod }));
    const first = await run.untilRunning(2);
    await die(team, first[1]);
    expect(await run.untilEvents('Recovering')).toEqual([expect.stringContaining('keep running')]);
    expect(uidsOf(await run.running())).toEqual(uidsOf(first));
  });
});

test("a pinned pod's node is deleted before it binds: its Job runs elsewhere, and has no failure", async () => {
  const { team, pod } = await teamWith({ placement: true, quota: { [gpu]: 8 } }, { a: 2 });
  let run, pinned;
  await cluster.plane.withoutScheduler(async () => {
    run = await submit(team, job({ queue: team.name }, { pod }));
    pinned = await until(async () => (await run.pods()).find(stampOf), 'the pin');
    await team.submit('other', { requests: { [gpu]: 8 }, priority: 100 });
    await cluster.client.delete(nodePath(stampOf(pinned)));
    await run.untilEvents('PinLost');
  });
  expect(nodesOf(await run.untilRunning(1, [pinned]))).not.toEqual([stampOf(pinned)]);
  expectNothingCounted(await run.status());
  expect(await team.gated()).toEqual(['other']);
  expect(cluster.problems()).toEqual([]);
});
