import type { Attempt } from '../replay.ts';
import { demandOf } from '../summary.ts';

/** A stretch of time, cut into equal steps. */
export interface Axis {
  readonly start: number;
  readonly end: number;
  readonly steps: number;
}

type Interval = readonly [from: number, to: number, height: number];

/** The mean height in each step, of all the intervals stacked. */
function means(intervals: readonly Interval[], { start, end, steps }: Axis): number[] {
  const width = (end - start) / steps || 1;
  const rises = new Array<number>(steps + 2).fill(0);
  const rise = (at: number, by: number): void => {
    const step = Math.floor((at - start) / width);
    const late = (at - start) / width - step;
    rises[step] = (rises[step] ?? 0) + by * (1 - late);
    rises[step + 1] = (rises[step + 1] ?? 0) + by * late;
  };
  for (const [from, to, height] of intervals) {
    if (to === from) continue;
    rise(from, height);
    rise(to, -height);
  }
  let level = 0;
  return rises.slice(0, steps).map((by) => Math.max(0, (level += by)));
}

export function usageOver(attempts: readonly Attempt[], resource: string, axis: Axis): number[] {
  return means(
    attempts.map(({ job, releasedAt = 0, endedAt = 0 }) => [releasedAt, endedAt, demandOf(job, resource)]),
    axis,
  );
}

export function waitingOver(attempts: readonly Attempt[], axis: Axis): number[] {
  return means(
    attempts.map(({ queuedAt, releasedAt = axis.end }) => [queuedAt, releasedAt, 1]),
    axis,
  );
}
