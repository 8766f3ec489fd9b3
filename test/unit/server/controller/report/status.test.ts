import { expect, test } from 'vitest';
import { derivedId } from '../../../../../policies/pods/identity.ts';
import { atOnce } from '../../../../../policies/stepwise.ts';
import { statusIn } from '../../../../../tools/commands/cluster/status-source.ts';
import { cutTo, packStatus } from '../../../../../server/controller/report/packing.ts';
import { given, parent, queue } from '../../../../support/engine.ts';

const licences = Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`example.com/l${index}`, 1]));
const { status } = given(
  queue('wide', licences, { parent: 'root' }),
  parent('root'),
  queue('small', { cpu: 1 }),
).submit('wide/p', { 'example.com/l499': 1 });

const fit = (status, bytes) => JSON.stringify(atOnce(cutTo(status, bytes)));
const stored = ({ json, compressed }) => ({
  data: { 'status.json': json },
  binaryData: { 'status.json.br': compressed },
});
const bytesOf = ({ compressed }) => Buffer.from(compressed, 'base64').length;

test('a status that fits is written whole, and not compressed', async () => {
  expect(await packStatus(status, 1_000_000)).toEqual({ json: JSON.stringify(status) });
});

test('one that does not is only compressed, and is read from there beside the cut copy of format 2', async () => {
  const packed = await packStatus(status, 20_000);
  expect([packed.json, bytesOf(packed) <= 20_000]).toEqual([undefined, true]);
  expect(statusIn(stored(packed))).toEqual(status);
  expect(statusIn(stored({ ...packed, json: fit(status, 5000) }))).toEqual(status);
});

test('one that does not fit even compressed loses rows, and says how many', async () => {
  const row = (_, i) => ({ resource: `example.com/${derivedId(`${i}`)}`, quota: '1', used: '0', borrowed: '0' });
  const random = { ...status, queues: [{ ...status.queues[2], resources: Array.from({ length: 5000 }, row) }] };
  const packed = await packStatus(random, 50_000);
  expect(bytesOf(packed)).toBeLessThanOrEqual(50_000);
  const [{ resources, omittedResources }] = statusIn(stored(packed)).queues;
  expect([resources.length > 1000, resources.length + omittedResources]).toEqual([true, 5000]);
});

test('a queue with more rows than fit loses idle ones, and costs the others nothing', () => {
  const { queues, omittedQueues } = JSON.parse(fit(status, 5000));
  const [wide, , small] = queues;
  expect(omittedQueues).toBeUndefined();
  expect(wide.resources.at(-1)).toMatchObject({ resource: 'example.com/l499', used: '1' });
  expect(wide.resources.length + wide.omittedResources).toBe(500);
  expect(small).toEqual(status.queues[2]);
});

test('in any room the text fits, every queue is counted, and none is kept without its parent', () => {
  for (let bytes = 100; bytes < 2000; bytes += 7) {
    const text = fit(status, bytes);
    const { queues, omittedQueues = 0 } = JSON.parse(text);
    expect(text.length).toBeLessThanOrEqual(bytes);
    expect(queues.length + omittedQueues).toBe(3);
    expect(queues.map(({ name }) => name)).toEqual(expect.arrayContaining(queues.flatMap((each) => each.parent ?? [])));
  }
});
