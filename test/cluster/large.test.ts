import { expect, test } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { byCreators } from '../bench/run.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { isPodList, startRelay } from '../support/relay.ts';

// What podgate does only when it has many pods.

const cluster = useCluster({ replicas: 0 });
const leads = ({ logs }) => logs.some(({ msg }) => msg === 'Became the leader');
const marked = async (team) =>
  (await team.list()).filter(({ metadata }) => metadata.annotations['leader.podgate.dev/term']);

// Each pod's own selector is kept, so a few pods take much memory.
const heavy = (index) => {
  const values = Array.from({ length: 250 }, (_, i) => `${index}-${i}-`.padEnd(60, 'x'));
  const nodeSelectorTerms = [{ matchExpressions: [{ key: 'pool', operator: 'NotIn', values }] }];
  return {
    spec: { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } },
  };
};
const [node, main] = builtPodgate;
const withSmallHeap = { command: [node, '--max-old-space-size=96', main] };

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

test("one tenant leaves more finished pods than memory holds, and others' pods are still accepted", async () => {
  const replica = await cluster.podgate.startReplica(withSmallHeap);
  const [sloppy, other] = [await cluster.team(), await cluster.team()];
  await byCreators(1400, async (index) => {
    await sloppy.submit(`pod-${index}`, heavy(index));
    await sloppy.client.mergePatch(sloppy.path(`pod-${index}`, 'status'), { status: { phase: 'Succeeded' } });
  });
  await other.submit('before');
  await other.untilReleased('before');
  await cluster.podgate.stop('SIGINT');
  const successor = await cluster.podgate.startReplica(withSmallHeap);
  await other.submit('after');
  await other.untilReleased('after');
  expect([...replica.problems(), ...successor.problems()]).toEqual([]);
  await Promise.all([cluster.podgate.stop('SIGINT'), sloppy.clear(), other.clear()]);
}, 300_000);

test('when its memory is full, podgate refuses new pods and goes on releasing', async () => {
  const small = await cluster.podgate.startReplica(withSmallHeap);
  const [team, idle] = [await cluster.team({ quota: { cpu: 1 } }), await cluster.team({ quota: { cpu: 0 } })];
  const member = { requests: { memory: '1Mi' }, group: 'x', groupSize: 3 };
  for (const name of ['x-0', 'x-1', 'x-2']) await team.submit(name, member);
  await team.untilReleased('x-0', 'x-1', 'x-2');
  await idle.submit('small');
  const fill = async (from) => {
    for (let index = from; index < from + 2000; index++) await team.submit(`pod-${index}`, heavy(index));
  };
  expect(await refusalOf(fill(0))).toMatch(/\[TooManyPods].*resources.limits.memory/);
  await cluster.setQueue(idle.name, { quota: { cpu: 1 } });
  await idle.untilReleased('small');
  await team.submit('unmanaged', { queue: undefined });
  await team.delete('x-1');
  await refusalOf(fill(3000));
  await team.submit('x-1', member);
  await team.untilReleased('x-1');
  const doctor = await runPodgate(cluster.plane, ['doctor', '--namespace', team.name]);
  expect(doctor.stdout).toMatch(/admission +fail.*memory is full/i);

  await team.clear();
  await until(() => team.submit('again').then(Boolean, () => false), 'a new pod to be accepted');
  expect(small.process.running).toBe(true);
}, 300_000);
