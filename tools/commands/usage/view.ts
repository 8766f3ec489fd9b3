import { stringify } from 'csv-stringify/sync';
import type { HoursRow, UsageReport } from './report.ts';
import { WOULD_HAVE_WAITED } from '../../../policies/order/history.ts';
import { plain, table } from '../terminal/output.ts';

type By = 'queue' | 'user';

/** What a spreadsheet would turn into a number, a date or a truth value, or into a formula once it has trimmed it. */
const READS_AS_VALUE =
  /^\s|^[$(.]*\d[\d\s.,:/%()e+-]*([ap]m)?$|^(true|false)$|^(\d+[ /-]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ /-]?\d*$(?<=\d.*)/i;

const resourcesOf = ({ rows }: UsageReport): string[] =>
  [...new Set(rows.flatMap(({ hours }) => Object.keys(hours)))].sort();

const hoursOf = ({ hours }: HoursRow, resource: string): number =>
  (Object.hasOwn(hours, resource) ? hours[resource] : undefined) ?? 0;

const isInBytes = (resource: string): boolean => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);

export const describeSpan = ({ from }: UsageReport): string => `Resource-hours since ${from.slice(0, 10)} 00:00 UTC.`;

const wouldHaveWaited = (row: HoursRow): HoursRow => ({ ...row, hours: row.wouldHaveWaited ?? {} });

function hoursTable(report: UsageReport, by: By): string[] {
  const resources = resourcesOf(report);
  const cell = (row: HoursRow, resource: string): string => {
    const hours = hoursOf(row, resource) / (isInBytes(resource) ? 2 ** 30 : 1);
    return hours === 0 ? '-' : hours < 0.01 ? '<0.01' : hours.toFixed(2);
  };
  const heading = [
    ...(by === 'user' ? ['QUEUE', 'USER'] : ['QUEUE']),
    ...resources.map((resource) => (isInBytes(resource) ? `${resource} (GiB)` : resource)),
  ];
  const rows = report.rows.map((row) => [
    row.queue,
    ...(row.user === undefined ? [] : [row.user === '' ? '(unknown)' : row.user]),
    ...resources.map((resource) => cell(row, resource)),
  ]);
  return table(heading, rows);
}

export function tableLines(report: UsageReport, by: By): string[] {
  if (report.rows.length === 0) return [describeSpan(report), 'Nothing was used.'];
  const rows = report.rows.filter((row) => row.wouldHaveWaited).map(wouldHaveWaited);
  const observed = ['', 'Of that, by pods that would have waited:', '', ...hoursTable({ ...report, rows }, by)];
  return [describeSpan(report), '', ...hoursTable(report, by), ...(rows.length > 0 ? observed : [])];
}

/** A leading apostrophe marks text. The library adds it to formulas. */
export function csvLines(report: UsageReport, by: By): string[] {
  const resources = resourcesOf(report);
  const observed = resourcesOf({ ...report, rows: report.rows.map(wouldHaveWaited) });
  const columns = [...resources, ...observed.map((resource) => WOULD_HAVE_WAITED + resource)];
  const rows = report.rows.map((row) => [
    row.queue,
    ...(row.user === undefined ? [] : [row.user]),
    ...resources.map((resource) => hoursOf(row, resource)),
    ...observed.map((resource) => hoursOf(wouldHaveWaited(row), resource)),
  ]);
  const csv = stringify([[...(by === 'user' ? ['queue', 'user'] : ['queue']), ...columns], ...rows], {
    escape_formulas: true,
    // In many locales a spreadsheet splits at semicolons.
    quoted_match: ';',
    eof: false,
    cast: { string: (text) => plain(READS_AS_VALUE.test(text) ? `'${text}` : text) },
  });
  return csv.split('\n');
}
