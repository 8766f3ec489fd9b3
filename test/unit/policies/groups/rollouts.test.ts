import { expect, test } from 'vitest';
import { given, parent, queue, revision } from '../../../support/engine.ts';

const cpu = { cpu: 1 };
const urgent = { priority: 1000 };
const stuck = (more) =>
  given(queue('q', { cpu: 10 }, { backfillFor: '1s', ...more }))
    .submit('q/old', { cpu: 6 }, { ...revision('a'), preemptible: false })
    .submit('q/new', { cpu: 6 }, revision('b'))
    .wait('1m');

test('a rollout that cannot fit blocks nobody', () => {
  const cluster = stuck().submit('q/urgent', cpu, urgent).submit('q/plain', cpu);
  expect(cluster.running()).toEqual(['q/old', 'q/urgent', 'q/plain']);
  expect(cluster.why('q/new').reason).toBe('RolloutBlocked');
});

test('nor does it hide a preemption', () => {
  const cluster = stuck({ preemption: { lowerPriority: true } }).submit('q/low', { cpu: 4 });
  expect(cluster.submit('q/urgent', cpu, urgent).terminating()).toEqual(['q/low']);
});

test('one that can fit holds up work of its own priority, and no other', () => {
  const cluster = given(queue('q', { cpu: 10 }, { backfillFor: '0s' })).submit('q/old', { cpu: 4 }, revision('a'));
  cluster.submit('q/busy', { cpu: 3 }).submit('q/new', { cpu: 4 }, revision('b')).submit('q/plain', cpu);
  expect(cluster.submit('q/urgent', cpu, urgent).running()).toEqual(['q/old', 'q/busy', 'q/urgent']);
});

test.each([
  ['lone pods', {}],
  ['one group', { groupSize: 1 }],
])("a finished rollout's next pod does not go ahead of higher priority (%s)", (_, terms) => {
  const cluster = given(queue('q', cpu)).submit('q/old', cpu, { ...revision('a'), ...terms });
  for (const name of ['new', 'more']) cluster.submit(`q/${name}`, cpu, { ...revision('b'), ...terms });
  expect(cluster.delete('q/old').submit('q/urgent', cpu, urgent).running()).toEqual(['q/new']);
  expect(cluster.finish('q/new').running()).toEqual(['q/urgent']);
});

test('after a quota is lowered, no wait is blamed on a rollout', () => {
  const policy = (quota) => queue('q', { cpu: quota, memory: 9 }, { rolloutSurge: cpu });
  const cluster = given(policy(6)).submit('q/old', cpu, revision('a')).submit('q/job', { cpu: 5 }).edit(policy(2));
  expect(cluster.submit('q/new', cpu, revision('b')).why('q/new').reason).toBe('QuotaFull');
  expect(cluster.submit('q/memory', { memory: 1 }).running()).toContain('q/memory');
});

test("a queue that cannot borrow loses no pod to a sibling's reclaim while it surges", () => {
  const cluster = given(
    parent('root'),
    queue('web', { cpu: 2 }, { parent: 'root', borrowLimit: { cpu: 0 }, rolloutSurge: cpu }),
    queue('batch', { cpu: 2 }, { parent: 'root', preemption: { reclaim: true, fairShare: true, after: '0s' } }),
  );
  cluster
    .submit('web/old', { cpu: 2 }, revision('a'))
    .submit('batch/a', { cpu: 2 })
    .submit('web/new', cpu, revision('b'));
  expect(cluster.finish('batch/a').submit('batch/b', { cpu: 2 }).terminating()).toEqual([]);
  expect(cluster.delete('web/old').running()).toEqual(['web/new', 'batch/b']);
});

test("a victim's replacement does not surge back ahead of the preemptor", () => {
  const cluster = given(queue('q', { cpu: 2 }, { rolloutSurge: cpu, preemption: { lowerPriority: true } }));
  cluster.submit('q/old', cpu, { ...revision('a'), priority: 5 }).submit('q/new', cpu, revision('b'));
  cluster.submit('q/urgent', cpu, urgent).submit('q/again', cpu, revision('b'));
  expect(cluster.running()).toEqual(['q/old']);
  expect(cluster.delete('q/new').running()).toContain('q/urgent');
  expect(cluster.evictions).toHaveLength(1);
});
