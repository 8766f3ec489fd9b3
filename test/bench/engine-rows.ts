import type { Shape } from './engine.ts';
import { atLeast, atMost, ofRatio } from './report.ts';
import type { Settings } from './scenarios.ts';

const shapes: Shape[] = [
  { pods: 1000, queues: 10, leaves: 10 },
  { pods: 10_000, queues: 10, leaves: 10 },
  { pods: 100_000, queues: 10, leaves: 10 },
  { pods: 10_000, queues: 100, leaves: 10 },
  { pods: 100_000, queues: 100, leaves: 10 },
  { pods: 100_000, queues: 1000, leaves: 10 },
  { pods: 100_000, queues: 1000, leaves: 1000 },
  { pods: 10_000, queues: 10, leaves: 10, overdue: true },
  { pods: 10_000, queues: 10, leaves: 10, overdue: true, calm: true },
];

const nameOf = ({ pods, queues, leaves, overdue, calm }: Shape) =>
  `Engine: ${pods} pods, ${queues} queues in trees of ${leaves}${overdue ? ', overdue' : ''}${calm ? ', unpaced' : ''}`;

const microseconds = (rates: number[]) => rates.map((rate) => 1e6 / rate);

/** The engine's rates, and how an event's cost grows from the same case with a tenth of the pods. */
export async function engineRows({ rounds, report }: Settings) {
  const { engineRate } = await import('./engine.ts');
  const rates = new Map(shapes.map((shape) => [nameOf(shape), new Array<number>()]));
  // A round takes every case in turn, so that a drift in the machine's speed reaches all alike.
  for (let round = 0; round < rounds; round++)
    for (const shape of shapes) rates.get(nameOf(shape)).push(engineRate(shape));
  for (const shape of shapes) {
    const name = nameOf(shape);
    report({ name, unit: 'events/s', samples: rates.get(name), target: atLeast(50_000) });
    const tenth = rates.get(nameOf({ ...shape, pods: shape.pods / 10 }));
    if (!tenth) continue;
    const base = { name: `${shape.pods / 10} pods`, samples: microseconds(tenth) };
    report({ name, unit: 'µs an event', samples: microseconds(rates.get(name)), base, target: ofRatio(atMost(2)) });
  }
}
