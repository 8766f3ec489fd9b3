import { expect, test } from 'vitest';
import { given, nodeOf, parent, queue, stamp } from '../../../support/engine.ts';
import { gpus, HOST, placing, rack } from '../../../support/racks.ts';

const required = (nodeSelectorTerms) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
});
const inZone = (zone) => ({ matchExpressions: [{ key: 'zone', operator: 'In', values: [zone] }] });
const withPort = (hostPort) => ({
  containers: [{ name: 'main', resources: { requests: { cpu: '1' } }, ports: [{ containerPort: 80, hostPort }] }],
});

test('a group waits whole while small pods hold its nodes, and runs when enough clear', () => {
  const cluster = placing(rack('r', 8));
  for (let i = 0; i < 6; i++) cluster.outsider(`small-${i}`, `r-${i}`, gpus(1));
  cluster.submitGroup('q/train', 4, gpus(8));
  expect(cluster.why('q/train-0')).toMatchObject({
    reason: 'BlockedByServices',
    figures:
      'beside the pods that do not end, the nodes have room for 2 of 4 (of 8 nodes: 6 with too little nvidia.com/gpu)',
  });
  expect(cluster.outsider('small-0').running()).toEqual([]);
  expect(cluster.outsider('small-1').nodesOf('q/train')).toEqual(['r-0', 'r-1', 'r-6', 'r-7']);
});

test('small pods share one node, and work without GPUs keeps off whole GPU nodes', () => {
  const cluster = placing([rack('r', 8), nodeOf('plain', { cpu: 128 })]);
  for (let i = 0; i < 6; i++) cluster.submit(`q/small-${i}`, gpus(1));
  expect(new Set(cluster.nodesOf('q/small')).size).toBe(1);
  expect(cluster.submit('q/web', { cpu: 1 }).nodesOf('q/web')).toEqual(['plain']);
});

test.each([
  ['with too little cpu', 'BlockedByServices', (cluster) => cluster.outsider('daemon', 'b', { cpu: 0.1 })],
  [
    'at the limit of pods',
    'BlockedByServices',
    (c) => c.addNodes(nodeOf('b', { cpu: 4, pods: 1 })).outsider('daemon', 'b', {}),
  ],
  [
    'with the taint repair',
    'NoSuchNodes',
    (c) => c.addNodes(nodeOf('b', { cpu: 4 }, {}, { taints: [{ key: 'repair', effect: 'NoSchedule' }] })),
  ],
  ['cordoned', 'NoSuchNodes', (cluster) => cluster.addNodes(nodeOf('b', { cpu: 4 }, {}, { unschedulable: true }))],
])('a group says what took the last room: %s', (obstacle, reason, take) => {
  const cluster = take(placing([nodeOf('a', { cpu: 4 }), nodeOf('b', { cpu: 4 })])).submitGroup('q/g', 2, { cpu: 4 });
  expect(cluster.why('q/g-0').reason).toBe(reason);
  expect(cluster.why('q/g-0').figures).toContain(`room for 1 of 2 (of 2 nodes: 1 ${obstacle})`);
  expect(
    cluster
      .outsider('daemon')
      .addNodes(nodeOf('b', { cpu: 4 }))
      .running(),
  ).toHaveLength(2);
});

test('a pin counts once before and after binding, and across a failover', () => {
  const cluster = Object.assign(placing(rack('r', 3)), { binds: false });
  cluster.submitGroup('q/a', 2, gpus(8)).submitGroup('q/b', 2, gpus(8)).restart();
  expect(cluster.running()).toEqual(['q/a-0', 'q/a-1']);
  for (const id of cluster.running()) cluster.change(id, (pod) => (pod.spec.nodeName = stamp(pod, 'node')));
  expect(cluster.submit('q/c', gpus(8)).nodesOf('q/c')).toEqual(['r-2']);
});

test("a release that a failover cut short is finished before another tree's work takes its room", () => {
  const cluster = given(queue('a', gpus(99), { placement: true }), queue('z', gpus(99), { placement: true }));
  cluster.addNodes(...rack('r', 2)).intercept = (id) => id === 'z/g-1' && { kind: 'unknown' };
  cluster.submitGroup('z/g', 2, gpus(8)).submit('a/p', gpus(8)).intercept = () => undefined;
  expect(cluster.restart().running()).toEqual(['z/g-0', 'z/g-1']);
});

test('a pod that is terminating holds its node until it is gone', () => {
  const cluster = placing(rack('r', 1)).submit('q/a', gpus(8)).submit('q/b', gpus(8));
  expect(cluster.terminate('q/a').wait('1h').running()).toEqual([]);
  expect(cluster.delete('q/a').running()).toEqual(['q/b']);
});

test('members with different selectors each land where they suit', () => {
  const cluster = placing([rack('r', 2, { pool: 'gpu' }), nodeOf('head', { cpu: 2 }, { pool: 'cpu' })]);
  const terms = (pool) => ({ group: 'g', groupSize: 3, spec: { nodeSelector: { pool } } });
  cluster.submit('q/leader', { cpu: 1 }, terms('cpu'));
  cluster.submit('q/w0', gpus(8), terms('gpu')).submit('q/w1', gpus(8), terms('gpu'));
  expect(cluster.nodesOf('q/')).toEqual(['head', 'r-0', 'r-1']);
});

test("the pin narrows each term of the pod's own affinity", () => {
  const cluster = placing([rack('a', 1, { zone: 'a' }), rack('c', 1, { zone: 'c' })]);
  cluster.submit('q/p', gpus(1), { owner: 'job', spec: { affinity: required([inZone('b'), inZone('c')]) } });
  const matchFields = [{ key: 'metadata.name', operator: 'In', values: ['c-0'] }];
  expect(cluster.pods.get('q/p').spec.affinity).toEqual(
    required(['b', 'c'].map((z) => ({ ...inZone(z), matchFields }))),
  );
});

test('host ports and an anti-affinity keep pods one to a host', () => {
  const cluster = placing(rack('r', 3)).outsider('proxy', 'r-0', {}, withPort(80));
  expect(cluster.submitGroup('q/web', 2, {}, { spec: withPort(80) }).nodesOf('q/web')).toEqual(['r-1', 'r-2']);
  expect(cluster.submit('q/more', {}, { spec: withPort(80) }).why('q/more').figures).toContain(
    '3 with host port 80/TCP in use',
  );
  const apart = [{ topologyKey: HOST, labelSelector: { matchLabels: { app: 'db' } } }];
  const spec = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } } };
  cluster.submitGroup('q/db', 3, gpus(1), { spec, labels: { app: 'db' } });
  expect(cluster.nodesOf('q/db')).toEqual(['r-0', 'r-1', 'r-2']);
});

test('a pod goes where its bound volume is, and with an unbound claim gets no pin', () => {
  const cluster = placing([rack('a', 1, { zone: 'a' }), rack('b', 1, { zone: 'b' })]);
  const using = (claimName) => ({
    owner: 'job',
    spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] },
  });
  cluster.set({ kind: 'volume', name: 'pv', volume: { namespace: 'team', claim: 'old', reach: [[inZone('b')]] } });
  cluster.submit('q/old', gpus(1), using('old')).submit('q/new', gpus(1), using('new'));
  expect([cluster.nodesOf('q/old'), cluster.pinned()]).toEqual([['b-0'], ['q/old']]);
});

test('nothing is placed until the nodes are listed, and other queues go on', () => {
  const cluster = given(queue('q', gpus(8), { placement: true }), queue('plain', gpus(8)));
  cluster.set({ kind: 'nodesKnown', known: false }).submit('q/p', gpus(1)).submit('plain/p', gpus(1));
  expect(cluster.running()).toEqual(['plain/p']);
  expect(cluster.why('q/p').figures).toBe('podgate cannot watch the nodes and their pods, or has not listed them yet');
  expect(cluster.addNodes(...rack('r', 1)).nodesOf('q/')).toEqual(['r-0']);
});

test('a flavor without room is passed over, and an autoscaled one needs no node', () => {
  const flavors = { own: { nodeLabels: { pool: 'own' } }, spot: { nodeLabels: { pool: 'spot' }, autoscaled: true } };
  const listed = Object.keys(flavors).map((name) => ({ name, quota: { 'nvidia.com/gpu': 64 } }));
  const cluster = given({ flavors }, queue('q', {}, { placement: true, flavors: listed }));
  cluster
    .addNodes(...rack('r', 1, { pool: 'own' }))
    .submit('q/a', gpus(8))
    .submit('q/b', gpus(8));
  expect(cluster.nodesOf('q/')).toEqual(['r-0', undefined]);
  expect(stamp(cluster.pods.get('q/b'), 'flavor')).toBe('spot');
});

test('a percentage follows the usable nodes, rounded down, and evicts nothing', () => {
  const cluster = given(parent('all'), queue('q', { gpu: '30%' }, { parent: 'all' })).addNodes(...rack('r', 2));
  for (let i = 0; i < 8; i++) cluster.submit(`q/p${i}`, gpus(1));
  expect(cluster.running()).toHaveLength(4);
  expect(cluster.addNodes(...rack('s', 1)).running()).toHaveLength(7);
  expect(cluster.removeNode('r-0').removeNode('r-1').running()).toHaveLength(7);
  expect(cluster.status.queues[1].resources[0]).toMatchObject({ quota: '2', used: '7' });
  // No status is made of the old quota and the new nodes.
  expect(cluster.apply({ kind: 'node', name: 's-0', node: undefined }).view.behind).toBe(true);
  expect(cluster.settle().view.behind).toBe(false);
});

test.each([
  ['is lost', (cluster) => cluster.removeNode('r-1').wait('29s'), '10s'],
  [
    'is refused by the scheduler',
    (cluster) => cluster.change('q/g-1', (pod) => (pod.status.conditions = [{ reason: 'Unschedulable' }])).wait('29s'),
    '10s',
  ],
  ['is taken by an outsider', (cluster) => cluster.outsider('thief', 'r-1', gpus(1)), '5s'],
])('a pod whose node %s is reported, and with startTimeout.evict is evicted alone', (_, lose, then) => {
  for (const evict of [false, true]) {
    const cluster = Object.assign(placing(rack('r', 3), { startTimeout: { evict } }), { binds: false });
    cluster.submitGroup('q/g', 2, gpus(8)).change('q/g-0', (pod) => (pod.spec.nodeName = 'r-0'));
    expect(lose(cluster).late).toEqual([]);
    expect(cluster.wait(then).late).toEqual(['q/g-1']);
    expect(cluster.terminating()).toEqual(evict ? ['q/g-1'] : []);
    if (!evict) continue;
    cluster.removeNode('r-1').delete('q/g-1').submit('q/g-2', gpus(8), { group: 'g', groupSize: 2 });
    expect(cluster.nodesOf('q/')).toEqual(['r-0', 'r-2']);
  }
});

test("a member that another's anti-affinity selects gets a host of its own, and keeps replacements off it", () => {
  const apart = [{ topologyKey: HOST, labelSelector: { matchLabels: { app: 'a' } } }];
  const spec = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } } };
  const terms = { group: 'g', groupSize: 3, labels: { app: 'a' } };
  const cluster = placing(rack('r', 3)).submit('q/leader', gpus(1), terms);
  for (const id of ['q/w0', 'q/w1']) cluster.submit(id, gpus(4), { ...terms, spec });
  expect(new Set(cluster.nodesOf('q/')).size).toBe(3);
  expect(
    new Set(
      cluster
        .delete('q/w0')
        .submit('q/w2', gpus(4), { ...terms, spec })
        .nodesOf('q/'),
    ).size,
  ).toBe(3);
});

test("a node's heartbeat changes nothing", () => {
  const [node] = rack('r', 1);
  const cluster = placing([node]).submit('q/a', gpus(8)).submit('q/b', gpus(8));
  const { nodes } = cluster.view.cache.room;
  const before = [nodes.version, nodes.searched];
  Object.assign(node.status.conditions[0], { lastHeartbeatTime: '2030-01-01T00:00:10Z' });
  cluster.addNodes(node);
  expect([nodes.version, nodes.searched]).toEqual(before);
});

test('a shape is remembered while a group waits with it, and not long after', () => {
  const cluster = placing(rack('r', 1)).outsider('full', 'r-0', { cpu: 1, ...gpus(8) });
  function shapeOf(name, cpu) {
    const { cache, groups } = cluster.submit(`q/${name}`, { cpu, ...gpus(8) }).view;
    const member = [...groups.members.values()].find(({ pod }) => pod.name === name);
    return cache.candidatesOf(groups.groupOf(member))[0].shape;
  }
  const [waiting, gone] = [shapeOf('waits', 1), shapeOf('goes', 2)];
  cluster.delete('q/goes');
  for (let i = 0; i < 100; i++) cluster.submit('q/brief', { cpu: `${i + 1}m`, ...gpus(8) }).delete('q/brief');
  expect(shapeOf('like-waits', 1)).toBe(waiting);
  expect(shapeOf('like-goes', 2)).not.toBe(gone);
});
