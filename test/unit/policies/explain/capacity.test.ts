import { expect, test } from 'vitest';
import { doubtsAbout } from '../../../../policies/config/doubts.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { diffPolicies } from '../../../../tools/simulate/diff/preview.ts';
import { describeStatus } from '../../../../tools/commands/status/view.ts';
import { given, parent, policyOf, queue, Story } from '../../../support/engine.ts';
import { gpuNodes } from '../../../support/gpu-nodes.ts';
import { parseStatus, withReportedPercentages } from '../../../../tools/work/status.ts';

const GPU = 'nvidia.com/gpu';
const on = (nodes, ...parts) => new Story().withNodes(nodes).edit(...parts);
const placed = (quota) => queue('q', quota, { placement: true });
const pool = (name, count) => gpuNodes(count, { name, labels: { pool: name } });
const flavors = {
  flavors: { a: { nodeLabels: { pool: 'a' } }, spot: { nodeLabels: { pool: 'spot' }, autoscaled: true } },
};
const ofFlavors = (quotas, more = {}) =>
  queue('q', {}, { flavors: Object.entries(quotas).map(([name, n]) => ({ name, quota: { [GPU]: n } })), ...more });
const outsider = (node) => ({ kind: 'outsider', uid: node, pod: { node, takes: [[GPU, 1]] } });
const fragmented = [...gpuNodes(3), outsider('gpu-0'), outsider('gpu-1')];

test('the status says nothing of nodes until they are known', () => {
  expect(given(queue('q', { gpu: 8 })).status).not.toHaveProperty('nodes');
  expect(given(placed({ gpu: 8 })).set({ kind: 'nodesKnown', known: false }).status).not.toHaveProperty('nodes');
});

test('free GPUs and whole free nodes show fragmentation, and follow the pods', () => {
  const story = on(fragmented, placed({ gpu: 32 }));
  const text = JSON.stringify(story.status);
  expect(
    describeStatus(parseStatus(text), 0)
      .map((line) => line.replace(/ +/g, ' '))
      .slice(4),
  ).toEqual([
    '',
    'FLAVOR NODES RESOURCE OFFERED FREE WHOLE NODES FREE',
    `(all) 3 ${GPU} 24 22 1`,
    '',
    'Pods that podgate does not manage hold 2 nvidia.com/gpu. No quota counts that.',
    '',
    expect.stringMatching(
      /^Warning: the tree of queue q has a quota of 32 nvidia.com\/gpu, but the usable nodes offer 24\./,
    ),
  ]);
  expect(JSON.stringify(story.wait('1h').status)).toBe(text);
  expect(story.submit('q/p', { gpu: 8 }).status.nodes[0].resources).toEqual([
    { resource: GPU, offered: '24', free: '14', wholeNodesFree: 0 },
  ]);
});

test('each flavor has its own nodes, and one that is autoscaled gets no warning', () => {
  const { status } = on(
    [...pool('a', 2), ...pool('b', 1)],
    flavors,
    ofFlavors({ a: 17, spot: 99 }, { placement: true }),
  );
  expect(status.nodes.map(({ flavor, count }) => [flavor, count])).toEqual([
    ['a', 2],
    ['spot', 0],
  ]);
  expect(status.excessQuotas).toEqual([{ queue: 'q', resource: GPU, flavor: 'a', quota: '17', offered: '16' }]);
});

test("a tree's quotas are added up, and one that means no limit gets no warning", () => {
  const leaf = (name, quota) => queue(name, quota, { parent: 'org', placement: true });
  const { status } = on(gpuNodes(1), parent('org'), leaf('a', { gpu: 5, cpu: '1E' }), leaf('b', { gpu: 4 }));
  expect(status.excessQuotas).toEqual([{ queue: 'org', resource: GPU, quota: '9', offered: '8' }]);
});

test('a reader works percentages out as the leader does, though what is free is not known', () => {
  const parts = [flavors, ofFlavors({ a: '33%' }, { quota: { cpu: '12.3%', memory: '50%' } })];
  const { status, policy } = on([...pool('a', 2), ...pool('b', 1)], ...parts);
  expect(status.nodes[0].resources).toEqual([{ resource: GPU, offered: '16' }]);
  expect(withReportedPercentages(policyOf(...parts), parseStatus(JSON.stringify(status)))).toEqual(policy);
});

test('a status with malformed nodes is not read', () => {
  expect(parseStatus('{"version":1,"queues":[],"nodes":[{"count":1}]}')).toBeUndefined();
});

test('pods that lack room keep their places in line, however far back', () => {
  const story = on(fragmented, placed({ gpu: '100%' }))
    .submit('q/run', { gpu: 8 })
    .submit('q/huge', { gpu: 9 });
  expect(story.answer('q/huge')).toMatchObject({ reason: 'NoSuchNodes' });
  story.delete('q/huge');
  for (let i = 0; i < 21; i++) story.submit(`q/p${i}`, { gpu: 8 });
  expect(story.answer('q/p1')).toMatchObject({ reason: 'NoRoom', figures: story.why('q/p1').figures, place: 2 });
  expect(story.answer('q/p20')).toMatchObject({ reason: 'NoRoom', place: 21 });
});

test('a percentage is not taken for 0 while the nodes are not listed', () => {
  const story = given()
    .set({ kind: 'nodesKnown', known: false })
    .edit(queue('q', { gpu: '50%' }))
    .submit('q/p', { gpu: 1 });
  expect(story.answer('q/p').figures).toBe('podgate cannot watch the nodes and their pods, or has not listed them yet');
});

test('a diff places groups on the nodes, and works percentages out', () => {
  const story = given(queue('q', { gpu: 0 })).submitGroup('q/g', 2, { gpu: 8 });
  const pods = [...story.pods.values()].map((pod) => recordOf(pod));
  const snapshot = { pods, namespaces: [], workloads: [], budgets: [], nodes: fragmented, now: story.now };
  const change = (next) => diffPolicies(snapshot, story.policy, policyOf(next))[0];
  expect(change(queue('q', { gpu: '70%' }))).toMatchObject({ effect: 'release' });
  expect(change(placed({ gpu: '70%' }))).toMatchObject({
    reason: 'BlockedByServices',
    detail: expect.stringContaining('1 of 2'),
  });
});

test('a percentage raises no doubt, unless those of a tree pass 100', () => {
  const doubts = (...parts) => doubtsAbout(policyOf(...parts)).map(({ message }) => message);
  const tree = (part) => [
    parent('org'),
    ...['a', 'b'].map((name) => queue(name, { gpu: part, memory: '0.5%' }, { parent: 'org' })),
  ];
  expect(doubts(...tree('50%'))).toEqual([]);
  expect(doubts(...tree('62.5%'))).toEqual([expect.stringContaining('in the tree of queue "org" come to 125%')]);
  expect(doubts({ topology: ['rack'] }, queue('q', {}))).toEqual([expect.stringContaining('topology has no effect')]);
});
