import { expect, test } from 'vitest';
import { HistoryKeeper } from '../../../../../server/controller/report/history.ts';

test.each([
  ['follower', ['recent', 'last']],
  ['catchingUp', ['old', 'recent', 'last']],
])('a replica that leads after it was %s takes up the runs %j', async (role, expected) => {
  const logged = [];
  let now = 0;
  const client = { now: () => now, find: async () => undefined, create: async () => ({}) };
  const log = { info: ({ run }) => logged.push(run.id) };
  const keeper = new HistoryKeeper(
    { client, log, namespace: 'own' },
    () => false,
    () => role === 'follower',
  );
  for (const id of ['old', 'recent', 'last']) {
    keeper.add({ id, endedAt: '2030' }, false);
    now += 40_000;
  }
  await keeper.save(() => true);
  expect(logged).toEqual(expected);
});
