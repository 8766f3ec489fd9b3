import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nodeOf } from '../../../support/engine.ts';
import { BLOCK, gpus, HOST, placing, RACK, rack } from '../../../support/racks.ts';

const LEVELS = [BLOCK, RACK, HOST];

function submitMember(cluster, name, index, size, requests, terms) {
  const labels = index === undefined ? {} : { 'batch.kubernetes.io/job-completion-index': String(index) };
  return cluster.submit(`q/${name}`, requests, { group: 'g', groupSize: size, labels, ...terms });
}

function submitGang(cluster, size, requests, terms, isIndexed = true) {
  for (let i = 0; i < size; i++) submitMember(cluster, `p${i}`, isIndexed ? i : undefined, size, requests, terms);
  return cluster;
}

const upTo = (max, min = 0) => fc.integer({ min, max });
const drawn = fc.record({
  nodes: fc.array(fc.record({ block: upTo(1), rack: upTo(1), gpu: upTo(4, 1) }), {
    minLength: 2,
    maxLength: 6,
    size: 'max',
  }),
  ask: fc.constantFrom(
    ...[4, 6, 8].flatMap((count) => [
      { count, sizes: { [HOST]: 2 } },
      { count, sizes: { [RACK]: 2 } },
    ]),
    { count: 6, sizes: { [RACK]: 3 } },
    { count: 8, sizes: { [RACK]: 4, [HOST]: 2 } },
    { count: 8, sizes: { [BLOCK]: 4, [RACK]: 2 } },
  ),
  terms: fc.constantFrom({}, { requireTopology: BLOCK }, { preferTopology: RACK }, { preferTopology: HOST }),
});

/** Whether the pods so far, in the order of their indexes, break no rule. */
function isValid({ nodes, ask: { count, sizes }, terms }, seats) {
  const domain = (i, level) => [nodes[i].block, nodes[i].rack, i].slice(0, LEVELS.indexOf(level) + 1).join();
  const runs = [...Object.entries(sizes), ...(terms.requireTopology ? [[terms.requireTopology, count]] : [])];
  const isWithRun = (seat, p) =>
    runs.every(([level, size]) => domain(seat, level) === domain(seats[p - (p % size)], level));
  return seats.every(
    (seat, p) => seats.filter((other) => other === seat).length <= nodes[seat].gpu && isWithRun(seat, p),
  );
}

const isPossible = (setting, seats = []) =>
  isValid(setting, seats) &&
  (seats.length === setting.ask.count || setting.nodes.some((_, i) => isPossible(setting, [...seats, i])));

test('slices are placed whenever brute force can place them, and rightly', () => {
  const outcomes = fc.sample(drawn, { seed: 25, numRuns: 500 }).map((setting) => {
    const { nodes, ask, terms } = setting;
    const cluster = placing(
      nodes.map(({ block, rack, gpu }, i) => nodeOf(String(i), { gpu }, { [BLOCK]: `b${block}`, [RACK]: `r${rack}` })),
    );
    const slices = Object.entries(ask.sizes)
      .map((slice) => slice.join('='))
      .join();
    const seats = submitGang(cluster, ask.count, gpus(1), { slices, ...terms })
      .nodesOf('q/')
      .map(Number);
    expect([seats.length, isValid(setting, seats)], JSON.stringify(setting)).toEqual([
      isPossible(setting) ? ask.count : 0,
      true,
    ]);
    return seats.length > 0;
  });
  expect(new Set(outcomes)).toEqual(new Set([true, false]));
});

test('why counts whole slices', () => {
  const cluster = submitGang(placing([rack('a', 3), rack('b', 1)]), 4, gpus(8), { slices: `${RACK}=2` });
  expect(cluster.why('q/p0').figures).toContain('room for 2 of 4 in slices of 2 to a rack');
});

test.each([true, false])('a replacement returns to its slice, with indexes: %s', (isIndexed) => {
  const terms = { slices: `${RACK}=2` };
  const cluster = submitGang(placing([rack('a', 2), rack('b', 2)]), 4, gpus(8), terms, isIndexed);
  cluster
    .removeNode('b-1')
    .delete('q/p3')
    .addNodes(...rack('a', 3));
  submitMember(cluster, 'again', isIndexed ? 3 : undefined, 4, gpus(8), terms);
  expect(cluster.nodesOf('q/again')).toEqual([]);
  expect(cluster.addNodes(rack('b', 3)[2]).nodesOf('q/again')).toEqual(['b-2']);
});

test('a slice that has lost its host comes back whole, on a host in its rack', () => {
  const terms = { slices: `${RACK}=4,${HOST}=2` };
  const cluster = submitGang(placing(rack('a', 2)), 4, gpus(4), terms);
  cluster.addNodes(...rack('a', 4), ...rack('b', 1)).outsider('x', 'a-2', gpus(4));
  cluster.removeNode('a-1').delete('q/p2', 'q/p3');
  for (const index of [3, 2]) submitMember(cluster, `again-${index}`, index, 4, gpus(4), terms);
  expect(cluster.nodesOf('q/again')).toEqual(['a-3', 'a-3']);
});

test("one template's slices bind that role alone", () => {
  const cluster = placing([
    rack('a', 2),
    rack('b', 2),
    nodeOf('head', { memory: '1Gi' }, { [BLOCK]: 'b', [RACK]: 'c' }),
  ]);
  cluster.submit('q/launcher', { memory: '1Gi' }, { group: 'g', groupSize: 5 });
  for (let i = 0; i < 4; i++) submitMember(cluster, `p${i}`, i, 5, gpus(8), { slices: `${RACK}=2` });
  expect(cluster.nodesOf('q/')).toEqual(['head', 'a-0', 'a-1', 'b-0', 'b-1']);
});

test('a preemptor clears whole slices', () => {
  const cluster = placing([rack('a', 2), rack('b', 2), rack('c', 1)], { preemption: { lowerPriority: true } });
  cluster.submit('q/low', gpus(1), { spec: { nodeSelector: { [RACK]: 'b' } } });
  submitGang(cluster, 4, gpus(8), { slices: `${RACK}=2`, priority: 1 });
  expect(cluster.delete(...cluster.terminating()).nodesOf('q/')).toEqual(['a-0', 'a-1', 'b-0', 'b-1']);
});

const JOB_INDEX = 'batch.kubernetes.io/job-completion-index';

test.each([
  ['Job', (i) => ({ [JOB_INDEX]: i }), [2, 0]],
  ['JobSet', (i) => ({ 'jobset.sigs.k8s.io/job-global-index': 1 + (i >> 1), [JOB_INDEX]: i % 2 }), [2, 0]],
  [
    'LeaderWorkerSet',
    (i) => ({ 'leaderworkerset.sigs.k8s.io/worker-index': i, 'apps.kubernetes.io/pod-index': i || 3 }),
    [2, 0],
  ],
  [
    'PyTorchJob',
    (i) => ({
      'training.kubeflow.org/replica-type': i ? 'worker' : 'master',
      'training.kubeflow.org/replica-index': Math.max(0, i - 1),
    }),
    [2, 1],
  ],
])("a %s's members return to their slices under a new leader, in any order", (_, labelsOf, lost) => {
  const cluster = placing([rack('a', 2), rack('b', 2)]);
  const submit = (i) => {
    const labels = Object.fromEntries(Object.entries(labelsOf(i)).map(([key, value]) => [key, String(value)]));
    cluster.submit(`q/p${i}`, gpus(8), { group: 'g', groupSize: 4, slices: `${RACK}=2`, labels });
  };
  for (const i of [0, 1, 2, 3]) submit(i);
  cluster.delete(...lost.map((i) => `q/p${i}`)).restart();
  for (const i of lost) submit(i);
  expect([0, 1, 2, 3].flatMap((i) => cluster.nodesOf(`q/p${i}`))).toEqual(['a-0', 'a-1', 'b-0', 'b-1']);
});
