import { expect, test } from 'vitest';
import { derivedId } from '../../../../../policies/pods/identity.ts';
import { atOnce } from '../../../../../policies/stepwise.ts';
import { statusIn } from '../../../../../tools/commands/cluster/status-source.ts';
import { cutTo, pack } from '../../../../../server/controller/report/packing.ts';
import { given, parent, queue } from '../../../../support/engine.ts';

const licences = Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`example.com/l${index}`, 1]));
const { status } = given(
  queue('wide', licences, { parent: 'root' }),
  parent('root'),
  queue('small', { cpu: 1 }),
).submit('wide/p', { 'example.com/l499': 1 });

const fit = (status, bytes) => JSON.stringify(atOnce(cutTo(status, bytes)));
const stored = ({ json, whole }) => ({ data: { 'status.json': json }, binaryData: { 'status.json.br': whole } });
const bytesOf = ({ json, whole }) => json.length + Buffer.from(whole, 'base64').length;

test('a status that fits is written whole, and not compressed', async () => {
  expect(await pack(status, 1_000_000)).toEqual({ json: JSON.stringify(status) });
});

test('one that does not is cut, and compressed whole beside that', async () => {
  const packed = await pack(status, 70_000);
  expect(bytesOf(packed)).toBeLessThanOrEqual(70_000);
  expect(JSON.parse(packed.json).queues[0].omittedResources).toBeGreaterThan(0);
  expect(statusIn(stored(packed))).toEqual(status);
  expect(statusIn(stored({ ...packed, whole: packed.whole.slice(0, 40) }))).toEqual(JSON.parse(packed.json));
});

test('one that does not fit even compressed loses rows there too, and fewer', async () => {
  const row = (_, i) => ({ resource: `example.com/${derivedId(`${i}`)}`, quota: '1', used: '0', borrowed: '0' });
  const random = { ...status, queues: [{ ...status.queues[2], resources: Array.from({ length: 5000 }, row) }] };
  const packed = await pack(random, 100_000);
  expect(bytesOf(packed)).toBeLessThanOrEqual(100_000);
  const [[plain], [unpacked]] = [JSON.parse(packed.json).queues, statusIn(stored(packed)).queues];
  expect(unpacked.resources.length + unpacked.omittedResources).toBe(5000);
  expect(unpacked.omittedResources).toBeLessThan(plain.omittedResources);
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
