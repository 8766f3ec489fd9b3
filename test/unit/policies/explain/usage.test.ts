import { expect, test } from 'vitest';
import { formatUsage, OTHERS, parseUsage, sum } from '../../../../policies/published/usage.ts';
import { usageReport } from '../../../../tools/commands/usage/report.ts';
import { DAY_MS } from '../../../../policies/order/accounts.ts';
import { csvLines } from '../../../../tools/commands/usage/view.ts';

const at = Date.parse('2030-03-10T06:00Z');
const row = (queue, user, cpu, more = {}) => ({ queue, user, using: {}, decayed: {}, hours: { cpu }, ...more });
const days = (hours) => Array.from({ length: 62 }, (_, day) => hours + day / 7);
const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const cpuHours = (rows) => sum(rows.flatMap(({ hours }) => hours.cpu ?? []));

function stored(rows) {
  const text = formatUsage({ at, rows }, (_, resource) => resource === 'nvidia.com/gpu');
  expect(Buffer.byteLength(text)).toBeLessThan(512 * 1024);
  const kept = parseUsage(text).rows;
  expect(cpuHours(kept) / cpuHours(rows)).toBeCloseTo(1, 5);
  return kept;
}

test('a small record is read back as it was', () => {
  const rows = [row('a', 'ann', [1.5, 0, 2], { using: { memory: 17179869184 }, decayed: { cpu: 0.25 }, halfLife: 9 })];
  expect(stored(rows)).toEqual(rows);
});

test('the smallest users are folded into one row, again and again', () => {
  const kept = stored(many(3000, (index) => row('a', `user-${index}`, days(index))));
  const users = kept.map(({ user }) => user);
  expect(users).toContain('user-2999');
  expect(users).not.toContain('user-0');
  const again = stored([...kept, ...many(500, (index) => row('a', `new-${index}`, days(1)))]);
  expect(again.filter(({ user }) => user === OTHERS)).toHaveLength(1);
});

test('2,000 queues keep their ranks, and the smallest share a row of totals', () => {
  const ranks = many(2000, (index) => row(`q${index}`, undefined, [], { decayed: { cpu: index }, hours: {} }));
  const kept = stored([...ranks, ...many(2000, (index) => row(`q${index}`, 'ann', days(index)))]);
  expect(kept.filter(({ user }) => user === undefined)).toHaveLength(2000);
  expect(kept.filter(({ queue }) => queue === OTHERS)).toHaveLength(1);
});

test('made-up resources crowd out none that has a quota', () => {
  const hours = { ...Object.fromEntries(many(5000, (index) => [`made.up/${index}`, days(9)])), cpu: [1] };
  const [kept] = stored([row('a', 'ann', [], { hours: { ...hours, 'nvidia.com/gpu': [1] } })]);
  expect(kept.hours['nvidia.com/gpu']).toEqual([1]);
});

test.each([
  '',
  'null',
  '{"version":2,"at":0,"rows":[]}',
  JSON.stringify({ version: 1, at, rows: [row('a', 'ann', [-1])] }),
  JSON.stringify({ version: 1, at, rows: [{ queue: 'a' }] }),
])('%j is no record', (text) => expect(parseUsage(text)).toBeUndefined());

test('a report counts whole days, and what is still held up to now', () => {
  const record = { at, rows: [row('a', 'ben', [1, 10, 100], { using: { cpu: 2 } }), row('a', 'ann', [0, 0, 5])] };
  expect(usageReport(record, at + 3_600_000, { since: at + 3_600_000 - DAY_MS, by: 'user' })).toEqual({
    from: '2030-03-09T00:00:00.000Z',
    rows: [{ queue: 'a', user: 'ben', hours: { cpu: 13 } }],
  });
  expect(usageReport(record, at, { since: at - 900 * DAY_MS, by: 'queue' }).rows).toEqual([
    { queue: 'a', hours: { cpu: 116 } },
  ]);
});

test.each([
  ['ann@example.com', 'ann@example.com'],
  ['mark', 'mark'],
  ['=1+1', "'=1+1"],
  ['@ann', "'@ann"],
  ['-5', "'-5"],
  ['00123', "'00123"],
  ['1e5', "'1e5"],
  ['mar-1', "'mar-1"],
  ['true', "'true"],
  ['a;=1', '"a;=1"'],
  ['cn=Ann,o=x', '"cn=Ann,o=x"'],
])('the user %s is text in a spreadsheet', (user, cell) => {
  expect(csvLines({ from: '', rows: [{ queue: 'a', user, hours: { cpu: 1.5 } }] }, 'user')).toEqual([
    'queue,user,cpu',
    `a,${cell},1.5`,
  ]);
});
