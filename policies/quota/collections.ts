/** Counts a key up or down, and forgets it at 0. */
export function tally<Key>(counts: Map<Key, number>, key: Key, by: number): void {
  const total = (counts.get(key) ?? 0) + by;
  if (total > 0) counts.set(key, total);
  else counts.delete(key);
}

/** Puts an item in a set, or takes it out. */
export function include<Item>(set: Set<Item>, item: Item, included: boolean): void {
  if (included) set.add(item);
  else if (set.size > 0) set.delete(item);
}

const NONE: readonly never[] = [];

/** Empties a set or map, and returns what it held. Most are empty already, and `clear` allocates even then. */
export function drain<Item>(items: Iterable<Item> & { readonly size: number; clear(): void }): readonly Item[] {
  if (items.size === 0) return NONE;
  const all = [...items];
  items.clear();
  return all;
}

/** Things to look at again, each once and oldest first. A Set that empties on every event reallocates as often. */
export class Worklist<Item extends { listed: boolean }> {
  readonly #items: (Item | undefined)[] = [];
  #first = 0;
  #end = 0;

  get size(): number {
    return this.#end - this.#first;
  }

  add(item: Item): void {
    if (!item.listed) this.#items[this.#end++] = item;
    item.listed = true;
  }

  take(): Item | undefined {
    const item = this.size > 0 ? this.#items[this.#first] : undefined;
    if (!item) return undefined;
    item.listed = false;
    this.#items[this.#first++] = undefined;
    if (this.size === 0) this.#first = this.#end = 0;
    return item;
  }
}
