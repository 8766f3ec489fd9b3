import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';
import { gpus, placing, rack } from '../../../support/racks.ts';

const limit = (maxRuntime, more) => ({ maxRuntime, ...more });
const deadlineOf = (cluster, id) => cluster.pods.get(id).spec.activeDeadlineSeconds;
const MINUTE = 60_000;

test.each([
  [{}, {}, undefined],
  [{ maxRuntime: '2h' }, {}, 7200],
  [{ maxRuntime: '2h' }, limit('1h'), 3600],
  [{ maxRuntime: '2h' }, limit('3h'), 7200],
  [{}, limit('1h', { spec: { activeDeadlineSeconds: 60 } }), 60],
  [{}, limit('1.5s', { spec: { activeDeadlineSeconds: 60 } }), 1],
])('in a queue with %j, a pod with %j gets the deadline %s in its one write', (settings, terms, seconds) => {
  const cluster = given(queue('q', gpus(1), settings)).submit('q/p', gpus(1), terms);
  expect([deadlineOf(cluster, 'q/p'), cluster.writes]).toEqual([seconds, ['release q/p']]);
});

test('a pod that waits two hours still gets its hour', () => {
  const cluster = given(queue('q', gpus(1)))
    .submit('q/a', gpus(1), limit('2h'))
    .submit('q/p', gpus(1), limit('1h'));
  expect(deadlineOf(cluster, 'q/p')).toBeUndefined();
  expect(cluster.enforce('179m').running()).toEqual(['q/p']);
  expect(cluster.enforce('1m').running()).toEqual([]);
});

test('a deadline that is lowered while the release is on its way is not raised', () => {
  const cluster = given(queue('q', gpus(1), { maxRuntime: '1h' }));
  cluster.intercept = () => ({ kind: 'unknown' });
  cluster.submit('q/p', gpus(1)).intercept = () => undefined;
  cluster.change('q/p', (pod) => (pod.spec.activeDeadlineSeconds = 60));
  expect([cluster.running(), deadlineOf(cluster, 'q/p')]).toEqual([['q/p'], 60]);
});

test('no share is held for a member whose time was up', () => {
  const cluster = given(queue('q', gpus(2))).submit('q/g-0', gpus(1), limit('1h', { group: 'g' }));
  cluster.submit('q/g-1', gpus(1), { group: 'g' }).submit('q/next', gpus(1));
  expect(cluster.enforce('1h').running()).toEqual(['q/g-1', 'q/next']);
});

/** The overdue `big` can start in 30 minutes. Then work of each kind arrives. */
function passers(cluster, size, big = 'q/big') {
  cluster.submit('q/old', gpus(1), limit('40m')).submitGroup(big, size, gpus(8)).enforce('10m');
  cluster.submit('q/none', gpus(1)).submit('q/long', gpus(1), limit('2h')).submit('q/short', gpus(1), limit('10m'));
  return cluster;
}

test.each([
  ['quota', () => passers(given(queue('q', gpus(16))), 2)],
  ['nodes', () => passers(placing(rack('r', 2)), 2)],
  ['quota and nodes', () => passers(given(queue('q', gpus(16), { placement: true })).addNodes(...rack('r', 2)), 2)],
  [
    "another queue's turn to borrow",
    () => {
      const leaves = ['q', 'o'].map((name) => queue(name, gpus(0), { parent: 'all' }));
      return passers(given(parent('all', { quota: { 'nvidia.com/gpu': 16 } }), ...leaves), 2, 'o/big');
    },
  ],
])('only work that ends in time passes an overdue group that waits for %s', (_, story) => {
  const cluster = story();
  expect(cluster.running()).toEqual(['q/old', 'q/short']);
  expect(cluster.why('q/long').reason).toMatch(/BehindEarlierWork|NoRoom/);
  expect(
    cluster
      .enforce('30m')
      .running()
      .map((id) => id.slice(2)),
  ).toEqual(['big-0', 'big-1']);
});

test('backfillFor: 0s stays strict order', () => {
  expect(passers(given(queue('q', gpus(16), { backfillFor: '0s' })), 2).running()).toEqual(['q/old']);
});

test('behind work with no limit, any limited work passes, until that work ends', () => {
  const cluster = given(queue('q', gpus(4)))
    .submit('q/endless', gpus(1))
    .submit('q/big', gpus(4))
    .enforce('10m');
  expect(cluster.submit('q/a', gpus(1), limit('5h')).running()).toContain('q/a');
  cluster.finish('q/endless').submit('q/b', gpus(1), limit('6h'));
  expect(cluster.enforce('5h').running()).toEqual(['q/big']);
});

test('work passes once a late start has put off the end that the overdue group waits for', () => {
  const cluster = given(queue('q', gpus(4)))
    .submit('q/old', gpus(1), limit('30m'))
    .submit('q/big', gpus(4));
  expect(cluster.wait('10m').submit('q/p', gpus(1), limit('25m')).running()).toEqual(['q/old']);
  cluster.change('q/old', (pod) => (pod.status.startTime = new Date(cluster.now).toISOString()));
  expect(cluster.running()).toEqual(['q/old', 'q/p']);
});

test('an estimate counts the work ahead in line, and else names the work that has no limit', () => {
  const cluster = given(queue('q', gpus(2)), queue('other', gpus(1))).submit('other/p', gpus(1));
  cluster.submit('q/a', gpus(2), limit('1h')).submit('q/b', gpus(2), limit('30m'));
  cluster.submit('q/endless', gpus(2)).submit('q/last', gpus(2));
  expect(cluster.estimate('q/endless')).toEqual({ startsBy: cluster.endOf('q/a') + 30 * MINUTE });
  expect(cluster.estimate('q/last').unlimited.map(({ name }) => name)).toEqual(['endless']);
  expect(cluster.running()).toEqual(['other/p', 'q/a']);
});

const patient = () => given(queue('q', gpus(2), { preemption: { lowerPriority: true, after: '30s' } }));

test('urgent work evicts only after it has waited, and not if it finds room by itself', () => {
  const story = () => patient().submit('q/low', gpus(2)).submit('q/urgent', gpus(2), { priority: 1 });
  const lucky = story().wait('20s').finish('q/low').wait('1m');
  expect([lucky.running(), lucky.evictions]).toEqual([['q/urgent'], []]);
  const unlucky = story().wait('29s');
  expect(unlucky.why('q/urgent').remedy).toContain('From 2030-01-01T00:00:30Z it may evict other work.');
  expect(unlucky.wait('1s').terminating()).toEqual(['q/low']);
});

test('nobody is evicted who will end within `after`, unless it outstays its limit', () => {
  const cluster = patient().submit('q/low', gpus(2), limit('50s')).submit('q/urgent', gpus(2), { priority: 1 });
  expect(cluster.wait('79s').terminating()).toEqual([]);
  expect(cluster.wait('2s').terminating()).toEqual(['q/low']);
});

test('fairShare evicts nobody while shares even out by themselves, and then evens them out', () => {
  const leaf = { parent: 'all', preemption: { fairShare: true, after: '30s' } };
  const cluster = given(
    parent('all', { quota: { 'nvidia.com/gpu': 8 } }),
    queue('a', gpus(0), leaf),
    queue('b', gpus(0), leaf),
  );
  for (const name of 'ab') for (let i = 0; i < 8; i++) cluster.submit(`${name}/p${i}`, gpus(1));
  cluster.wait('20s').finish('a/p0').wait('20s').finish('a/p1').wait('20s');
  // The smaller share's own turnover does not put the eviction off.
  expect(cluster.finish('b/p0').wait('9s').terminating()).toEqual([]);
  expect(cluster.wait('1s').terminating()).toEqual(['a/p6', 'a/p7']);
});
