import { distance } from 'fastest-levenshtein';
import { quote } from '../errors.ts';
import { lineageOf, type Pausable, type QueuePolicy } from './policy.ts';

/** What someone may write to mean true or false. */
const TRUTH_VALUE =
  /^(maybe|y|yes|t|true|on|n|no|nope|f|off|none|null|nil|never|(dis|en)abled?|resumed?|(un|not )paused?|active|running|open)$/;

/** Reads a value of `paused`. A text pauses, so one that may have been meant as `false` is refused. */
export function readPause(written: boolean | string | undefined, refuse: (problem: string) => void): Pausable {
  const text = String(written ?? false);
  if (text === 'true' || text === 'false') return { paused: text === 'true', pausedBecause: undefined };
  const word = text.toLowerCase().replace(/^\P{L}+|\P{L}+$/gu, '');
  if (word === '' || TRUTH_VALUE.test(word) || distance(word, 'false') <= 2)
    refuse(`must be true or false, or a text that tells waiting users why, and ${quote(text)} is unclear.`);
  return { paused: true, pausedBecause: text.trim().replace(/\s+/g, ' ') };
}

export interface Pause {
  /** The highest queue that sets it, which is the one to resume first. */
  readonly queue: QueuePolicy;
  /** The nearest text on the way there. */
  readonly because: string | undefined;
  /** When windows end it, or else `Infinity`. */
  readonly until: number;
}

/** The pause of a whole queue or, given a flavor, of that flavor alone. An ancestor's counts. */
export function pauseOf(queue: QueuePolicy, flavor?: string): Pause | undefined {
  const settingOf = (one: QueuePolicy): Pausable | undefined =>
    flavor === undefined ? one : one.flavors.find((entry) => entry.flavor.name === flavor);
  const paused = lineageOf(queue).filter((one) => settingOf(one)?.paused);
  const highest = paused.at(-1);
  const because = paused.map((one) => settingOf(one)?.pausedBecause).find(Boolean);
  const until = flavor === undefined ? Math.max(...paused.map(({ pausedUntil = 0 }) => pausedUntil)) : Infinity;
  return highest && { queue: highest, because, until };
}
