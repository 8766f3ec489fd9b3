import { expect, test, vi } from 'vitest';
import { Bucket } from '../../../../policies/order/line.ts';
import { statusOf } from '../../../../policies/explain/status.ts';
import { given, queue, revision } from '../../../support/engine.ts';

test('pods run by priority, then by age', () => {
  const cluster = given(queue('q', { cpu: 1 })).submit('q/first', { cpu: 1 });
  cluster.submit('q/old', { cpu: 1 }).submit('q/young', { cpu: 1 }).submit('q/urgent', { cpu: 1 }, { priority: 5 });
  expect(cluster.why('q/old')).toMatchObject({ reason: 'QuotaFull', figures: 'cpu: needs 1, 0 of 1 free' });
  expect(cluster.finish('q/first').running()).toEqual(['q/urgent']);
  expect(cluster.finish('q/urgent').running()).toEqual(['q/old']);
});

test('ten pods of 0.1 fill exactly one CPU', () => {
  const cluster = given(queue('q', { cpu: 1 }));
  for (let i = 0; i < 10; i++) cluster.submit(`q/p${i}`, { cpu: 0.1 });
  expect(cluster.submit('q/crumb', { cpu: '1n' }).running()).toHaveLength(10);
});

test('a resource that the queue does not name is unlimited, and a quota of 0 holds', () => {
  const cluster = given(queue('q', { cpu: 4, gpu: 0 }));
  cluster.submit('q/disk', { cpu: 1, 'ephemeral-storage': '8Ei' }).submit('q/train', { cpu: 1, gpu: 1 });
  expect(cluster.running()).toEqual(['q/disk']);
});

test('a large group amid a stream of small pods runs in bounded time, and CPU work still passes', () => {
  const cluster = given(queue('q', { gpu: 8, cpu: 8 }));
  cluster.submit('q/s0', { gpu: 1 }).submitGroup('q/big', 8, { gpu: 1 });
  expect(cluster.wait('9m').submit('q/s1', { gpu: 1 }).finish('q/s0').running()).toEqual(['q/s1']);
  cluster.wait('1m').submit('q/s2', { gpu: 1 }).submit('q/cpu', { cpu: 1 });
  expect(cluster.running()).toEqual(['q/s1', 'q/cpu']);
  expect(cluster.why('q/s2').reason).toBe('BehindEarlierWork');
  expect(
    cluster
      .finish('q/s1')
      .running()
      .filter((id) => id.startsWith('q/big')),
  ).toHaveLength(8);
});

test("members beyond a group's size queue like other work, so an overdue pod runs though they keep coming", () => {
  const cluster = given(queue('q', { cpu: 4 }));
  const join = (i) => cluster.submit(`q/member-${i}`, { cpu: 1 }, { group: 'app' });
  for (let i = 0; i < 4; i++) join(i);
  cluster.submit('q/big', { cpu: 4 }, { priority: 1000 });
  for (let i = 4; i < 12 && !cluster.running().includes('q/big'); i++) join(i).wait('11m').finish(cluster.running()[0]);
  expect(cluster.running()).toEqual(['q/big']);
});

test('a driver that runs alone gets one worker past an overdue group in the end, or neither would ever finish', () => {
  const cluster = given(queue('q', { cpu: 4 }, { backfillFor: '0s' })).submit('q/driver', { cpu: 1 }, { group: 'app' });
  cluster.submit('q/big', { cpu: 4 }, { priority: 1 });
  for (const name of ['first', 'second']) cluster.submit(`q/${name}`, { cpu: 1 }, { group: 'app' });
  expect([cluster.wait('9m').running(), cluster.why('q/first').reason]).toEqual([['q/driver'], 'BehindEarlierWork']);
  expect(cluster.wait('1h').running()).toEqual(['q/driver', 'q/first']);
});

test('a group whose members all differ releases every one, and explains those that wait', () => {
  const cluster = given(queue('q', { cpu: 40 }));
  for (let i = 0; i < 80; i++) cluster.submit(`q/p${i}`, { cpu: 1, memory: i + 1 }, { group: 'app' });
  expect([cluster.running().length, cluster.why('q/p79').reason]).toEqual([40, 'QuotaFull']);
  expect(cluster.edit(queue('q', { cpu: 80 })).running()).toHaveLength(80);
});

test('a group that never fits blocks nobody, and runs when the quota is raised', () => {
  const strict = { backfillFor: '0s' };
  const cluster = given(queue('q', { gpu: 8 }, strict))
    .submitGroup('q/big', 9, { gpu: 1 })
    .submit('q/one', { gpu: 1 });
  expect(cluster.why('q/big-0')).toMatchObject({ reason: 'NeverFits' });
  expect(cluster.running()).toEqual(['q/one']);
  expect(cluster.edit(queue('q', { gpu: 10 }, strict)).running()).toHaveLength(10);
});

test('one CPU pod behind 10,000 blocked GPU pods is released without a walk through them', () => {
  const cluster = given(queue('q', { gpu: 1, cpu: 1000 }, { backfillFor: '0s' }));
  for (let i = 0; i <= 10_000; i++) cluster.submit(`q/gpu${i}`, { gpu: 1, cpu: `${i + 1}m` });
  let looks = 0;
  const { first } = Bucket.prototype;
  const searches = vi.spyOn(Bucket.prototype, 'first').mockImplementation(function (query) {
    return first.call(this, { ...query, mayHave: (...range) => ++looks > 0 && query.mayHave?.(...range) !== false });
  });
  cluster.submit('q/cpu', { cpu: 1 });
  searches.mockRestore();
  expect(cluster.running()).toEqual(['q/gpu0', 'q/cpu']);
  expect(looks).toBeGreaterThan(0);
  expect(looks).toBeLessThan(100);
});

test('a pod that never finishes terminating is freed by a timer', () => {
  const cluster = given(queue('q', { cpu: 1 }))
    .submit('q/dead', { cpu: 1 })
    .submit('q/next', { cpu: 1 });
  expect(cluster.terminate('q/dead').wait('299s').running()).toEqual([]);
  expect(cluster.wait('1s').running()).toEqual(['q/next']);
});

test('lowering a quota stops releases and touches nothing that runs', () => {
  const cluster = given(queue('q', { cpu: 2 }))
    .submit('q/a', { cpu: 1 })
    .submit('q/b', { cpu: 1 });
  cluster.edit(queue('q', { cpu: 1 })).submit('q/c', { cpu: 1 });
  expect(cluster.finish('q/a').running()).toEqual(['q/b']);
  expect(cluster.finish('q/b').running()).toEqual(['q/c']);
});

test('each closed door has its reason, and opens with the policy', () => {
  const cluster = given().submit('q/p', { cpu: 1 }, { gates: ['example.com/other'] });
  const reason = (...policy) => cluster.edit(...policy).why('q/p')?.reason;
  expect(cluster.why('q/p').reason).toBe('NoPolicy');
  expect(reason(queue('other', {}))).toBe('UnknownQueue');
  expect(reason(queue('q', {}, { namespaces: ['elsewhere-*'] }))).toBe('NamespaceNotAllowed');
  expect(reason(queue('q', {}, { paused: true }))).toBe('QueuePaused');
  expect(reason(queue('q', {}))).toBe('OtherGate');
  expect(reason(queue('q', {}), { ignoreGates: ['example.com/other'] })).toBeUndefined();
  expect(cluster.pods.get('q/p').spec.schedulingGates).toEqual([{ name: 'example.com/other' }]);
});

test('a write with an unknown outcome keeps its reservation and is repeated', () => {
  const cluster = given(queue('q', { cpu: 1 }));
  cluster.intercept = () => ({ kind: 'unknown' });
  cluster.submit('q/a', { cpu: 1 }).submit('q/b', { cpu: 1 }, { priority: 9 }).wait('2s');
  cluster.intercept = () => undefined;
  expect(cluster.wait('10s').running()).toEqual(['q/a']);
  expect(new Set(cluster.writes)).toEqual(new Set(['release q/a']));
});

test('a refused pod gives way at once, and is tried again ever more slowly', () => {
  const cluster = given(queue('q', { cpu: 2 }));
  cluster.intercept = (id) => (id === 'q/bad' ? { kind: 'refused', message: 'no' } : undefined);
  cluster.submit('q/bad', { cpu: 2 }).submit('q/good', { cpu: 1 });
  expect(cluster.why('q/bad').reason).toBe('ReleaseRefused');
  expect(cluster.running()).toEqual(['q/good']);
  cluster.finish('q/good').wait('60s');
  expect(cluster.writes.filter((write) => write === 'release q/bad')).toHaveLength(6);
});

const deployed = (more) =>
  given(queue('q', { cpu: 2, memory: 9 }, more))
    .submit('q/old1', { cpu: 1 }, revision('a'))
    .submit('q/old2', { cpu: 1 }, revision('a'));

test('a rollout at full quota surges, and nothing else runs until that is repaid', () => {
  const cluster = deployed({ rolloutSurge: { cpu: 1 } })
    .submit('q/new1', { cpu: 1 }, revision('b'))
    .submit('q/new2', { cpu: 1 }, revision('b'));
  expect(cluster.submit('q/other', { memory: 1 }).running()).toEqual(['q/old1', 'q/old2', 'q/new1']);
  expect(cluster.why('q/other').figures).toContain('rollout');
  expect(cluster.delete('q/old1', 'q/old2').running()).toEqual(['q/new1', 'q/new2', 'q/other']);
});

test('without a surge a rollout is blocked, and gets the quota of its old pods first', () => {
  const cluster = deployed().submit('q/urgent', { cpu: 1 }, { priority: 9 });
  cluster.submit('q/new1', { cpu: 1 }, revision('b')).submit('q/new2', { cpu: 1 }, revision('b'));
  expect(cluster.why('q/new1').reason).toBe('RolloutBlocked');
  expect(cluster.delete('q/old1', 'q/old2').running()).toEqual(['q/new1', 'q/new2']);
});

test('an alias means the queue that is open to the namespace, and waiting pods follow a change of that', () => {
  const team = (name) =>
    queue(name, { cpu: 1 }, { namespaces: [], namespaceSelector: { matchLabels: { team: name } }, aliases: ['mine'] });
  const cluster = given(team('a'), team('b')).label('team', { team: 'b' });
  cluster.submit('mine/first', { cpu: 1 }).submit('mine/second', { cpu: 1 });
  expect([cluster.used('a'), cluster.used('b')]).toEqual(['0', '1']);
  expect([cluster.label('team', { team: 'a' }).used('a'), cluster.used('b')]).toEqual(['1', '1']);
});

test('the status names no pod, not even in a refusal, and counts pods whose queue is gone', () => {
  const cluster = given(queue('q', {}));
  cluster.intercept = () => ({ kind: 'refused', message: 'pods "secret" is forbidden' });
  const { status } = cluster.submit('q/secret', { cpu: 1 }).submit('gone/other', { cpu: 1 });
  expect(status).toMatchObject({ strayPods: 1, queues: [{ line: [{ reason: 'ReleaseRefused' }] }] });
  expect(JSON.stringify(status)).not.toContain('secret');
});

test.each([499, 500, 501, 1000, 1001])('a policy edit releases a backlog of %i with no further event', (count) => {
  const cluster = given(queue('q', {}, { paused: true }));
  for (let i = 0; i < count; i++) cluster.submit(`q/p${i}`, { cpu: 1 });
  expect(cluster.edit(queue('q', {})).running()).toHaveLength(count);
});

test('a survey that is taken in parts lists no group that has left the line meanwhile', () => {
  const cluster = given(queue('q', { cpu: 1 }));
  for (const name of ['running', 'next', 'last']) cluster.submit(`q/${name}`, { cpu: 1 });
  const { lines } = cluster;
  const [status] = statusOf(cluster.finish('q/running').view, lines).queues;
  expect(status).toMatchObject({ running: 1, waiting: 1, line: [{ place: 1, pods: 1 }] });
});
