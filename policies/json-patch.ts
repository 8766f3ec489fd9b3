import fastJsonPatch, { type Operation } from 'fast-json-patch';

/** The JSON pointer to a key of the object at `parent`. */
export const pointer = (parent: string, key: string): string => `${parent}/${fastJsonPatch.escapePathComponent(key)}`;

/** Sets and removes keys of the map at `path`, which may be absent, and touches no other key. */
export function editMap(
  path: string,
  map: Readonly<Record<string, string>> | undefined,
  edits: ReadonlyMap<string, string | undefined>,
): Operation[] {
  const patch: Operation[] = [];
  for (const [key, value] of edits) {
    if (map?.[key] === value) continue;
    const at = pointer(path, key);
    patch.push(value === undefined ? { op: 'remove', path: at } : { op: 'add', path: at, value });
  }
  return !map && patch.length > 0 ? [{ op: 'add', path, value: {} }, ...patch] : patch;
}
