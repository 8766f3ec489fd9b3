import { ensure } from '../../../policies/collections.ts';
import { didYouMean, listOf, orRefusal, quote, Refusal } from '../../../policies/errors.ts';
import { LIMITS } from '../../../policies/limits.ts';
import type { Amounts } from '../../../policies/pods/amounts.ts';
import { UNIT } from '../../../policies/pods/quantity.ts';
import { Cells, refuse } from './cells.ts';
import { columnsNamedBy, folded, isResource, OPTIONAL, WORDS, type Columns } from './columns.ts';
import type { DateOrder, TimeUnit } from './date-choices.ts';
import { couldBeDays, orderProvedBy } from './dates.ts';
import type { Job } from '../job.ts';
import { markProvedBy, type DecimalMark } from './numbers.ts';
import type { Sheet } from './sheet.ts';
import { Dump } from './sacct/dump.ts';
import { isSacct } from './sacct/fields.ts';
import { looksLikeTotals, rowOfTotals } from './totals.ts';

export interface TraceFormat {
  readonly columns?: Columns | undefined;
  readonly decimal?: DecimalMark | undefined;
  readonly dates?: DateOrder | undefined;
  readonly times?: TimeUnit | undefined;
}

export interface Trace {
  readonly jobs: readonly Job[];
  readonly resources: readonly string[];
  /** What was assumed or left unread. */
  readonly notes: readonly string[];
}

function indexOf(heading: string, key: string, { header, headerRow }: Sheet): number {
  const where = (same: (cell: string) => boolean): number[] => header.flatMap((cell, i) => (same(cell) ? i : []));
  const [index, second] = where((cell) =>
    header.includes(heading) ? cell === heading : folded(cell) === folded(heading),
  );
  if (second !== undefined) refuse(`row ${headerRow}: two columns are called ${quote(heading)}. Rename one.`);
  if (index !== undefined) return index;
  const known = header.filter(Boolean);
  if (known.length === 1 && /(?:^|\s)(?:JobID|Elapsed)\s/i.test(known.join()))
    refuse("this looks like sacct's aligned output, which cuts long cells short. Run sacct with --parsable2.");
  return refuse(
    `row ${headerRow}: there is no column ${quote(heading)}.${didYouMean(heading, known)} ` +
      `Give --columns ${key}=COLUMN with one of: ${listOf(known.map(quote), 50)}.`,
  );
}

/** With fractions, such times are as likely days as seconds. Whole ones are taken as seconds, with a note. */
function doubtsOfUnit(jobs: readonly Job[]): string[] {
  if (!jobs.every(({ submit }) => couldBeDays(submit / 1000))) return [];
  const doubt = "the submit times could be seconds or a spreadsheet's dates. Give --times seconds or --times days.";
  const fraction = jobs.find(({ submit }) => submit % 1000 !== 0);
  return fraction ? refuse(`row ${fraction.row}: ${doubt}`) : [`Seconds are assumed, but ${doubt}`];
}

/** A leading apostrophe keeps a name as text in a spreadsheet. */
const asText = (cell: string): string => cell.replace(/^'/, '');

/** Every row that is not empty becomes a job, or is refused with its number. Only sacct and `history` have rows to leave out. */
export function traceOf(sheet: Sheet, format: TraceFormat): Trace {
  const { header, headerRow } = sheet;
  const named = format.columns ?? columnsNamedBy(header);
  const dump = isSacct(sheet) ? new Dump(sheet, named, format.columns !== undefined) : undefined;
  const columns = dump?.columns ?? named;
  const rows = dump?.rows ?? sheet.rows;
  const indexes = new Map([...columns].map(([key, heading]) => [key, indexOf(heading, key, sheet)]));
  const resources = [...columns.keys()].filter(isResource);
  const cellOf = (row: readonly string[], key: string): string => row[indexes.get(key) ?? header.length] ?? '';
  const column = (key: string): string[] => rows.map((row) => cellOf(row, key));
  const cells = new Cells(
    format.decimal ??
      markProvedBy([...columns.keys()].filter((key) => !WORDS.includes(key) && key !== 'limit').flatMap(column)),
    sheet.delimiter === ';' ? 'comma' : 'point',
    format.dates ?? orderProvedBy(column('submit')),
    format.times,
  );
  // Nobody asked for this column, so it may hold some other limit, such as one of memory.
  const otherLimit =
    format.columns || !named.has('limit')
      ? undefined
      : column('limit').find((cell) => orRefusal(() => cells.limit(cell)) instanceof Refusal);
  const blanks = new Map<string, string>();
  // Jobs that ask for the same share one map, which saves memory and lets the engine compare them at a glance.
  const shapes = new Map<string, Amounts>();

  const jobOf = (values: readonly string[], row: number): Job => {
    const read = <T>(key: string, parse: (cell: string) => T, fallback?: T): T => {
      try {
        const written = cellOf(values, key);
        const cell = dump?.respell(key, written) ?? written;
        if (cell !== '') return parse(cell);
        if (fallback === undefined) return refuse('the cell is empty. Fill it in, or remove the row.');
        if (indexes.has(key) && !blanks.has(key))
          blanks.set(key, `Empty cells for ${key}, the first in row ${row}, count as ${String(fallback)}.`);
        return fallback;
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        throw new Refusal(error.code, `row ${row}, column ${quote(columns.get(key) ?? key)}: ${error.detail}`);
      }
    };
    if (values.length > header.length && values.slice(header.length).some(Boolean))
      refuse(
        `row ${row} has more cells than the header's ${header.length}. Quote each cell that holds ${quote(sheet.delimiter)}.`,
      );
    const size = read('size', (cell) => cells.integer(cell, 1, LIMITS.groupSize), 1);
    const amountOf = (key: string, cell: string): bigint => {
      const total = dump?.totalOf(key, cell, values, cells);
      return total === undefined ? cells.quantity(cell) : total / BigInt(size);
    };
    const amounts = (): [string, bigint][] =>
      resources.map((key) => [key, read(key, (cell) => amountOf(key, cell), 0n)]);
    // In a dump, what a pod requests also depends on the row's other cells.
    const shape = dump ? amounts().join() : JSON.stringify(resources.map((key) => cellOf(values, key)));
    const requests = ensure(shapes, shape, () =>
      new Map(amounts().filter(([, amount]) => amount > 0n)).set('pods', UNIT),
    );
    return {
      row,
      queue: read('queue', asText),
      submit: read('submit', (cell) => cells.time(cell)),
      duration: read('duration', (cell) => cells.duration(cell)),
      limit:
        otherLimit === undefined && cellOf(values, 'limit') ? read('limit', (cell) => cells.limit(cell)) : undefined,
      user: asText(cellOf(values, 'user')),
      size,
      priority: read('priority', (cell) => cells.integer(cell, -(2 ** 31), 2 ** 31 - 1), 0),
      topology: cellOf(values, 'topology') || undefined,
      requests,
    };
  };

  const replay = header.map(folded).indexOf('replay');
  const isRepeated = (values: readonly string[]): boolean => values[replay]?.toLowerCase() === 'no';
  const repeated = rows.filter(isRepeated).length;
  const last = rows.findLastIndex((values) => values.some(Boolean));
  const jobs = rows.flatMap((values, i) => {
    const row = headerRow + 1 + i;
    const job = values.some(Boolean) && !isRepeated(values) ? orRefusal(() => jobOf(values, row)) : [];
    if (!(job instanceof Refusal)) return job;
    if (looksLikeTotals(values, i === last, cellOf(values, 'queue'), cellOf(values, 'submit')))
      refuse(rowOfTotals(row));
    throw job;
  });
  if (jobs.length === 0)
    refuse(`there is no job ${dump ? 'that has started ' : ''}below the header in row ${headerRow}.`);
  const unused = header.filter((_, index) => ![...indexes.values()].includes(index)).map(folded);
  const unread = OPTIONAL.filter((key) => !columns.has(key) && unused.includes(key));
  const notes = [
    ...(headerRow > 1 ? [`The header is row ${headerRow}. What stands above it is not read.`] : []),
    ...(dump?.notes ?? []),
    ...(repeated > 0 ? [`Rows whose replay is "no" are left out: ${repeated}.`] : []),
    ...unread.map((key) => `Column ${key} is not read. To use it, add ${key}=${key} to --columns.`),
    ...(otherLimit === undefined ? [] : [`Column limit is not read, since ${quote(otherLimit)} is not a duration.`]),
    ...blanks.values(),
    ...(format.times ? [] : doubtsOfUnit(jobs)),
  ];
  return { jobs, resources, notes };
}
