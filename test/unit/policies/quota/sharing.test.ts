import { expect, test } from 'vitest';
import { given, parent, queue, stamp } from '../../../support/engine.ts';

const GPU = 'nvidia.com/gpu';
const gpu = { gpu: 1 };
const leaf = (name, quota, more) => queue(name, quota, { parent: 'root', ...more });
const tree = (...parts) => given(parent('root'), ...parts);
const fill = (cluster, id, count, requests = gpu) => {
  for (let i = 0; i < count; i++) cluster.submit(`${id}${i}`, requests);
  return cluster;
};
const runningIn = (cluster, name) => cluster.running().filter((id) => id.startsWith(`${name}/`)).length;

test('an idle sibling lends its GPUs, within both limits', () => {
  const run = (a, b) => runningIn(fill(tree(leaf('a', { gpu: 2 }, a), leaf('b', { gpu: 4 }, b)), 'a/p', 9), 'a');
  expect(run({}, {})).toBe(6);
  expect(run({ borrowLimit: { [GPU]: 1 } }, {})).toBe(3);
  expect(run({}, { lendLimit: { [GPU]: 2 } })).toBe(4);
});

test("a parent's pool is shared by weight", () => {
  const policy = (paused) => [
    parent('root', { quota: { [GPU]: 9 }, paused }),
    leaf('a', {}, { weight: 2 }),
    leaf('b', {}),
  ];
  const cluster = fill(fill(given(...policy(true)), 'b/p', 9), 'a/p', 9).edit(...policy(false));
  expect([runningIn(cluster, 'a'), runningIn(cluster, 'b')]).toEqual([6, 3]);
});

test('non-preemptible pods never borrow', () => {
  const cluster = tree(leaf('a', { gpu: 1 }), leaf('b', { gpu: 4 }));
  cluster.submit('a/x', gpu, { preemptible: false }).submit('a/y', gpu, { preemptible: false }).submit('a/z', gpu);
  expect(cluster.running()).toEqual(['a/x', 'a/z']);
  expect(cluster.why('a/y').figures).toContain('for non-preemptible pods');
});

test.each([false, true])(
  'an owner gets its quota back from small borrowers (with a stream of its own: %s)',
  (ownStream) => {
    const cluster = fill(tree(leaf('owner', { gpu: 8 }), leaf('guest', { gpu: 0 })), 'guest/p', 8);
    cluster.submitGroup('owner/big', 8, gpu);
    let minutes = 0;
    for (; !cluster.running().includes('owner/big-0') && minutes < 100; minutes++) {
      cluster.submit(`guest/s${minutes}`, gpu);
      if (ownStream) cluster.submit(`owner/s${minutes}`, gpu);
      cluster.wait('1m').finish(cluster.running()[0]);
    }
    // At worst: backfillFor, then its own pods drain, then the borrowers that took their place.
    expect(minutes).toBeLessThanOrEqual(ownStream ? 40 : 8);
  },
);

test('a queue moves to another parent with its usage, and nothing is evicted', () => {
  const rest = [
    parent('root'),
    parent('other'),
    leaf('b', { gpu: 2 }, { preemption: { reclaim: true } }),
    queue('c', { gpu: 2 }, { parent: 'other' }),
  ];
  const cluster = fill(given(leaf('a', { gpu: 1 }), ...rest), 'a/p', 3).edit(
    queue('a', { gpu: 1 }, { parent: 'other' }),
    ...rest,
  );
  expect(cluster.submit('b/p', { gpu: 2 }).submit('c/p', gpu).running()).toEqual(['a/p0', 'a/p1', 'a/p2', 'b/p']);
  expect(cluster.evictions).toEqual([]);
});

const flavors = {
  flavors: {
    h100: { nodeLabels: { gpu: 'h100' }, tolerations: [{ key: 'gpu', operator: 'Exists' }] },
    l4: { nodeLabels: { gpu: 'l4' } },
  },
};
const offer = (h100, l4, more) => ({
  flavors: [
    { name: 'h100', quota: { [GPU]: h100 } },
    { name: 'l4', quota: { [GPU]: l4 } },
  ],
  ...more,
});
const flavorOf = (cluster, id) => stamp(cluster.pods.get(id), 'flavor');

test('the first flavor that fits is chosen, and only for a pod that needs one', () => {
  const cluster = fill(given(flavors, queue('q', { cpu: 4 }, offer(1, 1))), 'q/p', 3).submit('q/cpu', { cpu: 1 });
  expect(['q/p0', 'q/p1', 'q/cpu'].map((id) => flavorOf(cluster, id))).toEqual(['h100', 'l4', undefined]);
  expect(cluster.pods.get('q/p0').spec).toMatchObject({ nodeSelector: { gpu: 'h100' }, tolerations: [{ key: 'gpu' }] });
  expect(cluster.why('q/p2').figures).toBe(`${GPU} (h100): needs 1, 0 of 1 free; ${GPU} (l4): needs 1, 0 of 1 free`);
});

test('a flavor that contradicts the pod is skipped', () => {
  const term = { matchExpressions: [{ key: 'gpu', operator: 'NotIn', values: ['h100'] }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } };
  const cluster = given(flavors, queue('q', {}, offer(4, 4))).submit('q/a', gpu, { spec: { affinity } });
  expect(flavorOf(cluster, 'q/a')).toBe('l4');
  expect(cluster.submit('q/b', gpu, { spec: { nodeSelector: { gpu: 'a10' } } }).why('q/b').reason).toBe(
    'NoMatchingFlavor',
  );
});

test('members of one shape get one flavor, and so does their replacement', () => {
  const cluster = given(flavors, queue('q', {}, offer(1, 2))).submitGroup('q/g', 2, gpu);
  cluster.fail('q/g-0').wait('2m').submit('q/new', gpu, { group: 'g', groupSize: 2 });
  expect(cluster.running().map((id) => flavorOf(cluster, id))).toEqual(['l4', 'l4']);
});

test.each([
  [false, 'l4'],
  [true, 'h100'],
])('with borrowBeforeNextFlavor %s, a pod gets %s', (borrowBeforeNextFlavor, flavor) => {
  const cluster = tree(flavors, leaf('a', {}, offer(0, 1, { borrowBeforeNextFlavor })), leaf('b', {}, offer(1, 0)));
  expect(flavorOf(cluster.submit('a/p', gpu), 'a/p')).toBe(flavor);
});

test('a pod whose flavor was removed is charged to each that is left', () => {
  const cluster = given(flavors, queue('q', {}, offer(1, 1))).submit('q/a', gpu);
  cluster.edit(flavors, queue('q', {}, { flavors: [{ name: 'l4', quota: { [GPU]: 1 } }] }));
  expect(cluster.submit('q/b', gpu).running()).toEqual(['q/a']);
});

test('what a branch keeps for its own queues counts among what there is to share', () => {
  const under = (name, more) => queue(name, {}, { parent: 'branch', ...more });
  const cluster = tree(
    parent('branch', { parent: 'root', quota: { cpu: 2, [GPU]: 8 }, lendLimit: { [GPU]: 0 } }),
    under('modest'),
    under('greedy', { preemption: { fairShare: true, after: '0s' } }),
  );
  cluster.submit('modest/gpu', gpu).submit('modest/cpu', { cpu: 1 }).submit('greedy/all', { cpu: 2 });
  expect(cluster.running()).toEqual(['modest/gpu', 'modest/cpu']);
});

test.each([
  ['its own CPU quota', { cpu: 2 }],
  ['no CPU quota', {}],
])('what a sibling lists under a flavor steers no pod of a queue with %s', (_, quota) => {
  const h100 = (quota) => ({ flavors: [{ name: 'h100', quota }] });
  const cluster = tree(flavors, leaf('a', quota, h100({ [GPU]: 1 })), leaf('b', {}, h100({ [GPU]: 1, cpu: 4 })));
  cluster.submit('a/cpu', { cpu: 1 }).submit('a/gpu', { cpu: 1, gpu: 1 }).submit('b/cpu', { cpu: 1 });
  expect(cluster.running().map((id) => cluster.pods.get(id).spec.nodeSelector?.gpu)).toEqual([
    undefined,
    'h100',
    'h100',
  ]);
});

test.each([
  ['a sibling', [parent('root'), leaf('b', {}, offer(1, 0))]],
  ['the pool', [parent('root', offer(1, 0))]],
])('a flavor that is listed with no quota is borrowed from %s, and steers the pod', (_, rest) => {
  const cluster = given(flavors, ...rest, leaf('a', {}, { flavors: [{ name: 'h100' }] }));
  expect(
    fill(cluster, 'a/p', 2)
      .running()
      .map((id) => cluster.pods.get(id).spec.nodeSelector),
  ).toEqual([{ gpu: 'h100' }]);
});

test('a queue has a row only for what it names or has used', () => {
  const licences = Array.from({ length: 50 }, (_, i) => leaf(`q${i}`, { [`example.com/licence-${i}`]: 1 }));
  const { status } = tree(...licences).submit('q0/p', { 'example.com/licence-1': 1 });
  expect(status.queues.map(({ resources }) => resources.length)).toEqual([50, 2, ...new Array(49).fill(1)]);
});
