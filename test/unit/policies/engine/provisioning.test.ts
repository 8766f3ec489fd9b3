import { expect, test } from 'vitest';
import { given, queue, stamp } from '../../../support/engine.ts';
import { gpus } from '../../../support/racks.ts';
import { templateFor } from '../../../../policies/engine/request-objects.ts';

const CONSUME = 'autoscaling.x-k8s.io/consume-provisioning-request';
const flavors = {
  flex: {
    nodeLabels: { pool: 'flex' },
    provisioning: { className: 'atomic', parameters: { maxRunDurationSeconds: 60 } },
  },
  fixed: { nodeLabels: { pool: 'fixed' } },
};
const policy = (names, more) => [
  { flavors },
  queue('q', {}, { flavors: names.map((name) => ({ name, quota: { 'nvidia.com/gpu': 4 } })), ...more }),
];
const asking = (names = ['flex'], more = {}) =>
  given(...policy(names, more))
    .set({ kind: 'provisioningServed', served: true })
    .submitGroup('q/g', 3, gpus(1));
const wanted = (cluster) => cluster.view.requests.wanted();
const consumed = (cluster) => cluster.running().map((id) => cluster.pods.get(id).metadata.annotations[CONSUME]);

test('a group holds its quota under one request, and is released to consume it once that is provisioned', () => {
  const cluster = asking().submit('q/later', gpus(2));
  const [request, ...others] = wanted(cluster);
  expect(others).toEqual([]);
  expect(request).toMatchObject({
    className: 'atomic',
    parameters: { maxRunDurationSeconds: '60' },
    podSets: [{ count: 3 }],
  });
  expect([cluster.why('q/g-0').reason, cluster.why('q/later').reason]).toEqual(['AwaitingCapacity', 'QuotaFull']);
  expect([cluster.provision(request, 'pending').running(), cluster.used('q', 'nvidia.com/gpu')]).toEqual([[], '3']);
  expect(consumed(cluster.provision(request, 'provisioned'))).toEqual(Array(3).fill(request.name));
  expect([wanted(cluster), cluster.view.requests.isInUse('team', request.name)]).toEqual([[], true]);
  for (const id of cluster.running()) cluster.finish(id);
  expect(cluster.view.requests.isInUse('team', request.name)).toBe(false);
});

test('an overdue group that waits for the autoscaler counts once', () => {
  expect(wanted(asking().wait('1h').submit('q/small', gpus(1)))).toHaveLength(2);
});

test('a new leader takes the request up again, even before more urgent work', () => {
  const cluster = asking();
  const [request] = wanted(cluster);
  cluster.provision(request, 'pending').submit('q/urgent', gpus(4), { priority: 9 });
  expect(wanted(cluster.restart()).map(({ name }) => name)).toEqual([request.name]);
});

test('a release that a failover cut short goes on with the same request', () => {
  const cluster = asking();
  const [request] = wanted(cluster);
  cluster.intercept = (id) => id !== 'q/g-0' && { kind: 'unknown' };
  cluster.provision(request, 'provisioned').intercept = () => undefined;
  expect([consumed(cluster.restart()), wanted(cluster)]).toEqual([Array(3).fill(request.name), []]);
});

test('after a failure the group takes the next flavor', () => {
  const cluster = asking(['flex', 'fixed']);
  cluster.provision(wanted(cluster)[0], 'failed');
  expect([stamp(cluster.pods.get('q/g-0'), 'flavor'), consumed(cluster)[0], wanted(cluster)]).toEqual([
    'fixed',
    undefined,
    [],
  ]);
});

test('with no other flavor it frees the quota, and asks again after a backoff that grows', () => {
  const cluster = asking();
  const [request] = wanted(cluster);
  for (const backoff of [1000, 2000]) {
    cluster.provision(request, 'failed', 'out of stock').provision(request);
    expect([cluster.why('q/g-0').figures, cluster.used('q', 'nvidia.com/gpu')]).toEqual([
      'flavor flex: out of stock',
      '0',
    ]);
    expect(wanted(cluster.wait(`${backoff - 1}ms`))).toEqual([]);
    expect(wanted(cluster.wait('1ms'))).toHaveLength(1);
  }
});

test.each([
  ['a member is deleted', (cluster) => cluster.delete('q/g-1')],
  ['the queue is paused', (cluster) => cluster.edit(...policy(['flex'], { paused: true }))],
  ['urgent work takes its quota', (cluster) => cluster.submit('q/urgent', gpus(4), { priority: 9 })],
])('the request is not wanted once %s', (_, happen) => {
  const cluster = asking(['flex'], { preemption: { lowerPriority: true } });
  const [request] = wanted(cluster);
  expect(happen(cluster.provision(request, 'pending')).view.requests.isInUse('team', request.name)).toBe(false);
  expect(cluster.evictions).toEqual([]);
});

test('a group that has no request yet moves on once requests cannot be made', () => {
  expect(asking(['flex', 'fixed']).set({ kind: 'provisioningServed', served: 'no CRD' }).running()).toHaveLength(3);
});

test('an estimate says when it depends on the autoscaler', () => {
  const behind = (names) =>
    given(...policy(names, { maxRuntime: '1h' }))
      .submit('q/first', gpus(4))
      .submit('q/next', gpus(4))
      .estimate('q/next')
      .noEstimate?.includes('autoscaler');
  expect([behind(['flex']), behind(['fixed'])]).toEqual([true, undefined]);
});

test('a flavor is passed over while requests cannot be made, and tried once they can', () => {
  const unserved = (names) =>
    given(...policy(names))
      .set({ kind: 'provisioningServed', served: 'no CRD' })
      .submit('q/p', gpus(1));
  expect(unserved(['flex', 'fixed']).running()).toEqual(['q/p']);
  expect(wanted(unserved(['flex']).set({ kind: 'provisioningServed', served: true }))).toHaveLength(1);
});

test('an edit of the flavor replaces a pending request, and any other edit keeps it', () => {
  const cluster = asking();
  const [request] = wanted(cluster);
  const names = () => wanted(cluster).map(({ name }) => name === request.name);
  cluster.provision(request, 'pending').edit(...policy(['flex'], { weight: 2 }));
  expect(names()).toEqual([true]);
  cluster.edit(...policy(['flex']), { flavors: { flex: { ...flavors.flex, nodeLabels: { pool: 'new' } } } });
  expect([names(), cluster.provision(request, 'provisioned').running()]).toEqual([[false], []]);
});

test('a group is not spread over two classes of provisioning', () => {
  const other = { flavors: { ...flavors, other: { provisioning: { className: 'other' } } } };
  const cluster = given(...policy(['flex', 'other']), other).set({ kind: 'provisioningServed', served: true });
  for (const gpu of [4, 3]) cluster.submit(`q/p${gpu}`, gpus(gpu), { group: 'g', groupSize: 2 });
  expect([wanted(cluster), cluster.why('q/p4').reason]).toEqual([[], 'NeverFits']);
});

test('a request with no answer fails after its timeout, counted from its creation', () => {
  const cluster = asking(['flex', 'fixed']);
  const [{ namespace, name, group }] = wanted(cluster);
  cluster.set({
    kind: 'provisioningRequest',
    namespace,
    name,
    status: { group, outcome: 'pending', createdAt: cluster.now },
  });
  expect(cluster.wait('59m').restart().running()).toEqual([]);
  expect(stamp(cluster.wait('1m').pods.get('q/g-0'), 'flavor')).toBe('fixed');
});

test('a gang whose promised nodes do not come is interrupted', () => {
  const cluster = given(...policy(['flex'])).set({ kind: 'provisioningServed', served: true });
  cluster.submitGroup('q/g', 2, gpus(1), { owner: 'job' }).provision(wanted(cluster)[0], 'provisioned');
  expect(cluster.wait('14m').terminating()).toEqual([]);
  expect(cluster.wait('1m').terminating()).toEqual(['q/g-0', 'q/g-1']);
});

test('33 like pods with scratch volumes are one pod set, whose template names no such volume', () => {
  const flavors = [{ name: 'flex', quota: { cpu: 99 } }];
  const cluster = given(...policy([], { flavors, placement: true })).set({ kind: 'provisioningServed', served: true });
  const [request] = wanted(
    cluster.submitGroup('q/g', 33, { cpu: 1 }, { spec: { volumes: [{ name: 'scratch', ephemeral: {} }] } }),
  );
  expect(request.podSets).toMatchObject([{ count: 33 }]);
  expect(templateFor(request, 0, cluster.pods.get('q/g-0'), request.podSets[0].flavor).template.spec.volumes).toEqual(
    [],
  );
});

test('the autoscaler is not asked for pods with a claim template', () => {
  const cluster = given(...policy(['flex'])).set({ kind: 'provisioningServed', served: true });
  cluster.submit('q/p', gpus(1), { spec: { resourceClaims: [{ name: 'nic', resourceClaimTemplateName: 't' }] } });
  expect([wanted(cluster), cluster.why('q/p').figures]).toEqual([[], expect.stringContaining('ResourceClaimTemplate')]);
});
