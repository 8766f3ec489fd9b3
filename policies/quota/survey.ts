import { compareAsks, type Ask } from './ask.ts';
import type { Engine } from './engine.ts';
import { byAge, type Cohort, type Group } from './group.ts';
import { explain, type Wait } from './reasons.ts';

/** Gated members of one group that wait for one reason. */
export interface Waiting {
  readonly group: Group;
  readonly cohort: Cohort;
  readonly wait: Wait;
}

/** Every wait, as of the engine's last `advance`. The engine may go on between two results. */
export function* waitsOf(engine: Engine, now: number): Generator<Waiting> {
  for (const group of engine.roster.groups.values()) {
    for (const cohort of group.cohorts) {
      const [first] = cohort.members;
      const wait = first?.pod.gated && explain(engine, first.pod.uid, now);
      if (wait) yield { group, cohort, wait };
    }
  }
}

const askOf = ({ group, cohort }: Waiting): Ask | undefined =>
  group.asks.find(({ parts }) => parts.some((part) => part.cohort === cohort));

/** The order in a queue's line. What cannot ask for quota yet, such as an incomplete group, comes last. */
export function compareWaiting(a: Waiting, b: Waiting): number {
  const [askA, askB] = [askOf(a), askOf(b)];
  const order = askA && askB ? compareAsks(askA, askB) : Number(!askA) - Number(!askB);
  const [[first], [second]] = [a.cohort.members, b.cohort.members];
  return order || (first && second ? byAge(first, second) : 0);
}
