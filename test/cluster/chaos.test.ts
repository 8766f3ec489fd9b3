import { describe, expect, onTestFinished, test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { Auditor } from '../support/auditor.ts';
import { judgeMemory, samplesWanted } from '../support/chaos-memory.ts';
import { changingNodes, flatQueues, interruptedWork, preemptingTree } from '../support/chaos-scenarios.ts';
import { realControllers, runChaos } from '../support/chaos.ts';
import { minorVersion, podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { job, onSigterm, submit, useFrameworks } from '../support/frameworks/index.ts';
import { accessOf, statusOf } from '../support/observer.ts';

const cluster = useCluster({ replicas: 0 });

/** Without the Lease of the last run, the new replicas need not wait for it to run out. */
async function endReplicas() {
  await cluster.podgate.stop('SIGKILL');
  await cluster.kubectl('delete', 'lease', 'podgate', '--namespace', podgateNamespace, '--ignore-not-found');
}

test('under faults, no quota is exceeded, no group starts early and every pod runs', async () => {
  await cluster.renew();
  const faults = [
    'staleAfterSIGKILL',
    'staleAfterSIGTERM',
    'resets',
    'silence',
    'lostReplies',
    '410',
    '429',
    'repeatedEvents',
  ];
  const result = await runChaos(cluster, { ...flatQueues, seed: 1, pods: 300, faults, longestFaultMs: 1500 });
  expect(result).toMatchObject({
    violations: [],
    errors: [],
    crashes: 0,
    // Each stale successor meets two pods of its own.
    released: 304,
    evicted: 0,
    faults: faults.length,
  });
  // Quotas that never filled would prove nothing. A full queue can have room left for most of a group.
  expect(Math.min(...result.peaks)).toBeGreaterThan(0.75);
}, 240_000);

test('the same holds in a tree with preemption, whose victims are replaced', async () => {
  await endReplicas();
  const faults = ['SIGTERM', 'resets', 'lostReplies', '410', '429', 'repeatedEvents'];
  const result = await runChaos(cluster, { ...preemptingTree, seed: 4, pods: 200, faults, longestFaultMs: 1500 });
  expect(result).toMatchObject({ violations: [], errors: [], crashes: 0, ran: 200, faults: faults.length });
  // Each fault meets one preemption in the contested queue. Those in the tree depend on timing.
  expect(result.evicted).toBeGreaterThanOrEqual(faults.length);
  // The whole tree was nearly full, which takes borrowing.
  expect(result.peaks[0]).toBeGreaterThan(0.9);
}, 240_000);

test('with placement, and nodes that come and go, no node is promised more than it has', async () => {
  await endReplicas();
  const faults = ['SIGTERM', 'resets', 'lostReplies', '410'];
  const run = { seed: 1, pods: 120, faults, longestFaultMs: 1000, replicas: 2 };
  const result = await runChaos(cluster, { ...changingNodes, ...run });
  expect(result).toMatchObject({ violations: [], errors: [], crashes: 0, ran: 120, faults: 4, nodesLost: 11 });
  // Nodes that never filled would prove nothing.
  expect(result.peaks.slice(1).filter((peak) => peak === 1).length).toBeGreaterThanOrEqual(4);
}, 240_000);

test('the auditor reports a node that is promised too much, and a release with no pin', async () => {
  if (cluster.podgate.ready.length === 0) await cluster.podgate.startReplica();
  const [team, unplaced] = [await cluster.team({ placement: true }), await cluster.team()];
  await addNode(cluster.client, 'overstated', { labels: { size: 'overstated' } });
  const limits = [{ node: 'overstated', max: { cpu: 1 } }];
  const auditor = await new Auditor(accessOf(cluster.plane.kubeconfig), limits).start();
  onTestFinished(async () => {
    auditor.stop();
    await Promise.all([team.clear(), unplaced.clear()]);
  });

  for (const name of ['a', 'b']) await team.submit(name, { spec: { nodeSelector: { size: 'overstated' } } });
  await until(() => auditor.violations.length > 0);
  expect(auditor.violations[0]).toBe('node overstated was promised 2 cpu of 1');
  await unplaced.submit('loose');
  await until(() => auditor.violations.includes(`${unplaced.name}/loose was released with no pin to a node`));
});

// Older API servers drop a pod's device claims.
test.runIf(minorVersion >= 34)(
  'the auditor reports a user over their limit, devices over a quota, and a group that is left half placed',
  async () => {
    if (cluster.podgate.ready.length === 0) await cluster.podgate.startReplica();
    const [team, paused] = [await cluster.team(), await cluster.team({ paused: true })];
    const limits = [
      { queues: [team.name], labels: { user: 'ada' }, max: { cpu: 1 } },
      { queues: [team.name], max: { 'cpu+devices': 5 } },
    ];
    const options = { templates: { two: 2 }, patienceMs: 100 };
    const auditor = await new Auditor(accessOf(cluster.plane.kubeconfig), limits, options).start();
    onTestFinished(async () => {
      auditor.stop();
      await Promise.all([team.clear(), paused.clear()]);
    });

    for (const [name, user] of Object.entries({ a: 'bo', b: 'ada', c: 'ada' }))
      await team.submit(name, { labels: { user } });
    await team.submit('d', { spec: { resourceClaims: [{ name: 'claim', resourceClaimTemplateName: 'two' }] } });
    for (const name of ['early', 'late']) await paused.submit(name, { group: 'pair', groupSize: 2 });
    await cluster.client.patch(paused.path('early'), [{ op: 'remove', path: '/spec/schedulingGates' }]);
    await until(() => new Set(auditor.violations).size >= 3);
    expect([...new Set(auditor.violations)].sort()).toEqual(
      [
        `ada in ${team.name} used 2 cpu of 1`,
        `${team.name} used 6 cpu+devices of 5`,
        `${paused.name}/late was left gated after ${paused.name}/early was released`,
      ].sort(),
    );
  },
);

test('memory that keeps growing is not flat, and memory that only warms up is', () => {
  const judge = (liveMiB, residentMiB = () => 100) => {
    const sample = (_, index) => ({
      msg: 'Memory',
      live: liveMiB(index) * 2 ** 20,
      resident: residentMiB(index) * 2 ** 20,
    });
    return judgeMemory({ logs: Array.from({ length: samplesWanted }, sample) }).flat;
  };
  expect(judge((index) => 20 + Math.min(index, 4))).toBe(true);
  expect(judge((index) => 20 + index / 5)).toBe(false);
  expect(
    judge(
      () => 20,
      (index) => 100 + 5 * index,
    ),
  ).toBe(false);
});

test('after etcd is restored from a backup, usage is that of the restored pods', async () => {
  await cluster.renew();
  if (cluster.podgate.ready.length === 0) await cluster.podgate.startReplica();
  const team = await cluster.team({ quota: { cpu: 2 } });
  const names = ['a', 'b', 'c', 'd', 'e'];
  for (const name of names) await team.submit(name);
  await team.untilReleased('a', 'b');
  const restore = cluster.plane.apiServer.backUp();
  // podgate now knows an idle queue, and a version far in the restored server's future.
  for (const name of names) await team.delete(name);
  for (let count = 0; count < 100; count++) await team.submit(`lost-${count}`, { requests: {} });
  await team.untilReleased('lost-99');
  await restore();

  const auditor = await new Auditor(accessOf(cluster.plane.kubeconfig), [
    { queues: [team.name], max: { cpu: 2 } },
  ]).start();
  onTestFinished(() => auditor.stop());
  await team.submit('f');
  await team.finish('a');
  await team.untilReleased('c');
  await until(
    async () => (await statusOf(cluster)).queues.find(({ name }) => name === team.name).waiting === 3,
    'the status',
  );
  expect(await team.gated()).toEqual(['d', 'e', 'f']);
  expect(auditor.violations).toEqual([]);
}, 120_000);

test('the auditor reports usage over its limit, a group that starts early and a wrong eviction', async () => {
  cluster.renewAfterwards();
  if (cluster.podgate.ready.length === 0) await cluster.podgate.startReplica();
  const team = await cluster.team({ quota: { cpu: 2 } });
  const limits = [{ queues: [team.name], max: { cpu: '1999m' } }];
  const auditor = await new Auditor(accessOf(cluster.plane.kubeconfig), limits).start();
  onTestFinished(() => auditor.stop());

  await team.submit('half', { group: 'pair', groupSize: 2 });
  await cluster.client.patch(team.path('half'), [{ op: 'remove', path: '/spec/schedulingGates' }]);
  await team.submit('lone');
  await until(() => auditor.violations.length >= 2);
  expect(auditor.violations.slice(0, 2)).toEqual([
    `${team.name}/half was released with 1 of 2 members`,
    `${team.name} used 2 cpu of 1999m`,
  ]);

  await team.submit('large', { requests: { cpu: 2 } });
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'large' } };
  await cluster.client.create(team.path('large', 'eviction'), eviction);
  await until(() => auditor.evicted.size > 0);
  expect(auditor.violations).toContain(`${team.name}/large was evicted while it was gated`);
  expect(auditor.violations).toContain(`${team.name}/large was evicted with no evicted-for stamp`);

  await team.submit('lingering', { requests: { cpu: 2 }, metadata: { finalizers: ['example.test/linger'] } });
  const stamp = (value) =>
    cluster.client.mergePatch(team.path('lingering'), {
      metadata: { annotations: { 'podgate.dev/evicted-for': value } },
    });
  await stamp('preemptor');
  const conditions = [{ type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' }];
  await cluster.client.mergePatch(team.path('lingering', 'status'), { status: { conditions } });
  await stamp(null);
  const unstamped = `${team.name}/lingering was evicted with no evicted-for stamp`;
  await until(() => auditor.violations.includes(unstamped), 'the auditor to notice a stamp lost after the condition');

  await stamp('preemptor');
  await cluster.client.delete(team.path('lingering'));
  await stamp(null);
  const lost = `${team.name}/lingering lost its evicted-for stamp while it was terminating`;
  await until(() => auditor.violations.includes(lost), 'the auditor to notice the lost stamp');
});

describe('with real controllers', () => {
  const cluster = useCluster({ replicas: 0, ...realControllers });
  useFrameworks(cluster);

  test('work that is preempted, restarts or loses a node ends as it asked, and no interrupted pod is counted', async () => {
    const faults = ['SIGKILL', 'SIGTERM', 'resets', 'lostReplies', '410', '429'];
    const run = { seed: 1, pods: 60, backlog: 10, faults, longestFaultMs: 1500 };
    const result = await runChaos(cluster, { ...interruptedWork, ...run });
    expect(result).toMatchObject({ violations: [], errors: [], crashes: 0, ran: 60, faults: faults.length });
    // Each fault meets one preemption in the contested queue, and the seed draws the rest.
    expect(result.interruptions.lowerPriority).toBeGreaterThanOrEqual(faults.length);
    expect(result.interruptions.recovery).toBeGreaterThan(0);
    expect(result.restarts).toBeGreaterThan(0);
  }, 360_000);

  test('the auditor reports an interrupted pod that its Job counts, and one that stays hidden from it', async () => {
    cluster.renewAfterwards();
    if (cluster.podgate.ready.length === 0) await cluster.podgate.startReplica();
    const team = await cluster.team();
    const auditor = await new Auditor(accessOf(cluster.plane.kubeconfig), [], { patienceMs: 1000 }).start();
    onTestFinished(() => auditor.stop());
    const podOf = async (name) => {
      const run = await submit(team, job({ queue: team.name }, { name, pod: { command: onSigterm(0) } }));
      return (await run.untilRunning(1))[0].metadata.name;
    };
    const [counted, hidden] = await Promise.all([podOf('counted'), podOf('hidden')]);
    // A leader would undo a stamp that it did not write.
    await cluster.podgate.stop('SIGKILL');

    const annotations = { 'interruption.podgate.dev/cause': 'recovery', 'podgate.dev/evicted-for': 'recovery' };
    await cluster.client.mergePatch(team.path(counted), { metadata: { annotations } });
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: counted } };
    await cluster.client.create(team.path(counted, 'eviction'), eviction);
    await cluster.client.mergePatch(team.path(hidden), { metadata: { finalizers: null } });
    const expected = [
      `${team.name}/${counted} was interrupted while its Job tracked it`,
      `${team.name}/${counted} was interrupted, and its Job counted it`,
      `Job ${team.name}/counted counted 1 pods, and 0 ended by themselves`,
      `${team.name}/${hidden} was left without its Job's finalizer`,
    ];
    await until(() => expected.every((violation) => auditor.violations.includes(violation)), expected.join('; '));
  });
});
