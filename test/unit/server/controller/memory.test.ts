import { expect, test } from 'vitest';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { PodMemory } from '../../../../server/controller/sources/memory.ts';
import { Overflow } from '../../../../server/controller/sources/overflow.ts';
import { given, podOf, queue } from '../../../support/engine.ts';

test('memory is full at the count where the heap filled, and at a lower one if heavier pods come', () => {
  let share;
  const memory = new PodMemory(() => share);
  const at = (pods, now) => {
    share = now;
    memory.update(pods);
    return memory.overflowing ? 'overflowing' : memory.full ? 'full' : 'open';
  };
  expect([at(10, 0.9), at(900, 0.65), at(1000, 0.71)]).toEqual(['open', 'open', 'full']);
  // What deleted pods took is still in the heap.
  expect([at(500, 0.75), at(501, 0.75)]).toEqual(['open', 'open']);
  expect([at(700, 0.81), at(700, 0.72), at(700, 0.3)]).toEqual(['overflowing', 'full', 'open']);
});

test('released pods, the rest of their groups and short lines displace the end of the longest line', () => {
  const cluster = given(queue('long', { cpu: 0 }), queue('short', { cpu: 1 }));
  for (const name of 'abcdefgh') cluster.submit(`long/${name}`, { cpu: 1 });
  const pair = { group: 'pair', groupSize: 2 };
  for (const name of ['first', 'lost']) cluster.submit(`short/${name}`, { cpu: '500m' }, pair);
  cluster.delete('short/lost');
  const overflow = new Overflow(cluster.view);
  const displacedBy = (id, terms) => overflow.displacedBy(recordOf(podOf(id, {}, terms)))?.map(({ name }) => name);
  const gates = ['podgate.dev/admission'];
  expect(displacedBy('long/late', { gates })).toBeUndefined();
  expect(displacedBy('short/waits', { gates })).toEqual(['h', 'g']);
  expect(displacedBy('long/released')).toEqual(['f', 'e']);
  expect(displacedBy('short/waits-too', { gates })).toEqual(['d', 'c']);
  expect(displacedBy('short/one-more', { gates })).toBeUndefined();
  expect(displacedBy('short/second', { gates, ...pair })).toEqual(['b', 'a']);
});

test('a running group keeps only the members that make it whole', () => {
  const cluster = given(queue('q', { cpu: 3 }));
  const trio = { group: 'trio', groupSize: 3 };
  for (const name of 'abcdef') cluster.submit(`q/${name}`, { cpu: 1 }, trio);
  const overflow = new Overflow(cluster.view);
  const displacedBy = (id, terms) => overflow.displacedBy(recordOf(podOf(id, {}, terms)))?.map(({ name }) => name);
  expect(displacedBy('q/extra', { gates: ['podgate.dev/admission'], ...trio })).toBeUndefined();
  cluster.edit(queue('q', { cpu: 0 })).delete('q/a', 'q/b');
  expect(displacedBy('q/released')).toEqual(['f']);
});
