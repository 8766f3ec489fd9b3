import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { parsePolicy } from '../../policies/config/parse.ts';
import { replay } from '../../tools/simulate/replay.ts';
import { traceOf } from '../../tools/simulate/trace/trace.ts';
import { sheetOf } from '../../tools/simulate/trace/sheet.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { groupId, refusalOf, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';

const cluster = useCluster();
const { settle, waiting, warnings, untilUsed } = useObserver(cluster);

const pair = { group: 'train', groupSize: 2 };
const four = { group: 'train', groupSize: 4 };
const ownedBy = (uid, groupSize) => ({
  groupSize,
  metadata: { ownerReferences: [{ apiVersion: 'example.test/v1', kind: 'Run', name: 'run', uid, controller: true }] },
});

async function submitAll(team, names, options) {
  for (const name of names) await team.submit(name, options);
}

async function runAll(team, names, options) {
  await submitAll(team, names, options);
  await team.untilReleased(...names);
}

test('a group keeps one id through the loss of every first member and a restart, and gets another when made anew', async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  await runAll(team, ['a', 'b'], pair);
  const id = await team.groupId('a');
  expect(id).toMatch(/\w{8}/);
  expect(await team.groupId('b')).toBe(id);

  await team.delete('a');
  await runAll(team, ['c'], pair);
  await team.delete('b');
  await cluster.podgate.restart('SIGINT');
  await runAll(team, ['d'], pair);
  expect((await team.list()).map(groupId)).toEqual([id, id]);

  // One old member is still terminating when the new group is made.
  await team.bind('d');
  await team.delete('d', 600);
  await team.delete('c');
  await submitAll(team, ['a', 'b'], pair);
  expect(await waiting(team)).toEqual(['a', 'b']);
  await team.delete('d');
  await team.untilReleased('a', 'b');
  const [first, second] = (await team.list()).map(groupId);
  expect(first).not.toBe(id);
  expect(second).toBe(first);
  await untilUsed(team, '2');
});

test('a group is released whole or not at all', async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  await runAll(team, ['lone']);
  await submitAll(team, ['a', 'b'], pair);
  expect(await waiting(team)).toEqual(['a', 'b']);
  await team.finish('lone');
  await team.untilReleased('a', 'b');
});

test('a replacement is released after a restart, though the members that succeeded are gone', async () => {
  const team = await cluster.team({ quota: { cpu: 4 } });
  await runAll(team, ['a', 'b', 'c', 'd'], four);
  for (const name of ['a', 'b']) {
    await team.finish(name);
    await team.delete(name);
  }
  await team.fail('c');
  await cluster.podgate.restart('SIGINT');
  await runAll(team, ['e'], four);
  expect(await team.groupId('e')).toBe(await team.groupId('d'));
});

test('the share of a member that terminates slowly goes to its replacement before anyone', async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  await runAll(team, ['a', 'b'], pair);
  await team.submit('urgent', { priority: 100 });
  await team.bind('a');
  await team.delete('a', 600);
  await team.submit('replacement', pair);
  expect(await waiting(team)).toEqual(['replacement', 'urgent']);
  await team.delete('a');
  await team.untilReleased('replacement');
  expect(await waiting(team)).toEqual(['urgent']);
});

test('a share that no replacement takes is freed after replacementGrace', async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  await cluster.setSettings({ replacementGrace: '2s' });
  await runAll(team, ['a', 'b'], pair);
  await team.submit('next');
  const failedAt = Date.now();
  await team.fail('a');
  await team.untilReleased('next');
  const { annotations } = (await team.get('next')).metadata;
  expect(Date.parse(annotations['podgate.dev/admitted-at'])).toBeGreaterThanOrEqual(failedAt + 2000);
  await cluster.setSettings({});
});

test('one name in two namespaces, in two queues or under a recreated owner makes separate groups', async () => {
  const [team, other] = [await cluster.namespace(), await cluster.namespace()];
  for (const queue of ['left', 'right']) await cluster.setQueue(queue, { namespaces: [team.name, other.name] });
  const owner = randomUUID();
  const pods = [
    await team.submit('left', { ...pair, queue: 'left' }),
    await other.submit('left', { ...pair, queue: 'left' }),
    await team.submit('right', { ...pair, queue: 'right' }),
    await team.submit('old-owner', { ...ownedBy(owner, 2), queue: 'left' }),
    await team.submit('new-owner', { ...ownedBy(randomUUID(), 2), queue: 'left' }),
  ];
  expect(new Set(pods.map(groupId)).size).toBe(5);
  await settle();
  expect([await team.released(), await other.released()]).toEqual([[], []]);

  await team.submit('sibling', { ...ownedBy(owner, 2), queue: 'left' });
  await team.untilReleased('old-owner', 'sibling');
  expect(await team.groupId('sibling')).toBe(groupId(pods[3]));
  expect(await waiting(team)).toEqual(['left', 'new-owner', 'right']);
});

test("the last pods of an owner's run do not wait for a full group", async () => {
  const team = await cluster.team({ quota: { cpu: 4 } });
  const member = ownedBy(randomUUID(), 4);
  const wave = ['a', 'b', 'c', 'd'];
  await runAll(team, wave, member);
  for (const name of wave) await team.finish(name);
  await runAll(team, ['e', 'f'], member);
  await untilUsed(team, '2');
});

test("an older workflow's second step goes before a newer one's first", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const [older, newer] = [ownedBy(randomUUID(), 1), ownedBy(randomUUID(), 1)];
  await runAll(team, ['older-1'], older);
  await team.submit('newer-1', newer);
  await team.submit('older-2', older);
  await team.finish('older-1');
  await team.untilReleased('older-2');
  expect(await waiting(team)).toEqual(['newer-1']);
});

test('three pods of four that a ResourceQuota let in hold nothing and block nobody', async () => {
  const team = await cluster.team({ quota: { cpu: 4 }, backfillFor: '0s' });
  const quota = (target) => resourcePath('v1/resourcequotas', { namespace: team.name, ...target });
  const hard = { 'requests.memory': '3Gi' };
  await cluster.client.create(quota(), { metadata: { name: 'memory' }, spec: { hard } });
  const status = { hard, used: { 'requests.memory': '0' } };
  await cluster.client.mergePatch(quota({ name: 'memory', subresource: 'status' }), { status });

  const member = { ...four, requests: { cpu: 1, memory: '1Gi' } };
  await submitAll(team, ['a', 'b'], member);
  await settle();
  expect(await warnings(team, member)).toContain('Incomplete: 3 of 4');
  await team.submit('c', member);
  expect(await refusalOf(team.submit('d', member))).toContain('exceeded quota');
  await runAll(team, ['large'], { requests: { cpu: 4, memory: 0 } });
  expect(await waiting(team)).toEqual(['a', 'b', 'c']);
});

test('a trace is released in the order that simulate predicts', async () => {
  const team = await cluster.team({ quota: { cpu: 4 }, backfillFor: '0s' });
  const rows = ['0,10,3,1,0', '1,7,1,3,0', '2,4,1,1,0', '3,5,2,2,5', '4,3,2,1,0', '5,30,1,1,9'];
  const csv = ['queue,submit,duration,cpu,size,priority', ...rows.map((row) => `${team.name},${row}`)].join('\n');
  const { attempts } = replay(parsePolicy(cluster.policyText()), traceOf(sheetOf(csv, undefined), {}).jobs);
  const podsOf = ({ job }) => Array.from({ length: job.size }, (_, i) => `row${job.row}-${i}`);
  expect(attempts.map(({ releasedAt }) => releasedAt / 1000)).toEqual([0, 40, 40, 35, 47, 5]);

  const instants = new Set(attempts.flatMap(({ queuedAt, endedAt }) => [queuedAt, endedAt]));
  for (const now of [...instants].sort((a, b) => a - b)) {
    for (const name of attempts.filter(({ endedAt }) => endedAt === now).flatMap(podsOf)) await team.finish(name);
    for (const attempt of attempts.filter(({ queuedAt }) => queuedAt === now)) {
      const { row, size, priority, requests } = attempt.job;
      const group = size > 1 ? { group: `row${row}`, groupSize: size } : {};
      const cpu = Number(requests.get('cpu')) / 1e9;
      await submitAll(team, podsOf(attempt), { ...group, priority, requests: { cpu } });
    }
    const predicted = attempts.filter(({ releasedAt }) => releasedAt <= now).flatMap(podsOf);
    await team.untilReleased(...predicted);
    await settle();
    expect(await team.released()).toEqual(predicted.sort());
  }
});

test('members that two replicas stamp at once end with one id', async () => {
  const team = await cluster.team({ quota: { cpu: 8 } });
  await cluster.podgate.startReplica();
  const names = [...'abcdefgh'];
  await Promise.all(names.map((name) => team.submit(name, { group: 'race', groupSize: 8 })));
  await team.untilReleased(...names);
  expect(new Set((await team.list()).map(groupId)).size).toBe(1);
});

test('none of this logs a warning', () => {
  expect(cluster.problems()).toEqual([]);
});
