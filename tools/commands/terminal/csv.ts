import { stringify } from 'csv-stringify/sync';
import { plain } from '../../../policies/errors.ts';

/** What a spreadsheet would turn into a number, a date or a truth value, or into a formula once it has trimmed it. */
const READS_AS_VALUE =
  /^\s|^[$(.]*\d[\d\s.,:/%()e+-]*([ap]m)?$|^(true|false)$|^(\d+[ /-]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ /-]?\d*$(?<=\d.*)/i;

/** A leading apostrophe marks text. The library adds it to formulas. */
export function csvOf(rows: (string | number)[][]): string[] {
  const csv = stringify(rows, {
    escape_formulas: true,
    // In many locales a spreadsheet splits at semicolons.
    quoted_match: ';',
    eof: false,
    cast: {
      string: (text) => plain(READS_AS_VALUE.test(text) ? `'${text}` : text),
      number: (value) => ({ value: String(value), escape_formulas: false }),
    },
  });
  return csv.split('\n');
}
