import { expect, test } from 'vitest';
import { given, parent, queue, policyOf, Story } from '../../../support/engine.ts';
import { gpus, rack, topology } from '../../../support/racks.ts';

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

test('a release is not sent again in a pause', () => {
  const cluster = inOutage().edit(...tree(true));
  cluster.intercept = () => undefined;
  expect(cluster.wait('30s').running()).toEqual([]);
  expect(
    cluster
      .edit(...tree(false))
      .wait('2s')
      .running(),
  ).toHaveLength(500);
});

test('it keeps its quota until it can no longer land, and a read shows that it has not', () => {
  const cluster = inOutage().edit(...tree(true));
  expect(cluster.submit('other/all', { cpu: 1000 }).wait('45s').running()).toEqual([]);
  expect(cluster.wait('20s').running()).toEqual(['other/all']);
});

test('it is not sent again once its quota is gone', () => {
  const cluster = inOutage().edit(queue('q', { cpu: 10 }));
  cluster.intercept = () => undefined;
  expect(cluster.wait('30s').running()).toEqual([]);
  expect(cluster.wait('2m').running()).toHaveLength(10);
});

test.each([
  ['that has begun is finished', 'q/g-0', 3],
  ['that has not is kept back whole', '', 0],
])('in a pause, a gang %s', (_, lands, running) => {
  const cluster = given(...tree(true)).submitGroup('q/g', 3, cpu);
  cluster.intercept = (id) => (id === lands ? undefined : { kind: 'unknown' });
  cluster.edit(...tree(false)).edit(...tree(true)).intercept = () => undefined;
  expect(cluster.wait('10m').running()).toHaveLength(running);
  expect(cluster.edit(...tree(false)).running()).toHaveLength(3);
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

/** Writes have no known outcome during `story`, and then work again. */
function across(cluster, story) {
  cluster.intercept = () => ({ kind: 'unknown' });
  story(cluster).wait('3m').intercept = () => undefined;
  return cluster.wait('1m');
}

test.each([
  ['its quota is gone, though rollouts may surge', queue('q', { cpu: 0 }, { rolloutSurge: cpu })],
  ['its namespace may no longer use its queue', queue('q', cpu, { namespaces: ['other'] })],
  ['its queue is gone', queue('another', cpu)],
])('a release is not sent again once %s', (_, edited) => {
  const cluster = across(given(queue('q', cpu)), (one) => one.submit('q/p', cpu).edit(edited));
  expect(cluster.running()).toEqual([]);
});

test("a release beyond a gang's size is not sent again in a pause", () => {
  const cluster = given(queue('q', { cpu: 9 })).submitGroup('q/g', 2, cpu);
  across(cluster, () =>
    cluster.submit('q/g-2', cpu, { group: 'g', groupSize: 2 }).edit(queue('q', { cpu: 9 }, { paused: true })),
  );
  expect(cluster.running()).toEqual(['q/g-0', 'q/g-1']);
});

test('a release is not sent again to a node that is gone', () => {
  const cluster = given(topology, queue('q', gpus(16), { placement: true })).addNodes(...rack('r', 2));
  across(cluster, () => cluster.submit('q/p', gpus(8)).removeNode('r-0'));
  expect(cluster.nodesOf('q/')).toEqual(['r-1']);
});

test('a release that lands after a long outage starts its clocks then, and is not reported as late', () => {
  const story = Object.assign(new Story(policyOf(queue('q', { cpu: 2 }))), { intercept: () => ({ kind: 'unknown' }) });
  story.submitGroup('q/gang', 2, { cpu: 1 }).wait('20m').intercept = () => undefined;
  const mendedAt = story.now;
  expect(story.wait('2m').running()).toHaveLength(2);
  expect(story.late).toEqual([]);
  for (const { admittedAt } of story.view.members.values()) expect(admittedAt).toBeGreaterThan(mendedAt - 120_000);
});
