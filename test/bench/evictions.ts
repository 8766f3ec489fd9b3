import { pino } from 'pino';
import { JOB_TRACKING } from '../../policies/pods/interruption.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { Cluster, until } from '../support/cluster.ts';
import { byCreators } from './run.ts';
import type { Settings } from './scenarios.ts';
import { shippedPodgate } from './shipped.ts';

const patienceMs = 120_000;
const log = pino({ level: 'warn' }, process.stderr);

/** One pod takes the whole quota from a Job's pods. Times run from its creation. */
async function preempt(cluster: Cluster, pods: number, groupSize: number | undefined) {
  const team = await cluster.team({ quota: { cpu: pods }, preemption: { lowerPriority: true } });
  const owner = { apiVersion: 'batch/v1', kind: 'Job', name: 'victim', uid: team.name, controller: true };
  const metadata = { ownerReferences: [owner], finalizers: [JOB_TRACKING] };
  await byCreators(pods, (index) => team.submit(`pod-${index}`, { groupSize, metadata }));
  await until(async () => (await team.gated()).length === 0, 'the releases', patienceMs);
  await byCreators(pods, (index) => team.bind(`pod-${index}`));

  const evictedAt = new Map<string, number>();
  const onPut = ({ metadata: { name, deletionTimestamp } }) => {
    if (deletionTimestamp && !evictedAt.has(name)) evictedAt.set(name, performance.now());
  };
  const watcher = new Watcher({ client: team.client, path: team.path(), log, onPut, onRemove: () => undefined });
  await watcher.start();
  const began = performance.now();
  await team.submit('urgent', { requests: { cpu: pods }, priority: 100 });
  await until(() => evictedAt.size === pods, 'the evictions', patienceMs).finally(() => watcher.stop());
  await team.clear();
  return { first: Math.min(...evictedAt.values()) - began, last: Math.max(...evictedAt.values()) - began };
}

export async function evictions({ rounds, sized, report }: Settings) {
  const [cluster, pods] = [new Cluster(), sized(700)];
  try {
    await cluster.start({ command: await shippedPodgate() });
    for (const [name, groupSize] of Object.entries({ sweep: undefined, gang: pods })) {
      const runs = [];
      for (let round = 0; round < rounds; round++) runs.push(await preempt(cluster, pods, groupSize));
      for (const which of ['first', 'last']) {
        const samples = runs.map((run) => run[which]);
        report({ name: `Evicting a ${name} of ${pods}`, unit: `ms to the ${which} eviction`, samples });
      }
    }
  } finally {
    await cluster.stop();
  }
}
