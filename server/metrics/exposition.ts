// Prometheus's text format. A policy can have a million series, for which prom-client took 15 s in one step and 827 MiB.
import { setImmediate as nextTurn } from 'node:timers/promises';

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const CHUNK_LENGTH = 2 ** 16;

export class Histogram {
  count = 0;
  sum = 0;
  /** For each bound, how many values were at most that. */
  buckets: readonly number[] = [];

  constructor(readonly bounds: readonly number[]) {}

  observe(value: number): void {
    this.count++;
    this.sum += value;
    this.buckets = this.bounds.map((bound, i) => (this.buckets[i] ?? 0) + Number(value <= bound));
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

const SPECIAL = /[\\"\n]/g;

/** Hardly any value needs it, and a search is several times quicker than a replacement. */
const escape = (value = ''): string =>
  value.search(SPECIAL) < 0 ? value : value.replace(SPECIAL, (mark) => (mark === '\n' ? '\\n' : `\\${mark}`));

function labelsOf(names: readonly string[], values: readonly string[]): string {
  let labels = '';
  for (const [i, name] of names.entries()) labels += `${i > 0 ? ',' : ''}${name}="${escape(values[i])}"`;
  return labels;
}

const line = (name: string, labels: string, value: number): string =>
  labels ? `${name}{${labels}} ${value}\n` : `${name} ${value}\n`;

/** A histogram's lines are made at once, so that no observation falls between them. */
function linesOf(name: string, labels: string, value: number | Histogram): string {
  if (typeof value === 'number') return line(name, labels, value);
  const { bounds, buckets, sum, count } = value;
  const bucket = (bound: number | string, within = 0): string =>
    line(`${name}_bucket`, `le="${bound}"${labels && `,${labels}`}`, within);
  const bounded = bounds.map((bound, i) => bucket(bound, buckets[i])).join('');
  return bounded + bucket('+Inf', count) + line(`${name}_sum`, labels, sum) + line(`${name}_count`, labels, count);
}

/** Other work has a turn after each chunk. */
export async function* textOf<Source>(metrics: readonly Metric<Source>[], source: Source): AsyncGenerator<string> {
  for (const metric of metrics) {
    const { name, type, help, labelNames } = metric;
    let chunk = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const [values, value] of metric.series(source)) {
      if (value !== undefined) chunk += linesOf(name, labelsOf(labelNames, values), value);
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = '';
      await nextTurn();
    }
    yield `${chunk}\n`;
    await nextTurn();
  }
}
