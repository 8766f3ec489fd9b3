import { expect, test } from 'vitest';
import { controlled } from '../../../support/controllers.ts';
import { nodeOf, queue } from '../../../support/engine.ts';

const gpu = { gpu: 1 };
const full = (kind, terms) =>
  controlled(queue('q', { gpu: 2 }))
    .start(kind, 'q/first', 2, gpu, terms)
    .start('Job', 'q/other', 1, gpu, { priority: 9 });

test.each(['JobSet', 'LeaderWorkerSet'])('a %s that makes all its pods again keeps its quota and id', (kind) => {
  const cluster = Object.assign(full(kind), { lag: 20_000 });
  const ids = cluster.stamps('first', 'group-id');
  expect(cluster.end('first').wait('40s').failover().podsOf('first')).toEqual([]);
  expect(cluster.wait('20s').state).toEqual({ first: '2 running', other: '1 waiting' });
  expect(cluster.stamps('first', 'group-id')).toEqual(ids);
});

test('a restart keeps its nodes from another queue', () => {
  const cluster = controlled(...['q', 'r'].map((name) => queue(name, { gpu: 9 }, { placement: true })));
  cluster.addNodes(nodeOf('a', gpu), nodeOf('b', gpu)).start('JobSet', 'q/first', 2, gpu);
  cluster.start('Job', 'r/other', 1, gpu).end('first');
  expect(cluster.wait('1m').state).toEqual({ first: '2 running', other: '1 waiting' });
});

test('a restart that takes longer than replacementGrace loses its quota, and keeps its age', () => {
  const cluster = Object.assign(full('JobSet'), { lag: 120_000 }).start('Job', 'q/young', 2, gpu);
  expect(cluster.end('first').wait('59s').state.other).toBe('1 waiting');
  expect(cluster.wait('2s').state.other).toBe('1 running');
  expect(cluster.wait('2m').end('other', 'Succeeded').state).toEqual({ first: '2 running', young: '2 waiting' });
});

test.each([
  ['over', (cluster) => cluster.patch('first', { status: { conditions: [{ type: 'Failed', status: 'True' }] } })],
  ['suspended', (cluster) => cluster.patch('first', { spec: { suspend: true } })],
  ['deleted', (cluster) => cluster.cancel('first')],
])('its room is freed at once when the workload is %s', (_, change) => {
  const cluster = Object.assign(full('JobSet'), { lag: 50_000, gracePeriod: 0 });
  expect(cluster.end('first').wait('10s').used('q', 'nvidia.com/gpu')).toBe('2');
  expect(change(cluster).state).toEqual({ other: '1 running' });
  expect(cluster.used('q', 'nvidia.com/gpu')).toBe('1');
});

test.each([true, false])("a StatefulSet that rolls at full quota keeps its replicas' quota (gang: %s)", (gang) => {
  const cluster = full('StatefulSet', { gang }).drain('first', 1).wait('35s').drain('first', 0).wait('35s');
  expect(cluster.state).toEqual({ first: '2 running', other: '1 waiting' });
});

test.each(['StatefulSet', 'Job'])('a %s that is scaled down keeps nothing for the pods that it drops', (kind) => {
  const cluster = full(kind, { gang: kind === 'Job' }).resize('first', 1);
  expect(cluster.wait('30s').state).toEqual({ first: '1 running', other: '1 running' });
});

test('nothing is kept for a deleted JobSet whose pods outlast the creation of its namesake', () => {
  const cluster = controlled(queue('q', { gpu: 2 })).start('JobSet', 'q/train', 2, gpu);
  const { manifest, job } = cluster.work.get('train');
  const old = cluster.running();
  cluster.work.clear();
  cluster.unstore(manifest).unstore(job).start('JobSet', 'q/train', 2, gpu);
  expect(cluster.delete(...old).proceed().state).toEqual({ train: '2 running' });
});

test('a share that is held already is freed when its replica is scaled away', () => {
  const cluster = Object.assign(full('StatefulSet', { gang: false }), { lag: 50_000 });
  expect(cluster.drain('first', 1).wait('35s').state.other).toBe('1 waiting');
  expect(cluster.resize('first', 1).state.other).toBe('1 running');
});

test('a gang of a new size is a new gang, which runs whole or not at all', () => {
  const cluster = controlled(queue('q', { gpu: 4 })).start('LeaderWorkerSet', 'q/serve', 2, gpu);
  cluster.start('Job', 'q/other', 1, gpu).resize('serve', 4).wait('35s');
  expect([cluster.state.serve, cluster.used('q', 'nvidia.com/gpu')]).toEqual(['4 waiting', '1']);
  expect(cluster.end('other', 'Succeeded').state).toEqual({ serve: '4 running' });
});
