import { expect, test } from 'vitest';
import { classRecordOf, sliceRecordOf, taintRuleOf } from '../../../../policies/nodes/device-records.ts';
import { selectorOf } from '../../../../server/controller/sources/cel.ts';
import { given, queue, stamp } from '../../../support/engine.ts';
import { gpus, rack } from '../../../support/racks.ts';

const [CLASS, GPU] = ['gpu.example.com', 'nvidia.com/gpu'];
const DEVICES = `${CLASS}.deviceclass.resource.k8s.io/devices`;
const TEMPLATE = 'ResourceClaimTemplate';
const exactly = (count) => [{ exactly: { deviceClassName: CLASS, count } }];
const using = (...entries) => ({ spec: { resourceClaims: entries.map((entry, i) => ({ name: `c${i}`, ...entry })) } });
const [own, shared] = [using({ resourceClaimTemplateName: 't' }), using({ resourceClaimName: 's' })];
const joined = (quota, more) =>
  given({ deviceClasses: { [CLASS]: GPU } }, queue('q', gpus(quota), more), queue('o', gpus(0)));

test.each([
  ['one by default', exactly(undefined), '1'],
  ['the sum of its requests', [...exactly(2), ...exactly(3)], '5'],
  ['32 for All', [{ exactly: { deviceClassName: CLASS, allocationMode: 'All' } }], '32'],
  [
    'the most of its alternatives',
    [{ firstAvailable: [4, 1].map((count) => ({ deviceClassName: CLASS, count })) }],
    '4',
  ],
])('a claim costs %s', (_, requests, used) => {
  const cluster = given(queue('q', { [DEVICES]: 99 }))
    .claim('t', requests, TEMPLATE)
    .submit('q/p', {}, own);
  expect(cluster.used('q', DEVICES)).toBe(used);
});

test('one quota covers all three ways to ask', () => {
  const cluster = joined(3).claim('t', exactly(1), TEMPLATE).submit('q/a', gpus(1)).submit('q/b', {}, own);
  cluster.submit('q/c', { [`deviceclass.resource.kubernetes.io/${CLASS}`]: 1 }).submit('q/d', {}, own);
  expect([cluster.running(), cluster.why('q/d').reason]).toEqual([['q/a', 'q/b', 'q/c'], 'QuotaFull']);
});

test('a pod waits for its template, and keeps its stamped charge when that changes or a new leader knows none', () => {
  const cluster = joined(4).claim('t', undefined, TEMPLATE).submit('q/p', {}, own);
  expect(cluster.why('q/p').reason).toBe('AwaitingClaim');
  expect(stamp(cluster.claim('t', exactly(2), TEMPLATE).pods.get('q/p'), 'devices')).toBe(`${CLASS}=2`);
  expect(cluster.claim('t', exactly(1), TEMPLATE).used('q', GPU)).toBe('2');
  expect(cluster.claim('t', undefined, TEMPLATE).restart().used('q', GPU)).toBe('2');
});

test('the claim that was made from a template counts, and not a smaller template that took its name', () => {
  const cluster = joined(1).claim('t', exactly(8), TEMPLATE).claim('p-c0', exactly(8)).submit('q/p', {}, own);
  cluster.change('q/p', (pod) => (pod.status.resourceClaimStatuses = [{ name: 'c0', resourceClaimName: 'p-c0' }]));
  expect(cluster.claim('t', exactly(1), TEMPLATE).why('q/p').reason).toBe('NeverFits');
});

test('a shared claim is charged once, for as long as any of its pods runs', () => {
  const cluster = joined(2).claim('s', exactly(2)).submitGroup('q/g', 3, {}, shared).submit('q/p', {}, shared);
  cluster.submit('q/next', gpus(1));
  for (const id of ['q/g-2', 'q/p', 'q/g-0', 'q/g-1']) {
    expect([cluster.used('q', GPU), cluster.restart().used('q', GPU)]).toEqual(['2', '2']);
    expect(cluster.running()).not.toContain('q/next');
    if (id === 'q/p') cluster.terminate(id).delete(id);
    else cluster.finish(id);
  }
  expect(cluster.running()).toEqual(['q/next']);
});

test('no pod of a shared claim goes free while none runs', () => {
  const cluster = joined(1).claim('s', exactly(2));
  for (const id of ['o/a', 'o/b', 'q/c']) cluster.submit(id, {}, { ...shared, group: 'g' });
  expect(cluster.running()).toEqual([]);
});

test('where the policy limits no device, a pod does not wait for its claim', () => {
  expect(
    given(queue('q', { cpu: 1 }))
      .claim('s')
      .submit('q/p', {}, shared)
      .running(),
  ).toEqual(['q/p']);
});

const DRIVER = 'driver.example.com';
const slice = (node, count, more) => ({
  spec: {
    driver: DRIVER,
    nodeName: node,
    pool: { name: node, generation: 1, resourceSliceCount: 1 },
    devices: Array.from({ length: count }, (_, i) => ({
      name: `d${i}`,
      attributes: { big: { bool: node === 'r-1' }, index: { int: i }, driverVersion: { version: '1.10.0' } },
      capacity: { memory: { value: node === 'r-1' ? '80Gi' : '24Gi' } },
    })),
    ...more,
  },
});
const selecting = (...expressions) => ({
  spec: { selectors: expressions.map((expression) => ({ cel: { expression } })) },
});

/** Two nodes that publish two devices each. */
function published({ deviceClass = selecting(`device.driver == "${DRIVER}"`), second, requests = exactly(2) } = {}) {
  const cluster = joined(99, { placement: true, preemption: { lowerPriority: true } }).addNodes(...rack('r', 2));
  const record = classRecordOf(deviceClass);
  const expressions = [
    ...record.selectors,
    ...requests.flatMap(({ exactly }) => classRecordOf({ spec: exactly }).selectors),
  ];
  for (const [name, more] of [['r-0'], ['r-1', second]]) {
    const object = slice(name, 2, more);
    const matches = new Map(expressions.map((one) => [one, selectorOf(one)(DRIVER, object.spec.devices)]));
    cluster.set({ kind: 'resourceSlice', name, slice: sliceRecordOf(object, matches) });
  }
  return cluster.set({ kind: 'deviceClass', name: CLASS, record }).claim('t', requests, TEMPLATE);
}
const allocatedOn = (pool) => ['d0', 'd1'].map((device) => ({ driver: DRIVER, pool, device }));
const having = (expression) => ({ requests: [{ exactly: { deviceClassName: CLASS, ...selecting(expression).spec } }] });
const attribute = (name) => `device.attributes["${DRIVER}"].${name}`;

test('with placement, devices are counted on their nodes, also those that others were given', () => {
  const cluster = published().claim('theirs', exactly(2), undefined, allocatedOn('r-0')).submitGroup('q/g', 2, {}, own);
  expect(cluster.why('q/g-0').figures).toContain(`room for 1 of 2 (of 2 nodes: 1 with too little ${CLASS}/devices)`);
  expect(cluster.claim('theirs').nodesOf('q/')).toEqual(['r-0', 'r-1']);
});

test("a pod's devices count once when its claim is given them, and until the claim gives them up", () => {
  const cluster = published({ requests: exactly(1) })
    .claim('a-c0', exactly(1))
    .submit('q/a', {}, own);
  cluster.change('q/a', (pod) => (pod.status.resourceClaimStatuses = [{ name: 'c0', resourceClaimName: 'a-c0' }]));
  cluster.claim('a-c0', exactly(1), undefined, allocatedOn('r-0').slice(1));
  for (const id of ['q/b', 'q/c', 'q/d', 'q/e']) cluster.submit(id, {}, own);
  expect(cluster.nodesOf('q/')).toEqual(['r-0', 'r-0', 'r-1', 'r-1']);
  expect(cluster.finish('q/a').why('q/e').reason).toBe('NoRoom');
  expect(cluster.claim('a-c0').nodesOf('q/e')).toEqual(['r-0']);
});

test.each([
  [
    'its class selects by an attribute',
    { deviceClass: selecting(`device.driver == "${DRIVER}" && ${attribute('big')}`) },
  ],
  ['its request selects by an attribute', having(`${attribute('big')} && !has(device.attributes["other.example"].x)`)],
  ['it asks for a domain', having(`'other.example' in device.attributes || ${attribute('big')}`)],
  ['it compares quantities', having(`device.capacity["${DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0`)],
  [
    'it compares versions',
    having(`${attribute('big')} && ${attribute('driverVersion')}.isGreaterThan(semver("1.9.0"))`),
  ],
])('a pod is pinned to the node with its devices if %s', (_, options) => {
  const cluster = published(options).submit('q/p', {}, { ...own, owner: 'job' });
  expect([cluster.nodesOf('q/'), cluster.pinned()]).toEqual([['r-1'], ['q/p']]);
});

const DIGITS = '[0,1,2,3,4,5,6,7,8,9]';

test.each([
  ['its class cannot be evaluated', { deviceClass: selecting(attribute('absent')) }],
  ['its selector cannot be parsed', having('device.(')],
  [
    'its selector takes too long',
    having([...'abcdefgh'].reduce((inner, name) => `${DIGITS}.all(${name}, ${inner})`, 'true')),
  ],
  ['only some devices of a node meet its selector', having(`${attribute('index')} == 1`)],
  ['some devices are on no one node', { second: { nodeName: undefined, allNodes: true } }],
  ['some devices share counters', { second: { devices: [{ consumesCounters: [{}] }] } }],
  ['its claim is shared', {}, shared],
])('a pod is not pinned if %s', (_, options, terms = own) => {
  const cluster = published(options)
    .claim('s', exactly(1))
    .submit('q/p', {}, { ...terms, owner: 'job' });
  expect([cluster.running(), cluster.pinned()]).toEqual([['q/p'], []]);
});

test('tainted devices are no room', () => {
  const rule = taintRuleOf({
    spec: { deviceSelector: { pool: 'r-0', device: 'd0' }, taint: { effect: 'NoSchedule' } },
  });
  const cluster = published({
    second: { devices: [{ name: 'd0' }, { name: 'd1', taints: [{ effect: 'NoExecute' }] }] },
  });
  expect(cluster.set({ kind: 'deviceTaintRule', name: 'bad', rule }).submit('q/p', {}, own).running()).toEqual([]);
  expect(cluster.set({ kind: 'deviceTaintRule', name: 'bad' }).nodesOf('q/')).toEqual(['r-0']);
});

test("a class's extended resource joins all three ways to ask, for room and for quota", () => {
  const RESOURCE = 'example.com/gpu';
  const cluster = published({ deviceClass: { spec: { extendedResourceName: RESOURCE } } });
  cluster.edit(queue('q', { [RESOURCE]: 9 }, { placement: true })).submit('q/claim', {}, own);
  cluster
    .submit('q/plain', { [RESOURCE]: 1 })
    .submit('q/class', { [`deviceclass.resource.kubernetes.io/${CLASS}`]: 1 });
  expect([cluster.nodesOf('q/'), cluster.used('q', RESOURCE)]).toEqual([['r-0', 'r-1', 'r-1'], '4']);
  expect(cluster.submit('q/more', { [RESOURCE]: 1 }).why('q/more').reason).toBe('NoRoom');
});

test('a pod that shares a claim gets the flavor of the first, and is charged there once that has gone', () => {
  const flavors = Object.fromEntries(['a', 'b'].map((pool) => [pool, { nodeLabels: { pool } }]));
  const listed = ['a', 'b'].map((name, i) => ({ name, quota: { [GPU]: 1 + i } }));
  const cluster = given({ flavors, deviceClasses: { [CLASS]: GPU } }, queue('q', {}, { flavors: listed }));
  cluster.claim('s', exactly(2)).submit('q/first', {}, shared).submit('q/second', {}, shared).delete('q/first');
  expect(cluster.pods.get('q/second').spec.nodeSelector).toEqual({ pool: 'b' });
  expect(cluster.status.queues[0].resources.flatMap(({ flavor, used }) => (flavor ? used : []))).toEqual(['0', '2']);
});

test('nobody is evicted for a shared claim that a pod of higher priority would keep', () => {
  const at = (priority) => ({ spec: { ...shared.spec, priority } });
  const cluster = joined(2, { preemption: { lowerPriority: true } }).claim('s', exactly(2));
  cluster
    .submit('q/low', {}, at(0))
    .submit('q/high', {}, at(20))
    .submit('q/middle', gpus(2), { spec: { priority: 9 } });
  expect(cluster.evictions).toEqual([]);
});

test('a shared claim that is made again, larger, is not free', () => {
  const cluster = joined(2).claim('s', exactly(1)).submit('q/a', {}, shared).claim('s', exactly(8));
  expect(cluster.submit('q/b', {}, shared).running()).toEqual(['q/a']);
});

test('an observed pod that went before one of its claims existed is charged for all once they do', () => {
  const cluster = joined(9, { enforce: false }).claim('s', exactly(1));
  cluster.submit('q/p', {}, using({ resourceClaimName: 's' }, { resourceClaimName: 'late' }));
  expect(cluster.claim('late', exactly(3)).used('q', GPU)).toBe('4');
});

test("a claim on NVIDIA's class pays for its GPUs, unless the policy limits that class by its own name", () => {
  const ofNvidia = [{ exactly: { deviceClassName: 'gpu.nvidia.com', count: 2 } }];
  const usedUnder = (quota) =>
    given(queue('q', quota)).claim('t', ofNvidia, TEMPLATE).submit('q/p', {}, own).used('q', GPU);
  expect(usedUnder(gpus(4))).toBe('2');
  expect(usedUnder({ ...gpus(4), 'gpu.nvidia.com.deviceclass.resource.k8s.io/devices': 4 })).toBe('0');
});

test('a pod whose claim is swapped for a larger one after its release is charged for what it gets', () => {
  const cluster = joined(4).claim('s', exactly(1)).submit('q/p', {}, shared).claim('s').claim('s', exactly(4));
  expect([cluster.used('q', GPU), cluster.restart().used('q', GPU)]).toEqual(['4', '4']);
  expect(cluster.submit('q/next', gpus(1)).running()).toEqual(['q/p']);
});
