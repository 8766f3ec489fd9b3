import fc from 'fast-check';
import { claimsAndCapacity } from './capacity.ts';
import { histories } from './history.ts';
import { interruptions } from './interruptions.ts';
import { JudgedStory } from './judge.ts';
import { placement } from './placement.ts';
import { noRingOfWaits } from './rings.ts';
import { expectBoundedWait, streams } from './streams.ts';
import { backfillKeepsEstimates, estimatesHold, historyOnlyOrders } from './time.ts';
import * as together from './together.ts';
import { parkedWork } from './parking.ts';

function judged(options, judging, rest = false) {
  return (count) =>
    fc.property(histories(options), (history) => {
      const story = new JudgedStory(history, { ...judging, count });
      for (const step of history.steps) story.run(step);
      if (rest) story.expectToComeToRest();
    });
}

/** The engine's properties. The tests give them fixed seeds, and the soak fresh ones. */
export const properties = {
  order: judged({ preempting: false }, { exact: true }),
  victims: judged({ preempting: true }, { just: true }, true),
  wide: judged({ preempting: true, wide: true }, {}, true),
  placement,
  backfillKeepsEstimates,
  estimatesHold,
  historyOnlyOrders,
  claimsAndCapacity,
  interruptions,
  parkedWork,
  ...together,
  noRingOfWaits,
  boundedWait: (count) => fc.property(streams, (drawn) => expectBoundedWait(drawn, count)),
};

/** Checks one property, and returns how often each thing of interest was seen. */
export function checkProperty(name, parameters) {
  const seen = {};
  fc.assert(
    properties[name]((what) => (seen[what] = (seen[what] ?? 0) + 1)),
    parameters,
  );
  return seen;
}
