import { describe, expect, test } from 'vitest';
import { given, nodeOf, parent, queue, stamp } from '../../../support/engine.ts';
import { gpus, placing, rack } from '../../../support/racks.ts';

const GPU = 'nvidia.com/gpu';
const nodes = rack('r', 4);

describe('a quota that is a percentage', () => {
  test("resets no clock as nodes come and go, so a heavy user's overdue pod gets its turn", () => {
    const leaf = { users: { fair: true }, usageHalfLife: '1d', backfillFor: '1m' };
    const cluster = given(queue('q', { gpu: '25%' }, leaf)).addNodes(...nodes);
    cluster.submit('q/past', gpus(8), { user: 'heavy' }).wait('5h').submit('q/light-0', gpus(8), { user: 'u0' });
    cluster.finish('q/past').submit('q/heavy', gpus(8), { user: 'heavy' });
    for (let i = 1; i < 8 && !cluster.running().includes('q/heavy'); i++) {
      cluster.wait('5m').submit(`q/light-${i}`, gpus(8), { user: `u${i}` });
      if (i % 2) cluster.addNodes(nodeOf('spot', gpus(8)));
      else cluster.removeNode('spot');
      cluster.finish(`q/light-${i - 1}`);
    }
    expect(cluster.running()).toEqual(['q/heavy']);
  });

  test('makes work possible and impossible, in its order', () => {
    const cluster = given(queue('q', { gpu: '100%' })).addNodes(nodes[0]);
    for (let i = 0; i < 100; i++) cluster.submit(`q/p${i}`, gpus(16), { priority: i });
    expect(cluster.addNodes(nodes[1]).running()).toEqual(['q/p99']);
    cluster.removeNode('r-1').wait('1h').finish('q/p99').submit('q/small', gpus(1));
    expect([cluster.running(), cluster.why('q/p0').reason]).toEqual([['q/small'], 'NeverFits']);
  });

  test('changes what a queue keeps from its siblings', () => {
    const owner = queue('a', { gpu: '100%' }, { parent: 'all', lendLimit: { [GPU]: 4 } });
    const cluster = given(parent('all'), owner, queue('b', gpus(0), { parent: 'all' })).addNodes(nodes[0]);
    cluster.submit('a/p', gpus(8)).submit('b/p', gpus(4));
    expect([cluster.running(), cluster.addNodes(nodes[1]).running()]).toEqual([['a/p'], ['a/p', 'b/p']]);
    expect(cluster.status).toEqual(cluster.restart().status);
  });
});

describe('pods that each have a volume of their own', () => {
  const scratch = { spec: { volumes: [{ name: 'scratch', ephemeral: {} }] } };
  const bind = (cluster, pod, node) => {
    const terms = [{ matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }] }];
    return cluster.set({
      kind: 'volume',
      name: pod,
      volume: { namespace: 'team', claim: `${pod}-scratch`, reach: [terms] },
    });
  };

  test('are alike until their volumes tie them to different nodes', () => {
    const cluster = placing([nodes], { paused: true }).submitGroup('q/g', 3, gpus(1), scratch);
    const [group] = cluster.view.groupsByKey.values();
    expect(group.podSets).toHaveLength(1);
    for (const [i, node] of ['r-3', 'r-1', 'r-3'].entries()) bind(cluster, `g-${i}`, node);
    expect(group.podSets).toHaveLength(2);
    expect(cluster.edit(queue('q', gpus(8), { placement: true })).nodesOf('q/g')).toEqual(['r-3', 'r-1', 'r-3']);
  });
});

test('users who have no pod left are forgotten, and one who has is still held to the limit', () => {
  const cluster = given(queue('q', gpus(100), { users: { fair: true, limit: { [GPU]: 1 } } }));
  const { slots } = cluster.submit('q/stays', gpus(1), { user: 'stays' }).view.queues.get('q');
  const [slot, turn] = [slots.ofUser(GPU, 'u0'), cluster.view.cache.ranks.turnOf(cluster.view.queues.get('q'), 'u0')];
  for (let i = 0; i < 400; i++) cluster.submit('q/p', gpus(1), { user: `u${i}` }).delete('q/p');
  expect(slots.ofUser(GPU, 'u0')).not.toBe(slot);
  expect(cluster.view.cache.ranks.turnOf(cluster.view.queues.get('q'), 'u0')).not.toBe(turn);
  expect(cluster.submit('q/more', gpus(1), { user: 'stays' }).why('q/more').reason).toBe('UserLimit');
});

test("a leader whose clock is behind the webhook's leaves a gang that its successor finishes before urgent work", () => {
  const cluster = given(queue('q', gpus(4), { paused: true })).submitGroup('q/g', 4, gpus(1));
  cluster.submit('other/p', gpus(1)).now -= 5000;
  cluster.intercept = (id) => (id < 'q/g-2' ? undefined : { kind: 'unknown' });
  cluster.edit(
    parent('all'),
    queue('q', gpus(2), { parent: 'all' }),
    queue('other', gpus(2), { parent: 'all', paused: true }),
  );
  cluster.intercept = () => ({ kind: 'unknown' });
  cluster.edit(parent('all'), queue('q', gpus(2), { parent: 'all' }), queue('other', gpus(2), { parent: 'all' }));
  cluster.intercept = () => undefined;
  expect(cluster.restart().running()).toEqual(['q/g-0', 'q/g-1', 'q/g-2', 'q/g-3']);
  expect(stamp(cluster.pods.get('q/g-0'), 'admitted-at')).toBe(stamp(cluster.pods.get('q/g-3'), 'queued-at'));
});
