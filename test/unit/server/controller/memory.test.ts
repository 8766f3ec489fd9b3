import { expect, test } from 'vitest';
import { recordOf } from '../../../../policies/pods/record.ts';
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
  cluster.submit('short/first', { cpu: 1 }, { group: 'pair' });
  const overflow = new Overflow(cluster.view.roster);
  const displacedBy = (id, terms) => overflow.displacedBy(recordOf(podOf(id, {}, terms)))?.map(({ name }) => name);
  const gates = ['podgate.dev/admission'];
  expect(displacedBy('long/late', { gates })).toBeUndefined();
  expect(displacedBy('short/waits', { gates })).toEqual(['h', 'g']);
  expect(displacedBy('long/released')).toEqual(['f', 'e']);
  expect(displacedBy('short/waits-too', { gates })).toEqual(['d', 'c']);
  expect(displacedBy('short/one-more', { gates })).toBeUndefined();
  expect(displacedBy('short/second', { gates, group: 'pair' })).toEqual(['b', 'a']);
});
