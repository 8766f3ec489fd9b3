import { expect, test } from 'vitest';
import { buildPod } from '../../../../deploy/sandbox/pods.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { Freshness } from '../../../../tools/page/freshness.ts';
import { History } from '../../../../tools/page/history.ts';
import { totalsOf, treeOf } from '../../../../tools/page/tree.ts';
import { useByDay } from '../../../../tools/page/use.ts';
import { Work } from '../../../../tools/page/work.ts';
import { AnswerReader } from '../../../../tools/work/answers.ts';

test('ten thousand waiting workloads are searched whole and sent a page at a time', () => {
  const pods = Array.from({ length: 10_000 }, (_, n) => ({ ...podOf(`pod-${n}`, 'Job', `job-${n}`), gated: true }));
  const answerOf = ({ name }) => ({ reason: /[13579]$/.test(name) ? 'QuotaFull' : 'NeverFits', figures: '' });
  const work = new Work(pods, new AnswerReader(undefined, answerOf));
  const list = (filter) => work.list({ search: '', reason: '', page: 1, runningPage: 1, ...filter }, []).waiting;
  expect(list({}).rows).toHaveLength(25);
  expect(list({ reason: 'QuotaFull', page: 999 })).toMatchObject({ total: 5000, page: 200, pages: 200 });
  expect(list({ search: 'LAB/pod-9999 quota' }).rows).toMatchObject([
    { title: 'job/job-9999', why: { needsPerson: false } },
  ]);
  expect(list({ search: 'job/job-9998' }).rows).toMatchObject([{ why: { needsPerson: true } }]);
});

test("a parent's row counts its whole subtree", () => {
  const queue = (name, parent, waiting, second?) => ({
    ...{ name, parent, resources: [], reasons: [], running: 1, waiting },
    oldestSince: second && new Date(second * 1000).toISOString(),
  });
  const queues = [queue('b', 'org', 1, 20), queue('org', undefined, 0), queue('b1', 'b', 2, 10), queue('a', 'org', 0)];
  expect(treeOf({ queues })).toMatchObject([
    { name: 'org', depth: 0, running: 4, waiting: 3, oldest: 10_000 },
    { name: 'b', depth: 1, running: 2, waiting: 3, oldest: 10_000 },
    { name: 'b1', depth: 2, running: 1, waiting: 2, oldest: 10_000 },
    { name: 'a', usageNote: '(no quota)', depth: 1, running: 1, waiting: 0, oldest: undefined },
  ]);
});

test('history stays bounded, and keeps its peaks and gaps', () => {
  const history = new History();
  for (let second = 0; second < 3000; second++) {
    const waiting = second === 101 ? 99 : second % 7;
    if (second === 500) history.interrupt(second * 1000);
    else history.record([{ name: 'batch', depth: 0, usage: [], waiting }], second * 1000);
  }
  const values = history.of('batch')[0].points.map(({ used }) => used);
  expect(values).toHaveLength(600);
  expect(values).toEqual(expect.arrayContaining([99, null]));
});

test('a gap begins at the last read, though that is known only later', () => {
  const history = new History();
  const record = (waiting, at) => history.record([{ name: 'batch', depth: 0, usage: [], waiting }], at);
  record(1, 1000);
  record(2, 6000);
  history.interrupt(5000);
  record(2, 20_000);
  expect(history.of('batch')[0].points.map(({ at, used }) => [at, used])).toEqual([
    [1000, 1],
    [5000, null],
    [20_000, 2],
  ]);
});

test('one silent watch, or a list that is under way, makes the figures old', async () => {
  const now = Date.now();
  const [pods, status] = [0, 1].map(() => ({ start: async () => {}, current: true, lastContactAt: now + 1000 }));
  const freshness = new Freshness();
  await freshness.start([pods, status]);
  const isOld = () => (freshness.update(), freshness.isOld(now + 9500));
  status.lastContactAt = now + 9000;
  expect([isOld(), freshness.readAt]).toEqual([true, now + 1000]);
  Object.assign(pods, { lastContactAt: now + 9000, current: false });
  expect(isOld()).toBe(true);
  pods.current = true;
  expect(isOld()).toBe(false);
});

test('a parent that borrows for its child is not counted, and pods with no queue are', () => {
  const resources = [{ resource: 'cpu', quota: '1', used: '2', borrowed: '1', ceiling: '4' }];
  const queue = (name, parent?) => ({ name, parent, resources, reasons: [], running: Number(!!parent), waiting: 0 });
  const rows = treeOf({ queues: [queue('org'), queue('team', 'org')] });
  expect(totalsOf(rows, { strayPods: 5, unchargedPods: 2 })).toMatchObject({ borrowers: 1, running: 3, waiting: 3 });
});

function podOf(name, kind, owner, spec = {}) {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind, name: owner, uid: owner, controller: true }];
  return recordOf(buildPod(name, { queue: 'batch', spec, metadata: { namespace: 'lab', uid: name, ownerReferences } }));
}

test("a search takes kubectl's ways to name a workload, and puts a whole name first", () => {
  const pods = [podOf('x-0', 'Job', 'a-train'), podOf('y-0', 'Job', 'train'), podOf('db-0', 'StatefulSet', 'db')];
  const work = new Work([...pods, podOf('db-1', 'StatefulSet', 'db')], new AnswerReader());
  const find = (search) => work.list({ search, reason: '', page: 1, runningPage: 1 }, []).running.rows;
  const titles = (search) => find(search).map(({ title }) => title);
  for (const search of ['job/train', 'Jobs/train', 'job.batch/train', 'lab/train'])
    expect(titles(search)).toEqual(['job/train']);
  expect(titles('job train')).toEqual(['job/train', 'job/a-train']);
  expect(find('sts/db')).toMatchObject([{ running: 2, found: [] }]);
  expect(find('pod/db-1')).toMatchObject([{ title: 'statefulset/db', found: ['db-1'] }]);
  expect(find('.*')).toEqual([]);
});

test('use by day takes the smallest users together, and loses no hour', () => {
  const rows = Array.from({ length: 10 }, (_, n) => ({ queue: 'batch', user: `u${n}`, hours: { cpu: [n, 1] } }));
  const { series, days } = useByDay({ at: 86_400_000 * 20.5, rows }, { by: 'user', resource: '' });
  expect([series.length, days.at(-1)]).toEqual([9, 86_400_000 * 20]);
  expect(series.at(0)).toEqual({ name: 'u9', hours: [0, 0, 0, 0, 0, 1, 9] });
  expect(series.at(-1)).toEqual({ name: '(others)', hours: [0, 0, 0, 0, 0, 2, 1] });
});
