import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';

const leaf = (name, gpu, more = {}) => queue(name, { gpu }, { parent: 'org', ...more });
const gpus = (n) => ({ 'nvidia.com/gpu': n });
const figures = ({ status }, key) =>
  Object.fromEntries(status.queues.flatMap(({ name, resources: [row] }) => (key in row ? [[name, row[key]]] : [])));

test('what is borrowed is lent by idle siblings, in proportion and in whole GPUs', () => {
  const cluster = given(parent('org'), leaf('a', 2), leaf('b', 4), leaf('c', 8));
  expect(figures(cluster, 'lent')).toEqual({});
  expect(figures(cluster.submit('a/one', { gpu: 3 }), 'lent')).toEqual({ c: '1' });
  expect(figures(cluster.submit('a/more', { gpu: 5 }), 'lent')).toEqual({ b: '2', c: '4' });
});

test("a parent's pool is lent first, and what a lendLimit keeps never", () => {
  const cluster = given(parent('org', { quota: gpus(2) }), leaf('a', 0), leaf('b', 4, { lendLimit: gpus(1) }));
  expect(figures(cluster.submit('a/one', { gpu: 2 }), 'lent')).toEqual({});
  expect(figures(cluster.submit('a/more', { gpu: 1 }), 'lent')).toEqual({ b: '1' });
});

test('a parent lends only what leaves its subtree', () => {
  const inLab = { parent: 'lab' };
  const cluster = given(
    parent('org'),
    parent('lab', { parent: 'org' }),
    leaf('a', 4, inLab),
    leaf('b', 0, inLab),
    leaf('c', 0),
  );
  expect(figures(cluster.submit('b/near', { gpu: 1 }), 'lent')).toEqual({ a: '1' });
  expect(figures(cluster.submit('c/far', { gpu: 2 }), 'lent')).toEqual({ lab: '2', a: '3' });
});

test('a ceiling is given where it is not the quota', () => {
  const cluster = given(
    parent('org'),
    leaf('a', 2, { borrowLimit: gpus(0) }),
    leaf('b', 4, { borrowLimit: gpus(1) }),
    leaf('c', 8, { lendLimit: gpus(3) }),
    leaf('d', 0),
  );
  expect(figures(cluster, 'ceiling')).toEqual({ b: '5', c: '14', d: '9' });
});
