import { parseDuration } from '../../policies/pods/duration.ts';
import { didYouMean, listOf, orRefusal, quote, Refusal } from '../../policies/errors.ts';
import { LIMITS } from '../../policies/limits.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { parseQuantity, UNIT } from '../../policies/pods/quantity.ts';
import { columnsNamedBy, folded, isResource, OPTIONAL, WORDS, type Columns } from './columns.ts';
import type { DateOrder, TimeUnit } from './date-choices.ts';
import { couldBeDays, orderProvedBy, parseDate } from './dates.ts';
import type { Job } from './job.ts';
import { markProvedBy, plainNumber, type DecimalMark } from './numbers.ts';

/** A table of trimmed cells. Rows are numbered from 1, as a spreadsheet shows them. */
export interface Sheet {
  readonly delimiter: string;
  readonly header: readonly string[];
  readonly headerRow: number;
  readonly rows: readonly (readonly string[])[];
}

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

/** Seconds since 1970 stay below this, and milliseconds do not. */
const MOST_SECONDS = 1e11;

function refuse(detail: string): never {
  throw new Refusal('InvalidValue', detail);
}

function indexOf(heading: string, key: string, { header, headerRow }: Sheet): number {
  const where = (same: (cell: string) => boolean): number[] => header.flatMap((cell, i) => (same(cell) ? i : []));
  const [index, second] = where((cell) =>
    header.includes(heading) ? cell === heading : folded(cell) === folded(heading),
  );
  if (second !== undefined) refuse(`row ${headerRow}: two columns are called ${quote(heading)}. Rename one.`);
  if (index !== undefined) return index;
  const known = header.filter(Boolean);
  return refuse(
    `row ${headerRow}: there is no column ${quote(heading)}.${didYouMean(heading, known)} ` +
      `Give --columns ${key}=COLUMN with one of: ${listOf(known.map(quote), 50)}.`,
  );
}

/** Reads the cells of one trace, in the spelling that the trace as a whole shows. */
class Cells {
  #timesAre: 'seconds' | 'dates' | undefined;

  constructor(
    private readonly decimal: DecimalMark | undefined,
    private readonly usual: DecimalMark,
    private readonly dates: DateOrder | undefined,
    private readonly unit: TimeUnit | undefined,
  ) {}

  time(cell: string): number {
    const seconds = this.unit === 'days' ? this.#days(cell) : this.#seconds(cell);
    const time = seconds ?? parseDate(cell, this.dates);
    if (time === undefined) refuse(`${quote(cell)} is not a time. Write seconds, or a date as in 2030-01-31 14:05:00.`);
    this.#timesAre ??= seconds === undefined ? 'dates' : 'seconds';
    if ((seconds === undefined) === (this.#timesAre === 'dates')) return time;
    return refuse(`${quote(cell)} is unlike the rows above, which hold ${this.#timesAre}. Use one kind of time.`);
  }

  duration(cell: string): number {
    const [, days = 0, hours, minutes, seconds] =
      /^(?:(\d{1,4})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$/.exec(cell) ?? [];
    if (seconds) return parseDuration(`${days}d${hours}h${minutes}m${seconds.replace(',', '.')}s`);
    const length = this.#seconds(cell) ?? (/^\d.*[dhms]$/.test(cell) ? parseDuration(cell) : NaN);
    return length >= 0
      ? length
      : refuse(`${quote(cell)} is not a duration. Write seconds from 0 up, 1:30:00 or 1h30m.`);
  }

  /** A deadline is whole seconds. Slurm writes no limit as 0 or as a word. */
  limit(cell: string): number | undefined {
    if (/^(|none|unlimited|infinite|partition_limit)$/i.test(cell)) return undefined;
    return Math.ceil(this.duration(cell) / 1000) * 1000 || undefined;
  }

  integer(cell: string, least: number, most: number): number {
    const value = Number(this.#number(cell));
    if (Number.isInteger(value) && value >= least && value <= most) return value;
    return refuse(`${quote(cell)} is not a whole number from ${least} to ${most}.`);
  }

  quantity(cell: string): bigint {
    const [, number = '', suffix = ''] = /^(.{0,64}?)([a-z]*)$/i.exec(cell) ?? [];
    const plain = this.#number(number);
    return parseQuantity(plain === undefined ? cell : plain + suffix);
  }

  #number(cell: string): string | undefined {
    return plainNumber(cell, this.decimal, this.usual);
  }

  /** Days are rarely written exactly, so they are rounded to seconds. */
  #days(cell: string): number | undefined {
    const plain = this.#number(cell);
    if (plain === undefined) return undefined;
    const seconds = Math.round(Number(plain) * 86_400);
    return Math.abs(seconds) < MOST_SECONDS ? seconds * 1000 : refuse(`${quote(cell)} is too large for days.`);
  }

  #seconds(cell: string): number | undefined {
    const plain = this.#number(cell);
    if (plain === undefined) return undefined;
    if (Math.abs(Number(plain)) >= MOST_SECONDS) refuse(`${quote(cell)} is too large for seconds. Convert the column.`);
    return Math.round(Number(plain) * 1000);
  }
}

/** With fractions, such times are as likely days as seconds. Whole ones are taken as seconds, with a note. */
function doubtsOfUnit(jobs: readonly Job[]): string[] {
  if (!jobs.every(({ submit }) => couldBeDays(submit / 1000))) return [];
  const doubt = "the submit times could be seconds or a spreadsheet's dates. Give --times seconds or --times days.";
  const fraction = jobs.find(({ submit }) => submit % 1000 !== 0);
  return fraction ? refuse(`row ${fraction.row}: ${doubt}`) : [`Seconds are assumed, but ${doubt}`];
}

/** Every row that is not empty becomes a job, or is refused with its number. */
export function traceOf(sheet: Sheet, format: TraceFormat): Trace {
  const { header, headerRow, rows } = sheet;
  const columns = format.columns ?? columnsNamedBy(header);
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
  const otherLimit = format.columns
    ? undefined
    : column('limit').find((cell) => orRefusal(() => cells.limit(cell)) instanceof Refusal);
  const blanks = new Map<string, string>();
  // Jobs that ask for the same share one map, which saves memory and lets the engine compare them at a glance.
  const shapes = new Map<string, Amounts>();

  const jobOf = (values: readonly string[], row: number): Job => {
    const read = <T>(key: string, parse: (cell: string) => T, fallback?: T): T => {
      const cell = cellOf(values, key);
      try {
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
    const shape = JSON.stringify(resources.map((key) => cellOf(values, key)));
    let requests = shapes.get(shape);
    if (!requests) {
      const amounts = resources.map((key): [string, bigint] => [key, read(key, (cell) => cells.quantity(cell), 0n)]);
      shapes.set(shape, (requests = new Map(amounts.filter(([, amount]) => amount > 0n)).set('pods', UNIT)));
    }
    return {
      row,
      queue: read('queue', (cell) => cell),
      submit: read('submit', (cell) => cells.time(cell)),
      duration: read('duration', (cell) => cells.duration(cell)),
      limit:
        otherLimit === undefined && cellOf(values, 'limit') ? read('limit', (cell) => cells.limit(cell)) : undefined,
      user: cellOf(values, 'user'),
      size: read('size', (cell) => cells.integer(cell, 1, LIMITS.groupSize), 1),
      priority: read('priority', (cell) => cells.integer(cell, -(2 ** 31), 2 ** 31 - 1), 0),
      topology: cellOf(values, 'topology') || undefined,
      requests,
    };
  };

  const jobs = rows.flatMap((values, i) => (values.some(Boolean) ? jobOf(values, headerRow + 1 + i) : []));
  if (jobs.length === 0) refuse(`there is no job below the header in row ${headerRow}.`);
  const unused = header.filter((_, index) => ![...indexes.values()].includes(index)).map(folded);
  const unread = OPTIONAL.filter((key) => !columns.has(key) && unused.includes(key));
  const notes = [
    ...(headerRow > 1 ? [`The header is row ${headerRow}. What stands above it is not read.`] : []),
    ...unread.map((key) => `Column ${key} is not read. To use it, add ${key}=${key} to --columns.`),
    ...(otherLimit === undefined ? [] : [`Column limit is not read, since ${quote(otherLimit)} is not a duration.`]),
    ...blanks.values(),
    ...(format.times ? [] : doubtsOfUnit(jobs)),
  ];
  return { jobs, resources, notes };
}
