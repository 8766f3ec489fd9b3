import { quote, Refusal } from '../errors.ts';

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
