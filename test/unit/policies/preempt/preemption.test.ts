import { expect, test } from 'vitest';
import { given, parent, queue, stamp } from '../../../support/engine.ts';

const gpu = { gpu: 1 };
const ranked = (count, more) => queue('q', { gpu: count }, { preemption: { lowerPriority: true, ...more } });
const leaf = (name, count, preemption) => queue(name, { gpu: count }, { parent: 'root', preemption });
const urgent = { priority: 9 };
const run = (cluster, ...ids) => ids.forEach((id) => cluster.change(id, (pod) => (pod.status.phase = 'Running')));
const budget = (uid, app, allowed) => ({ uid, namespace: 'team', selector: { matchLabels: { app } }, allowed });

test('the owner takes back no more than it needs, and runs once that is free', () => {
  const cluster = given(parent('root'), leaf('owner', 3, { reclaim: true }), leaf('guest', 1));
  cluster
    .submit('guest/a', gpu)
    .wait('1h')
    .submit('guest/big', { gpu: 2 })
    .submit('guest/b', gpu)
    .submit('owner/p', { gpu: 2 });
  expect(cluster.evictions).toMatchObject([{ victims: [{ ids: ['guest/big'], rule: 'reclaim' }] }]);
  expect(cluster.why('owner/p').reason).toBe('AwaitingVictims');
  expect(cluster.submit('guest/again', gpu).delete('guest/big').running()).toEqual(['guest/a', 'guest/b', 'owner/p']);
});

test('nothing is evicted unless the preemptor then fits', () => {
  const cluster = given(ranked(2)).submit('q/low', gpu).submit('q/safe', gpu, { preemptible: false });
  expect(cluster.submit('q/high', { gpu: 2 }, urgent).terminating()).toEqual([]);
  expect(cluster.finish('q/safe').terminating()).toEqual(['q/low']);
});

test('fairShare evens shares out, and stops there', () => {
  const cluster = given(
    parent('root', { quota: { 'nvidia.com/gpu': 4 } }),
    leaf('a', 0, { fairShare: true, after: '0s' }),
    leaf('b', 0, { fairShare: true, after: '0s' }),
  );
  for (const id of ['a/0', 'a/1', 'a/2', 'a/3', 'b/0', 'b/1', 'b/2']) cluster.submit(id, gpu);
  expect(
    cluster
      .delete(...cluster.terminating())
      .submit('a/4', gpu)
      .running(),
  ).toEqual(['a/0', 'a/1', 'b/0', 'b/1']);
});

test('members beyond the size go one by one, a gang whole, and controlled pods before bare ones', () => {
  const cluster = given(ranked(5))
    .submitGroup('q/g', 2, gpu, { owner: 'job' })
    .submit('q/extra', gpu, { group: 'g', groupSize: 2 });
  cluster.submit('q/owned', gpu, { owner: 'rs' }).submit('q/bare', gpu);
  for (const name of 'abc') cluster.submit(`q/${name}`, gpu, urgent);
  expect(cluster.evictions.map(({ victims }) => victims.flatMap(({ ids }) => ids))).toEqual([
    ['q/extra'],
    ['q/owned'],
    ['q/g-0', 'q/g-1'],
  ]);
});

test('minRuntime protects a pod, and a timer ends that', () => {
  const cluster = given(ranked(1, { minRuntime: '5m' }))
    .submit('q/low', gpu)
    .submit('q/high', gpu, urgent);
  expect(cluster.wait('299s').terminating()).toEqual([]);
  expect(cluster.wait('1s').terminating()).toEqual(['q/low']);
});

test("an annotation evicts nobody in another namespace, nor takes a preemptor's claim", () => {
  const loud = { namespace: 'other', priority: 1000 };
  const cluster = given(ranked(1)).submit('q/low', gpu).submit('q/loud', gpu, loud);
  expect(cluster.terminating()).toEqual([]);
  cluster.submit('q/high', gpu, { spec: { priority: 5 } }).submit('q/louder', gpu, loud);
  expect(cluster.delete('q/low').running()).toEqual(['q/high']);
});

test('a pod that may never preempt goes first in line, and evicts nobody', () => {
  const cluster = given(ranked(1)).submit('q/low', gpu).submit('q/old', gpu);
  expect(cluster.submit('q/polite', gpu, { spec: { priority: 9, preemptionPolicy: 'Never' } }).terminating()).toEqual(
    [],
  );
  expect(cluster.finish('q/low').running()).toEqual(['q/polite']);
});

test('a victim that exits 0 brings its group no closer to complete', () => {
  const terms = { owner: 'job', groupSize: 2 };
  const cluster = given(ranked(2)).submit('q/a', gpu, terms).submit('q/b', gpu, terms).submit('q/high', gpu, urgent);
  expect(cluster.finish('q/a').delete('q/b').submit('q/c', gpu, terms).why('q/c').figures).toBe('1 of 2 members');
});

test('a group that loses its claim keeps its pods, and a timer alone brings it back', () => {
  const cluster = given(ranked(2), { backoff: { base: '30s' } })
    .submit('q/low', { gpu: 2 })
    .submitGroup('q/mid', 2, gpu, { priority: 5 });
  expect(cluster.submit('q/high', gpu, urgent).why('q/mid-0').reason).toBe('Backoff');
  expect(cluster.delete('q/low').finish('q/high').wait('29s').running()).toEqual([]);
  expect(cluster.wait('1s').running()).toEqual(['q/mid-0', 'q/mid-1']);
  expect(cluster.evictions).toHaveLength(1);
});

test('victims are summed against their budget, and one under two budgets is passed over', () => {
  const cluster = given(ranked(4));
  for (const [name, app] of [
    ['a', 'free'],
    ['b', 'one'],
    ['c', 'one'],
    ['d', 'two'],
  ])
    cluster.submit(`q/${name}`, gpu, { labels: { app } });
  run(cluster, ...cluster.running());
  for (const each of [budget('1', 'one', 1), budget('2', 'two', 9), budget('3', 'two', 9)])
    cluster.set({ kind: 'disruptionBudget', budget: each });
  expect(cluster.submit('q/high', { gpu: 2 }, urgent).terminating()).toEqual(['q/a', 'q/c']);
});

test('a victim that the API refuses is spared, and another is taken', () => {
  const cluster = given(ranked(2)).submit('q/a', gpu).submit('q/b', gpu);
  const { uid } = cluster.pods.get('q/b').metadata;
  cluster.intercept = (id) => (id === 'q/b' ? { kind: 'refused', message: 'no', uid } : undefined);
  expect(cluster.submit('q/high', gpu, urgent).terminating()).toEqual(['q/a']);
});

test('after a failover the stamps give the claim back, and nobody extra is evicted', () => {
  const cluster = given(ranked(3))
    .submit('q/a', gpu)
    .submit('q/b', gpu)
    .submit('q/c', gpu)
    .submit('q/high', { gpu: 2 }, urgent);
  delete cluster.pods.get('q/b').metadata.deletionTimestamp;
  cluster.restart().submit('q/loud', gpu, { namespace: 'other', priority: 99 });
  expect(cluster.terminating()).toEqual(['q/b', 'q/c']);
  expect(cluster.delete('q/b', 'q/c').running()).toEqual(['q/a', 'q/high']);
});

test('a stamp whose preemptor is gone is taken off', () => {
  const cluster = given(ranked(1)).submit('q/low', gpu).submit('q/high', gpu, urgent).delete('q/high');
  delete cluster.pods.get('q/low').metadata.deletionTimestamp;
  expect(stamp(cluster.restart().pods.get('q/low'), 'evicted-for')).toBeUndefined();
  expect(cluster.running()).toEqual(['q/low']);
});

test.each([false, true])('a late executor that matches no node times out (evict: %s)', (evict) => {
  const cluster = given(queue('q', {}, { startTimeout: { after: '1m', evict } }), { backoff: { base: '10s' } });
  cluster
    .submit('q/driver', gpu, { group: 'app' })
    .change('q/driver', (pod) => (pod.spec.nodeName = 'node'))
    .wait('1h');
  expect(cluster.submit('q/executor', gpu, { group: 'app' }).wait('59s').late).toEqual([]);
  expect(cluster.wait('1s').late).toEqual(['q/executor']);
  expect(cluster.terminating()).toEqual(evict ? ['q/driver', 'q/executor'] : []);
  cluster.delete('q/driver', 'q/executor').submit('q/again', gpu, { group: 'app' });
  expect(cluster.why('q/again')?.reason).toBe(evict ? 'Backoff' : undefined);
  expect(cluster.wait('10s').running()).toEqual(['q/again']);
});

const twoFlavors = (more) => [
  { flavors: { h: { nodeLabels: { gpu: 'h' } }, l: { nodeLabels: { gpu: 'l' } } } },
  queue(
    'q',
    {},
    {
      preemption: { lowerPriority: true, ...more },
      flavors: ['h', 'l'].map((name) => ({ name, quota: { 'nvidia.com/gpu': 1 } })),
    },
  ),
];

test('nobody is evicted from one flavor while another is being freed', () => {
  const cluster = given(...twoFlavors())
    .submit('q/on-h', gpu)
    .submit('q/on-l', gpu)
    .terminate('q/on-l');
  expect(cluster.submit('q/high', gpu, urgent).delete('q/on-l').running()).toEqual(['q/on-h', 'q/high']);
});

test('a new leader keeps to the flavor that the last one made room in', () => {
  const cluster = given(...twoFlavors({ minRuntime: '1m' })).submit('q/on-l', gpu, {
    spec: { nodeSelector: { gpu: 'l' } },
  });
  cluster.wait('2m').submit('q/on-h', gpu).submit('q/high', gpu, urgent);
  expect(cluster.wait('2m').restart().terminating()).toEqual(['q/on-l']);
});

test('a budget is not spent on a small victim when a large one is needed', () => {
  const cluster = given(ranked(4))
    .submit('q/big', { gpu: 3 }, { labels: { app: 'a' } })
    .submit('q/small', gpu, { labels: { app: 'a' } });
  run(cluster, 'q/big', 'q/small');
  cluster.set({ kind: 'disruptionBudget', budget: budget('1', 'a', 1) });
  expect(cluster.submit('q/high', { gpu: 3 }, urgent).terminating()).toEqual(['q/big']);
});

test('an owner is told of the disruption budget that protects its borrower, for as long as it does', () => {
  const cluster = given(parent('root'), leaf('owner', 1, { reclaim: true }), leaf('guest', 0));
  run(cluster.submit('guest/a', gpu, { labels: { app: 'a' } }), 'guest/a');
  cluster.set({ kind: 'disruptionBudget', budget: budget('1', 'a', 0) }).submit('owner/p', gpu);
  expect(cluster.why('owner/p')).toMatchObject({
    reason: 'QuotaFull',
    remedy: expect.stringMatching('A PodDisruptionBudget protects'),
  });
  cluster.set({ kind: 'disruptionBudget', budget: budget('1', 'a', 1) });
  expect(cluster.why('owner/p').reason).toBe('AwaitingVictims');
});

test('a non-preemptible newcomer does not shield what its group borrowed', () => {
  const cluster = given(parent('root'), leaf('owner', 4, { reclaim: true }), leaf('guest', 1));
  cluster
    .submit('guest/big', { gpu: 4 }, { group: 'g' })
    .submit('guest/shield', gpu, { group: 'g', preemptible: false });
  expect(cluster.submit('owner/p', { gpu: 4 }).terminating()).toEqual(['guest/big']);
});

test("another namespace's hopeless pod does not stop a preemption", () => {
  const cluster = given(ranked(1)).submit('q/low', gpu).submit('q/loud', gpu, { namespace: 'other', priority: 99 });
  expect(cluster.submit('q/high', gpu, urgent).terminating()).toEqual(['q/low']);
});

test('a pod is not released only to be evicted', () => {
  const cluster = given(ranked(2)).submit('q/safe', gpu, { preemptible: false }).submit('q/low', gpu);
  cluster.submit('q/high', { gpu: 2 }, urgent).submit('q/next', gpu).finish('q/safe').wait('5s');
  expect(cluster.terminating()).toEqual(['q/low']);
});

test('a preemptor that needs hundreds of victims gets them as soon as that is possible', () => {
  const cluster = given(ranked(402)).submit('q/safe', gpu, { preemptible: false });
  for (let i = 0; i < 400; i++) cluster.submit(`q/low${i}`, gpu);
  expect(cluster.submit('q/high', { gpu: 402 }, urgent).terminating()).toEqual([]);
  expect(cluster.finish('q/safe').terminating()).toHaveLength(400);
});

test('a policy edit keeps the order of claims', () => {
  const cluster = given(ranked(2)).submit('q/a', gpu).submit('q/b', gpu);
  cluster.submit('q/high', gpu, urgent).submit('q/middle', gpu, { priority: 5 });
  expect(cluster.edit(ranked(2)).delete('q/b').running()).toEqual(['q/high']);
});

test('a pod that has lost its controller since the last search counts as bare', () => {
  const cluster = given(ranked(3));
  for (const name of ['a', 'b', 'c']) cluster.submit(`q/${name}`, gpu, { owner: name });
  cluster.submit('q/first', gpu, urgent).delete('q/c');
  cluster.change('q/b', (pod) => delete pod.metadata.ownerReferences);
  expect(cluster.submit('q/second', gpu, urgent).terminating()).toEqual(['q/a']);
});

test('pods that are no candidates do not slow a run of preemptions', () => {
  const cluster = given(ranked(1150));
  for (let i = 0; i < 1000; i++) cluster.submit(`q/equal${i}`, gpu, urgent);
  for (let i = 0; i < 150; i++) cluster.submit(`q/low${i}`, gpu);
  for (let i = 0; i < 150; i++) cluster.submit(`q/high${i}`, gpu, urgent);
  expect(cluster.terminating()).toHaveLength(150);
});

test('work that could reclaim only by evicting more of its own queue evicts just the lowest priority', () => {
  const [eight, pool] = [{ gpu: 8 }, parent('root', { quota: { 'nvidia.com/gpu': 16 } })];
  const cluster = given(pool, leaf('red', 8, { reclaim: true, lowerPriority: true }), leaf('blue', 0));
  cluster.submit('red/ten', eight, { priority: 10 }).submit('red/twenty', eight, { priority: 20 });
  cluster.submit('blue/borrower', eight).submit('red/thirty', eight, { priority: 30 });
  expect(cluster.terminating()).toEqual(['red/ten']);
});

test('fairShare waits 30 s unless the policy says otherwise', () => {
  const pool = parent('root', { quota: { 'nvidia.com/gpu': 2 } });
  const cluster = given(pool, leaf('rich', 0), leaf('poor', 0, { fairShare: true }));
  cluster.submit('rich/a', gpu).submit('rich/b', gpu).submit('poor/p', gpu);
  expect([cluster.wait('29s').terminating(), cluster.wait('2s').terminating()]).toEqual([[], ['rich/b']]);
});
