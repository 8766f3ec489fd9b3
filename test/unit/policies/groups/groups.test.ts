import { expect, test } from 'vitest';
import { controlled } from '../../../support/controllers.ts';
import { given, queue } from '../../../support/engine.ts';

const cpu = { cpu: 1 };
const of = (groupSize, more) => ({ group: 'g', groupSize, ...more });

test('an incomplete group holds nothing and blocks nobody', () => {
  const cluster = given(queue('q', { cpu: 4 }, { backfillFor: '0s' }));
  for (const name of 'abc') cluster.submit(`q/${name}`, cpu, of(4));
  expect(cluster.why('q/a')).toMatchObject({ reason: 'Incomplete', figures: '3 of 4 members' });
  expect(cluster.submit('q/other', { cpu: 4 }).submit('q/d', cpu, of(4)).running()).toEqual(['q/other']);
  expect(cluster.finish('q/other').running()).toHaveLength(4);
});

test('a group keeps one id through losses and a restart, and a new group of that name gets another', () => {
  const cluster = given(queue('q', { cpu: 2 }))
    .submit('q/a', cpu, of(2))
    .submit('q/b', cpu, of(2));
  const id = cluster.groupId('q/a');
  cluster.delete('q/a').submit('q/c', cpu, of(2)).delete('q/b').restart().submit('q/d', cpu, of(2));
  expect(cluster.running().map((pod) => cluster.groupId(pod))).toEqual([id, id]);
  cluster.terminate('q/c').terminate('q/d').submit('q/e', cpu, of(2)).delete('q/c', 'q/d').submit('q/f', cpu, of(2));
  expect(cluster.running()).toEqual(['q/e', 'q/f']);
  expect(cluster.groupId('q/e')).toBe(cluster.groupId('q/f'));
  expect(cluster.groupId('q/e')).not.toBe(id);
});

test('the release settles an id that racing replicas split, or that a lagging one copied from a dead group', () => {
  const cluster = given(queue('q', { cpu: 2 })).submit('q/old', cpu, of(1));
  const dead = cluster.groupId('q/old');
  cluster.delete('q/old').liveId = () => dead;
  cluster.submit('q/a', cpu, of(2)).liveId = () => undefined;
  cluster.submit('q/b', cpu, of(2));
  expect(cluster.groupId('q/a')).toBe(cluster.groupId('q/b'));
  expect(cluster.groupId('q/a')).not.toBe(dead);
});

test('a replacement joins a group whose finished members are gone, after a restart', () => {
  const cluster = given(queue('q', { cpu: 4 })).submitGroup('q/g', 4, cpu);
  cluster.finish('q/g-0').finish('q/g-1').delete('q/g-0', 'q/g-1').fail('q/g-2').restart().submit('q/new', cpu, of(4));
  expect(cluster.running()).toEqual(['q/g-3', 'q/new']);
});

test.each([
  ['59s', ['q/new']],
  ['61s', []],
])('a last replacement that comes %s after the others ended runs only within the grace', (gap, running) => {
  const cluster = given(queue('q', { cpu: 2 }))
    .submitGroup('q/g', 2, cpu)
    .finish('q/g-0')
    .fail('q/g-1');
  expect(cluster.wait(gap).restart().submit('q/new', cpu, of(2)).running()).toEqual(running);
});

test('a finished group does not count toward the next of its name', () => {
  const cluster = given(queue('q', { cpu: 2 }))
    .submitGroup('q/g', 2, cpu)
    .finish('q/g-0')
    .finish('q/g-1');
  expect(cluster.submit('q/a', cpu, of(2)).restart().why('q/a').figures).toBe('1 of 2 members');
});

test("a slowly terminating member's share goes to its replacement before anyone", () => {
  const cluster = given(queue('q', { cpu: 2 }))
    .submitGroup('q/g', 2, cpu)
    .submit('q/urgent', cpu, { priority: 9 });
  expect(cluster.terminate('q/g-0').submit('q/new', cpu, of(2)).wait('2m').running()).toEqual(['q/g-1']);
  expect(cluster.delete('q/g-0').running()).toEqual(['q/g-1', 'q/new']);
});

test('a share is held for the grace after a failure, and not at all after a success', () => {
  const cluster = given(queue('q', { cpu: 3 }))
    .submitGroup('q/g', 3, cpu)
    .submit('q/x', cpu)
    .submit('q/y', cpu);
  expect(cluster.fail('q/g-0').finish('q/g-1').wait('59s').running()).toEqual(['q/g-2', 'q/x']);
  expect(cluster.wait('1s').running()).toEqual(['q/g-2', 'q/x', 'q/y']);
});

test('no share is held for a member that was already replaced, or once no member is alive', () => {
  const cluster = given(queue('q', { cpu: 3 })).submitGroup('q/g', 2, cpu);
  expect(cluster.terminate('q/g-0').submit('q/new', cpu, of(2)).delete('q/g-0').used('q')).toBe('2');
  expect(cluster.fail('q/g-1').fail('q/new').used('q')).toBe('0');
});

test('one name in two namespaces or queues, or under two owners, makes separate groups', () => {
  const cluster = given(queue('q', {}), queue('r', {}));
  cluster
    .submit('q/a', cpu, of(2))
    .submit('q/b', cpu, of(2, { namespace: 'other' }))
    .submit('r/c', cpu, of(2));
  cluster.submit('q/d', cpu, { owner: 'first', groupSize: 2 }).submit('q/e', cpu, { owner: 'second', groupSize: 2 });
  expect(cluster.submit('q/f', cpu, { owner: 'second', groupSize: 2 }).running()).toEqual(['q/e', 'q/f']);
  expect(new Set([...cluster.pods.keys()].map((id) => cluster.groupId(id))).size).toBe(5);
});

test('a release that a crash interrupted is finished before any other work', () => {
  const cluster = given(queue('q', { cpu: 2 }));
  cluster.intercept = (id) => (id === 'q/g-1' ? { kind: 'unknown' } : undefined);
  cluster.submitGroup('q/g', 2, cpu).submit('q/urgent', cpu, { priority: 9 }).intercept = () => undefined;
  expect(cluster.restart().running()).toEqual(['q/g-0', 'q/g-1']);
});

test('a member that is refused for good gives its share back after the grace', () => {
  const cluster = given(queue('q', { cpu: 2 }));
  cluster.intercept = (id) => (id === 'q/g-1' ? { kind: 'refused', message: 'no' } : undefined);
  expect(cluster.submitGroup('q/g', 2, cpu).submit('q/x', cpu).wait('59s').running()).toEqual(['q/g-0']);
  expect(cluster.wait('2s').running()).toEqual(['q/g-0', 'q/x']);
});

test('members beyond the size queue one by one, and none is surplus', () => {
  const cluster = given(queue('q', { cpu: 3 }, { paused: true }));
  for (const name of 'abcde') cluster.submit(`q/${name}`, cpu, of(2));
  expect(cluster.edit(queue('q', { cpu: 3 })).running()).toEqual(['q/a', 'q/b', 'q/c']);
  expect(cluster.finish('q/a').running()).toEqual(['q/b', 'q/c', 'q/d']);
});

test("an older workflow's second step goes before a newer one's first", () => {
  const cluster = given(queue('q', { pods: 1 })).submit('q/old-1', cpu, { group: 'old' });
  cluster.submit('q/between', cpu).submit('q/new-1', cpu, { group: 'new' }).finish('q/old-1');
  expect(cluster.submit('q/old-2', cpu, { group: 'old' }).finish('q/between').running()).toEqual(['q/old-2']);
});

test('a name that is used again long after its group finished starts at the back', () => {
  const cluster = given(queue('q', { pods: 1 }))
    .submit('q/monday', cpu, of(1))
    .finish('q/monday')
    .wait('1d');
  cluster.submit('q/busy', cpu).submit('q/early', cpu).submit('q/tuesday', cpu, of(1));
  expect(cluster.finish('q/busy').running()).toEqual(['q/early']);
});

test('a malformed annotation that got past the webhook does not shrink a group', () => {
  const cluster = given(queue('q', {})).submit('q/a', cpu, of(3, { priority: 'high' }));
  expect(cluster.submit('q/b', cpu, { group: 'h', groupSize: 'three' }).running()).toEqual([]);
});

test('a pod that changes groups while its release is in flight keeps its reservation', () => {
  const cluster = given(queue('q', cpu));
  cluster.intercept = (id) => (id === 'q/a' ? { kind: 'unknown' } : undefined);
  cluster.submit('q/a', cpu, { groupSize: 2 }).submit('q/b', cpu);
  expect(cluster.change('q/a', (pod) => (pod.metadata.labels['podgate.dev/group'] = 'g')).running()).toEqual([]);
});

test('a member that never fits does not hold back a group that is whole without it', () => {
  const cluster = given(queue('q', { cpu: 4 }))
    .submit('q/huge', { cpu: 9 }, of(1))
    .submit('q/small', cpu, of(1));
  expect(cluster.running()).toEqual(['q/small']);
  expect(cluster.why('q/huge').reason).toBe('NeverFits');
});

const app = (name, more) => ({ groupBy: 'app', labels: { app: name }, ...more });

test('drivers that reserve for their executors run one at a time, and a failed one lets go', () => {
  const cluster = given(queue('q', { cpu: 4 }));
  for (const name of 'abcd') cluster.submit(`q/${name}`, cpu, app(name, { reserve: 'cpu=3' }));
  cluster
    .submit('q/small', cpu)
    .submit('q/a1', cpu, app('a'))
    .submit('q/a2', cpu, app('a'))
    .submit('q/a3', cpu, app('a'));
  expect(cluster.restart().running()).toEqual(['q/a', 'q/small', 'q/a1', 'q/a2']);
  expect(cluster.delete('q/a1', 'q/a2', 'q/a3').fail('q/a').running()).toEqual(['q/b', 'q/small']);
});

test('a newcomer that brings a reserve larger than the quota waits', () => {
  const cluster = given(queue('q', { cpu: 4 })).submit('q/small', cpu, app('a'));
  expect(cluster.submit('q/greedy', cpu, app('a', { reserve: 'cpu=9' })).why('q/greedy').reason).toBe('NeverFits');
});

test("a reservation's flavor is stamped on its holder, and its executors follow it", () => {
  const flavors = ['h', 'l'].map((name, i) => ({ name, quota: { 'nvidia.com/gpu': i + 1 } }));
  const cluster = given(
    { flavors: { h: { nodeLabels: { gpu: 'h' } }, l: { nodeLabels: { gpu: 'l' } } } },
    queue('q', {}, { flavors }),
  );
  cluster
    .submit('q/driver', cpu, app('a', { reserve: 'nvidia.com/gpu=2' }))
    .restart()
    .submit('q/executor', { gpu: 1 }, app('a'));
  expect(cluster.running().map((id) => cluster.pods.get(id).spec.nodeSelector)).toEqual([undefined, { gpu: 'l' }]);
});

test('a gang Job waits for no more pods than it has completions left', () => {
  const cluster = controlled(queue('q', {}, { paused: true })).start('Job', 'q/job', 4, cpu);
  const [, ...others] = cluster.pods.keys();
  cluster.work.get('job').done.add(2).add(3);
  cluster.delete(...others).patch('job', { status: { succeeded: 2 } });
  expect(cluster.edit(queue('q', {})).whyOf('job').figures).toBe('1 of 2 members');
  expect(cluster.wait('2s').running()).toHaveLength(2);
});

test('waiting pods can be labelled into one group, in events that arrive together', () => {
  const cluster = given(queue('q', cpu)).submit('q/runs', cpu).submit('q/x', cpu).submit('q/y', cpu);
  for (const pod of ['q/y', 'q/x'].map((id) => cluster.pods.get(id))) {
    pod.metadata.labels['podgate.dev/group'] = 'g';
    cluster.show(pod.metadata.uid, pod);
  }
  expect(cluster.settle().finish('q/runs').running()).toEqual(['q/x']);
});
