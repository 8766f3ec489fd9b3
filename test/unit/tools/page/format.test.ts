import { expect, test } from 'vitest';
import { amount, brief, ticksFor } from '../../../../tools/page/browser/format.ts';

test('an axis of bytes has ticks that are whole in Gi', () => {
  const tick = ticksFor('memory (h100)')!.find((distance) => distance > 50e9)!;
  expect([brief(tick, 'memory'), brief(2 * tick, 'memory')]).toEqual(['64Gi', '128Gi']);
  expect(ticksFor('nvidia.com/gpu')).toBeUndefined();
});

test('bytes keep the kind of unit that they were written in', () => {
  const values = [64e9, 1.5e9, 2048e9, 500e3, 1000, 1001, 1000 * 2 ** 30, 1.5 * 2 ** 30, 125 * 1024];
  expect(values.map((value) => amount(value, 'memory')).join(' ')).toBe(
    '64G 1.5G 2.048T 500k 1k 1,001 1,000Gi 1.5Gi 125Ki',
  );
});
