import { expect, onTestFinished, test } from 'vitest';
import { Auditor } from '../support/auditor.ts';
import { flatQueues } from '../support/chaos-scenarios.ts';
import { runChaos } from '../support/chaos.ts';
import { until, useCluster } from '../support/cluster.ts';
import { accessOf } from '../support/observer.ts';

const cluster = useCluster({ replicas: 0 });

test('under faults, no quota is exceeded, no group starts early and every pod runs', async () => {
  const faults = ['SIGKILL', 'SIGTERM', 'resets', 'silence', 'lostReplies', '410', '429', 'repeatedEvents'];
  const result = await runChaos(cluster, { ...flatQueues, seed: 1, pods: 300, faults, longestFaultMs: 1500 });
  expect(result).toMatchObject({ violations: [], errors: [], crashes: 0, released: 300, faults: faults.length });
  // Quotas that never filled would prove nothing.
  expect(Math.min(...result.peaks)).toBeGreaterThan(0.9);
}, 240_000);

test('the auditor reports usage over its limit, and a group that starts early', async () => {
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
});
