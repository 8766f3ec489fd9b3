import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { readNodes } from '../../../../tools/simulate/nodes.ts';
import { replay } from '../../../../tools/simulate/replay.ts';
import { summarise } from '../../../../tools/simulate/summary.ts';
import { traceOf } from '../../../../tools/simulate/trace/trace.ts';
import { notesOnNodes } from '../../../../tools/simulate/nodes-flag.ts';
import { sheetOf } from '../../../../tools/simulate/trace/sheet.ts';
import { policyOf, queue } from '../../../support/engine.ts';

const [pools] = /pools:[^`]*/.exec(readFileSync('docs/simulate.md', 'utf8'));
const nodes = readNodes(pools, 'pools.yaml');
const levels = { topology: ['example.com/block', 'example.com/rack'] };
const placing = policyOf(levels, queue('q', { gpu: '100%' }, { placement: true }));

/** A row is `submit,duration,size,gpus,topology`. */
const trace = (...rows) =>
  traceOf(
    sheetOf(
      ['queue,submit,duration,size,nvidia.com/gpu,topology', ...rows.map((row) => `q,${row}`)].join('\n'),
      undefined,
    ),
    {},
  );
const run = (rows, policy = placing, on = nodes) => replay(policy, trace(...rows).jobs, undefined, on);
const starts = ({ attempts }) => attempts.map(({ releasedAt }) => releasedAt / 1000);
const threeInEachRack = Array(4).fill('0,7200,3,8,rack');

test("the manual's pools make two blocks of two racks", () => {
  const count = (label) => new Set(nodes.map(({ labels }) => labels[label])).size;
  expect([...levels.topology, 'kubernetes.io/hostname'].map(count)).toEqual([2, 4, 16]);
});

test.each([
  ['', 1],
  ['rack', 7200],
  ['Required: example.com/rack', 7200],
  ['prefer rack', 1],
  ['require=block; prefer=rack', 1],
  ['slices rack=1', 1],
])('with one node free in each rack, two pods with the topology "%s" start at %d s', (topology, start) => {
  expect(starts(run([...threeInEachRack, `1,10,2,8,${topology}`])).at(-1)).toBe(start);
});

test('a job that no rack could hold never runs, and utilisation is of the worked-out quota', () => {
  const { neverRan, total } = summarise(run(['0,10,5,8,rack', '0,10,4,8,', '0,10,2,8,node']));
  expect(neverRan).toMatchObject([
    { row: 2, reason: 'NoSuchNodes', figures: expect.stringContaining('4 of 5') },
    { row: 4, reason: 'NoSuchNodes' },
  ]);
  expect(total.utilisation).toEqual({ 'nvidia.com/gpu': 0.25 });
});

test.each([
  ['row', /row 2: topology "row" names "row", which is no level.*example.com\/rack/],
  ['prefer', /has no level after prefer/],
  ['block rack', /two levels of one kind/],
  ['slices block=4 rack=3', /row 2: .*3 does not divide 4/],
])('the topology "%s" is refused', (topology, message) => {
  expect(() => run([`0,1,1,1,${topology}`])).toThrow(message);
});

test('without nodes a percentage is refused, and placement and any topology are passed over with a note', () => {
  const jobs = trace('0,1,1,9,anything');
  const [placed, plain] = [true, false].map((placement) => policyOf(queue('q', { gpu: 200 }, { placement })));
  expect(() => notesOnNodes('p', placing, undefined, jobs)).toThrow(/percentage.*--nodes/);
  expect(notesOnNodes('p', placed, undefined, jobs)).toEqual([expect.stringContaining('on quota alone')]);
  expect(starts(replay(placed, jobs.jobs))).toEqual([0]);
  expect(notesOnNodes('p', plain, nodes, jobs).join(' ')).toMatch(
    /topology is not read.*no job waits for a node.*offer 128/,
  );
});

const listed = (name, spec = {}) => ({
  ...{ kind: 'Node', metadata: { name }, spec },
  status: { allocatable: { 'nvidia.com/gpu': '8', pods: '110' }, conditions: [{ type: 'Ready', status: 'True' }] },
});
const taint = (key) => ({ taints: [{ key, effect: 'NoSchedule' }] });
const list = {
  kind: 'List',
  items: [listed('a', taint('nvidia.com/gpu')), listed('b', { unschedulable: true }), listed('c', taint('other'))],
};

test.each([JSON.stringify, stringify])("kubectl's list is read with its cordons and taints (%#)", (write) => {
  const read = readNodes(write(list), 'nodes');
  expect(starts(run(['0,10,1,8,', '0,10,1,8,'], placing, read))).toEqual([0, 10]);
});

test.each([
  ['# nothing', /n: the file is empty/],
  ['NAME   STATUS\nnode-1   Ready', /no list of nodes.*kubectl get nodes -o json/],
  [JSON.stringify(list).slice(0, 60), /not valid JSON/],
  ['{"kind":"List","items":[{"kind":"Pod"}]}', /holds a "Pod", not nodes/],
  ['{"kind":"List","items":[]}', /no node here/],
  [pools.replace('count', 'cuont'), /n:3:5: unknown key "cuont".*Did you mean "count"/],
  [pools.replace('16', 'many'), /n:3:12: pools.0.count must be a whole number/],
  [pools.replace(' 16', ''), /pools.0.count must be >= 1/],
  [pools.replace('16', '1000000000'), /more than 100000 nodes/],
  [pools.replace('1Ti', '1 TB'), /n:4:\d+: pools.0.allocatable.memory: /],
  [pools.replace('nvidia.com/gpu', 'gpu'), /n:4:20: .*nvidia.com\/gpu/],
  [pools.replace('rack: 4', 'rack: 0'), /must be >= 1/],
  [pools + pools.replace('pools:\n', ''), /two pools are named "h100"/],
])('a bad file is refused with its cause (%#)', (text, message) => {
  expect(() => readNodes(text, 'n')).toThrow(message);
});
