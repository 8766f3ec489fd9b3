import { expect, test } from 'vitest';
import { given, parent, queue, stamp } from '../../../support/engine.ts';

const leaf = (name, more) => queue(name, { cpu: 4 }, { parent: 'root', ...more });
const borrowing = () => given(parent('root'), leaf('old'), leaf('other')).submit('old/p', { cpu: 8 });

test('a release stamps the path from the root to the leaf', () => {
  expect(stamp(borrowing().pods.get('old/p'), 'charged-to')).toBe('root/old');
});

test.each([
  ['the leaf that lists its name', [leaf('new', { aliases: ['old'] })], 'new'],
  ['the leaf that lists it for that namespace', [leaf('new', { aliases: ['team/old'] })], 'new'],
  ['the nearest queue of its path', [leaf('new')], 'root'],
  ['that queue, which has become a parent', [parent('old', { parent: 'root' }), leaf('new', { parent: 'old' })], 'old'],
])('a pod whose leaf is gone is charged to %s, also after a restart', (_, renamed, charged) => {
  const cluster = borrowing()
    .edit(parent('root'), leaf('other'), ...renamed)
    .restart();
  expect(cluster.submit('new/p', { cpu: 8 }).running()).toEqual(['old/p']);
  expect(cluster.used(charged)).toBe('8');
  expect(cluster.status.queues.find(({ name }) => name === charged).running).toBe(1);
  expect(cluster.finish('old/p').running()).toEqual(['new/p']);
});

test('an alias that takes over the name of a leaf moves no charge', () => {
  const cluster = borrowing().edit(parent('root'), leaf('old'), leaf('other', { aliases: ['old'] }));
  expect([cluster.used('old'), cluster.used('other')]).toEqual(['8', '0']);
});

test('the status counts the pods that are charged to nobody', () => {
  expect(borrowing().status.unchargedPods).toBe(0);
  expect(
    borrowing()
      .submit('old/waits', { cpu: 1 })
      .edit(queue('new', {}, { namespaces: ['other'] })).status.unchargedPods,
  ).toBe(1);
});

test('a root queue that is renamed with no alias does not double its use', () => {
  const open = queue('open', { cpu: 4 });
  const cluster = given(open, queue('old', { cpu: 4 }, { namespaces: ['team'] })).submit('old/p', { cpu: 4 });
  cluster.edit(open, queue('new', { cpu: 4 }, { namespaces: ['team'] })).submit('new/p', { cpu: 4 });
  expect([cluster.restart().running(), cluster.used('new'), cluster.used('open')]).toEqual([['old/p'], '4', '0']);
  expect(cluster.finish('old/p').running()).toEqual(['new/p']);
});

test('a pod without the stamp is charged by its label', () => {
  const cluster = borrowing().change('old/p', (pod) => delete pod.metadata.annotations['podgate.dev/charged-to']);
  expect(cluster.edit(parent('root'), leaf('old'), leaf('other', { aliases: ['old'] })).used('other')).toBe('8');
});

test('a group whose namespace is relabelled is charged where each member was released', () => {
  const team = (name) =>
    queue(name, { cpu: 1 }, { namespaces: [], namespaceSelector: { matchLabels: { team: name } }, aliases: ['mine'] });
  const cluster = given(team('a'), team('b')).label('team', { team: 'a' });
  for (const name of ['first', 'second', 'third']) cluster.submit(`mine/${name}`, { cpu: 1 }, { group: 'g' });
  expect(cluster.label('team', { team: 'b' }).running()).toEqual(['mine/first', 'mine/second']);
  expect([cluster.used('a'), cluster.used('b')]).toEqual(['1', '1']);
});

test.each([
  ['a sibling', {}],
  ['a sibling that also keeps its quota', { lendLimit: { cpu: 0 } }],
])('a renamed queue that lends nothing does not take its tree over quota, beside %s', (_, more) => {
  const policy = (name) => [parent('root'), leaf(name, { lendLimit: { cpu: 0 } }), leaf('other', more)];
  const cluster = given(...policy('old'))
    .submit('old/p', { cpu: 4 })
    .submit('other/p', { cpu: 4 });
  expect(
    cluster
      .edit(...policy('new'))
      .submit('new/p', { cpu: 4 })
      .running(),
  ).toEqual(['old/p', 'other/p']);
  expect(cluster.finish('old/p').running()).toEqual(['other/p', 'new/p']);
});

test("a preemptor takes none of a group's members that are charged elsewhere and can run alone", () => {
  const policy = (to) =>
    ['a', 'b'].map((name) =>
      queue(name, { cpu: 1 }, { aliases: name === to ? ['x'] : [], preemption: { lowerPriority: true } }),
    );
  const cluster = given(...policy('a'))
    .submit('x/first', { cpu: 1 }, { group: 'g' })
    .edit(...policy('b'));
  cluster.submit('x/second', { cpu: 1 }, { group: 'g' }).submit('a/urgent', { cpu: 1 }, { priority: 9 });
  expect(cluster.terminating()).toEqual(['x/first']);
});

test("a renamed root's pods are charged to the queue that has a quota of their GPUs", () => {
  const [other, wants] = [queue('cpu', { cpu: 8 }), { cpu: 1, 'nvidia.com/gpu': 8 }];
  const cluster = given(other, queue('old', wants)).submit('old/p', wants);
  expect(cluster.edit(other, queue('new', wants)).submit('new/p', wants).running()).toEqual(['old/p']);
});
