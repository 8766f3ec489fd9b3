import { setImmediate as nextTurn } from 'node:timers/promises';

/**
 * A metric with series for each queue. There can be a million, for which prom-client took 15 s in one step and 827 MiB.
 * Their label values are names that the policy's schema allows, so none needs an escape.
 */
export interface Family<Source> {
  readonly name: string;
  readonly type: 'gauge' | 'counter' | 'histogram';
  readonly help: string;
  readonly labelNames: readonly string[];
  /** What follows the name in each line of the text format. */
  series(source: Source): Iterable<string>;
}

const CHUNK_LENGTH = 2 ** 16;

/** Prometheus's text format. Other work has a turn after each chunk. */
export async function* textOf<Source>(families: readonly Family<Source>[], source: Source): AsyncGenerator<string> {
  for (const family of families) {
    const { name, type, help } = family;
    let chunk = `\n# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const line of family.series(source)) {
      chunk += `${name}${line}\n`;
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = '';
      await nextTurn();
    }
    yield chunk;
    await nextTurn();
  }
}
