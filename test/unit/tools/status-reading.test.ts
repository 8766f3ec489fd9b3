import { expect, test } from 'vitest';
import { given, queue } from '../../support/engine.ts';
import { parseStatus } from '../../../tools/work/status.ts';

const { status } = given(queue('q', { cpu: 1 })).submit('q/large', { cpu: 2 });
const [good] = status.queues;
const chain = Array.from({ length: 20_000 }, (_, i) => ({
  ...good,
  name: `q${i}`,
  parent: i ? `q${i - 1}` : undefined,
}));

test('a status that podgate wrote is read whole', () => {
  expect(parseStatus(JSON.stringify(status))).toEqual(status);
});

test.each([
  ['has no name', [{ ...good, name: undefined }]],
  ['is its own parent', [good, { ...good, parent: 'q' }]],
  [
    'is in a ring',
    [
      { ...good, parent: 'r' },
      { ...good, name: 'r', parent: 'q' },
    ],
  ],
  ['is deeper than any policy', chain],
  ['has no list of resources', [{ ...good, resources: 'many' }]],
  ['is null', [null]],
])('a status is not read if a queue %s', (_, queues) => {
  expect(parseStatus(JSON.stringify({ version: 1, queues }))).toBeUndefined();
});
