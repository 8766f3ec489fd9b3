import { describe, expect, test } from 'vitest';
import { given, parent, queue, revision } from '../../../support/engine.ts';
import { gpus, rack, topology } from '../../../support/racks.ts';

const pool = (count) => parent('all', { quota: { 'nvidia.com/gpu': count } });
const leaf = (name, count, preemption = {}, more = {}) =>
  queue(name, gpus(count), { parent: 'all', preemption: { after: '0s', ...preemption }, ...more });
const at = (priority) => ({ spec: { priority } });

/** Owners make their victims again, until a round passes with no eviction. Returns how many there were in all. */
function settleDown(cluster, requests, terms = {}) {
  for (let round = 0; cluster.terminating().length > 0; round++) {
    expect(round).toBeLessThan(5);
    const victims = cluster.terminating();
    cluster.delete(...victims);
    for (const id of victims) cluster.submit(`${id}-again`, requests, terms);
  }
  return cluster.wait('1h').evictions.length;
}

describe('the least work is lost', () => {
  test.each([
    ['quota', 176, false],
    ['nodes', 1000, true],
  ])('short of %s, an urgent pod evicts the gang of 4 nodes and not the later one of 18', (_, quota, placement) => {
    const cluster = given(topology, queue('q', gpus(quota), { placement, preemption: { lowerPriority: true } }));
    cluster
      .addNodes(...rack('r', 22))
      .submitGroup('q/small', 4, gpus(8))
      .wait('5m')
      .submitGroup('q/large', 18, gpus(8));
    expect(cluster.submit('q/urgent', gpus(8), { priority: 9 }).terminating()).toEqual(
      [0, 1, 2, 3].map((i) => `q/small-${i}`),
    );
  });

  test('a small pod that has run for a day is worth more than a large one that has just begun', () => {
    const cluster = given(queue('q', gpus(9), { preemption: { lowerPriority: true } }));
    cluster.submit('q/small', gpus(1)).wait('1d').submit('q/large', gpus(8));
    expect(cluster.submit('q/urgent', gpus(1), { priority: 9 }).terminating()).toEqual(['q/large']);
  });

  test('priority comes before that', () => {
    const cluster = given(queue('q', gpus(9), { preemption: { lowerPriority: true } }));
    cluster.submit('q/large', gpus(8)).wait('1d').submit('q/small', gpus(1), { priority: 1 });
    expect(cluster.submit('q/urgent', gpus(1), { priority: 9 }).terminating()).toEqual(['q/large']);
  });
});

describe('the largest shares give first', () => {
  test('an owner reclaims one small pod from each of two borrowers', () => {
    const rules = { reclaim: true, fairShare: true };
    const cluster = given(parent('all'), ...['a', 'b', 'c'].map((name) => leaf(name, 4, rules)));
    for (const name of 'ab')
      cluster.submit(`${name}/big`, gpus(4)).submit(`${name}/x`, gpus(1)).submit(`${name}/y`, gpus(1));
    expect(cluster.submit('c/p', gpus(2)).terminating()).toEqual(['a/y', 'b/y']);
    expect(settleDown(cluster, gpus(1))).toBe(1);
  });

  test('fairShare evicts where that lowers the largest share, and nobody evicts in turn', () => {
    const cluster = given(parent('all'), ...['a', 'b', 'c'].map((name) => leaf(name, 8, { fairShare: true })));
    for (const id of ['a/x', 'a/y', 'b/x', 'b/y']) cluster.submit(id, gpus(6));
    expect(cluster.submit('c/p', gpus(9)).terminating()).toEqual(['a/y', 'b/y']);
    expect([settleDown(cluster, gpus(6)), cluster.running()]).toEqual([1, ['a/x', 'b/x', 'c/p']]);
  });
});

describe("a parent's quota", () => {
  function departments() {
    const team = (name, department) => queue(name, gpus(0), { parent: department, preemption: { reclaim: true } });
    const department = (name) => parent(name, { parent: 'all', quota: { 'nvidia.com/gpu': 16 } });
    const cluster = given(
      parent('all'),
      department('east'),
      department('west'),
      team('a', 'east'),
      team('b', 'west'),
      team('c', 'west'),
    );
    for (let i = 0; i < 4; i++) cluster.submit(`a/p${i}`, gpus(8));
    return cluster;
  }

  test('is taken back by its teams, from outside it only', () => {
    const cluster = departments().submit('b/p', gpus(16));
    expect(cluster.evictions).toMatchObject([{ victims: [{ rule: 'reclaim' }, { rule: 'reclaim' }] }]);
    expect(settleDown(cluster, gpus(8))).toBe(1);
    expect([cluster.submit('c/p', gpus(8)).terminating(), cluster.running()]).toEqual([[], ['a/p0', 'a/p1', 'b/p']]);
  });

  test('gives no right to more than that', () => {
    expect(departments().submit('b/p', gpus(17)).terminating()).toEqual([]);
  });
});

describe('lowerPriorityBorrowers', () => {
  const shared = (rules) => given(pool(8), leaf('serve', 0, rules), leaf('batch', 0, { fairShare: true }));

  test('lets inference outrank batch, which cannot take that back by fairShare', () => {
    const cluster = shared({ lowerPriorityBorrowers: true }).submit('batch/x', gpus(4)).submit('batch/y', gpus(4));
    cluster.submit('serve/p', gpus(8), at(100));
    expect(cluster.evictions[0].victims.map(({ rule }) => rule)).toEqual(Array(2).fill('lowerPriorityBorrowers'));
    expect([settleDown(cluster, gpus(4)), cluster.running()]).toEqual([1, ['serve/p']]);
  });

  test('goes by spec.priority, since anyone can write the annotation', () => {
    const cluster = shared({ lowerPriorityBorrowers: true }).submit('batch/x', gpus(8));
    expect(cluster.submit('serve/p', gpus(8), { priority: 100 }).terminating()).toEqual([]);
  });

  test("takes nothing of a queue's own quota", () => {
    const cluster = given(parent('all'), leaf('serve', 0, { lowerPriorityBorrowers: true }), leaf('batch', 8));
    expect(cluster.submit('batch/x', gpus(8)).submit('serve/p', gpus(8), at(100)).terminating()).toEqual([]);
  });

  test('is needed for that protection: a priority alone does not get round fairShare', () => {
    const cluster = shared({}).submit('serve/p', gpus(8), at(100));
    expect(cluster.submit('batch/x', gpus(4)).terminating()).toEqual(['serve/p']);
  });
});

test('a rollout within its surge evicts a borrower for room', () => {
  const web = leaf('web', 8, { reclaim: true }, { placement: true, rolloutSurge: { 'nvidia.com/gpu': 8 } });
  const cluster = given(topology, pool(8), web, leaf('batch', 0, {}, { placement: true })).addNodes(...rack('r', 2));
  cluster.submit('web/old', gpus(8), revision('a')).submit('batch/p', gpus(8));
  expect(cluster.submit('web/new', gpus(8), revision('b')).terminating()).toEqual(['batch/p']);
  expect(cluster.delete('batch/p').running()).toEqual(['web/old', 'web/new']);
});

test.each([false, true])(
  'a preemptor gets within its quota at its own cost, and then reclaims (placement: %s)',
  (placement) => {
    const own = leaf('own', 8, { reclaim: true, lowerPriority: true }, { placement });
    const cluster = given(topology, parent('all'), own, leaf('guest', 0, {}, { placement })).addNodes(...rack('r', 1));
    cluster.submit('own/low', gpus(4)).submit('guest/p', gpus(4));
    expect(cluster.submit('own/high', gpus(8), { priority: 9 }).terminating()).toEqual(['own/low', 'guest/p']);
  },
);

describe('with placement, nodes are chosen in the order of victims', () => {
  const placed = (name, count, preemption?) => leaf(name, count, preemption, { placement: true });
  const on = (node, priority) => ({ priority, spec: { nodeSelector: { 'kubernetes.io/hostname': node } } });

  test('four pods of priority 10 go before one of 20', () => {
    const cluster = given(topology, pool(0), placed('q', 99, { lowerPriority: true })).addNodes(...rack('r', 3));
    for (let i = 0; i < 4; i++) cluster.submit(`q/ten-${i}`, gpus(2), on('r-0', 10));
    cluster.submit('q/twenty', gpus(8), on('r-1', 20));
    cluster.submit('q/zero', gpus(1), on('r-2', 0)).submit('q/top', gpus(7), on('r-2', 99));
    const victims = cluster.submit('q/urgent', gpus(8), { priority: 30 }).terminating();
    expect(victims).toEqual(['q/ten-0', 'q/ten-1', 'q/ten-2', 'q/ten-3']);
  });

  test("a borrower goes before the queue's own work", () => {
    const own = placed('own', 99, { reclaim: true, lowerPriority: true });
    const cluster = given(topology, pool(0), own, placed('guest', 0)).addNodes(...rack('r', 2));
    cluster.submit('guest/p', gpus(8)).wait('1m').submit('own/low', gpus(8));
    expect(cluster.submit('own/urgent', gpus(8), { priority: 30 }).terminating()).toEqual(['guest/p']);
  });

  test('with fairShare, the largest share goes first', () => {
    const queues = [placed('own', 8, { reclaim: true }), placed('a', 0), placed('b', 0, { fairShare: true })];
    const cluster = given(topology, pool(24), ...queues).addNodes(...rack('r', 4));
    for (const id of ['a/1', 'a/2', 'a/3', 'b/1', 'own/p']) cluster.wait('1m').submit(id, gpus(8));
    expect(cluster.terminating()).toEqual(['a/3']);
  });
});

test("the priority annotation shields no borrower from another queue's victims", () => {
  const cluster = given(pool(8), leaf('serve', 0, { lowerPriorityBorrowers: true }), leaf('a', 0), leaf('b', 0));
  cluster.submit('a/low', gpus(4), { priority: 1000, ...at(0) }).submit('b/mid', gpus(4), at(50));
  expect(cluster.submit('serve/urgent', gpus(4), at(100)).terminating()).toEqual(['a/low']);
});

test.each([
  {
    rules: 'fairShare and lowerPriority',
    queues: [leaf('c', 2, { fairShare: true, lowerPriority: true }), leaf('d', 4, { fairShare: true })],
    work: { 'c/low': [4, 0], 'c/high': [8, 1], 'd/p': [8, 0] },
  },
  {
    rules: "a parent's reclaim, lowerPriority and lowerPriorityBorrowers",
    queues: [
      parent('west', { parent: 'all', quota: { 'nvidia.com/gpu': 2 } }),
      leaf('a', 8, {}, { parent: 'west' }),
      leaf('b', 4, { reclaim: true, lowerPriority: true }, { parent: 'west' }),
      leaf('c', 0, { lowerPriorityBorrowers: true }),
    ],
    work: { 'b/low': [4, 0], 'c/p': [8, 2], 'a/x': [4, 1], 'b/mid': [8, 1], 'b/top': [4, 2] },
  },
])('a ring of evictions by $rules ends', ({ queues, work }) => {
  const cluster = given(pool(4), ...queues);
  let serial = 0;
  const submit = (name) =>
    cluster.submit(`${name}.${serial++}`, gpus(work[name][0]), { owner: name.slice(2), ...at(work[name][1]) });
  function runFor(minutes) {
    for (let i = 0; i < minutes; i++)
      for (const id of cluster.wait('1m').terminating()) {
        cluster.delete(id);
        submit(id.split('.')[0]);
      }
    return cluster.evictions.length;
  }
  for (const name of Object.keys(work)) {
    submit(name);
    runFor(1);
  }
  const early = runFor(15);
  expect(early).toBeGreaterThan(3);
  expect(runFor(180)).toBe(early);
});
