import { GROUP_SIZE } from '../keys.ts';
import type { Job } from '../kubernetes.ts';

/** How many indexes a list such as `1,3-5` names. */
function countIndexes(list = ''): number {
  const ranges = list
    .split(',')
    .filter(Boolean)
    .map((range) => range.split('-').map(Number));
  return ranges.reduce((count, [first = 0, last = first]) => count + last - first + 1, 0);
}

/** The most pods that a gang Job will still run at once, or `Infinity` if that is no limit to its gang. */
export function completionsLeft({ spec, status = {} }: Job): number {
  if (spec?.template.metadata?.annotations?.[GROUP_SIZE] === undefined) return Infinity;
  const succeeded = (status.succeeded ?? 0) + (status.uncountedTerminatedPods?.succeeded?.length ?? 0);
  // A Job without `completions` makes no more pods once one has succeeded.
  if (spec.completions === undefined) return succeeded > 0 ? 0 : Infinity;
  return spec.completions - succeeded - countIndexes(status.failedIndexes);
}
