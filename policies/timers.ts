import TinyQueue from 'tinyqueue';

interface Timer<Key> {
  readonly at: number;
  key: Key | undefined;
}

const byTime = <Key>(a: Timer<Key>, b: Timer<Key>): number => a.at - b.at;
/** How many cancelled timers may stay in the heap, beyond one for each live one. */
const SLACK = 256;

/** At most one wake-up time for each key. */
export class Timers<Key> {
  #heap = new TinyQueue<Timer<Key>>([], byTime);
  readonly #byKey = new Map<Key, Timer<Key>>();

  get(key: Key): number {
    return this.#byKey.get(key)?.at ?? Infinity;
  }

  /** `Infinity` cancels. */
  set(key: Key, at: number): void {
    const old = this.#byKey.get(key);
    if ((old?.at ?? Infinity) === at) return;
    if (old) old.key = undefined;
    if (at === Infinity) {
      this.#byKey.delete(key);
    } else {
      const timer = { at, key };
      this.#byKey.set(key, timer);
      this.#heap.push(timer);
    }
    if (this.#heap.length > 2 * this.#byKey.size + SLACK) this.#heap = new TinyQueue([...this.#byKey.values()], byTime);
  }

  next(): number {
    while (this.#heap.length > 0 && this.#heap.peek()?.key === undefined) this.#heap.pop();
    return this.#heap.peek()?.at ?? Infinity;
  }

  /** Takes each key whose time has come, including any that is set meanwhile. */
  *due(now: number): Generator<Key> {
    for (let key = this.takeDue(now); key !== undefined; key = this.takeDue(now)) yield key;
  }

  takeDue(now: number): Key | undefined {
    const key = this.next() <= now ? this.#heap.pop()?.key : undefined;
    if (key !== undefined) this.#byKey.delete(key);
    return key;
  }
}
