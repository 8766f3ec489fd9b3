import type { Point, QueueRow, Series } from './browser/view.ts';
import type { NameNow } from './renames.ts';

const MOST_POINTS = 600;
const KEPT_MS = 24 * 3_600_000;
/** No queue has this name. */
const ALL = '';

function valuesOf(rows: readonly QueueRow[]): Map<string, { used: number; quota: number }> {
  const values = new Map<string, { used: number; quota: number }>();
  for (const { name, used, quota } of rows.flatMap(({ usage }) => usage)) {
    const sum = values.get(name) ?? { used: 0, quota: 0 };
    values.set(name, { used: sum.used + used, quota: sum.quota + quota });
  }
  return values.set('waiting pods', { used: rows.reduce((sum, { waiting }) => sum + waiting, 0), quota: 0 });
}

/** Merges the two points that together last the shortest for their age. The higher value, or a gap, survives. */
function thin(points: Point[], now: number): void {
  const costs = points.map(({ at }, index) => ((points[index + 2]?.at ?? Infinity) - at) / (now - at + 1));
  const index = costs.indexOf(Math.min(...costs));
  const [dropped] = points.splice(index + 1, 1);
  const kept = points[index];
  if (kept && dropped && (dropped.used ?? Infinity) > (kept.used ?? Infinity)) kept.used = dropped.used;
}

function append(points: Point[], point: Point): void {
  const last = points.at(-1);
  if (last?.used === point.used && last.quota === point.quota) return;
  points.push(point);
  while ((points[1]?.at ?? Infinity) < point.at - KEPT_MS) points.shift();
  if (points.length > MOST_POINTS) thin(points, point.at);
}

/** Usage over time for each queue and for all together, in bounded memory. */
export class History {
  #queues = new Map<string, Map<string, Point[]>>();

  record(rows: readonly QueueRow[], at: number): void {
    const before = this.#queues;
    this.#queues = new Map();
    const add = (queue: string, parts: readonly QueueRow[]): void => {
      const series = new Map<string, Point[]>();
      for (const [name, value] of valuesOf(parts)) {
        const points = before.get(queue)?.get(name) ?? [];
        append(points, { at, ...value });
        series.set(name, points);
      }
      this.#queues.set(queue, series);
    };
    for (const row of rows) add(row.name, [row]);
    const roots = rows.filter(({ depth }) => depth === 0);
    if (roots.length > 0) add(ALL, roots);
  }

  /** A renamed queue keeps its past. One that has a past of its own keeps that instead. */
  rename(nameNow: NameNow): void {
    for (const [old, series] of [...this.#queues])
      if (!this.#queues.has(nameNow(old))) this.#queues.set(nameNow(old), series);
  }

  /** Opens a gap at the time of the last read. That is known only later, so what was recorded since is dropped. */
  interrupt(at: number): void {
    for (const series of this.#queues.values()) {
      for (const points of series.values()) {
        const quota = points.at(-1)?.quota ?? 0;
        while ((points.at(-1)?.at ?? 0) > at) points.pop();
        append(points, { at, used: null, quota });
      }
    }
  }

  of(queue = ALL): Series[] {
    return [...(this.#queues.get(queue) ?? [])].map(([name, points]) => ({ name, points }));
  }
}
