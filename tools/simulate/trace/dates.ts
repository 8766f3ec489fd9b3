import { DateTime, type TokenParser } from 'luxon';
import { ensure } from '../../../policies/collections.ts';
import { quote, Refusal } from '../../../policies/errors.ts';
import type { DateOrder } from './date-choices.ts';

// Luxon does the calendar, the clock and the zone, but must be told the format, which is chosen here. Parsers that guess
// misread in silence: Date.parse takes 30 February as March, and chrono-node drops an offset of -08.

/** A spreadsheet keeps a date as days since 1900, and saves that number if the cell has lost its format. */
export const couldBeDays = (value: number): boolean => value > 36_500 && value < 55_000;

/** The end of 31st, and all of a month's name after its third letter. */
const SURPLUS = /(?<=\d)(?:st|nd|rd|th)\b|(?<=[a-z]{3})[a-z]+/g;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+/;
const CLOCK =
  /(?:t|,?\s+(?:at\s+)?)(\d\d?:\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([ap]m)?\s*(?:z|utc|gmt)?([+-]\d\d:?(?:\d\d)?)?$/;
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

const OPTIONS = { zone: 'utc', locale: 'en-US' };
const parsers = new Map<string, TokenParser>();

/** Luxon's format for a day whose parts stand between single spaces. `written` is the day as the cell has it. */
function formatOf(day: string, written: string, known: DateOrder | undefined): string | undefined {
  const month = /[a-z]/.test(day) ? 'MMM' : 'M';
  if (/^\d{4} /.test(day)) return `yyyy ${month} d`;
  if (month === 'MMM') return /^\d/.test(day) ? 'd MMM yy' : 'MMM d yy';
  const [, first, mark, second] = YEAR_LAST.exec(written) ?? [];
  if (!mark) return undefined;
  const order = known ?? (mark === '.' || Number(first) === Number(second) ? 'dmy' : undefined);
  if (order) return order === 'dmy' ? 'd M yy' : 'M d yy';
  throw new Refusal(
    'InvalidValue',
    `${quote(written)} could have the day or the month first. Give --dates dmy or --dates mdy.`,
  );
}

/** Milliseconds since 1970, or nothing if the cell is no date. A time with no zone is UTC. */
export function parseDate(cell: string, order: DateOrder | undefined): number | undefined {
  if (cell.length > LONGEST) return undefined;
  const text = cell.toLowerCase().replace(WEEKDAY, '');
  const found = CLOCK.exec(text);
  const [, clock = '0:00', seconds = '0', half = '', offset = '+00'] = found ?? [];
  const written = text.slice(0, found?.index);
  const day = written.replace(SURPLUS, '').replace(/[\s/.,-]+/g, ' ');
  const ofDay = formatOf(day, written, order);
  // Luxon refuses a leap second, so seconds are added afterwards. It would take "13:00 am".
  const second = Number(seconds.replace(',', '.'));
  if (!ofDay || second >= 61 || (half && parseInt(clock) > 12)) return undefined;
  const format = `${ofDay} ${half ? 'h:mma' : 'H:mm'}ZZZ`;
  const parser = ensure(parsers, format, () => DateTime.buildFormatParser(format, OPTIONS));
  const time = DateTime.fromFormatParser(`${day} ${clock}${half}${offset.replace(':', '')}`, parser, OPTIONS);
  return time.isValid ? time.toMillis() + Math.round(second * 1000) : undefined;
}
