import { subjectOf, type WindowStatus } from '../../policies/published/calendar.ts';
import type { WindowRow } from './browser/view.ts';

/** The charts reach back this far. */
const KEPT_MS = 24 * 3_600_000;

export const windowRowOf = (window: WindowStatus): WindowRow => ({
  name: window.name,
  from: Date.parse(window.from),
  until: Date.parse(window.until),
  subject: subjectOf(window),
});

/** The windows of the status, after those of `before` that have ended. */
export const withEnded = (before: readonly WindowRow[], windows: readonly WindowStatus[], now: number): WindowRow[] => {
  const rows = windows.map(windowRowOf);
  const isListed = ({ name, from }: WindowRow): boolean => rows.some((row) => row.name === name && row.from === from);
  const ended = before.filter((row) => row.from <= now && row.until > now - KEPT_MS && !isListed(row));
  return [...ended.map((row) => ({ ...row, until: Math.min(row.until, now) })), ...rows];
};
