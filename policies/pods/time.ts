import { quote, Refusal } from '../errors.ts';
import { LIMITS } from '../limits.ts';

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)? ?(Z|UTC|[+-]\d\d:?\d\d)?$/i;

/** Reads `2030-03-04`, `2030-03-04 08:00` or RFC 3339. One with no offset is read as UTC. */
export function parseTime(text: string): { at: number; hasOffset: boolean } {
  const [, day = '', minute = '00:00', seconds = ':00', offset] = TIME.exec(text.trim()) ?? [];
  const at = Date.parse(`${day}T${minute.padStart(5, '0')}${seconds}${offset?.match(/^[+-].*/)?.[0] ?? 'Z'}`);
  // JavaScript takes 30 February for a day in March.
  if (!Number.isNaN(at) && new Date(day).toISOString().startsWith(day)) return { at, hasOffset: offset !== undefined };
  throw new Refusal('InvalidValue', `${quote(text)} is not a time. Write it as in 2030-03-04 or 2030-03-04T08:00:00Z.`);
}

/** To the second, in UTC. A text that depended on the present would change the status while nothing else does. */
export const timeOf = (time: number): string => `${new Date(time).toISOString().slice(0, 19)}Z`;

const UNITS = new Map(Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }));
const LONGEST = LIMITS.durationDays * 86_400_000;

/** Reads `90s`, `1h30m` or `0` as milliseconds. */
export function parseDuration(text: string): number {
  const trimmed = text.length > LIMITS.durationLength ? '' : text.trim();
  if (trimmed === '0') return 0;
  let total = 0;
  const rest = trimmed.replace(/(\d+(?:\.\d+)?) *(ms|[dhms]) */g, (_, number: string, unit: string) => {
    total += Number(number) * (UNITS.get(unit) ?? 0);
    return '';
  });
  if (trimmed === '' || rest !== '') {
    const example = /^\d+$/.test(trimmed) ? `${trimmed}s or ${trimmed}m` : '30s, 10m or 1h30m';
    throw new Refusal('InvalidDuration', `${quote(text)} is not a duration. Use ms, s, m, h or d, as in ${example}.`);
  }
  if (total > LONGEST)
    throw new Refusal('InvalidDuration', `${quote(text)} is too long. Write at most ${LIMITS.durationDays}d.`);
  return Math.round(total);
}

/** The two largest units of a duration, as in `1h30m`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds > 0 && milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  const parts: string[] = [];
  let rest = Math.round(milliseconds / 1000) * 1000;
  for (const [unit, length] of UNITS) {
    if (rest >= length || parts.length > 0) parts.push(rest >= length ? `${Math.floor(rest / length)}${unit}` : '');
    rest %= length;
  }
  return parts.slice(0, 2).join('') || '0s';
}
