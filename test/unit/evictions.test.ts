import fc from 'fast-check';
import { expect, test } from 'vitest';
import { histories } from '../support/model-history.ts';
import { JudgedStory } from '../support/model-story.ts';

test('every victim is allowed by a rule and needed, and under steady demand evictions stop', () => {
  const seen = { lowerPriority: 0, reclaim: 0, fairShare: 0 };
  fc.assert(
    fc.property(histories(true), (history) => {
      const story = new JudgedStory(history, { exact: false, count: (what) => what in seen && seen[what]++ });
      for (const step of history.steps) story.run(step);
      story.expectToComeToRest();
    }),
    { seed: 4, numRuns: 200 },
  );
  for (const [rule, times] of Object.entries(seen)) expect(times, rule).toBeGreaterThan(30);
});
