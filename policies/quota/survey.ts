import type { PodRecord } from '../pods/record.ts';
import { compareAsks, type Ask } from './ask.ts';
import type { Engine } from './engine.ts';
import { byAge, type Cohort, type Group } from './group.ts';
import { isAlive } from './member.ts';
import { explain, type Wait } from './reasons.ts';

/** Gated members of one group that wait for one reason. */
export interface Waiting {
  readonly group: Group;
  readonly cohort: Cohort;
  readonly wait: Wait;
}

/** Every wait, as of the engine's last `advance`. The engine may go on between two results. `otherwise` explains
 * a gated pod that this engine would release, as one that does not lead may. */
export function* waitsOf(
  engine: Engine,
  now: number,
  otherwise?: (pod: PodRecord) => Wait | undefined,
): Generator<Waiting> {
  for (const group of engine.roster.groups.values()) {
    for (const cohort of group.cohorts) {
      const [first] = cohort.members;
      const wait =
        first?.pod.gated && isAlive(cohort.state) && (explain(engine, first.pod.uid, now) ?? otherwise?.(first.pod));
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
