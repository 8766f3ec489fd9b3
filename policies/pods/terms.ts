import { quote, Refusal } from '../errors.ts';
import { GROUP_SIZE, PRIORITY } from '../keys.ts';
import { LIMITS } from '../limits.ts';
import type { Labels } from './selector.ts';

/** What a pod's annotations ask of its queue. */
export interface Terms {
  readonly groupSize: number;
  readonly priority: number | undefined;
}

function integer(annotations: Labels, key: string, least: number, most: number): number | undefined {
  const text = annotations[key];
  if (text === undefined) return undefined;
  const value = /^\s*[+-]?\d+\s*$/.test(text) ? Number(text) : NaN;
  if (value >= least && value <= most) return value;
  throw new Refusal('InvalidValue', `${key} is ${quote(text)}. Write a whole number from ${least} to ${most}.`);
}

export const DEFAULT_TERMS: Terms = { groupSize: 1, priority: undefined };

/** Throws a `Refusal` for a malformed value. */
export function readTerms(annotations: Labels): Terms {
  return {
    groupSize: integer(annotations, GROUP_SIZE, 1, LIMITS.groupSize) ?? 1,
    priority: integer(annotations, PRIORITY, -(2 ** 31), 2 ** 31 - 1),
  };
}
