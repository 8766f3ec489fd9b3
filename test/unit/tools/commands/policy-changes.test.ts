import { expect, test } from 'vitest';
import { policyChanges } from '../../../../tools/commands/policy/compare.ts';
import { describeChanges } from '../../../../tools/commands/policy/changes.ts';
import { parent, policyOf, queue } from '../../../support/engine.ts';

const between = (before, after) =>
  describeChanges(policyChanges(policyOf(...before), policyOf(...after))).map((line) =>
    line.replace(/ +/g, ' ').trim(),
  );

test('another spelling of the same policy is no change', () => {
  const before = queue('a', { memory: '1Gi', cpu: 1 }, { namespaces: ['x', 'y'], backfillFor: '10m' });
  const after = queue('a', { cpu: '1000m', memory: '1024Mi' }, { namespaces: ['y', 'x'], paused: false });
  expect(between([before], [after])).toEqual(['No queue or setting changes.']);
});

test('queues are added, renamed, merged and removed', () => {
  const before = ['old', 'small', 'big', 'gone'].map((name) => queue(name, { cpu: 1 }));
  const after = [
    queue('new', { cpu: 2 }, { aliases: ['old'] }),
    queue('big', { cpu: 1 }, { aliases: ['small'] }),
    queue('fresh', { gpu: '25%' }),
  ];
  expect(between(before, after).slice(1)).toEqual([
    'new renamed was old',
    'quota.cpu: 1 → 2',
    'aliases: (none) → [old]',
    'big changed aliases: (none) → [small]',
    'fresh added namespaces: [*]',
    'quota.nvidia.com/gpu: 25%',
    'small removed its pods go to big',
    'gone removed',
  ]);
});

test("a parent's pause shows on each queue that it stops", () => {
  const leaf = queue('a', {}, { parent: 'org' });
  expect(between([parent('org'), leaf], [parent('org', { paused: 'Repairs' }), leaf]).slice(1)).toEqual([
    'org changed paused: false → "Repairs"',
    'a changed paused: false → true',
  ]);
});

test.each([
  [{ borrowLimit: { cpu: 0 } }, 'borrowLimit.cpu: (none) → 0'],
  [{ backfillFor: '1h1m1s' }, 'backfillFor: 10m → 3661s'],
  [{ maxRuntime: '2h' }, 'maxRuntime: (none) → 2h'],
  [{ preemption: { reclaim: true } }, 'preemption.reclaim: false → true'],
  [{ users: { limit: { memory: '2Gi' } } }, 'users.limit.memory: (none) → 2Gi'],
  [{ namespaceSelector: {} }, 'namespaceSelector: (none) → {}'],
  [{ weight: 2 }, 'weight: 1 → 2'],
  [{ flavors: [{ name: 'y' }, { name: 'x' }] }, 'flavors: [x, y] → [y, x]'],
  [{ flavors: [{ name: 'x', paused: true }, { name: 'y' }] }, 'flavors.x.paused: (none) → true'],
])('%j shows as %s', (more, shown) => {
  const policy = (fields) => [
    { flavors: { x: {}, y: {} } },
    queue('a', {}, { flavors: [{ name: 'x' }, { name: 'y' }], ...fields }),
  ];
  expect(between(policy({}), policy(more)).slice(1)).toEqual([`a changed ${shown}`]);
});

test('settings outside the queues are shown too', () => {
  const settings = { flavors: { x: { nodeLabels: { gpu: 'h100' } } }, replacementGrace: '5s' };
  expect(between([queue('a', {})], [settings, queue('a', {})]).slice(1)).toEqual([
    '(policy) changed flavors.x.nodeLabels.gpu: (none) → h100',
    'replacementGrace: 1m → 5s',
  ]);
});
