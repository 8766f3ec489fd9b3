import { WOULD_HAVE_WAITED } from '../../../policies/order/accounts.ts';
import { isInBytes } from '../../../policies/published/calendar.ts';
import { csvOf } from '../terminal/csv.ts';
import { table } from '../terminal/output.ts';
import type { By, HoursRow, UsageReport } from './report.ts';

const resourcesOf = ({ rows }: UsageReport): string[] =>
  [...new Set(rows.flatMap(({ hours }) => Object.keys(hours)))].sort();

const hoursOf = ({ hours }: HoursRow, resource: string): number =>
  (Object.hasOwn(hours, resource) ? hours[resource] : undefined) ?? 0;

export function describeSpan({ from, until }: UsageReport): string {
  const [start, end] = [from, until].map((time) => time && `${time.slice(0, 10)} 00:00`);
  return `Resource-hours ${end ? `from ${start} to ${end}` : `since ${start}`} UTC.`;
}

const labelsOf = (by: By): By[] => (by === 'queue' ? [by] : ['queue', by]);

const wouldHaveWaited = (row: HoursRow): HoursRow => ({ ...row, hours: row.wouldHaveWaited ?? {} });

function hoursTable(report: UsageReport, by: By): string[] {
  const resources = resourcesOf(report);
  const cell = (row: HoursRow, resource: string): string => {
    const hours = hoursOf(row, resource) / (isInBytes(resource) ? 2 ** 30 : 1);
    return hours === 0 ? '-' : hours < 0.01 ? '<0.01' : hours.toFixed(2);
  };
  const heading = [
    ...labelsOf(by).map((label) => label.toUpperCase()),
    ...resources.map((resource) => (isInBytes(resource) ? `${resource} (GiB)` : resource)),
  ];
  const rows = report.rows.map((row) => [
    ...labelsOf(by).map((label) => row[label] || (by === 'flavor' ? '(none)' : '(unknown)')),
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

export function csvLines(report: UsageReport, by: By): string[] {
  const resources = resourcesOf(report);
  const observed = resourcesOf({ ...report, rows: report.rows.map(wouldHaveWaited) });
  const columns = [...resources, ...observed.map((resource) => WOULD_HAVE_WAITED + resource)];
  const rows = report.rows.map((row) => [
    ...labelsOf(by).map((label) => row[label] ?? ''),
    ...resources.map((resource) => hoursOf(row, resource)),
    ...observed.map((resource) => hoursOf(wouldHaveWaited(row), resource)),
  ]);
  return csvOf([[...labelsOf(by), ...columns], ...rows]);
}
