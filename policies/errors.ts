import { distance } from 'fastest-levenshtein';

/** Every code that podgate refuses input with. Codes are stable; messages are not. */
export const ERROR_CODES = [
  'UnknownQueue',
  'NamespaceNotAllowed',
  'ParentQueue',
  'UnknownKey',
  'InvalidValue',
  'InvalidQuantity',
  'InvalidDuration',
  'MissingGroupLabel',
  'PinnedNode',
  'MissingGate',
  'CannotWait',
  'TooManyPods',
  'Guarded',
  'UnsupportedGang',
  'GangDeadlock',
  'FrozenTemplate',
  'InvalidPolicy',
  'MalformedReview',
] as const;

type ErrorCode = (typeof ERROR_CODES)[number];

/** Bad input. `detail` names the cause and the remedy. */
export class Refusal extends Error {
  constructor(
    readonly code: ErrorCode,
    readonly detail: string,
  ) {
    super(`[${code}] ${detail}`);
  }
}

/** Runs `read`, and returns its refusal instead of throwing it. */
export function orRefusal<T>(read: () => T): T | Refusal {
  try {
    return read();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Runs `read`, and returns `fallback` if it refuses. */
export function orElse<T>(read: () => T, fallback: T): T {
  const value = orRefusal(read);
  return value instanceof Refusal ? fallback : value;
}

/**
 * Text from the cluster is written by its tenants. Whatever would move a terminal's cursor, start a line or reorder
 * one becomes a `\u` escape, which inside a JSON string means the same character.
 */
export function plain(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => character.split('').map(escape).join(''));
}

/** A user's text, made safe and short enough to stand in a message. */
export function quote(text: string): string {
  return plain(JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text));
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function listOf(names: readonly string[], most = 20): string {
  const rest = names.length > most ? ` and ${names.length - most} more` : '';
  return names.slice(0, most).join(', ') + rest;
}

/** " Did you mean …?" when one of `valid` is near enough to be what was meant, else nothing. */
export function didYouMean(text: string, valid: Iterable<string>): string {
  const typed = text.slice(0, 100).toLowerCase();
  let nearest: string | undefined;
  let least = Math.max(2, typed.length / 2) + 1;
  for (const name of valid) {
    const edits = distance(typed, name.toLowerCase());
    if (edits < least) {
      nearest = name;
      least = edits;
    }
  }
  return nearest === undefined ? '' : ` Did you mean ${quote(nearest)}?`;
}

export const noSuchQueue = (where: 'policy' | 'status', name: string, queues: Iterable<string>): string =>
  `The ${where} has no queue ${quote(name)}.${didYouMean(name, queues) || ' Run podgate status to list them.'}`;
