import { describe, expect, test } from 'vitest';
import { controlled, TRACKING } from '../../../support/controllers.ts';
import { queue } from '../../../support/engine.ts';

const gpu = { gpu: 1 };
const preempting = (quota) => controlled(queue('q', { gpu: quota }, { preemption: { lowerPriority: true } }));
const urgently = (cluster, size) => cluster.start('Job', 'q/urgent', size, gpu, { priority: 9 });

const BATCH = [
  ['Job', 2],
  ['Job', 1],
  ['JobSet', 2],
  ['PyTorchJob', 2],
];

describe.each(BATCH)('a preempted %s of %i', (kind, size) => {
  const started = () => preempting(size).start(kind, 'q/old', size, gpu).start('Job', 'q/young', size, gpu);

  test.each(['settle', 'failover', 'restart'])('is not counted, and keeps its age and id over a %s', (change) => {
    const cluster = started();
    const ids = cluster.stamps('old', 'group-id');
    urgently(cluster, size)[change]().wait('1m');
    expect(cluster.state).toEqual({ old: `${size} waiting`, young: `${size} waiting`, urgent: `${size} running` });
    cluster[change]().cancel('urgent').wait('30s');
    expect(cluster.state).toEqual({ old: `${size} running`, young: `${size} waiting` });
    expect(cluster.stamps('old', 'group-id')).toEqual(ids);
    expect(cluster.work.get('old').losses).toBe(0);
  });

  test('keeps its age over a restart while it has no pod', () => {
    const cluster = Object.assign(started(), { lag: 40_000 });
    urgently(cluster, size).wait('35s');
    expect(cluster.podsOf('old')).toEqual([]);
    expect(cluster.restart().wait('1m').cancel('urgent').wait('30s').state.old).toBe(`${size} running`);
  });

  test('keeps the priority and the hold of its workload', () => {
    const cluster = started().annotate('old', 'priority', 5).annotate('young', 'priority', 3);
    expect(cluster.state.old).toBe(`${size} running`);
    urgently(cluster.annotate('old', 'hold', true), size)
      .wait('1m')
      .restart();
    expect(cluster.whyOf('old').reason).toBe('Held');
    expect(cluster.annotate('old', 'hold', false).cancel('urgent').wait('30s').state.old).toBe(`${size} running`);
  });

  test.each([0, 1, 2, 3].flatMap((writes) => ['failover', 'restart'].map((change) => [writes, change])))(
    'loses nothing if the leader is gone after %i writes (%s)',
    (writesLeft, change) => {
      const cluster = urgently(Object.assign(started(), { writesLeft }), size);
      cluster[change]().wait('1m');
      expect(cluster.state).toMatchObject({ old: `${size} waiting`, urgent: `${size} running` });
      expect(cluster.work.get('old').losses).toBe(0);
    },
  );
});

test("a sweep's preempted pod keeps its place and id, and one that failed does not", () => {
  const cluster = preempting(1).start('Job', 'q/sweep', 2, gpu, { gang: false });
  const [first, second] = cluster.stamps('sweep', 'group-id');
  urgently(cluster, 1).failover().wait('1m').cancel('urgent').wait('30s');
  expect(cluster.running().map((id) => cluster.groupId(id))).toEqual([first]);
  cluster.start('Job', 'q/other', 1, gpu).end('sweep').wait('5s');
  expect(cluster.running().map((id) => cluster.groupId(id))).toEqual([second]);
  expect(cluster.end('sweep', 'Succeeded').state).toEqual({ sweep: '1 waiting', other: '1 running' });
});

test('a stamped pod that exits before its eviction passes its place on', () => {
  const cluster = preempting(1).start('Job', 'q/old', 1, gpu);
  const ids = cluster.stamps('old', 'group-id');
  cluster.evict('old', 0).end('old', 'Succeeded').wait('5s');
  expect(cluster.stamps('old', 'group-id')).toEqual(ids);
});

test('a victim that is spared after it was stamped is given back to its Job', () => {
  const cluster = Object.assign(preempting(2).start('Job', 'q/old', 2, gpu), { writesLeft: 2 });
  const finalizers = () => cluster.podsOf('old').flatMap(({ metadata }) => metadata.finalizers);
  expect([urgently(cluster, 2).state.old, finalizers()]).toEqual(['2 running', []]);
  cluster.cancel('urgent').failover();
  expect([cluster.state, finalizers()]).toEqual([{ old: '2 running' }, [TRACKING, TRACKING]]);
});

test('a gang that has a finished member comes back without it, even once that pod is gone', () => {
  const cluster = preempting(3).start('JobSet', 'q/old', 3, gpu).end('old', 'Succeeded');
  cluster.delete(cluster.idOf(cluster.podsOf('old')[0]));
  urgently(cluster, 3).wait('1m').restart().cancel('urgent').wait('30s');
  expect(cluster.state).toEqual({ old: '2 running' });
});

describe('suspension', () => {
  const suspended = () => urgently(preempting(2).start('PyTorchJob', 'q/torch', 2, gpu), 2);

  test('a PyTorchJob is suspended in place of an eviction, and resumed once its pods are gone', () => {
    const cluster = suspended();
    expect(cluster.wait('29s').workloadWrites).toEqual(['suspend torch']);
    expect(cluster.wait('5s').workloadWrites).toEqual(['suspend torch', 'resume torch']);
    expect(cluster.work.get('torch').manifest.metadata.annotations).toEqual({});
  });

  test('a resumption that is lost is sent again', () => {
    const cluster = Object.assign(suspended(), { writesLeft: 0 }).wait('40s');
    expect(Object.assign(cluster, { writesLeft: Infinity }).wait('20s').state.torch).toBe('2 waiting');
  });

  test('podgate does not resume what a person has suspended', () => {
    const cluster = preempting(2).start('PyTorchJob', 'q/torch', 2, gpu);
    cluster.patch('torch', { spec: { runPolicy: { suspend: true } } });
    expect(cluster.restart().wait('1h').workloadWrites).toEqual([]);
  });
});

describe("a workload's priority and hold", () => {
  test('reorder its waiting pods, and restart nothing', () => {
    const cluster = controlled(queue('q', gpu));
    for (const name of 'abc') cluster.start('JobSet', `q/${name}`, 1, gpu);
    const pods = [...cluster.pods.keys()];
    cluster.annotate('a', 'hold', true).annotate('c', 'priority', 1);
    expect([...cluster.pods.keys()]).toEqual(pods);
    expect(cluster.end('a', 'Succeeded').state).toEqual({ b: '1 waiting', c: '1 running' });
  });

  test('decide who is a victim, though its pods were released with another', () => {
    const cluster = preempting(1).start('Job', 'q/a', 1, gpu).annotate('a', 'priority', 10);
    expect(urgently(cluster, 1).restart().evictions).toEqual([]);
    expect(cluster.annotate('a', 'priority', 1).wait('30s').state).toEqual({ a: '1 waiting', urgent: '1 running' });
  });

  test('reach a pod whose release was sent and is then given up', () => {
    const cluster = Object.assign(preempting(1), { writesLeft: 0 }).start('Job', 'q/a', 1, gpu);
    expect(cluster.annotate('a', 'hold', true).failover().failover().whyOf('a').reason).toBe('Held');
  });

  test('stay on its pods from when it is deleted until they are', () => {
    const cluster = controlled(queue('q', gpu)).start('Job', 'q/a', 1, gpu).start('Job', 'q/b', 1, gpu);
    cluster.annotate('b', 'hold', true).end('a', 'Succeeded');
    expect(cluster.unstore(cluster.work.get('b').manifest).settle().state).toEqual({ b: '1 waiting' });
  });

  test('overrule those of its template', () => {
    const cluster = controlled(queue('q', gpu)).start('StatefulSet', 'q/db', 1, gpu, { hold: true });
    expect(cluster.whyOf('db').reason).toBe('Held');
    expect(cluster.annotate('db', 'hold', false).state).toEqual({ db: '1 running' });
  });
});

describe('finished pods', () => {
  test.each([1, 2])('of a Job of %i are forgotten once it is over, also by a new leader', (size) => {
    const cluster = preempting(2).start('Job', 'q/done', size, gpu);
    for (let i = 0; i < size; i++) cluster.end('done', 'Succeeded');
    const known = ({ view: { groups } }) => [groups.members.size, groups.byKey.size, groups.workloads.inUse.size];
    expect(known(cluster.wait('2m'))).toEqual([0, 0, 0]);
    expect(known(cluster.restart().wait('2m'))).toEqual([0, 0, 0]);
    expect(cluster.pods.size).toBe(size);
  });
});
