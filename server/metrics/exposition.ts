// Prometheus's text format. A policy can have a million series, for which prom-client took 15 s in one step and 827 MiB.
import { setImmediate as nextTurn } from 'node:timers/promises';

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const CHUNK_LENGTH = 2 ** 16;

export class Histogram {
  count = 0;
  sum = 0;
  /** `count` is of the values that were at most `le`. */
  readonly buckets: readonly { readonly le: number; count: number }[];

  constructor(bounds: readonly number[]) {
    this.buckets = bounds.map((le) => ({ le, count: 0 }));
  }

  observe(value: number): void {
    this.count++;
    this.sum += value;
    for (const bucket of this.buckets) if (value <= bucket.le) bucket.count++;
  }
}

/** The values of its labels, in the order of their names, and its own. A series with no value is left out. */
export type Series = readonly [labels: readonly string[], value: number | Histogram | undefined];

export interface Metric<Source> {
  readonly name: string;
  readonly type: 'gauge' | 'counter' | 'histogram';
  readonly help: string;
  readonly labelNames: readonly string[];
  series(source: Source): Iterable<Series>;
}

const escape = (value = ''): string => value.replace(/[\\"\n]/g, (mark) => (mark === '\n' ? '\\n' : `\\${mark}`));

const line = (name: string, labels: readonly string[], value: number): string =>
  labels.length > 0 ? `${name}{${labels.join()}} ${value}\n` : `${name} ${value}\n`;

function linesOf(name: string, labels: readonly string[], value: number | Histogram): string {
  if (typeof value === 'number') return line(name, labels, value);
  const { buckets, sum, count } = value;
  return [
    ...[...buckets, { le: '+Inf', count }].map((one) =>
      line(`${name}_bucket`, [`le="${one.le}"`, ...labels], one.count),
    ),
    line(`${name}_sum`, labels, sum),
    line(`${name}_count`, labels, count),
  ].join('');
}

/** Other work has a turn after each chunk. */
export async function* textOf<Source>(metrics: readonly Metric<Source>[], source: Source): AsyncGenerator<string> {
  for (const metric of metrics) {
    const { name, type, help, labelNames } = metric;
    let chunk = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const [values, value] of metric.series(source)) {
      const labels = labelNames.map((label, i) => `${label}="${escape(values[i])}"`);
      if (value !== undefined) chunk += linesOf(name, labels, value);
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = '';
      await nextTurn();
    }
    yield `${chunk}\n`;
    await nextTurn();
  }
}
