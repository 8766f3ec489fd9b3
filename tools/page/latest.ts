import { setTimeout as sleep } from 'node:timers/promises';

/** Reasons also change with time alone, as when a backoff ends. */
const LASTS_MS = 5000;
/** How long a caller waits for a new value, before it takes the one before, if that is recent. */
const PATIENCE_MS = 50;
const MOST_REST_MS = 1000;

/** A value that is made anew after a change, one at a time. One that is slow to make is made less often. */
export class Latest<Value> {
  #made: { value: Value; at: number; rest: number } | undefined;
  #making: Promise<Value> | undefined;
  #changed = false;

  constructor(private readonly make: () => Promise<Value>) {}

  touch(): void {
    this.#changed = true;
  }

  async get(): Promise<Value> {
    const made = this.#made;
    if (!made || performance.now() - made.at > 2 * LASTS_MS) return (this.#making ??= this.#renew());
    if (this.#making || performance.now() - made.at < (this.#changed ? made.rest : LASTS_MS)) return made.value;
    this.#making = this.#renew();
    return Promise.race([this.#making, sleep(PATIENCE_MS, made.value, { ref: false })]);
  }

  async #renew(): Promise<Value> {
    const began = performance.now();
    this.#changed = false;
    try {
      const value = await this.make();
      const at = performance.now();
      this.#made = { value, at, rest: Math.min(MOST_REST_MS, at - began) };
      return value;
    } finally {
      this.#making = undefined;
    }
  }
}
