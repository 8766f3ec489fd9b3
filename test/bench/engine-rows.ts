import type { Shape } from './engine.ts';
import { atLeast, atMost } from './report.ts';
import type { Settings } from './scenarios.ts';

const pods = 100_000;
const shapes: Shape[] = [
  { pods, queues: 10, leaves: 10, alike: true },
  { pods, queues: 10, leaves: 10 },
  { pods, queues: 10, leaves: 10, overdue: true },
  { pods, queues: 1000, leaves: 10 },
  { pods, queues: 100, leaves: 100 },
];

const nameOf = ({ queues, leaves, overdue, alike }: Shape) =>
  `Engine: ${queues} queues in trees of ${leaves}${overdue ? ', overdue' : ''}${alike ? ', five sizes' : ''}`;

/** The engine's rate with 100,000 pods waiting, and its longest step. */
export async function engineRows({ rounds, report }: Settings) {
  const { engineRate } = await import('./engine.ts');
  const results = new Map(shapes.map((shape) => [shape, []]));
  // A round takes every case in turn, so that a drift in the machine's speed reaches all alike.
  for (let round = 0; round < rounds; round++) for (const shape of shapes) results.get(shape).push(engineRate(shape));
  for (const [shape, all] of results) {
    const name = nameOf(shape);
    const steps = all.map(({ longest, longestAfterEdit }) => Math.max(longest, longestAfterEdit));
    report({ name, unit: 'events/s', samples: all.map(({ rate }) => rate), target: atLeast(1000) });
    report({ name, unit: 'ms, longest step', samples: steps, target: atMost(50) });
  }
}
