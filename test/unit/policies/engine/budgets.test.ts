import { expect, test } from 'vitest';
import { leftAt } from '../../../../policies/published/calendar.ts';
import { formatUsage, parseUsage } from '../../../../policies/published/usage.ts';
import { usageReport } from '../../../../tools/commands/usage/report.ts';
import { given, parent, queue } from '../../../support/engine.ts';
import { gpus } from '../../../support/racks.ts';

const GPU = 'nvidia.com/gpu';
const budget = (hours, per = 'month') => ({ budget: { per, hours: { [GPU]: hours } } });
const leftOf = (cluster, name = 'q') =>
  leftAt(cluster.status.queues.find((one) => one.name === name).budgets[0], cluster.now);
const stored = ({ view, now }) => parseUsage(formatUsage(view.history.recordAt(now), () => true));

test('a spent budget keeps new work waiting and its quota lent, until the first of the month', () => {
  const cluster = given(
    parent('lab'),
    queue('q', gpus(4), { parent: 'lab', ...budget(10) }),
    queue('other', gpus(0), { parent: 'lab' }),
  );
  cluster.submit('q/runs', gpus(1)).submit('q/big', gpus(4)).wait('1h').submit('other/borrows', gpus(3));
  expect([cluster.why('q/big').reason, cluster.running()]).toEqual(['QuotaFull', ['q/runs']]);
  cluster.wait('9h').submit('q/cpu', { cpu: 1 });
  expect([cluster.why('q/big').reason, cluster.running()]).toEqual([
    'BudgetSpent',
    ['q/runs', 'other/borrows', 'q/cpu'],
  ]);
  expect(leftOf(cluster.wait('2h'))).toBeCloseTo(-2);
  expect(cluster.delete('q/runs', 'other/borrows').answer('q/big').startsBy).toBe('2030-02-01T00:00:00Z');
  expect(cluster.runUntil(Date.UTC(2030, 1) - 1).running()).toEqual(['q/cpu']);
  expect([cluster.wait('1ms').running(), leftOf(cluster)]).toEqual([['q/big', 'q/cpu'], 10]);
});

test('work with a run limit starts only if what is left covers it, beside the limits of what runs', () => {
  const cluster = given(queue('q', gpus(99), budget(10)));
  for (const name of ['a', 'b', 'c']) cluster.submit(`q/${name}`, gpus(1), { maxRuntime: '5h' });
  expect(cluster.submit('q/huge', gpus(4), { maxRuntime: '5h' }).running()).toEqual(['q/a', 'q/b']);
  expect(cluster.why('q/huge').remedy).toContain('No whole budget');
  expect(cluster.wait('1h').finish('q/a').submit('q/short', gpus(1), { maxRuntime: '1h' }).running()).toEqual([
    'q/b',
    'q/short',
  ]);
  expect(cluster.finish('q/b').running()).toEqual(['q/c', 'q/short']);
});

test('a gang gets its replacement from a spent budget', () => {
  const cluster = given(queue('q', gpus(9), budget(1)))
    .submitGroup('q/gang', 2, gpus(1))
    .wait('2h')
    .delete('q/gang-0');
  expect(cluster.submit('q/again', gpus(1), { group: 'gang', groupSize: 2 }).running()).toContain('q/again');
});

test("a parent's budget counts its descendants and their reserve, and a week starts on Monday", () => {
  const cluster = given(
    parent('lab', budget(8, 'week')),
    queue('a', gpus(9), { parent: 'lab' }),
    queue('b', gpus(9), { parent: 'lab' }),
  );
  cluster
    .submit('a/driver', gpus(1), { group: 'g', reserve: `${GPU}=4` })
    .wait('2h')
    .delete('a/driver');
  expect(cluster.submit('b/p', gpus(1)).why('b/p')).toMatchObject({
    figures: expect.stringContaining('queue "lab"'),
    remedy: expect.stringContaining('2030-01-07T00:00:00Z'),
  });
});

test('a new budget counts its period so far, and an edit, a rename or a new leader keeps what is spent', () => {
  const cluster = given(queue('q', gpus(9)))
    .wait('30d')
    .submit('q/p', gpus(1))
    .wait('27h');
  expect(leftOf(cluster.edit(queue('q', gpus(9), budget(10))))).toBeCloseTo(7);
  expect(leftOf(cluster.wait('1h').edit(queue('q', gpus(9), budget(20))))).toBeCloseTo(16);
  const record = stored(cluster);
  expect(leftOf(cluster.wait('1h').restart().apply({ kind: 'usage', record }).settle())).toBeCloseTo(15);
  expect(leftOf(cluster.edit(queue('new', gpus(9), { aliases: ['q'], ...budget(20) })), 'new')).toBeCloseTo(15);
});

test('a lost record starts budgets from zero, and the status says so for that period', () => {
  const cluster = given(queue('q', gpus(9), budget(1)))
    .submit('q/p', gpus(1))
    .wait('2h')
    .delete('q/p')
    .submit('q/next', gpus(1));
  cluster.apply({ kind: 'usage', record: { at: cluster.now, rows: [], lostAt: cluster.now } }).settle();
  expect([cluster.running(), cluster.status.budgetsLostAt]).toEqual([['q/next'], '2030-01-01T02:00:00Z']);
  expect(cluster.wait('31d').status.budgetsLostAt).toBeUndefined();
});

test('the status stays the same while the use does', () => {
  const cluster = given(queue('q', gpus(9), budget(100))).submit('q/p', gpus(1));
  const { status } = cluster;
  expect(cluster.wait('5h').settle().status).toEqual(status);
});

test('usage takes dates, counts reserve, and splits by flavor and namespace', () => {
  const flavors = [{ name: 'h100', quota: { [GPU]: 9 } }];
  const cluster = given({ flavors: { h100: {} } }, queue('q', {}, { flavors }));
  cluster
    .submit('q/driver', gpus(1), { group: 'g', reserve: `${GPU}=2` })
    .submit('q/p', { cpu: 1 }, { namespace: 'other' })
    .wait('3d');
  const report = (by) =>
    usageReport(stored(cluster), cluster.now, { since: Date.UTC(2030, 0, 2), until: Date.UTC(2030, 0, 3), by });
  const [gpu, cpu] = [{ hours: { [GPU]: 48, pods: 24 } }, { hours: { cpu: 24, pods: 24 } }];
  expect(report('flavor')).toEqual({
    from: '2030-01-02T00:00:00.000Z',
    until: '2030-01-03T00:00:00.000Z',
    rows: [
      { queue: 'q', flavor: '', ...cpu },
      { queue: 'q', flavor: 'h100', ...gpu },
    ],
  });
  expect(report('namespace').rows).toEqual([
    { queue: 'q', namespace: 'other', ...cpu },
    { queue: 'q', namespace: 'team', ...gpu },
  ]);
});

test("a driver's first worker does not pass a budget that is spent", () => {
  const cluster = given(queue('q', gpus(9), { budget: { per: 'month', hours: { 'nvidia.com/gpu': 1 } } }));
  cluster.submit('q/spends', gpus(1)).wait('2h').finish('q/spends');
  cluster.submit('q/driver', { cpu: 1 }, { group: 'g' }).wait('10s').submit('q/first', gpus(8), { group: 'g' });
  expect(cluster.wait('1h').why('q/first').reason).toBe('BudgetSpent');
  expect(cluster.submit('q/second', gpus(1), { group: 'g' }).running()).toEqual(['q/driver']);
});
