import { ensure } from '../collections.ts';
import type { Amounts } from './amounts.ts';
import type { Needs } from './needs.ts';
import type { Placement } from './placement.ts';
import type { Owner, WorkloadName, WorkloadRef } from './workload.ts';
import type { Labels } from './selector.ts';

/** Of all keys together, which grow with their values. A pool outlives its pods, so it must stay small. */
const MOST_CHARACTERS = 32_768;

/** Hands out one copy of equal values. It forgets all when it is full, which costs only a second copy. */
class Pool<Value> {
  readonly #values = new Map<string, Value>();
  #characters = 0;

  constructor(private readonly keyOf: (value: Value) => string) {}

  share<Given extends Value | undefined>(value: Given): Given | Value {
    if (value === undefined) return value;
    const key = this.keyOf(value);
    return ensure(this.#values, key, (): Value => {
      if (this.#characters > MOST_CHARACTERS) {
        this.#values.clear();
        this.#characters = 0;
      }
      this.#characters += key.length;
      return value;
    });
  }
}

/** What the pods of one workload have in common. It is most of a record's size, so a backlog keeps it once. */
export class Parts {
  readonly texts = new Pool<string>((text) => text);
  readonly gates = new Pool<readonly string[]>((gates) => gates.join());
  readonly amounts = new Pool<Amounts>((amounts) => [...amounts].join());
  readonly labels = new Pool<Labels>((labels) => JSON.stringify(labels));
  readonly needs = new Pool<Needs>(({ key, volumes }) => key + volumes.join());
  readonly placements = new Pool<Placement>(({ key }) => key);
  readonly owners = new Pool<Owner>(({ uid, apiVersion, kind, name }) => `${uid} ${apiVersion} ${kind} ${name}`);
  readonly workloads = new Pool<WorkloadName>(({ kind, name }) => `${kind}/${name}`);
  readonly refs = new Pool<WorkloadRef>(({ key }) => key);
}
