import { orElse, orRefusal, quote, Refusal } from '../errors.ts';
import { AT_LIMIT, GROUP_SIZE, HOLD, MAX_RUNTIME, PREEMPTIBLE, PRIORITY, RESERVE } from '../keys.ts';
import { LIMITS } from '../limits.ts';
import { NOTHING, type Amounts } from './amounts.ts';
import { parseQuantity } from './quantity.ts';
import { resourceProblem } from './resources.ts';
import type { Labels } from './selector.ts';
import { parseDuration } from './time.ts';

/** What a pod's annotations ask of its queue. */
export interface Terms {
  readonly groupSize: number;
  readonly priority: number | undefined;
  readonly hold: boolean;
  readonly preemptible: boolean;
  readonly reserve: Amounts;
  readonly maxRuntime: number | undefined;
  readonly requeues: boolean;
}

function integer(annotations: Labels, key: string, least: number, most: number): number | undefined {
  const text = annotations[key];
  if (text === undefined) return undefined;
  const value = /^\s*[+-]?\d+\s*$/.test(text) ? Number(text) : NaN;
  if (value >= least && value <= most) return value;
  throw new Refusal('InvalidValue', `${key} is ${quote(text)}. Write a whole number from ${least} to ${most}.`);
}

/** It stands for the pod's `spec.priority`, whatever its template says. */
export const DEFAULT_PRIORITY = 'default';

const priorityIn = (annotations: Labels): number | undefined =>
  annotations[PRIORITY] === DEFAULT_PRIORITY ? undefined : integer(annotations, PRIORITY, -(2 ** 31), 2 ** 31 - 1);

export function flag(annotations: Labels, key: string): boolean | undefined {
  const text = annotations[key]?.trim().toLowerCase();
  if (text === undefined || text === 'true' || text === 'false')
    return text === undefined ? undefined : text === 'true';
  throw new Refusal('InvalidValue', `${key} is ${quote(text)}. Write "true" or "false".`);
}

function reserveOf(text: string | undefined): Amounts {
  if (text === undefined) return NOTHING;
  const refuse = (cause: string): never => {
    throw new Refusal('InvalidValue', `${RESERVE} is ${quote(text)}: ${cause}`);
  };
  const amounts = new Map<string, bigint>();
  for (const item of text.replace(/,\s*$/, '').split(',')) {
    const [resource = '', quantity, extra] = item.split('=').map((part) => part.trim());
    if (!resource || !quantity || extra !== undefined) return refuse('write it as in cpu=9,memory=36Gi.');
    const problem =
      resourceProblem(resource) ?? (amounts.has(resource) ? `${resource} is there twice. Remove one.` : undefined);
    const amount = orRefusal(() => parseQuantity(quantity));
    if (amount instanceof Refusal) throw new Refusal(amount.code, `${RESERVE}: ${amount.detail}`);
    if (problem) refuse(problem);
    amounts.set(resource, amount);
  }
  return amounts;
}

function maxRuntimeOf(text: string | undefined): number | undefined {
  const limit = text === undefined ? undefined : orRefusal(() => parseDuration(text));
  if (limit instanceof Refusal) throw new Refusal('InvalidValue', `${MAX_RUNTIME}: ${limit.detail}`);
  if (limit === undefined || limit >= 1000) return limit;
  throw new Refusal('InvalidValue', `${MAX_RUNTIME} is ${quote(text ?? '')}. Write at least 1s, or remove it.`);
}

function requeuesAt(text = 'fail'): boolean {
  const choice = text.trim().toLowerCase();
  if (choice === 'fail' || choice === 'requeue') return choice === 'requeue';
  throw new Refusal('InvalidValue', `${AT_LIMIT} is ${quote(text)}. Write "fail" or "requeue".`);
}

/** With `lenient`, a malformed value falls back by itself, to what is safest. Otherwise it throws a `Refusal`. */
export function readTerms(annotations: Labels, lenient = false): Terms {
  const read = <T>(term: () => T, fallback: T): T => (lenient ? orElse(term, fallback) : term());
  return {
    groupSize: read(() => integer(annotations, GROUP_SIZE, 1, LIMITS.groupSize) ?? 1, LIMITS.groupSize),
    priority: read(() => priorityIn(annotations), undefined),
    maxRuntime: read(() => maxRuntimeOf(annotations[MAX_RUNTIME]), undefined),
    requeues: read(() => requeuesAt(annotations[AT_LIMIT]), false),
    hold: read(() => flag(annotations, HOLD) ?? false, false),
    preemptible: read(() => flag(annotations, PREEMPTIBLE) ?? true, false),
    reserve: read(() => reserveOf(annotations[RESERVE]), NOTHING),
  };
}
