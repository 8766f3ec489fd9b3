import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';

const cpu = { cpu: 1 };
const tree = (paused) => [
  parent('all', { quota: { cpu: 1000 } }),
  queue('q', { cpu: 0 }, { parent: 'all', paused }),
  queue('other', { cpu: 0 }, { parent: 'all' }),
];

/** 500 pods of `q` become eligible while their writes have no known outcome. */
function inOutage() {
  const cluster = given(...tree(true));
  for (let i = 0; i < 500; i++) cluster.submit(`q/p${i}`, cpu);
  cluster.intercept = (id) => (id.startsWith('q/') ? { kind: 'unknown' } : undefined);
  return cluster.edit(...tree(false)).wait('1m');
}

test('a pause in an outage lets no more through than the writer sends at once', () => {
  const cluster = inOutage().edit(...tree(true));
  cluster.intercept = () => undefined;
  expect(cluster.wait('1m').running()).toHaveLength(32);
  expect(cluster.edit(...tree(false)).running()).toHaveLength(500);
});

test('a queue whose writes fail holds up no other, and goes on once they work', () => {
  const cluster = inOutage();
  expect(cluster.submit('other/p', cpu).running()).toEqual(['other/p']);
  cluster.intercept = () => undefined;
  expect(cluster.wait('1m').running()).toHaveLength(501);
});

test('it also goes on once the pods in doubt are deleted', () => {
  const cluster = inOutage();
  const tried = new Set(cluster.writes.map((write) => write.replace('release ', '')));
  cluster.intercept = (id) => (tried.has(id) ? { kind: 'unknown' } : undefined);
  expect(cluster.delete(...tried).running()).toHaveLength(500 - 32);
});
