import { quote, Refusal } from '../../../policies/errors.ts';
import { parseQuantity } from '../../../policies/pods/quantity.ts';
import type { DateOrder, TimeUnit } from './date-choices.ts';
import { parseDate } from './dates.ts';
import { plainNumber, type DecimalMark } from './numbers.ts';
import { parseDuration } from '../../../policies/pods/time.ts';

/** Seconds since 1970 stay below this, and milliseconds do not. */
const MOST_SECONDS = 1e11;

export function refuse(detail: string): never {
  throw new Refusal('InvalidValue', detail);
}

/** Reads the cells of one trace, in the spelling that the trace as a whole shows. */
export class Cells {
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
