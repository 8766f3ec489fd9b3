import { describe, expect, test } from 'vitest';
import { controlled, TRACKING } from '../../../support/controllers.ts';
import { given, nodeOf, queue } from '../../../support/engine.ts';
import { RACK, rack, topology } from '../../../support/racks.ts';

const gpu = { gpu: 1 };
const causes = ({ evictions }) => evictions.flatMap(({ victims }) => victims.map(({ rule }) => rule));
const nodesOf = (cluster, name) =>
  cluster.podsOf(name).flatMap(({ metadata, spec }) => (metadata.deletionTimestamp ? [] : spec.nodeName));

/** Nodes of one GPU, each named by a letter. */
const onNodes = (names, more) =>
  controlled(queue('q', { gpu: 9 }, more)).addNodes(...[...names].map((name) => nodeOf(name, gpu)));

describe('a gang that starts only in part', () => {
  const half = (more?, kind = 'Job', podsANode = 1) =>
    Object.assign(onNodes('a', more), { podsANode }).start(kind, 'q/train', 2, gpu);

  test('gives its nodes back after 15 minutes, at no cost, and runs once there are enough', () => {
    const cluster = half();
    expect(causes(cluster.wait('14m'))).toEqual([]);
    expect(causes(cluster.wait('90s'))).toEqual(['startTimeout']);
    expect(cluster.addNodes(nodeOf('b', gpu)).wait('1h').state).toEqual({ train: '2 running' });
    expect([causes(cluster), cluster.work.get('train').losses]).toEqual([['startTimeout'], 0]);
  });

  test.each([
    ['under a longer startTimeout', () => half({ startTimeout: { after: '2h' } })],
    ['without recovery.evict', () => half({ recovery: { evict: false } })],
    ['as a service', () => half({}, 'StatefulSet')],
    ['while no member has a node', () => half({}, 'Job', 0)],
  ])('is left alone %s', (_, start) => {
    expect(causes(start().wait('1h'))).toEqual([]);
  });
});

describe('a broken gang', () => {
  const short = (more, kind = 'Job') =>
    Object.assign(onNodes('ab', more).start(kind, 'q/train', 2, gpu), { lag: 3600_000 }).end('train');

  test('that misses a member is interrupted after recovery.after, at no further cost', () => {
    const cluster = short().wait('299s');
    const { explanations, entries } = cluster.answers.published;
    expect(explanations).toMatchObject([{ reason: 'Recovering' }]);
    expect(Object.values(entries)).toMatchObject([{ until: Date.parse('2030-01-01T00:05:02Z') / 1000 }]);
    expect([causes(cluster.wait('1s')), cluster.state]).toEqual([['recovery'], {}]);
    expect(cluster.wait('1h').state).toEqual({ train: '2 running' });
    expect(cluster.work.get('train').losses).toBe(1);
  });

  test('that is whole again in time is left alone', () => {
    const cluster = Object.assign(onNodes('ab').start('Job', 'q/train', 2, gpu), { lag: 200_000 });
    expect(causes(cluster.end('train').wait('4m').end('train').wait('1h'))).toEqual([]);
  });

  test.each([true, false])(
    'with a member on a node that is not Ready is placed afresh (placement: %s)',
    (placement) => {
      const cluster = onNodes('abcd', { placement, recovery: { after: '1m' } }).start('Job', 'q/train', 2, gpu);
      cluster.setReady('a', false).wait('2m');
      expect([causes(cluster), cluster.state]).toEqual([['recovery'], { train: '2 running' }]);
      expect(nodesOf(cluster, 'train')).not.toContain('a');
    },
  );

  test('whose release is refused for one member gives its quota back', () => {
    const cluster = onNodes('ab');
    cluster.intercept = (id, { kind }) =>
      kind === 'release' && id.startsWith('q/train-1') ? { kind: 'refused', message: 'no' } : undefined;
    expect(causes(cluster.start('Job', 'q/train', 2, gpu).wait('301s'))).toEqual(['recovery']);
  });

  test('on a dead node is interrupted before Kubernetes would evict its pod', () => {
    const cluster = onNodes('abc').start('Job', 'q/train', 2, gpu).setReady('a', false);
    expect([causes(cluster.wait('284s')), causes(cluster.wait('1s'))]).toEqual([[], ['recovery']]);
  });

  test('whose node comes back in time is left alone', () => {
    const cluster = onNodes('ab').start('Job', 'q/train', 2, gpu).setReady('a', false).wait('4m');
    expect(causes(cluster.setReady('a', true).wait('1h'))).toEqual([]);
  });

  test('whose replacement gets no node is interrupted', () => {
    const cluster = onNodes('ab').start('Job', 'q/train', 2, gpu).wait('1m');
    Object.assign(cluster, { refusing: new Set('ab') }).end('train');
    expect(cluster.wait('4m').state).toEqual({ train: '1 running, 1 unbound' });
    expect(causes(cluster.wait('70s'))).toEqual(['recovery']);
  });

  const inRack = (...racks) =>
    controlled(topology, queue('q', { gpu: 99 }, { placement: true }))
      .addNodes(...racks.flat())
      .start('Job', 'q/train', 2, { gpu: 8 }, { requireTopology: RACK })
      .removeNode('a-0');

  test('moves to another rack if its own has no room', () => {
    const cluster = inRack(rack('a', 2), rack('b', 2)).wait('2m');
    expect(cluster.whyOf('train').reason).toBe('Recovering');
    expect(nodesOf(cluster.wait('5m'), 'train')).toEqual(['b-0', 'b-1']);
  });

  test('gives its GPUs back if no rack has room, and waits with its age', () => {
    const cluster = inRack(rack('a', 2)).wait('7m');
    expect([cluster.state, cluster.used('q', 'nvidia.com/gpu')]).toEqual([{ train: '2 waiting' }, '0']);
  });

  test('has a replacement that goes before work of a higher priority', () => {
    const cluster = onNodes('abc', { placement: true }).start('Job', 'q/train', 2, gpu).start('Job', 'q/c', 1, gpu);
    cluster.start('Job', 'q/urgent', 1, gpu, { priority: 9 }).removeNode('a').wait('3m').end('c', 'Succeeded');
    expect(cluster.state).toEqual({ train: '2 running', urgent: '1 waiting' });
  });

  test.each([true, false])('replaces a pod that hangs terminating on a dead node (placement: %s)', (placement) => {
    const cluster = onNodes('abc', { placement, preemption: { lowerPriority: true } }).start('Job', 'q/train', 2, gpu);
    cluster.setReady('a', false).drain('train').wait('5s');
    expect([nodesOf(cluster, 'train'), cluster.terminating().length]).toEqual([['b', 'c'], 1]);
  });

  test('has a replacement that may preempt', () => {
    const cluster = onNodes('abc', { placement: true, preemption: { lowerPriority: true } });
    cluster.start('Job', 'q/train', 2, gpu, { priority: 5 }).start('Job', 'q/low', 1, gpu).removeNode('a').wait('100s');
    expect([causes(cluster), cluster.state]).toEqual([['lowerPriority'], { train: '2 running', low: '1 waiting' }]);
  });

  test.each([
    ['is a service', () => short({}, 'StatefulSet')],
    ['has recovery.evict: false', () => short({ recovery: { evict: false } })],
    ['is of bare pods', () => given(queue('q', {})).submitGroup('q/g', 2, gpu).fail('q/g-0')],
  ])('that %s is reported once, and keeps running', (_, story) => {
    const cluster = story().wait('30m');
    expect([cluster.broken.length, cluster.running().length, cluster.evictions]).toEqual([1, 1, []]);
  });

  test('is not interrupted until its disruption budget allows it', () => {
    const budget = (allowed) => ({
      kind: 'disruptionBudget',
      budget: { uid: 'b', namespace: 'team', selector: {}, allowed },
    });
    const cluster = short().set(budget(0));
    expect(causes(cluster.wait('10m'))).toEqual([]);
    expect(causes(cluster.set(budget(1)).wait('10s'))).toEqual(['recovery']);
  });

  test.each(['failover', 'restart'])('is still interrupted after a %s', (change) => {
    expect(causes(short().wait('2m')[change]().wait('5m'))).toEqual(['recovery']);
  });
});

describe('a lost pin', () => {
  const pinned = (kind, size, quota = size) => {
    const cluster = onNodes('abc', { placement: true, quota: { 'nvidia.com/gpu': quota } });
    return Object.assign(cluster, { refusing: new Set('a') }).start(kind, 'q/train', size, gpu);
  };

  test.each([
    ['Job', 1],
    ['Job', 2],
    ['JobSet', 2],
  ])('of a %s of %i is interrupted alone, and its replacement takes its share to another node', (kind, size) => {
    const cluster = pinned(kind, size).start('Job', 'q/other', 1, gpu, { priority: 9 }).wait('1m');
    expect(cluster.evictions).toMatchObject([{ victims: [{ rule: 'pinLost', ids: [expect.any(String)] }] }]);
    expect(cluster.state).toEqual({ train: `${size} running`, other: '1 waiting' });
    expect(cluster.work.get('train').losses).toBe(0);
  });

  test('to a node that is deleted mends itself', () => {
    const cluster = pinned('Job', 1).removeNode('a').wait('1m');
    expect([nodesOf(cluster, 'train'), cluster.work.get('train').losses]).toEqual([['b'], 0]);
  });

  test('is left alone if the pod binds before its eviction has landed', () => {
    const cluster = Object.assign(pinned('Job', 1), { writesLeft: 1 }).wait('40s');
    Object.assign(cluster, { refusing: new Set(), writesLeft: Infinity }).wait('1m');
    expect([causes(cluster), nodesOf(cluster, 'train')]).toEqual([[], ['a']]);
    expect(cluster.podsOf('train')[0].metadata.finalizers).toEqual([TRACKING]);
  });

  test('of a PyTorchJob costs it no failure', () => {
    const cluster = pinned('PyTorchJob', 2).wait('2m');
    expect([cluster.state, cluster.work.get('train').losses]).toEqual([{ train: '2 running' }, 0]);
  });
});
