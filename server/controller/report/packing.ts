import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { constants, createBrotliCompress } from 'node:zlib';
import { MOST_STATUS_BYTES, subtreesOf } from '../../../policies/explain/status-reading.ts';
import type { QueueStatus, ResourceStatus, Status } from '../../../policies/explain/status.ts';
import type { Stepwise } from '../../../policies/stepwise.ts';
import { inSlices } from '../slices.ts';

/** What the compressed status leaves for `status.json`, which is all that an older command reads. */
const LEAST_PLAIN_BYTES = 50_000;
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

/** The JSON of a status, which is never held whole. */
function* chunksOf({ queues, ...rest }: Status): Generator<string> {
  let chunk = `${JSON.stringify(rest).slice(0, -1)},"queues":[`;
  for (const [index, queue] of queues.entries()) {
    chunk += (index > 0 ? ',' : '') + JSON.stringify(queue);
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  yield `${chunk}]}`;
}

/** As much of a status of `size` bytes as compresses into `room`. */
async function compressed(status: Status, size: number, room: number): Promise<Buffer | undefined> {
  for (let bytes = Math.min(size, MOST_STATUS_BYTES); bytes > room;) {
    const part = bytes < size ? await inSlices(cutTo(status, bytes)) : status;
    const packed = await buffer(Readable.from(chunksOf(part)).pipe(createBrotliCompress(BROTLI)));
    if (packed.length <= room) return packed;
    bytes *= (0.9 * room) / packed.length;
  }
  return undefined;
}

interface Packed {
  readonly json: string;
  /** Only if `json` had to be cut: the status compressed, in base64. */
  readonly whole?: string | undefined;
}

/** The status in at most `room` bytes of a ConfigMap. */
export async function pack(status: Status, room: number): Promise<Packed> {
  const size = await inSlices(sizeOfAll(status));
  if (size <= room) return { json: JSON.stringify(status) };
  const least = sizeOf({ ...status, queues: [] }) + LEAST_PLAIN_BYTES;
  const whole = room > least ? await compressed(status, size, room - least) : undefined;
  const cut = await inSlices(cutTo(status, room - (whole?.length ?? 0)));
  return { json: JSON.stringify(cut), whole: whole?.toString('base64') };
}
