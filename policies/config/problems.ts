import type { Path, Problem } from './document.ts';

/** A warning that has no line yet. */
export interface Doubt {
  readonly path: Path;
  readonly message: string;
  /** The key, unless given. */
  readonly at?: 'value';
}

/** Of errors, and of warnings. A short text can hold a hundred thousand, and each takes time to explain. */
export const MOST_PROBLEMS = 100;

export const withPlace = (file: string, { line, column, message }: Problem): string =>
  `${file}:${line}:${column}: ${message}`;

/** The first `most` in the file's order, and then a mention of any others. */
export function inLineOrder(problems: readonly Problem[], noun: string, most = MOST_PROBLEMS): Problem[] {
  const shown = problems.slice(0, most).sort((a, b) => a.line - b.line || a.column - b.column);
  const last = shown.at(-1);
  if (!last || problems.length <= most) return shown;
  return [...shown, { ...last, message: `there are more ${noun}. Fix these to see them.` }];
}
