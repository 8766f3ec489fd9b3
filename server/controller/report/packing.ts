import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { constants, createBrotliCompress } from 'node:zlib';
import { largest } from '../../../policies/collections.ts';
import { MOST_UNPACKED_BYTES } from '../../../policies/limits.ts';
import type { Answers } from '../../../policies/published/answers.ts';
import { type QueueStatus, type ResourceStatus, type Status, subtreesOf } from '../../../policies/published/status.ts';
import type { Stepwise } from '../../../policies/stepwise.ts';
import { gradually } from '../gradually.ts';

const BROTLI = { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } };
const CHUNK_LENGTH = 2 ** 16;

/** With the comma that follows it in a list. */
const sizeOf = (value: object): number => Buffer.byteLength(JSON.stringify(value)) + 1;

function* sizeOfAll(status: Status): Stepwise<number> {
  let size = sizeOf({ ...status, queues: [] });
  for (const queue of status.queues) {
    size += sizeOf(queue);
    yield;
  }
  return size;
}

/** Level by level, since a reader finds a queue through its parent. */
function* fromTheTop(queues: readonly QueueStatus[]): Generator<QueueStatus> {
  const byName = new Map(queues.map((queue) => [queue.name, queue]));
  for (let level = subtreesOf(queues); level.length > 0; level = level.flatMap(({ children }) => children))
    yield* level.flatMap(({ name }) => byName.get(name) ?? []);
}

/** The rows in use and then the others, one from each queue in turn. */
function* rowsInTurn(queues: Iterable<QueueStatus>): Generator<ResourceStatus> {
  for (const inUse of [true, false]) {
    let lists = Array.from(queues, ({ resources }) => resources.filter(({ used }) => (used !== '0') === inUse));
    for (let turn = 0; lists.length > 0; turn++) {
      lists = lists.filter(({ length }) => length > turn);
      yield* lists.flatMap((rows) => rows[turn] ?? []);
    }
  }
}

function withRows(queue: QueueStatus, resources: ResourceStatus[]): QueueStatus {
  const omittedResources = queue.resources.length - resources.length;
  return omittedResources > 0 ? { ...queue, resources, omittedResources } : queue;
}

/** The status, cut so that its JSON has at most so many bytes. Rows are left out first, and then the deepest queues. */
export function* cutTo(status: Status, bytes: number): Stepwise<Status> {
  let room = bytes - sizeOf({ ...status, queues: [], omittedQueues: status.queues.length });
  function* take<Item>(items: Iterable<Item>, size: (item: Item) => number): Stepwise<Set<Item>> {
    const taken = new Set<Item>();
    for (const item of items) {
      const needed = size(item);
      if (needed > room) break;
      room -= needed;
      taken.add(item);
      yield;
    }
    return taken;
  }
  const kept = yield* take(fromTheTop(status.queues), (queue) => sizeOf(withRows(queue, [])));
  const rows = yield* take(rowsInTurn(kept), sizeOf);
  const queues: QueueStatus[] = [];
  for (const queue of status.queues.filter((each) => kept.has(each))) {
    const resources = queue.resources.filter((row) => rows.has(row));
    queues.push(withRows(queue, resources));
    yield;
  }
  return { ...status, queues, omittedQueues: status.queues.length - kept.size || undefined };
}

/** JSON that is never held whole: `head`, and then each list's items between its two brackets. */
function* chunksOf(
  head: object,
  ...lists: [open: string, items: Iterable<string>, close: string][]
): Generator<string> {
  let chunk = JSON.stringify(head).slice(0, -1);
  for (const [open, items, close] of lists) {
    let separator = '';
    chunk += `,${open}`;
    for (const item of items) {
      chunk = chunk + separator + item;
      separator = ',';
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = '';
    }
    chunk += close;
  }
  yield `${chunk}}`;
}

function* textsOf<Item>(items: Iterable<Item>, textOf: (item: Item) => string = JSON.stringify): Generator<string> {
  for (const item of items) yield textOf(item);
}

const compress = (chunks: Iterable<string>): Promise<Buffer> =>
  buffer(Readable.from(chunks).pipe(createBrotliCompress(BROTLI)));

/** The status in at most `room` bytes of a ConfigMap: as `json` if that fits, and else `compressed`, in base64. */
export async function packStatus(status: Status, room: number): Promise<{ json?: string; compressed?: string }> {
  const size = await gradually(sizeOfAll(status));
  if (size <= room) return { json: JSON.stringify(status) };
  for (let bytes = Math.min(size, MOST_UNPACKED_BYTES); ;) {
    const { queues, ...head } = bytes < size ? await gradually(cutTo(status, bytes)) : status;
    const packed = await compress(chunksOf(head, ['"queues":[', textsOf(queues), ']']));
    if (packed.length <= room || queues.length === 0) return { compressed: packed.toString('base64') };
    bytes *= (0.9 * room) / packed.length;
  }
}

/** The answers compressed into `room` bytes, in base64. If they do not fit, the last entries are left out. */
export async function packAnswers({ explanations, entries, ...head }: Answers, room: number): Promise<string> {
  for (let ids = Object.keys(entries); ; ids = ids.slice(0, ids.length / 2)) {
    const used = explanations.slice(0, 1 + largest(ids, (id) => entries[id]?.why ?? 0));
    const entryOf = (id: string): string => `"${id}":${JSON.stringify(entries[id])}`;
    const packed = await compress(
      chunksOf(head, ['"explanations":[', textsOf(used), ']'], ['"entries":{', textsOf(ids, entryOf), '}']),
    );
    if (packed.length <= room || ids.length === 0) return packed.toString('base64');
  }
}
