import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Stepwise } from '../../policies/stepwise.ts';

const TURN_MS = 2;

/** Does long work a few milliseconds at a time, so that reviews and releases go on. */
export async function gradually<Result>(work: Stepwise<Result>): Promise<Result> {
  for (let began = performance.now(); ;) {
    const step = work.next();
    if (step.done) return step.value;
    if (performance.now() - began < TURN_MS) continue;
    await nextTurn();
    began = performance.now();
  }
}
