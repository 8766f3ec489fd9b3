import { atLeast, atMost, ofRatio } from './report.ts';
import type { Settings } from './scenarios.ts';

const microseconds = ({ eventsPerSecond }) => eventsPerSecond.map((rate) => 1e6 / rate);

/** The engine's rates, and how an event's cost grows from the case with as many queues and a tenth of the pods. */
export async function engineRows({ rounds, report }: Settings) {
  const { benchEngine } = await import('./engine.ts');
  const results = benchEngine(rounds);
  for (const result of results) {
    const name = `Engine: ${result.name}`;
    report({ name, unit: 'events/s', samples: result.eventsPerSecond, target: atLeast(50_000) });
    const tenth = results.find(({ pods, queues }) => pods * 10 === result.pods && queues === result.queues);
    if (!tenth) continue;
    const base = { name: `${tenth.pods} pods`, samples: microseconds(tenth) };
    report({ name, unit: 'µs an event', samples: microseconds(result), base, target: ofRatio(atMost(2)) });
  }
}
