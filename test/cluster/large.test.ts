import { expect, test } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { byCreators } from '../bench/run.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { statusOf } from '../support/observer.ts';
import { isPodList, startRelay } from '../support/relay.ts';

// What podgate does only when it has many pods.

const cluster = useCluster({ replicas: 0 });
const leads = ({ logs }) => logs.some(({ msg }) => msg === 'Became the leader');
const marked = async (team) =>
  (await team.list()).filter(({ metadata }) => metadata.annotations['leader.podgate.dev/term']);

test('a standby takes over without a list, but not before its watch shows what the last leader released', async () => {
  const first = await cluster.podgate.startReplica();
  const [crowd, team] = [await cluster.team({ quota: { cpu: 0 } }), await cluster.team({ quota: { cpu: 1 } })];
  await byCreators(210, (index) => crowd.submit(`pod-${index}`));
  for (const name of ['a', 'b']) await team.submit(name);
  await team.untilReleased('a');
  const relays = [await startRelay(cluster), await startRelay(cluster)];
  const second = await cluster.podgate.startReplica({ kubeconfig: relays[0].kubeconfig });
  const lists = relays[0].inject(undefined, isPodList);
  first.process.signal('SIGINT');
  await until(() => leads(second));
  await team.delete('a');
  await team.untilReleased('b');
  expect(lists.hits).toEqual([]);
  expect(await marked(crowd)).toHaveLength(1);

  // The third replica will believe that `low` is first in line, and that the quota is free.
  await cluster.setQueue(team.name, { paused: true });
  await team.delete('b');
  await team.submit('low');
  const third = await cluster.podgate.startReplica({ kubeconfig: relays[1].kubeconfig });
  await until(() => relays[1].isWatching());
  relays[1].stallWatches();
  await team.submit('high', { priority: 9 });
  await until(() => relays[0].hasShown('"high"'));
  await cluster.setQueue(team.name, { paused: false });
  await team.untilReleased('high');
  second.process.signal('SIGINT');
  await until(() => leads(third));
  const other = await cluster.team({ quota: { cpu: 1 } });
  await other.submit('later');
  await other.untilReleased('later');
  expect(await team.gated()).toEqual(['low']);
  await Promise.all([cluster.podgate.stop('SIGINT'), team.clear(), crowd.clear()]);
});

test('with its memory full, podgate refuses new pods and goes on releasing, also after a restart with less', async () => {
  const withHeap = (mib) => ({ command: [builtPodgate[0], `--max-old-space-size=${mib}`, builtPodgate[1]] });
  await cluster.podgate.startReplica(withHeap(136));
  const team = await cluster.team({ quota: { cpu: 1 } });
  // Each pod's own selector is kept, so a few pods take much memory.
  const heavy = (index) => {
    const values = Array.from({ length: 250 }, (_, i) => `${index}-${i}-`.padEnd(60, 'x'));
    const nodeSelectorTerms = [{ matchExpressions: [{ key: 'pool', operator: 'NotIn', values }] }];
    return {
      labels: { part: index % 3 ? 'rest' : 'third' },
      spec: { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } },
    };
  };
  // These come after the waiting pods in a list.
  const [busy, idle] = [await cluster.team(), await cluster.team({ quota: { cpu: 0 } })];
  await byCreators(500, (index) => busy.submit(`pod-${index}`, heavy(10_000 + index)));
  await idle.submit('small');
  await until(async () => (await busy.gated()).length === 0, 'the releases');
  let refusal;
  await byCreators(
    3000,
    async (index) => refusal ?? team.submit(`pod-${index}`, heavy(index)).catch((error) => (refusal = error)),
  );
  expect(await refusalOf(Promise.reject(refusal))).toMatch(/\[TooManyPods].*resources.limits.memory/);
  await team.submit('unmanaged', { queue: undefined });

  await cluster.podgate.stop('SIGINT');
  const small = await cluster.podgate.startReplica(withHeap(96));
  await until(() => small.logs.some(({ msg }) => msg?.includes('left out')));
  const queue = async () => (await statusOf(cluster)).queues.find(({ name }) => name === team.name);
  await cluster.setQueue(team.name, { quota: { cpu: 2 } });
  await until(async () => (await queue()).running === 2, 'another release');
  const { queues, omitsPods } = await statusOf(cluster);
  expect([queues.find(({ name }) => name === busy.name).running, omitsPods]).toEqual([500, true]);
  await cluster.setQueue(idle.name, { quota: { cpu: 1 } });
  await idle.untilReleased('small');

  await cluster.client.delete(team.path(), { labelSelector: 'part=third', gracePeriodSeconds: 0 });
  await busy.clear();
  const left = (await team.list()).length - 1;
  await until(async () => (await queue()).waiting === left - 2, 'the pods that were left out');
  await team.submit('again');
  expect((await statusOf(cluster)).omitsPods).toBeUndefined();
  expect(small.process.running).toBe(true);
});
