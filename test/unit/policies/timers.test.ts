import { expect, test } from 'vitest';
import { Timers } from '../../../policies/timers.ts';

test('live timers come due in order, however many were cancelled behind them', () => {
  const timers = new Timers();
  for (let key = 2000; key > 0; key--) {
    timers.set(key, key);
    if (key % 500 !== 1) timers.set(key, Infinity);
  }
  expect([1, 2, 3, 4, 5].map(() => timers.takeDue(5000))).toEqual([1, 501, 1001, 1501, undefined]);
});
