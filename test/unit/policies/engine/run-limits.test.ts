import { expect, test } from 'vitest';
import { controlled } from '../../../support/controllers.ts';
import { queue } from '../../../support/engine.ts';

const gpu = { gpu: 1 };
const limited = (kind, size, terms) =>
  controlled(queue('q', { gpu: size }, { maxRuntime: '10m' })).start(kind, 'q/train', size, gpu, terms);

const BATCH = [
  ['Job', 1],
  ['Job', 2],
  ['JobSet', 2],
  ['PyTorchJob', 2],
];

test.each(BATCH)('at its limit a %s of %i fails once, and other work gets its quota', (kind, size) => {
  const cluster = limited(kind, size).start('Job', 'q/next', size, gpu);
  expect(cluster.wait('9m').workloadWrites).toEqual([]);
  expect(cluster.wait('91s').state).toEqual({ next: `${size} running` });
  expect(cluster.restart().wait('5m').workloadWrites).toEqual(['fail train']);
});

test.each(BATCH)('a %s of %i whose failure was lost with the leader is failed by the next', (kind, size) => {
  const cluster = Object.assign(limited(kind, size), { writesLeft: 0 }).wait('11m');
  expect(cluster.failover().wait('1m').state).toEqual({});
  expect(cluster.workloadWrites).toEqual(['fail train']);
});

test.each(BATCH)('with at-limit: requeue, a %s of %i is interrupted at no cost, and keeps its age', (kind, size) => {
  const cluster = limited(kind, size, { atLimit: 'requeue' }).start('Job', 'q/next', size, gpu);
  const ids = cluster.stamps('train', 'group-id');
  expect(cluster.wait('11m').evictions.map(({ evictedFor }) => evictedFor)).toEqual(['runLimit']);
  expect(cluster.state).toEqual({ train: `${size} running`, next: `${size} waiting` });
  expect([cluster.work.get('train').losses, cluster.stamps('train', 'group-id')]).toEqual([0, ids]);
});

test('work that is requeued gives way to a higher priority', () => {
  const cluster = limited('Job', 2, { atLimit: 'requeue' }).start('Job', 'q/next', 2, gpu, { priority: 1 });
  expect(cluster.wait('11m').state).toEqual({ train: '2 waiting', next: '2 running' });
});

test("a sweep's pod fails alone, and its Job counts it", () => {
  const cluster = limited('Job', 2, { gang: false }).wait('11m');
  expect([cluster.workloadWrites, cluster.work.get('train').losses]).toEqual([[], 2]);
  expect(cluster.state).toEqual({ train: '2 running' });
});

test("a deadline of the pod's own keeps its meaning, and fails no workload", () => {
  const cluster = limited('Job', 1, { spec: { activeDeadlineSeconds: 60 } }).wait('90s');
  expect([cluster.workloadWrites, cluster.state]).toEqual([[], { train: '1 running' }]);
});
