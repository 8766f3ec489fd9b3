import { quote, Refusal } from '../errors.ts';

// Written by hand: Date.parse reads 01/02/2024 as January and 30 February as March, and uses the machine's time zone.

export const DATE_ORDERS = ['dmy', 'mdy'] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

export const TIME_UNITS = ['seconds', 'days'] as const;
export type TimeUnit = (typeof TIME_UNITS)[number];

/** A spreadsheet keeps a date as days since 1900, and saves that number if the cell has lost its format. */
export const couldBeDays = (value: number): boolean => value > 36_500 && value < 55_000;

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+/;
const CLOCK =
  /(?:t|,?\s+(?:at\s+)?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([ap]m)?\s*(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$/;
const YEAR_LAST = /^(\d\d?)([/.-]) ?(\d\d?)[/.-] ?(\d{4}|\d\d)(?!\d)/;
const LONGEST = 80;

/** The order that some cell proves, as 25/12/2024 does. */
export function orderProvedBy(cells: Iterable<string>): DateOrder | undefined {
  for (const cell of cells) {
    const [, first, , second] = YEAR_LAST.exec(cell) ?? [];
    if (Number(first) > 12) return 'dmy';
    if (Number(second) > 12) return 'mdy';
  }
  return undefined;
}

const fullYear = (year = ''): number => Number(year) + (year.length === 2 ? 2000 : 0);

function calendarOf(text: string, known: DateOrder | undefined): number[] {
  const parts = text.replace(/(?<=\d)(st|nd|rd|th)\b/, '').split(/[\s/.,-]+/);
  const [a = '', b = '', c = ''] = parts;
  if (parts.length !== 3) return [];
  const monthOf = (name: string): number =>
    name.length < 3 ? 0 : MONTHS.findIndex((month) => month.startsWith(name)) + 1;
  if (/^\d{4}$/.test(a)) return [Number(a), monthOf(b) || Number(b), Number(c)];
  if (monthOf(a)) return [fullYear(c), monthOf(a), Number(b)];
  if (monthOf(b)) return [fullYear(c), monthOf(b), Number(a)];
  const mark = YEAR_LAST.exec(text)?.[2];
  if (!mark) return [];
  const order = known ?? (mark === '.' || Number(a) === Number(b) ? 'dmy' : undefined);
  if (!order) {
    throw new Refusal(
      'InvalidValue',
      `${quote(text)} could have the day or the month first. Give --dates dmy or --dates mdy.`,
    );
  }
  return order === 'dmy' ? [fullYear(c), Number(b), Number(a)] : [fullYear(c), Number(a), Number(b)];
}

function sinceMidnight([, hours = '0', minutes = '0', seconds = '0', half, sign, ...zone]: (
  string | undefined
)[]): number {
  const [hour, minute, second] = [Number(hours), Number(minutes), Number(seconds.replace(',', '.'))];
  if (hour > (half ? 12 : 23) || minute > 59 || second >= 61) return NaN;
  const ahead = (sign === '-' ? -1 : 1) * (Number(zone[0] ?? 0) * 60 + Number(zone[1] ?? 0));
  const ofDay = half ? (hour % 12) + (half === 'pm' ? 12 : 0) : hour;
  return Math.round(((ofDay * 60 + minute - ahead) * 60 + second) * 1000);
}

/** Milliseconds since 1970, or nothing if the cell is no date. A time with no zone is UTC. */
export function parseDate(cell: string, order: DateOrder | undefined): number | undefined {
  if (cell.length > LONGEST) return undefined;
  const text = cell.toLowerCase().replace(WEEKDAY, '');
  const clock = CLOCK.exec(text);
  const [year = NaN, month = NaN, day = NaN] = calendarOf(text.slice(0, clock?.index), order);
  const date = new Date(Date.UTC(year, month - 1, day));
  const time = date.getTime() + sinceMidnight(clock ?? []);
  const exists = date.getUTCFullYear() === year && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return exists && !Number.isNaN(time) ? time : undefined;
}
