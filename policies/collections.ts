/** Counts a key up or down, and forgets it at 0. */
export function tally<Key>(counts: Map<Key, number>, key: Key, by: number): void {
  const total = (counts.get(key) ?? 0) + by;
  if (total > 0) counts.set(key, total);
  else counts.delete(key);
}

/** Puts an item in a set, or takes it out. */
export function include<Item>(set: Set<Item>, item: Item, included: boolean): void {
  if (included) set.add(item);
  else set.delete(item);
}

/** `include` for the set under a key. No empty set is kept. */
export function includeUnder<Key, Item>(sets: Map<Key, Set<Item>>, key: Key, item: Item, included: boolean): void {
  if (included) ensure(sets, key, () => new Set()).add(item);
  else if (sets.get(key)?.delete(item) && sets.get(key)?.size === 0) sets.delete(key);
}

/** Sets a key, or with no value deletes it. */
export function store<Key, Value>(map: Map<Key, Value>, key: Key, value: Value | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) ensure(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** Empties a set, and returns what it held. */
export function drain<Item>(set: Set<Item>): Item[] {
  const items = [...set];
  // `clear` allocates, even for an empty set.
  if (items.length > 0) set.clear();
  return items;
}

/** The value of a key, which is made and stored if there is none. */
export function ensure<Key, Value>(map: Map<Key, Value>, key: Key, make: () => Value): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

export const largest = <Item>(items: readonly Item[], read: (item: Item) => number): number =>
  items.reduce((most, item) => Math.max(most, read(item)), -Infinity);

/** The item that sorts first. */
export function firstBy<Item>(items: Iterable<Item>, compare: (a: Item, b: Item) => number): Item | undefined {
  let first: Item | undefined;
  for (const item of items) if (first === undefined || compare(item, first) < 0) first = item;
  return first;
}

/** `ensure` for a map that only saves work or memory. It forgets everything once it has `most` entries. */
export function cached<Key, Value>(map: Map<Key, Value>, most: number, key: Key, make: () => Value): Value {
  if (map.size >= most && !map.has(key)) map.clear();
  return ensure(map, key, make);
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
