import { cached } from '../collections.ts';
import type { Amounts } from './amounts.ts';
import type { Needs } from './needs.ts';
import type { Placement } from './placement.ts';
import type { Owner, WorkloadName } from './workload.ts';

const MOST_KEPT = 4096;

/** Hands out one copy of equal values. */
class Pool<Value> {
  readonly #values = new Map<string, Value>();

  constructor(private readonly keyOf: (value: Value) => string) {}

  share<Given extends Value | undefined>(value: Given): Given | Value {
    return value === undefined ? value : cached(this.#values, MOST_KEPT, this.keyOf(value), (): Value => value);
  }
}

/** What the pods of one workload have in common. It is most of a record's size, so a backlog keeps it once. */
export class Parts {
  readonly texts = new Pool<string>((text) => text);
  readonly gates = new Pool<readonly string[]>((gates) => gates.join());
  readonly amounts = new Pool<Amounts>((amounts) => [...amounts].join());
  readonly needs = new Pool<Needs>(({ key }) => key);
  readonly placements = new Pool<Placement>(({ key }) => key);
  readonly owners = new Pool<Owner>(({ uid, apiVersion, kind, name }) => `${uid} ${apiVersion} ${kind} ${name}`);
  readonly workloads = new Pool<WorkloadName>(({ kind, name }) => `${kind}/${name}`);
}
