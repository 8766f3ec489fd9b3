import { expect, test } from 'vitest';
import { parseColumns } from '../../../../tools/simulate/trace/columns.ts';
import { traceOf } from '../../../../tools/simulate/trace/trace.ts';
import { sheetOf } from '../../../../tools/simulate/trace/sheet.ts';

const read = (text, format = {}) => traceOf(sheetOf(text, format.columns), format);
const HEADER = 'queue,submit,duration,cpu\n';

test.each([
  ['a clean file', `${HEADER}a,10,1200.5,0.5\n`],
  ['CRLF and empty rows', 'queue,submit,duration,cpu\r\n\r\n,,,\r\na,10,1200.5,0.5\r\n\r\n'],
  ['semicolons and decimal commas', 'sep=;\nqueue;submit;duration;cpu\na;10;1.200,5;0,500'],
  ['quoted cells', '"queue","submit","duration","cpu"\n"a", "10","1,200.5","500m"'],
  ['a title and other case', '"Jobs, by queue\n\nQueue\tSUBMIT\t Duration \tCPU\na\t10\t0:20:00.5\t.5'],
])('a trace reads the same with %s', (_, text) => {
  const requests = new Map(Object.entries({ cpu: 500_000_000n, pods: 1_000_000_000n }));
  expect(read(text).jobs).toMatchObject([{ queue: 'a', submit: 10_000, duration: 1_200_500, size: 1, requests }]);
});

test.each([
  '2030-01-31T14:05:00Z',
  '2030-01-31 15:05:00.000+01:00',
  '2030/1/31 14:05',
  '31.01.2030 14:05',
  '31/01/2030 14:05:00',
  '1/31/30 2:05 PM',
  '31-Jan-30 14:05',
  'Jan. 31st, 2030 at 06:05 -08',
  '2030-01-31 14:04:60',
  'January 31, 2030 2:05 pm',
  'Thu, 31 Jan 2030 14:05:00 GMT',
])('%s is a date', (cell) => {
  expect(read(`${HEADER}a,"${cell}",1,1`).jobs[0].submit).toBe(Date.UTC(2030, 0, 31, 14, 5));
});

test('another row or a flag settles an ambiguous cell', () => {
  expect(read(`${HEADER}a,01/02/2030,1,1\na,13/02/2030,1,1`).jobs[0].submit).toBe(Date.UTC(2030, 1, 1));
  expect(read(`${HEADER}a,01/02/2030,1,1`, { dates: 'mdy' }).jobs[0].submit).toBe(Date.UTC(2030, 0, 2));
  expect(read(`${HEADER}a,0,"1,234",0.5`).jobs[0].duration).toBe(1_234_000);
  expect(read(`${HEADER}a,0,"1,234",1`, { decimal: 'comma' }).jobs[0].duration).toBe(1234);
});

test.each([
  ['a,01/02/2030,1,1', /row 2, column "submit": .* Give --dates/],
  ['a,2030-02-30,1,1', /row 2, column "submit": "2030-02-30" is not a time/],
  ['a,E10,1,1', /row 2, column "submit": "E10" is not a time/],
  ['a,0,1,1\n\na,2030-01-01,1,1', /row 4, .* which hold seconds/],
  ['a,1893456000000,1,1', /too large for seconds/],
  ['a,0,"1,234",1', /could be 1234 or 1.234. Give --decimal/],
  ['a,45356.41667,1,1', /row 2: .* Give --times/],
  ['a,0,-1,1', /"-1" is not a duration/],
  ['a,0,12:30,1', /"12:30" is not a duration/],
  ['a,0,1,N/A', /column "cpu": "N\/A" is not a quantity/],
  ['a,0,1,0,5', /row 2 has more cells/],
  [',0,1,1', /column "queue": the cell is empty/],
  ['a,0,1,1\n"a,0,1,1', /row 3 has a quote that is not closed/],
  ['', /no job below the header/],
])('%j is refused with its row and cause', (rows, message) => {
  expect(() => read(HEADER + rows)).toThrow(message);
});

test("a spreadsheet's day numbers are read as days or seconds, as asked", () => {
  const apart = (times) => {
    const [first, second] = read(`${HEADER}a,45356.41667,1,1\na,45356.4375,1,1`, { times }).jobs;
    return second.submit - first.submit;
  };
  expect([apart('days'), apart('seconds')]).toEqual([1_800_000, 21]);
});

test('an unknown column or field is named, with those that exist', () => {
  expect(() => read('user,submit,duration\na,0,1', { columns: parseColumns('queue=usr') })).toThrow(
    /no column "usr". Did you mean "user"\? .* "user", "submit", "duration"/,
  );
  expect(() => parseColumns('gpu=num_gpu')).toThrow(/queue, submit, duration, size, priority.*nvidia.com\/gpu/);
});

test('what is assumed or left unread is noted', () => {
  const { notes } = read('Title\nqueue,submit,duration,cpu,size\na,0,1,,4', { columns: parseColumns('cpu=cpu') });
  expect(notes.join('\n')).toMatch(
    /header is row 2.*\nColumn size is not read.*\nEmpty cells for cpu, the first in row 3/,
  );
});

test('a column called user may hold the queue', () => {
  const { jobs, notes } = read('user,submit,duration\na,0,1', { columns: parseColumns('queue=user') });
  expect([jobs, notes]).toMatchObject([[{ queue: 'a', user: '' }], []]);
});

test('a limit is a duration or none, and a column of other limits is left out unless it is asked for', () => {
  const text = (...cells) => `queue,submit,duration,limit\n${cells.map((cell) => `a,0,1,${cell}`).join('\n')}`;
  const limits = ({ jobs }) => jobs.map(({ limit }) => limit);
  expect(limits(read(text('0:01:00', '0.2', '', 'UNLIMITED', '0')))).toEqual([60_000, 1000, ...Array(3)]);
  expect(limits(read(text('5', '4Gi')))).toEqual([undefined, undefined]);
  expect(read(text('4Gi')).notes).toEqual(['Column limit is not read, since "4Gi" is not a duration.']);
  expect(() => read(text('4Gi'), { columns: parseColumns('limit=limit') })).toThrow('row 2, column "limit"');
});

test.each(['Total,,30,2', 'Grand Total:,,30,2', 'a Total,,30,2', 'SUM,-,30,', ',,30,2\n,,,', '2,,30,2', '(2 rows)'])(
  'a trace that ends in the row of totals %j is told so',
  (totals) => {
    expect(() => read(`${HEADER}a,0,10,1\na,5,20,1\n${totals}`)).toThrow('row 4 looks like a row of totals');
  },
);

test('a last job that only lacks its time is not called a row of totals', () => {
  expect(() => read(`${HEADER}a,0,10,1\na,,20,1`)).toThrow('row 3, column "submit": the cell is empty');
});

test('a row that is not to be replayed is left out, in any case', () => {
  expect(read('Queue,Submit,Duration,Replay\na,1,1,No\nb,2,1,yes\n').jobs).toMatchObject([{ queue: 'b' }]);
});
