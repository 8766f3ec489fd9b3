import { expect, test } from 'vitest';
import { describeRows } from '../../../../tools/commands/list/rows.ts';

const row = (name) => ({
  ...{ kind: 'Job', name, namespace: 'nlp', queue: 'research', user: 'alice', waiting: 1, running: 0 },
  ...{ resources: { cpu: '4' }, since: new Date(0).toISOString(), groupIds: [], reason: 'QuotaFull' },
});
const view = { wide: false, allNamespaces: true, status: undefined, now: 5000 };

test('a long name gets a line of its own, and every other row stays on one', () => {
  const long = 'x'.repeat(63);
  expect(describeRows([row('train'), row(long)], view)).toEqual([
    'NAMESPACE   NAME        QUEUE      USER    PODS   RESOURCES   AGE   REASON',
    'nlp         job/train   research   alice   0/1    4 cpu       5s    QuotaFull',
    `nlp         job/${long}`,
    '                        research   alice   0/1    4 cpu       5s    QuotaFull',
  ]);
  expect(describeRows([], view)).toEqual([]);
});
