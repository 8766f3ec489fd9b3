import { InvalidArgumentError } from 'commander';
import { orRefusal, Refusal } from '../../../policies/errors.ts';
import { parseColumns, type Columns } from '../../simulate/trace/columns.ts';
import type { Target } from '../cluster/target.ts';
import { parseTime, parseDuration } from '../../../policies/pods/time.ts';

// Each of these reads the value of a flag or an argument, or refuses it as a mistake in the command line.

/** An unset shell variable must not widen what a command acts on. */
export function nonEmpty(text: string): string {
  if (text !== '') return text;
  throw new InvalidArgumentError('Write a name.');
}

export function seconds(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 600) return Number(text);
  throw new InvalidArgumentError('Write whole seconds from 0 to 600.');
}

/** A date, a time, or a duration that counts back from now. */
export function time(text: string): number {
  const parsed = orRefusal(() =>
    /^\s*\d+[-/.]\d+[-/.]|:/.test(text) ? parseTime(text).at : Date.now() - parseDuration(text),
  );
  if (parsed instanceof Refusal)
    throw new InvalidArgumentError(
      'Write a date such as 2030-03-01, a time such as 2030-03-01T08:00:00Z, or a duration such as 7d.',
    );
  return parsed;
}

/** Reads `NAME`, `KIND/NAME` and `KIND NAME`. A bare name has no kind. */
export function target(first: string, second?: string): Target {
  const [, kind, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(second === undefined ? first : `${first}/${second}`) ?? [];
  if (name !== undefined) return { kind, name };
  throw new InvalidArgumentError("Write a pod's name, or KIND/NAME as in job/train.");
}

export function columns(text: string): Columns {
  const parsed = orRefusal(() => parseColumns(text));
  if (parsed instanceof Refusal) throw new InvalidArgumentError(parsed.detail);
  return parsed;
}

export function oneOrTwoPolicies(file: string, earlier: readonly string[] = []): string[] {
  if (earlier.length < 2) return [...earlier, file];
  throw new InvalidArgumentError('Give one policy, or two to compare.');
}
