import { expect, test } from 'vitest';
import { given, nodeOf, queue } from '../../../support/engine.ts';
import { BLOCK, gpus, HOST, placing, RACK, rack, topology } from '../../../support/racks.ts';

const inRack = { requireTopology: RACK };
const racksOf = (cluster, prefix) => cluster.nodesOf(prefix).map((node) => node.split('-')[0]);

test('with three nodes free in each of two racks, a group of four waits for a rack or takes two and two', () => {
  const cluster = placing([rack('a', 4), rack('b', 4)])
    .outsider('x', 'a-0', gpus(1))
    .outsider('y', 'b-0', gpus(1));
  cluster.submitGroup('q/strict', 4, gpus(8), inRack).submitGroup('q/loose', 4, gpus(8), { preferTopology: RACK });
  expect(cluster.why('q/strict-0').figures).toMatch(/the best rack has room for 3 of 4/);
  expect(racksOf(cluster, 'q/')).toEqual(['a', 'a', 'b', 'b']);
});

test('a group takes the smallest rack that will do', () => {
  const cluster = placing([rack('a', 4), rack('b', 2), rack('c', 3)]).submitGroup('q/g', 3, gpus(8), inRack);
  expect(racksOf(cluster, 'q/')).toEqual(['c', 'c', 'c']);
});

test('a preferred rack combines with a required block', () => {
  const cluster = placing([rack('a', 3, { block: 'x' }), ...['b', 'c'].map((name) => rack(name, 2, { block: 'y' }))]);
  cluster.submitGroup('q/g', 4, gpus(8), { requireTopology: BLOCK, preferTopology: RACK });
  expect(racksOf(cluster, 'q/')).toEqual(['b', 'b', 'c', 'c']);
});

test('a group can require one host', () => {
  const cluster = placing(rack('r', 2)).outsider('x', 'r-0', gpus(5));
  expect(cluster.submitGroup('q/g', 4, gpus(1), { requireTopology: HOST }).nodesOf('q/')).toEqual(Array(4).fill('r-1'));
});

test('members get neighbouring nodes in the order of their indexes, whatever order they came in', () => {
  const cluster = placing([rack('a', 11), rack('b', 2)]);
  const indexes = [7, 12, 0, 10, 3, 1, 9, 2, 11, 5, 4, 8, 6];
  for (const i of indexes) {
    const labels = { 'batch.kubernetes.io/job-completion-index': String(i) };
    cluster.submit(`q/p${i}`, gpus(8), { group: 'g', groupSize: 13, preferTopology: RACK, labels });
  }
  expect(cluster.nodesOf('q/')).toEqual(indexes.map((i) => (i < 11 ? `a-${i}` : `b-${i - 11}`)));
});

test('the replacement of a member whose node was deleted goes to the same rack, and waits for room there', () => {
  const cluster = placing([rack('a', 3), rack('b', 4)]).outsider('x', 'a-2', gpus(1));
  cluster.submitGroup('q/g', 2, gpus(8), inRack).removeNode('a-1').delete('q/g-1');
  cluster.submit('q/g-2', gpus(8), { group: 'g', groupSize: 2, ...inRack });
  expect(cluster.why('q/g-2').figures).toMatch(/^its gang has been broken .*; its group's rack has room for 0 of 1/);
  expect(cluster.outsider('x').nodesOf('q/')).toEqual(['a-0', 'a-2']);
});

test("a node that lacks a level's label serves only groups that ask for no topology", () => {
  const cluster = placing([nodeOf('bare', gpus(8), { [BLOCK]: 'b' })]);
  cluster.submit('q/near', gpus(1), { preferTopology: RACK }).submit('q/any', gpus(1));
  expect(cluster.running()).toEqual(['q/any']);
  expect(cluster.why('q/near').figures).toContain(`1 without the label ${RACK}`);
});

test('racks of one name in two blocks are different racks', () => {
  const cluster = placing(['x', 'y'].map((block) => rack(block, 2, { block, label: 'r1' })));
  expect(cluster.submitGroup('q/g', 3, gpus(8), inRack).why('q/g-0').reason).toBe('NoSuchNodes');
});

test("a flavor's topology overrides the policy's", () => {
  const flavors = { h100: { nodeLabels: { pool: 'h100' }, topology: ['island'] } };
  const listed = [{ name: 'h100', quota: { 'nvidia.com/gpu': 64 } }];
  const cluster = given(topology, { flavors }, queue('q', {}, { placement: true, flavors: listed }));
  cluster.addNodes(...['1', '2', '2'].map((island, i) => nodeOf(`n${i}`, gpus(8), { pool: 'h100', island })));
  expect(cluster.submitGroup('q/g', 2, gpus(8), { requireTopology: 'island' }).nodesOf('q/')).toEqual(['n1', 'n2']);
});

test('a pod that cannot be pinned to a node is pinned to its required domain alone', () => {
  const topologySpreadConstraints = [
    { maxSkew: 1, minDomains: 2, topologyKey: HOST, whenUnsatisfiable: 'DoNotSchedule' },
  ];
  const cluster = placing(rack('a', 2)).submit('q/p', gpus(8), { ...inRack, spec: { topologySpreadConstraints } });
  const { nodeAffinity } = cluster.pods.get('q/p').spec.affinity;
  expect(nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
    {
      matchExpressions: Object.entries({ [BLOCK]: 'b', [RACK]: 'a' }).map(([key, value]) => ({
        key,
        operator: 'In',
        values: [value],
      })),
    },
  ]);
});

test('where members require different levels, the narrowest holds', () => {
  const cluster = placing([rack('a', 2), rack('b', 2)]);
  const submit = (id, requireTopology) => cluster.submit(id, gpus(8), { group: 'g', groupSize: 3, requireTopology });
  for (const [i, level] of [BLOCK, RACK, RACK].entries()) submit(`q/p${i}`, level);
  expect(cluster.why('q/p0').figures).toContain('the best rack has room for 2 of 3');
});

test('a lone pod takes the small block, so that a pair still fits', () => {
  const cluster = placing([rack('a', 1, { block: 'x' }), rack('b', 1, { block: 'x' }), rack('c', 1, { block: 'y' })]);
  expect(cluster.submit('q/lone', gpus(8)).nodesOf('q/')).toEqual(['c-0']);
});

test('a gang takes the tightest block, and then the tightest rack', () => {
  const cluster = placing([rack('a', 2, { block: 'x' }), rack('b', 4, { block: 'x' }), rack('c', 3, { block: 'y' })]);
  expect(racksOf(cluster.submitGroup('q/g', 2, gpus(8), inRack), 'q/')).toEqual(['c', 'c']);
});

test('a gang takes the fewest hosts', () => {
  const cluster = placing(rack('r', 3)).outsider('x', 'r-1', gpus(4)).outsider('y', 'r-2', gpus(4));
  expect(cluster.submitGroup('q/g', 2, gpus(4), inRack).nodesOf('q/')).toEqual(['r-0', 'r-0']);
});

test("a launcher with no GPU shares its gang's tolerations, where it must share their rack", () => {
  const [taint, flavors] = [{ key: 'gpu', effect: 'NoSchedule' }, [{ name: 'big', quota: { 'nvidia.com/gpu': 8 } }]];
  const cluster = given(
    topology,
    { flavors: { big: { tolerations: [taint] } } },
    queue('q', {}, { placement: true, flavors }),
  );
  cluster.addNodes(...rack('r', 1).map((node) => ({ ...node, spec: { taints: [taint] } })));
  const member = { group: 'g', groupSize: 2, ...inRack };
  cluster.submit('q/launcher', { cpu: 1 }, member).submit('q/worker', gpus(8), member);
  expect([cluster.nodesOf('q/'), cluster.pods.get('q/launcher').spec.tolerations]).toEqual([['r-0', 'r-0'], [taint]]);
});

test('a gang with scratch volumes whose release is cut short ends in one rack', () => {
  const cluster = placing([rack('a', 4), rack('b', 2)]);
  const spec = { volumes: [{ name: 'scratch', ephemeral: {} }] };
  cluster.binds = false;
  cluster.intercept = (id) => (id > 'q/g-1' ? { kind: 'unknown' } : undefined);
  cluster.submitGroup('q/g', 4, gpus(8), { ...inRack, spec }).intercept = () => undefined;
  expect([cluster.restart().nodesOf('q/').sort(), cluster.pinned()]).toEqual([['a-0', 'a-1', 'a-2', 'a-3'], []]);
});
