import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';

const cpu = { cpu: 1 };
const urgent = { priority: 9 };
const lowerPriority = { preemption: { lowerPriority: true } };
const leaf = (name, quota, more) => queue(name, { cpu: quota }, { parent: 'root', ...more });
const guarded = { uid: 'b', namespace: 'team', selector: { matchLabels: { app: 'guarded' } }, allowed: 0 };

test('a claim counts once, so a sibling can use its own quota meanwhile', () => {
  const cluster = given(parent('root'), leaf('a', 32, { borrowLimit: { cpu: 0 }, ...lowerPriority }), leaf('b', 32));
  cluster.submit('a/low', { cpu: 32 }).submit('a/high', { cpu: 32 }, urgent);
  expect(cluster.submit('b/own', { cpu: 32 }).running()).toEqual(['b/own']);
  expect(cluster.delete('a/low').running()).toEqual(['a/high', 'b/own']);
});

test('a claim lasts as long as its victim may take to end, and nobody else is evicted for it', () => {
  const cluster = given(queue('q', { cpu: 3 }, lowerPriority));
  cluster.gracePeriod = 30 * 60_000;
  cluster.submit('q/other', cpu).submit('q/slow', cpu).submit('q/high', { cpu: 2 }, urgent).submit('q/small', cpu);
  expect(cluster.wait('29m').why('q/high').reason).toBe('AwaitingVictims');
  expect(cluster.restart().why('q/high').reason).toBe('AwaitingVictims');
  expect(cluster.delete('q/slow').running()).toEqual(['q/other', 'q/high']);
  expect(cluster.evictions).toHaveLength(1);
});

test('a claim ends when its queue is paused, or when the quota that it counted on is taken away', () => {
  const policy = (quota, more) => [parent('root'), leaf('a', quota, { ...lowerPriority, ...more }), leaf('b', 0)];
  const claimed = () =>
    given(...policy(2))
      .submit('a/low', cpu)
      .submit('a/high', { cpu: 2 }, urgent)
      .submit('b/p', cpu);
  expect(claimed().running()).toEqual([]);
  expect(
    claimed()
      .edit(...policy(2, { paused: true }))
      .running(),
  ).toEqual(['b/p']);
  expect(
    claimed()
      .edit(...policy(1))
      .why('a/high').reason,
  ).toBe('NeverFits');
});

test('a preemptor runs once its victim loses the label that a budget selects', () => {
  const cluster = given(queue('q', cpu, lowerPriority)).set({ kind: 'disruptionBudget', budget: guarded });
  cluster.submit('q/low', cpu, { labels: { app: 'guarded' } }).change('q/low', (pod) => (pod.status.phase = 'Running'));
  expect(cluster.submit('q/high', cpu, urgent).terminating()).toEqual([]);
  expect(cluster.change('q/low', (pod) => delete pod.metadata.labels.app).terminating()).toEqual(['q/low']);
});

test("a preemption happens once a second namespace's only pod has left", () => {
  const cluster = given(queue('q', cpu, lowerPriority)).submit('q/low', cpu, { priority: 0, spec: { priority: 5 } });
  cluster.submit('q/visitor', cpu, { namespace: 'other' }).submit('q/high', cpu, urgent);
  expect(cluster.terminating()).toEqual([]);
  expect(cluster.delete('q/visitor').terminating()).toEqual(['q/low']);
});

test('while budgets cannot be listed, releases go on and only evictions wait', () => {
  const cluster = given(queue('q', { cpu: 2 }, { ...lowerPriority, startTimeout: { after: '1m', evict: true } }));
  cluster
    .set({ kind: 'disruptionBudgetsKnown', known: false })
    .submit('q/a', cpu)
    .submit('q/b', cpu)
    .submit('q/high', cpu, urgent);
  expect(cluster.wait('2m').running()).toEqual(['q/a', 'q/b']);
  expect(cluster.set({ kind: 'disruptionBudgetsKnown', known: true }).terminating()).toEqual(['q/b']);
});

test('no victim is taken whose replacement would be entitled to what the preemptor borrowed', () => {
  const cluster = given(
    parent('root', { quota: { memory: 2, cpu: 1 } }),
    leaf('rich', 4),
    leaf('poor', 0, { preemption: { fairShare: true, after: '0s' } }),
  );
  cluster.submit('rich/memory', { memory: 2 }).submit('rich/large', { cpu: 4.5 }).submit('rich/small', { cpu: 0.25 });
  expect(cluster.submit('poor/p', { cpu: 5 }).terminating()).toEqual([]);
});

test("evicting a group's running members does not count its newcomer's claim as freed", () => {
  const cluster = given(queue('q', { cpu: 4 }, lowerPriority)).submit('q/low', { cpu: 2 });
  cluster.submit('q/a', { cpu: 2 }, { group: 'g', priority: 5 }).submit('q/b', { cpu: 2 }, { group: 'g', priority: 5 });
  cluster.submit('q/high', { cpu: 4 }, urgent);
  expect(cluster.delete('q/low', 'q/a').running()).toEqual(['q/high']);
  expect(cluster.evictions).toHaveLength(2);
});

test("work that needed no victim looks again once an owner's work wants the quota that it counted on", () => {
  const cluster = given(parent('root'), leaf('a', 2, lowerPriority), leaf('owner', 2), leaf('guest', 0));
  cluster.submit('a/low', { cpu: 2 }).submit('guest/p', { cpu: 2 }).terminate('guest/p');
  expect(cluster.submit('a/high', { cpu: 2 }, urgent).evictions).toEqual([]);
  expect(cluster.submit('owner/p', { cpu: 2 }).terminating()).toEqual(['a/low', 'guest/p']);
});

test.each([
  ['its preemptor is deleted', (cluster) => cluster.delete('b/high')],
  ['preemption is turned off', (cluster) => cluster.edit(parent('root'), leaf('a', 1, lowerPriority), leaf('b', 1))],
])('an eviction that is not yet sent is called off when %s, though another claim stands', (_, change) => {
  const cluster = given(parent('root'), leaf('a', 1, lowerPriority), leaf('b', 1, lowerPriority));
  cluster.submit('a/low', cpu).submit('b/low', cpu).submit('a/high', cpu, urgent);
  let eviction;
  cluster.intercept = (_, decision) => (eviction = decision) && { kind: 'unknown' };
  expect(cluster.submit('b/high', cpu, urgent).view.stands(eviction)).toBe(true);
  expect(change(cluster).view.stands(eviction)).toBe(false);
});

test("an extra member's eviction also frees its group's held shares, so no more are taken than needed", () => {
  const cluster = given(parent('root'), leaf('a', 8, { preemption: { reclaim: true } }), leaf('b', 0));
  for (let i = 0; i < 8; i++) cluster.submit(`b/p${i}`, cpu, { group: 'g' });
  for (let i = 0; i < 4; i++) cluster.fail(`b/p${i}`);
  expect(cluster.submit('a/own', { cpu: 3 }).terminating()).toEqual(['b/p7']);
  expect(cluster.delete('b/p7').running()).toContain('a/own');
});
