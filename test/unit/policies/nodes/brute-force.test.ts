import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nodeOf } from '../../../support/engine.ts';
import { BLOCK, HOST, placing, RACK } from '../../../support/racks.ts';

const LEVELS = [BLOCK, RACK, HOST];
const upTo = (max, min = 0) => fc.integer({ min, max });
const someNodes = fc.array(
  fc.record({ block: upTo(1), rack: upTo(1), pool: upTo(1), gpu: upTo(8, 2), cpu: upTo(8, 2), taken: upTo(2) }),
  { minLength: 2, maxLength: 7, size: 'max' },
);
const somePods = (most) =>
  fc.record({ count: upTo(most, 1), gpu: upTo(4), cpu: upTo(3, 1), pool: fc.constantFrom(undefined, undefined, 1) });
const someTerms = fc.constantFrom(
  {},
  ...LEVELS.flatMap((level) => [{ requireTopology: level }, { preferTopology: level }]),
  { requireTopology: BLOCK, preferTopology: RACK },
  { requireTopology: RACK, preferTopology: HOST },
);

const domainsOf = (nodes, assigned, level) =>
  level
    ? new Set(assigned.map((i) => [nodes[i].block, nodes[i].rack, i].slice(0, LEVELS.indexOf(level) + 1).join())).size
    : 1;

function isValid(nodes, pods, assigned, { requireTopology }) {
  const sum = (i, resource) => assigned.reduce((total, seat, p) => total + (seat === i ? pods[p][resource] : 0), 0);
  const fits = (i) => sum(i, 'gpu') + nodes[i].taken <= nodes[i].gpu && sum(i, 'cpu') <= nodes[i].cpu;
  const suits = (i, p) => pods[p].pool === undefined || pods[p].pool === nodes[i].pool;
  return assigned.every((i, p) => fits(i) && suits(i, p)) && domainsOf(nodes, assigned, requireTopology) === 1;
}

/** The fewest preferred domains of any valid placement, or Infinity. Equal pods take nodes in order, which loses none. */
function best(nodes, pods, terms, assigned = []) {
  if (assigned.length > 0 && !isValid(nodes, pods, assigned, terms)) return Infinity;
  if (assigned.length === pods.length) return domainsOf(nodes, assigned, terms.preferTopology);
  const from = pods[assigned.length] === pods[assigned.length - 1] ? assigned.at(-1) : 0;
  return Math.min(...nodes.map((_, i) => (i < from ? Infinity : best(nodes, pods, terms, [...assigned, i]))));
}

/** In how many preferred domains podgate places the group, and in how few it could be. */
function compare([nodes, sizes, terms]) {
  const labelsOf = ({ block, rack, pool }) => ({ [BLOCK]: `b${block}`, [RACK]: `r${rack}`, pool: String(pool) });
  const cluster = placing(nodes.map((node, i) => nodeOf(String(i), { gpu: node.gpu, cpu: node.cpu }, labelsOf(node))));
  nodes.forEach(({ taken }, i) => cluster.outsider(`outsider-${i}`, String(i), { gpu: taken }));
  const pods = sizes.flatMap((size) => Array(size.count).fill(size));
  for (const [i, { gpu, cpu, pool }] of pods.entries()) {
    const spec = pool === undefined ? {} : { nodeSelector: { pool: String(pool) } };
    cluster.submit(`q/p${i}`, { gpu, cpu }, { group: 'g', groupSize: pods.length, spec, ...terms });
  }
  const assigned = cluster.nodesOf('q/').map(Number);
  if (assigned.length > 0)
    expect([assigned.length, isValid(nodes, pods, assigned, terms)]).toEqual([pods.length, true]);
  const found = assigned.length > 0 ? domainsOf(nodes, assigned, terms.preferTopology) : Infinity;
  return { found, fewest: best(nodes, pods, terms) };
}

const sample = (sizes) => fc.sample(fc.tuple(someNodes, sizes, someTerms), { seed: 13, numRuns: 600 });

test('equal pods are placed whenever they can be, in as few domains as the best', () => {
  const outcomes = new Set();
  for (const drawn of sample(fc.tuple(somePods(6)))) {
    const { found, fewest } = compare(drawn);
    expect(found, JSON.stringify(drawn)).toBe(fewest);
    outcomes.add(found);
  }
  expect([...outcomes]).toEqual(expect.arrayContaining([1, 2, 3, Infinity]));
});

test('a mixed group is rarely missed', () => {
  const results = sample(fc.array(somePods(2), { minLength: 2, maxLength: 3 })).map(compare);
  const possible = results.filter(({ fewest }) => fewest < Infinity);
  const missed = possible.filter(({ found }) => found === Infinity);
  const wider = possible.filter(({ found, fewest }) => found > fewest && found < Infinity);
  // docs/placement.md gives these figures.
  expect({ possible: possible.length, missed: missed.length, wider: wider.length }).toEqual({
    possible: 318,
    missed: 5,
    wider: 2,
  });
});
