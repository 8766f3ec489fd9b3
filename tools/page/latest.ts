/** A value that is made anew after a change. It is kept for as long as it took to make, so the watches get their turn. */
export class Latest<Value> {
  #made: { value: Value; keptUntil: number } | undefined;
  #changed = false;

  constructor(private readonly make: () => Value) {}

  touch(): void {
    this.#changed = true;
  }

  get(): Value {
    const began = performance.now();
    if (this.#made && (!this.#changed || began < this.#made.keptUntil)) return this.#made.value;
    this.#changed = false;
    const value = this.make();
    this.#made = { value, keptUntil: 2 * performance.now() - began };
    return value;
  }
}
