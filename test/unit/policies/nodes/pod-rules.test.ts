import { describe, expect, test } from 'vitest';
import { daemonOf } from '../../../../policies/engine/daemons.ts';
import { outsiderOf, volumeLimitsOf, volumeOf } from '../../../../policies/nodes/records.ts';
import { nodeOf, podOf } from '../../../support/engine.ts';
import { gpus, HOST, placing, RACK, rack } from '../../../support/racks.ts';

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';
const term = (app, topologyKey, more) => ({ topologyKey, labelSelector: { matchLabels: { app } }, ...more });
const apartFrom = (...args) => ({ affinity: { podAntiAffinity: { [REQUIRED]: [term(...args)] } } });
const near = (...args) => ({ affinity: { podAffinity: { [REQUIRED]: [term(...args)] } } });
const spread = (app, level, whenUnsatisfiable = 'DoNotSchedule') => ({
  topologySpreadConstraints: [term(app, level, { maxSkew: 1, whenUnsatisfiable })],
});
const of = (app, spec?, more?) => ({ labels: { app }, owner: app, spec, ...more });
const twoRacks = (more?) => placing([rack('a', 2), rack('b', 2)], more);
const racksOf = (cluster) =>
  cluster
    .nodesOf('q/')
    .map(([name]) => name)
    .sort()
    .join('');

describe('anti-affinity', () => {
  test("a running pod's repels newcomers from its whole rack", () => {
    const cluster = twoRacks().outsider('x', 'a-0', gpus(1), apartFrom('new', RACK));
    for (let i = 0; i < 7; i++) cluster.submit(`q/p${i}`, gpus(1), of('new'));
    expect(racksOf(cluster)).toBe('bbbbbbb');
  });

  test('one that arrives while a pod waits counts too, and no longer than it runs', () => {
    const cluster = placing(rack('a', 1)).outsider('full', 'a-0', gpus(8)).submit('q/p', gpus(1), of('new'));
    cluster.outsider('x', 'a-0', {}, apartFrom('new', HOST)).outsider('full');
    expect(cluster.why('q/p').figures).toContain('1 ruled out by the anti-affinity');
    expect(cluster.outsider('x').running()).toEqual(['q/p']);
  });

  test("a newcomer's own keeps it from a plain pod, in the namespaces that it selects", () => {
    const cluster = twoRacks().outsider('x', 'a-0', gpus(4), {}, { labels: { app: 'db' }, namespace: 'other' });
    const selecting = apartFrom('db', HOST, { namespaceSelector: { matchLabels: { tier: 'data' } } });
    cluster.submit('q/own', gpus(1), of('p', apartFrom('db', HOST))).submit('q/early', gpus(1), of('p', selecting));
    cluster.label('other', { tier: 'data' }).submit('q/late', gpus(1), of('p', selecting));
    expect(cluster.nodesOf('q/')).toEqual(['a-0', 'a-0', 'a-1']);
  });

  test('a gang of three that wants a rack each waits whole for a third rack', () => {
    const cluster = twoRacks().submitGroup('q/g', 3, gpus(1), of('g', apartFrom('g', RACK)));
    expect(cluster.why('q/g-0')).toMatchObject({
      reason: 'NoSuchNodes',
      figures: expect.stringContaining('anti-affinity by rack'),
    });
    expect(racksOf(cluster.addNodes(...rack('c', 1)))).toBe('abc');
  });

  test('a preemptor evicts what repels it, also on another node of the rack', () => {
    const cluster = placing(rack('a', 2), { preemption: { lowerPriority: true } }).submit('q/low', gpus(1), of('low'));
    cluster
      .submit('q/other', gpus(1), of('other'))
      .submit('q/high', gpus(1), of('high', apartFrom('low', RACK), { priority: 1 }));
    expect(cluster.terminating()).toEqual(['q/low']);
    expect(cluster.delete('q/low').running()).toEqual(['q/other', 'q/high']);
  });

  test('a pod with a rule waits for the labels of unmanaged pods, and others do not', () => {
    const cluster = twoRacks().set({ kind: 'labelsKnown', known: false });
    cluster.set({
      kind: 'outsider',
      uid: 'x',
      pod: outsiderOf(podOf('q/x', gpus(1), { spec: { nodeName: 'a-0' } }), false),
    });
    cluster.submit('q/picky', gpus(1), of('p', apartFrom('db', RACK))).submit('q/plain', gpus(1));
    expect([cluster.running(), cluster.view.placements.needsLabels]).toEqual([['q/plain'], true]);
    cluster.set({ kind: 'outsiderLabels', uid: 'x', namespace: 'team', labels: { app: 'db' } });
    expect(cluster.set({ kind: 'labelsKnown', known: true }).nodesOf('q/picky')).toEqual(['b-0']);
    expect(cluster.delete('q/picky').view.placements.needsLabels).toBe(false);
  });
});

describe('affinity', () => {
  test('a pod waits for the one that it wants to be near, holds up nobody, and follows it', () => {
    const cluster = twoRacks({ backfillFor: '0s' }).submit('q/p', gpus(8), of('p', near('db', RACK)));
    expect([cluster.why('q/p').reason, cluster.submit('q/later', gpus(1)).running()]).toEqual([
      'NoSuchNodes',
      ['q/later'],
    ]);
    expect(cluster.outsider('db', 'b-0', gpus(1), {}, { labels: { app: 'db' } }).nodesOf('q/p')).toEqual(['b-1']);
  });

  test('a preemptor spares the pod that it must be near, and a placeholder too', () => {
    const cluster = placing([rack('a', 1), rack('b', 1)], { preemption: { lowerPriority: true } }).submit(
      'q/db',
      gpus(8),
      of('db'),
    );
    cluster.outsider('spare', 'b-0', gpus(8), { priority: -5 }, { labels: { app: 'db' } });
    cluster.submit('q/high', gpus(8), of('high', near('db', RACK), { priority: 1 }));
    expect(cluster.running()).toEqual(['q/db']);
  });

  test('a pod that still waits for its victims attracts nobody', () => {
    const cluster = placing(rack('a', 1), { preemption: { lowerPriority: true } }).submit('q/low', gpus(8));
    cluster.submit('q/db', gpus(8), of('db', {}, { priority: 1 })).submit('q/p', { cpu: 1 }, of('p', near('db', RACK)));
    expect([cluster.running(), cluster.delete('q/low').running()]).toEqual([[], ['q/db', 'q/p']]);
  });

  test('a member with no rule goes with the workers whose affinity selects it', () => {
    const cluster = placing([rack('a', 2), nodeOf('cpu', { cpu: 8 }, { [RACK]: 'z' })]);
    const member = { group: 'g', groupSize: 3 };
    cluster.submit('q/launcher', { cpu: 1 }, of('g', {}, member));
    for (const name of ['a', 'b']) cluster.submit(`q/${name}`, gpus(8), of('g', near('g', RACK), member));
    expect(racksOf(cluster)).toBe('aaa');
  });

  test('a gang that wants to be near itself takes a rack that holds all of it', () => {
    const cluster = placing([rack('a', 2), rack('b', 3)]).submitGroup('q/g', 3, gpus(8), of('g', near('g', RACK)));
    expect(racksOf(cluster)).toBe('bbb');
  });
});

test('a gang is spread within its skew, or waits', () => {
  const cluster = placing([rack('a', 3), rack('b', 1)]);
  cluster.submitGroup('q/four', 4, gpus(8), of('four', spread('four', RACK)));
  expect(racksOf(cluster.submitGroup('q/three', 3, gpus(8), of('three', spread('three', RACK))))).toBe('aab');
});

describe('soft rules choose before packing does', () => {
  test('preferred node affinity', () => {
    const preference = { matchExpressions: [{ key: RACK, operator: 'In', values: ['b'] }] };
    const spec = { affinity: { nodeAffinity: { [PREFERRED]: [{ weight: 1, preference }] } } };
    const cluster = twoRacks().outsider('x', 'a-0', gpus(1)).submit('q/p', gpus(1), { spec });
    expect(racksOf(cluster.submitGroup('q/g', 2, gpus(4), { spec, requireTopology: RACK }))).toBe('bbb');
  });

  test.each([
    [
      'anti-affinity',
      { affinity: { podAntiAffinity: { [PREFERRED]: [{ weight: 1, podAffinityTerm: term('web', HOST) }] } } },
    ],
    ['ScheduleAnyway', spread('web', HOST, 'ScheduleAnyway')],
  ])('%s, for replicas and for a gang', (_, spec) => {
    const cluster = placing(rack('r', 3));
    for (const name of ['a', 'b', 'c']) cluster.submit(`q/${name}`, gpus(1), of('web', spec));
    cluster.submitGroup('q/g', 3, gpus(1), of('web', spec));
    expect(cluster.nodesOf('q/').sort().join()).toBe('r-0,r-0,r-1,r-1,r-2,r-2');
  });

  test('PreferNoSchedule, and last a cordon that the pod tolerates', () => {
    const shunned = nodeOf('b', gpus(8), {}, { taints: [{ key: 'spot', effect: 'PreferNoSchedule' }] });
    const cluster = placing([nodeOf('a', gpus(8), {}, { unschedulable: true }), shunned, nodeOf('c', gpus(8))]);
    const spec = { tolerations: [{ key: 'node.kubernetes.io/unschedulable', operator: 'Exists' }] };
    for (const name of ['x', 'y', 'z']) cluster.submit(`q/${name}`, gpus(8), { spec });
    expect(cluster.nodesOf('q/')).toEqual(['c', 'b', 'a']);
  });
});

describe('other room that is taken', () => {
  test("a DaemonSet's pod counts before it lands, once when it has, and not for ever", () => {
    const template = { spec: { containers: [{ resources: { limits: { cpu: '4' } } }] } };
    const cluster = placing([]).set({ kind: 'daemonSet', uid: 'agent', daemon: daemonOf({ spec: { template } }) });
    for (let i = 0; i < 8; i++) cluster.submit(`q/p${i}`, { cpu: 16 });
    expect(cluster.addNodes(...rack('r', 2)).running()).toHaveLength(6);
    cluster.outsider('landed', 'r-0', { cpu: 4 }, {}, { owner: 'agent', ownerKind: 'DaemonSet' });
    expect(cluster.submit('q/rest', { cpu: 12 }).nodesOf('q/rest')).toEqual(['r-0']);
    expect(cluster.wait('3m').running()).toHaveLength(8);
  });

  test('a nominated pod counts', () => {
    const pod = outsiderOf({ ...podOf('q/x', gpus(8)), status: { nominatedNodeName: 'r-0' } });
    expect(placing(rack('r', 1)).set({ kind: 'outsider', uid: 'x', pod }).submit('q/p', gpus(1)).running()).toEqual([]);
  });

  test('a pod of a negative priority gives way, as a last resort, to pods that may preempt', () => {
    const cluster = placing(rack('r', 2)).outsider('placeholder', 'r-0', gpus(8), { priority: -5 });
    cluster.submit('q/first', gpus(8)).submit('q/meek', gpus(8), { spec: { preemptionPolicy: 'Never' } });
    expect([cluster.submit('q/second', gpus(8)).nodesOf('q/'), cluster.why('q/meek').reason]).toEqual([
      ['r-1', 'r-0'],
      'NoRoom',
    ]);
  });

  test("a volume's zone and a node's limit of volumes count, also beside unmanaged pods", () => {
    const ZONE = 'topology.kubernetes.io/zone';
    const cluster = placing([rack('a', 1, { [ZONE]: 'a' }), rack('b', 1, { [ZONE]: 'b' })]);
    const using = (claimName) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });
    const limits = volumeLimitsOf({ spec: { drivers: [{ name: 'disk', allocatable: { count: 2 } }] } });
    cluster.set({ kind: 'volumeLimits', name: 'b-0', limits }).outsider('x', 'b-0', {}, using('x'));
    for (const name of ['x', 'p', 'r']) {
      const spec = { claimRef: { namespace: 'team', name }, csi: { driver: 'disk' } };
      cluster.set({
        kind: 'volume',
        name,
        volume: volumeOf({ metadata: { labels: { [ZONE]: 'b__c' } }, spec, status: { phase: 'Bound' } }),
      });
    }
    cluster.submit('q/p', {}, { spec: using('p') }).submit('q/r', {}, { spec: using('r') });
    expect(cluster.nodesOf('q/')).toEqual(['b-0']);
    expect(cluster.why('q/r').figures).toContain('1 at the limit of volumes of disk');
  });
});

test('a node that declares features must have those that the pod needs', () => {
  const nodes = [['Other'], ['UserNamespacesHostNetworkSupport']].map((declaredFeatures, i) => {
    const node = nodeOf(`n-${i}`, gpus(8));
    return { ...node, status: { ...node.status, declaredFeatures } };
  });
  expect(
    placing(nodes)
      .submit('q/p', gpus(1), { spec: { hostNetwork: true, hostUsers: false } })
      .nodesOf('q/'),
  ).toEqual(['n-1']);
});

test('after its kubelet has rejected a pod, a node is avoided by pods like it, for a while', () => {
  const cluster = placing(rack('r', 2)).submit('q/first', gpus(8), of('job'));
  const status = { phase: 'Failed', reason: 'UnexpectedAdmissionError', message: 'Pod was rejected: Allocate failed' };
  cluster.change('q/first', (pod) => (pod.status = status));
  for (const name of ['second', 'third']) cluster.submit(`q/${name}`, gpus(8), of('job'));
  expect([cluster.nodesOf('q/'), cluster.why('q/third').figures]).toEqual([
    ['r-1'],
    expect.stringContaining('1 that just refused'),
  ]);
  expect(cluster.wait('61s').nodesOf('q/third')).toEqual(['r-0']);
});

test('a bare pod is steered and kept off reserved nodes, and one that would be made again is pinned', () => {
  const cluster = placing([rack('a', 2), rack('b', 1)], { backfillFor: '0s' }).submit(
    'q/old',
    gpus(1),
    of('job', { nodeSelector: { [RACK]: 'a' } }),
  );
  cluster.submitGroup('q/g', 2, gpus(8), { requireTopology: RACK }).submit('q/bare', gpus(1));
  expect([cluster.nodesOf('q/bare'), cluster.pinned()]).toEqual([['b-0'], ['q/old']]);
  expect(cluster.pods.get('q/bare').spec.affinity.nodeAffinity[REQUIRED].nodeSelectorTerms).toEqual([
    { matchExpressions: [{ key: HOST, operator: 'NotIn', values: ['a-0', 'a-1'] }] },
  ]);
});

test.each([
  [`${RACK}=2`, HOST, 'a-0,a-1,b-0,b-1'],
  [`${HOST}=2`, RACK, 'a-0,a-0,b-0,b-0'],
])('slices of %s can be spread by %s', (slices, level, nodes) => {
  const cluster = twoRacks().submitGroup('q/g', 4, gpus(1), of('g', spread('g', level), { slices }));
  expect(cluster.nodesOf('q/').join()).toBe(nodes);
});
