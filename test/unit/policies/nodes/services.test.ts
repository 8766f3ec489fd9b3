import { describe, expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';
import { gpus, placing, RACK, rack, topology } from '../../../support/racks.ts';

const racks = [...rack('a', 2), ...rack('b', 2)];
const inRack = (label) => ({ spec: { nodeSelector: { [RACK]: label } } });
const service = (label) => ({ owner: `web-${label}`, ownerKind: 'ReplicaSet', ...inRack(label) });
const submitGang = (cluster) => cluster.submitGroup('q/gang', 2, gpus(8), { requireTopology: RACK });
const withQuota = (...more) => given(topology, queue('q', gpus(32), { placement: true }), ...more).addNodes(...racks);

/** Submits pods of one GPU, and gives how many of them run. */
function fill(cluster, queueName = 'q') {
  for (let i = 0; i < 32; i++) cluster.submit(`${queueName}/small-${i}`, gpus(1));
  return cluster.running().filter((id) => id.includes('small')).length;
}

describe('a gang that needs a whole rack, where each has a pod of a service', () => {
  test('holds up nobody and says why, and gets its turn once a rack can be cleared', () => {
    const cluster = withQuota().submit('q/web-a', gpus(1), service('a')).submit('q/web-b', gpus(1), service('b'));
    expect(fill(submitGang(cluster).wait('1h'))).toBe(30);
    expect(cluster.answer('q/gang-0')).toMatchObject({ reason: 'BlockedByServices', place: undefined });
    cluster.delete('q/web-a').wait('2m');
    expect(cluster.answer('q/gang-0').place).toBe(1);
    for (const id of cluster.running()) if (id.includes('small')) cluster.finish(id);
    expect(cluster.running()).toContain('q/gang-0');
  });

  test('lets the work behind it go as soon as the last rack is spoilt, by an unmanaged pod too', () => {
    const cluster = withQuota().submit('q/web-a', gpus(1), service('a')).submit('q/job', gpus(1), inRack('b'));
    expect(fill(submitGang(cluster).wait('1h'))).toBe(14);
    cluster.outsider('agent', 'b-0', gpus(1));
    expect(cluster.running().filter((id) => id.includes('small'))).toHaveLength(29);
  });

  test('has no quota kept for it by other borrowers', () => {
    const leaves = ['q', 'other'].map((name) => queue(name, gpus(0), { parent: 'all', placement: true }));
    const cluster = given(topology, parent('all', { quota: { 'nvidia.com/gpu': 32 } }), ...leaves).addNodes(...racks);
    cluster.submit('other/web-a', gpus(1), service('a')).submit('other/web-b', gpus(1), service('b'));
    expect(fill(submitGang(cluster).wait('1h'), 'other')).toBe(30);
  });
});

describe('a pod that hangs in Terminating', () => {
  function full() {
    const cluster = placing([rack('a', 2)], { preemption: { lowerPriority: true } });
    return cluster.submit('q/older', gpus(8)).submit('q/hung', gpus(8));
  }

  test('is no room to a preemptor, which evicts only on the other node', () => {
    const cluster = full().terminate('q/hung').wait('1d').submit('q/urgent', gpus(8), { priority: 9 });
    expect(cluster.terminating().sort()).toEqual(['q/hung', 'q/older']);
    expect(cluster.delete('q/older').running()).toContain('q/urgent');
  });

  test('is given up on by the preemptor that evicted it', () => {
    const cluster = full().submit('q/urgent', gpus(8), { priority: 9 });
    expect(cluster.wait('4m').terminating()).toEqual(['q/hung']);
    expect(cluster.wait('2m').delete('q/older').running()).toContain('q/urgent');
    expect(cluster.evictions).toHaveLength(2);
  });
});

describe('a gang that needs quota that a service holds', () => {
  const web = { owner: 'web', ownerKind: 'ReplicaSet' };
  const beside = (more, terms = {}) =>
    given(queue('q', gpus(32), more))
      .submit('q/web', gpus(1), web)
      .submit('q/job', gpus(1), terms)
      .submitGroup('q/gang', 4, gpus(8), terms);

  test('holds up nobody and says why, and gets its turn once the service is gone', () => {
    const cluster = beside().wait('1h');
    expect([fill(cluster), cluster.why('q/gang-0').reason]).toEqual([30, 'BlockedByServices']);
    for (const id of cluster.delete('q/web').running()) cluster.finish(id);
    expect(cluster.running()).toEqual([0, 1, 2, 3].map((i) => `q/gang-${i}`));
  });

  test('has its reservation if it may evict that service', () => {
    const cluster = beside({ preemption: { lowerPriority: true } }, { priority: 5 }).wait('1h');
    expect([fill(cluster), cluster.why('q/gang-0').reason]).toEqual([0, 'QuotaFull']);
    expect(cluster.finish('q/job').terminating()).toEqual(['q/web']);
  });

  test('has it too if a run limit will end the service', () => {
    expect(
      fill(
        beside({ maxRuntime: '2h' })
          .wait('1h')
          .edit(queue('q', gpus(32))),
      ),
    ).toBe(0);
  });
});

test('a gang reserves the nodes of a service that it may evict', () => {
  const cluster = placing([rack('a', 2)], { preemption: { lowerPriority: true } });
  cluster.submit('q/web', gpus(8), service('a')).submit('q/job', gpus(1), { priority: 5 });
  cluster.submitGroup('q/gang', 2, gpus(8), { priority: 5 }).wait('1h').submit('q/late', gpus(1), { priority: 5 });
  expect([cluster.running(), cluster.finish('q/job').terminating()]).toEqual([['q/web', 'q/job'], ['q/web']]);
});

test("an owner's gang that services keep off the nodes does not stop its quota from being lent", () => {
  const leaves = [
    queue('q', gpus(16), { parent: 'all', placement: true }),
    queue('other', gpus(2), { parent: 'all', placement: true }),
  ];
  const cluster = given(topology, parent('all'), ...leaves).addNodes(...racks);
  cluster.submit('other/web-a', gpus(1), service('a')).submit('other/web-b', gpus(1), service('b'));
  expect(fill(submitGang(cluster).wait('1h'), 'other')).toBe(16);
});

describe('nothing is kept for a preemptor beside a service that it may not evict', () => {
  const web = { owner: 'web', ownerKind: 'ReplicaSet' };
  const expectNoHold = (cluster) => {
    cluster.submit('q/big', gpus(16), { priority: 5 }).wait('1h').submit('q/small', gpus(1));
    expect(cluster.running()).toContain('q/small');
    expect(cluster.why('q/big').reason).toBe('BlockedByServices');
  };

  test.each(['reclaim', 'fairShare', 'lowerPriorityBorrowers'])('with %s, where both borrow', (rule) => {
    const cluster = given(
      parent('all', { quota: { 'nvidia.com/gpu': 16 } }),
      queue('q', gpus(0), { parent: 'all', preemption: { [rule]: true } }),
      queue('web', gpus(0), { parent: 'all' }),
    );
    expectNoHold(cluster.submit('web/s', gpus(1), web));
  });

  const lowerPriority = () => given(queue('q', gpus(16), { preemption: { lowerPriority: true } }));

  test('in another namespace', () => {
    expectNoHold(lowerPriority().submit('q/s', gpus(1), { ...web, namespace: 'other' }));
  });

  test('under a disruption budget', () => {
    const cluster = lowerPriority().submit('q/s', gpus(1), web);
    cluster.change('q/s', (pod) => (pod.status.phase = 'Running'));
    expectNoHold(
      cluster.set({ kind: 'disruptionBudget', budget: { uid: 'b', namespace: 'team', selector: {}, allowed: 0 } }),
    );
  });
});

test.each([
  ['hangs in Terminating', (cluster) => cluster.terminate('z/old')],
  ['has no queue', (cluster) => cluster.outsider('stranger', 'r-0', gpus(1))],
])('reserved nodes are given up when, long after they were chosen, a pod on them %s', (_, spoil) => {
  const cluster = given(topology, ...['q', 'z'].map((name) => queue(name, gpus(99), { placement: true })));
  cluster.addNodes(...rack('r', 2)).submit('z/old', gpus(4));
  cluster.submitGroup('q/gang', 2, gpus(8)).wait('1h').submit('z/small', gpus(1)).wait('10m');
  expect(cluster.running()).not.toContain('z/small');
  expect(spoil(cluster).wait('1h').running()).toContain('z/small');
});
