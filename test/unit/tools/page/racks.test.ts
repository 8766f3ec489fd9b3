import { expect, test } from 'vitest';
import { buildPod } from '../../../../deploy/sandbox/pods.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { nodeMapOf } from '../../../../tools/page/racks.ts';
import { Work } from '../../../../tools/page/work.ts';
import { AnswerReader } from '../../../../tools/work/answers.ts';
import { untoleratedTaint } from '../../../../policies/nodes/suits.ts';

const node = (name, more = {}) => ({ name, labels: { rack: 'r' }, taints: [], allocatable: [['cpu', 4000]], ...more });

const mapOf = (nodes, { pods = [], unmanaged = [], status = {}, nodePage = 1 } = {}) =>
  nodeMapOf(
    {
      ...{ nodes: new Map(nodes.map((one) => [one.name, one])), unmanaged, status },
      ...{ work: new Work(pods, new AnswerReader()), policy: { topology: ['rack'], flavors: new Map() } },
    },
    { nodeResource: '', nodePage, search: '' },
  );

test("a rack's free room leaves out unmanaged pods and unusable nodes", () => {
  const pod = buildPod('x', { queue: 'batch', spec: { nodeName: 'n2' }, metadata: { namespace: 'lab', uid: 'x' } });
  const unmanaged = [{ node: 'n2', takes: [['cpu', 500]], queue: '', id: '', isPinned: false }];
  const nodes = [node('n10'), node('n2'), node('n3', { unusable: 'cordoned' })];
  const map = mapOf(nodes, { pods: [recordOf(pod)], unmanaged });
  expect(map.racks).toEqual([{ name: 'r', total: 8, free: 6.5, wholeNodesFree: 1, closedNodes: 1 }]);
  expect(map.rows.map(({ name }) => name)).toEqual(['n2', 'n3', 'n10']);
  expect(map.rows[0].shares).toMatchObject([
    { queue: '', amount: 0.5 },
    { queue: 'batch', amount: 1 },
  ]);
});

test('a name keeps its domain where the host alone would not tell it apart', () => {
  const { rows } = mapOf(['10.0.0.7', 'a.east', 'a.west', 'b.east'].map((name) => node(name)));
  expect(rows.map(({ shortName }) => shortName)).toEqual(['10.0.0.7', 'a.east', 'a.west', 'b']);
});

test('nodes with no rack still come a page at a time', () => {
  const nodes = Array.from({ length: 600 }, (_, n) => node(`n${n}`, { labels: {} }));
  const { rows, page, pages } = mapOf(nodes, { nodePage: 9 });
  expect([rows.length, page, pages]).toEqual([88, 3, 3]);
});

test('without the answers, a reservation still names its queue', () => {
  const { rows } = mapOf([node('n1')], { status: { reservations: [{ queue: 'batch', nodes: ['n1'] }] } });
  expect(rows[0].reservedFor).toMatchObject([{ queue: 'batch', id: '' }]);
});

test("one flavor that selects a node must tolerate all its taints, but for those of the node's devices", () => {
  const taints = ['nvidia.com/gpu', 'a', 'b'].map((key) => ({ key, effect: 'NoSchedule' }));
  const gpus = node('n', { taints, allocatable: [['nvidia.com/gpu', 8]] });
  const flavor = (rack, ...keys) => ({
    nodeLabels: { rack },
    tolerations: keys.map((key) => ({ key, operator: 'Exists' })),
  });
  expect(untoleratedTaint(gpus, [flavor('r', 'a'), flavor('r', 'a', 'b')])).toBeUndefined();
  expect(untoleratedTaint(gpus, [flavor('r', 'a'), flavor('r', 'b')])).toBe('b');
  expect(untoleratedTaint(gpus, [flavor('other', 'a', 'b')])).toBe('a');
  expect(untoleratedTaint(node('n', { taints }), [flavor('r', 'a', 'b')])).toBe('nvidia.com/gpu');
});
