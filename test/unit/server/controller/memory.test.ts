import { expect, test } from 'vitest';
import { PodMemory } from '../../../../server/controller/sources/memory.ts';

test('memory is full at the count where the heap filled, and at a lower one if heavier pods come', () => {
  let share;
  const memory = new PodMemory(() => share);
  const at = (pods, now) => {
    share = now;
    memory.update(pods);
    return memory.full ? 'full' : 'open';
  };
  expect([at(10, 0.9), at(900, 0.65), at(1000, 0.71)]).toEqual(['open', 'open', 'full']);
  // What deleted pods took is still in the heap.
  expect([at(500, 0.75), at(501, 0.75)]).toEqual(['open', 'open']);
  expect([at(700, 0.81), at(700, 0.72), at(700, 0.3)]).toEqual(['full', 'full', 'open']);
});
