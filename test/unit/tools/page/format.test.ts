import { expect, test } from 'vitest';
import { brief, ticksFor } from '../../../../tools/page/browser/format.ts';

test('an axis of bytes has ticks that are whole in Gi', () => {
  const tick = ticksFor('memory (h100)')!.find((distance) => distance > 50e9)!;
  expect([brief(tick, 'memory'), brief(2 * tick, 'memory')]).toEqual(['64Gi', '128Gi']);
  expect(ticksFor('nvidia.com/gpu')).toBeUndefined();
});
