import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';
import { gpus, placing, RACK, rack, topology } from '../../../support/racks.ts';

const urgent = { spec: { priority: 10 } };
const lowerPriority = { preemption: { lowerPriority: true } };

/** Fills every node with pods of one GPU, so that the newest are on different nodes. */
function fill(cluster, nodes, name = 'q') {
  for (let i = 0; i < 8 * nodes.length; i++) {
    const { labels } = nodes[i % nodes.length].metadata;
    cluster.submit(`${name}/small-${i}`, gpus(1), { spec: { nodeSelector: labels } });
  }
  return cluster;
}
const nodesOfVictims = (cluster) => new Set(cluster.terminating().map((id) => cluster.pods.get(id).spec.nodeName));

test.each(['q', 'other'])('a group of four nodes runs amid a stream from %s that would refill every gap', (source) => {
  const nodes = rack('r', 6);
  const more = { placement: true, backfillFor: '1m' };
  const cluster = given(queue('q', gpus(999), more), queue('other', gpus(999), more)).addNodes(...nodes);
  fill(cluster, nodes, source).submitGroup('q/big', 4, gpus(8));
  let turns = 0;
  for (; cluster.nodesOf('q/big').length === 0 && turns < 200; turns++) {
    cluster.submit(`${source}/next-${turns}`, gpus(1)).wait('10s').delete(cluster.running()[0]);
    if (turns === 20) expect(cluster.why(`${source}/next-20`).figures).toContain('reserved for earlier work');
  }
  // Six turns until it is overdue, and then each of the 48 pods that run ends once at most.
  expect(turns).toBeLessThanOrEqual(6 + 48);
});

test('an overdue group reserves the nodes nearest to free, and later work goes elsewhere unless it outranks it', () => {
  const cluster = placing(rack('r', 3), { backfillFor: '1m' });
  for (const [i, gpu] of [5, 1, 2].entries())
    cluster.submit(`q/old-${i}`, gpus(gpu), { spec: { nodeSelector: { 'kubernetes.io/hostname': `r-${i}` } } });
  cluster.submitGroup('q/big', 2, gpus(8)).wait('1m').submit('q/fits', gpus(3)).submit('q/late', gpus(1));
  expect(cluster.nodesOf('q/fits')).toEqual(['r-0']);
  expect(cluster.why('q/late').reason).toBe('NoRoom');
  expect(cluster.submit('q/urgent', gpus(1), urgent).nodesOf('q/urgent')).toHaveLength(1);
  expect(cluster.delete('q/big-0').nodesOf('q/late')).toHaveLength(1);
});

test('a group that no nodes could hold blocks nobody', () => {
  const cluster = placing(rack('r', 2), { backfillFor: '0s' }).submitGroup('q/big', 3, gpus(8));
  expect(cluster.submit('q/small', gpus(1)).running()).toEqual(['q/small']);
});

test('a pod of eight GPUs takes the victims of one node, not the eight newest, and gets that node', () => {
  const nodes = rack('r', 4);
  const cluster = fill(placing(nodes, lowerPriority), nodes).submit('q/big', gpus(8), urgent);
  const [node, ...others] = nodesOfVictims(cluster);
  expect([cluster.terminating().length, others]).toEqual([8, []]);
  expect(cluster.why('q/big').reason).toBe('AwaitingVictims');
  cluster
    .submit('q/refill', gpus(1))
    .delete(...cluster.terminating().slice(1))
    .restart();
  expect(cluster.nodesOf('q/refill')).toEqual([]);
  expect(cluster.delete(...cluster.terminating()).nodesOf('q/big')).toEqual([node]);
  expect(cluster.evictions).toHaveLength(1);
});

test('victims are taken in one rack, and none beside an unmanaged pod that would still be in the way', () => {
  const cluster = placing([rack('a', 2), rack('b', 2)], lowerPriority).outsider('daemon', 'b-1', gpus(1));
  for (let i = 0; i < 4; i++) cluster.submit(`q/low-${i}`, gpus(7));
  cluster.submitGroup('q/big', 2, gpus(8), { ...urgent, requireTopology: RACK });
  expect(nodesOfVictims(cluster)).toEqual(new Set(['a-0', 'a-1']));
  expect(cluster.submitGroup('q/more', 2, gpus(8), urgent).terminating()).toHaveLength(2);
});

test.each(['reclaim', 'fairShare'])('%s applies when quota is free and only room is lacking', (rule) => {
  const nodes = rack('r', 2);
  const leaf = { parent: 'all', placement: true, preemption: { [rule]: true, after: '0s' } };
  const cluster = given(
    topology,
    parent('all', { quota: { 'nvidia.com/gpu': 99 } }),
    queue('q', gpus(8), leaf),
    queue('b', gpus(0), leaf),
  );
  fill(cluster.addNodes(...nodes), nodes, 'b').submit('q/big', gpus(8));
  expect([cluster.terminating().length, nodesOfVictims(cluster).size]).toEqual([8, 1]);
  expect(cluster.delete(...cluster.terminating()).nodesOf('q/big')).toHaveLength(1);
});

test('work that has no victim on its nodes does not keep work of the same size from preempting on others', () => {
  const cluster = placing([rack('a', 1), rack('b', 1)], lowerPriority).outsider('daemon', 'a-0', gpus(1));
  const on = (name) => ({ spec: { priority: 10, nodeSelector: { [RACK]: name } } });
  cluster.submit('q/low', gpus(8)).submit('q/first', gpus(8), on('a')).submit('q/second', gpus(8), on('b'));
  expect(cluster.terminating()).toEqual(['q/low']);
});

test("a preemptor goes where its victim was, and not to another queue's reserved node", () => {
  const cluster = given(
    queue('q', gpus(99), { placement: true }),
    queue('o', gpus(99), { placement: true, ...lowerPriority }),
  );
  cluster
    .addNodes(...rack('r', 3))
    .submit('o/kept', gpus(1), { spec: { priority: 99 } })
    .submit('o/low', gpus(8));
  cluster.submitGroup('q/big', 2, gpus(8)).wait('10m');
  expect(cluster.why('q/big-0').figures).toBe(
    'the nodes have room for 1 of 2 (of 3 nodes: 2 with too little nvidia.com/gpu)',
  );
  expect(cluster.submit('o/high', gpus(1), urgent).nodesOf('o/high')).toEqual([]);
  expect(cluster.delete('o/low').nodesOf('o/high')).toEqual(['r-1']);
});

test("nothing is reserved for a group that a StatefulSet's pod keeps out", () => {
  const cluster = placing(rack('r', 2)).submit('q/db', gpus(1), { owner: 'db', ownerKind: 'StatefulSet' });
  cluster.submitGroup('q/big', 2, gpus(8)).wait('1h');
  expect(cluster.submit('q/small', gpus(8)).nodesOf('q/small')).toEqual(['r-1']);
});

test('work that costs no quota keeps off reserved nodes too', () => {
  const cluster = given(queue('q', gpus(99), { placement: true }), queue('free', {}, { placement: true }));
  cluster
    .addNodes(...rack('r', 2))
    .submit('q/old', gpus(1))
    .submitGroup('q/big', 2, gpus(8))
    .wait('10m');
  expect(cluster.submit('free/p', gpus(1)).why('free/p').figures).toContain('2 reserved for earlier work');
});
