import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { stampKueueWorkload } from '../../../../policies/admission/kueue-workloads.ts';
import { gatePod } from '../../../../policies/admission/mutate.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { adoptionOf } from '../../../../tools/commands/adopt/adoption.ts';

const policy = parsePolicy(`
version: 1
queues:
  batch: { namespaces: [team], aliases: [local], quota: { cpu: 1 } }
priorityClasses: { urgent: 1000, idle: 0 }
exempt: [{ namespaces: [team], selector: { matchLabels: { role: scheduler } } }]
`);
const prefixed = (prefix) => (keys) => Object.fromEntries(Object.entries(keys).map(([k, v]) => [prefix + k, v]));
const [kueue, own] = ['kueue.x-k8s.io/', 'podgate.dev/'].map(prefixed);
const withDefault = { namespace: { name: 'team', labels: own({ 'default-queue': 'batch' }) } };
const creation = (metadata, more = {}) => ({
  pod: { metadata: { uid: 'u', namespace: 'team', ...metadata }, spec: { containers: [] } },
  namespace: { name: 'team', labels: {} },
  now: 0,
  idFor: () => 'id',
  policy,
  kueueLabels: true,
  ...more,
});
const mutated = (...args) => {
  const made = creation(...args);
  return fastJsonPatch.applyPatch(made.pod, gatePod(made), true, false).newDocument;
};
const member = {
  labels: kueue({ 'queue-name': 'local', 'pod-group-name': 'run', 'priority-class': 'urgent' }),
  annotations: kueue({ 'pod-group-total-count': '3' }),
};
const memberWith = (labels, annotations = {}) => ({
  labels: { ...member.labels, ...labels },
  annotations: { ...member.annotations, ...annotations },
});

test("Kueue's keys become podgate's and stay, and a second pass changes nothing", () => {
  const pod = mutated(member);
  expect(recordOf(pod)).toMatchObject({ gated: true, queue: 'local', groupSize: 3, priority: 1000 });
  expect(pod.metadata.labels).toEqual({ ...member.labels, ...own({ queue: 'local', group: 'run' }) });
  expect(gatePod(creation({}, { pod }))).toEqual([]);
});

test('the class named default goes to a pod that names none, ahead of its PriorityClass', () => {
  const withClass = { ...policy, priorityClasses: new Map([...policy.priorityClasses, ['default', 100]]) };
  const priorityOf = (metadata, more = {}) => {
    const pod = { metadata: { uid: 'u', namespace: 'team', ...metadata }, spec: { containers: [], priority: 7 } };
    return recordOf(mutated({}, { pod, policy: withClass, ...more })).priority;
  };
  const labels = kueue({ 'queue-name': 'local' });
  const stamped = { labels: own({ queue: 'batch' }) };
  expect([priorityOf({ labels }), priorityOf(stamped), priorityOf({}, withDefault)]).toEqual([100, 100, 100]);
  expect([priorityOf(member), priorityOf({ labels, annotations: own({ priority: '5' }) })]).toEqual([1000, 5]);
  expect([priorityOf({ labels }, { policy }), priorityOf(stamped, { kueueLabels: false })]).toEqual([7, 7]);
});

test("podgate's keys win, even over values of Kueue's that are wrong", () => {
  const { metadata } = mutated(
    memberWith(
      { ...kueue({ 'priority-class': 'absent' }), ...own({ queue: 'batch', group: 'mine' }) },
      { ...kueue({ 'pod-group-total-count': 'x' }), ...own({ priority: '5', 'group-size': '2' }) },
    ),
  );
  expect(metadata.labels).toMatchObject(own({ queue: 'batch', group: 'mine' }));
  expect(metadata.annotations).toMatchObject(own({ priority: '5', 'group-size': '2' }));
});

test("Kueue's queue wins over the default, and without kueueLabels means nothing", () => {
  expect(recordOf(mutated(member, withDefault)).queue).toBe('local');
  expect(gatePod(creation(member, { kueueLabels: false }))).toEqual([]);
  expect(recordOf(mutated(member, { ...withDefault, kueueLabels: false }))).toMatchObject({
    queue: 'batch',
    groupSize: 1,
    priority: 0,
  });
});

test('a group marked for fast admission does not wait for its total count', () => {
  expect(recordOf(mutated(memberWith({}, kueue({ 'pod-group-fast-admission': 'true' })))).groupSize).toBe(1);
});

test('a group name in an annotation wins over the label, and may be longer than a label', () => {
  const groupOf = (name) =>
    mutated(memberWith({}, kueue({ 'pod-group-name': name }))).metadata.labels['podgate.dev/group'];
  expect(['other', ''].map(groupOf)).toEqual(['other', 'run']);
  const [first, again, second] = ['a', 'a', 'b'].map((end) => groupOf('x'.repeat(63) + end));
  expect(first).toMatch(/^[\w-]{1,63}$/);
  expect(again).toBe(first);
  expect(second).not.toBe(first);
});

test('a wrong class or count is denied under the key that the user wrote', () => {
  expect(() => mutated(memberWith(kueue({ 'priority-class': 'urgnt' })))).toThrow(
    /priority-class names "urgnt".*Did you mean "urgent".*priorityClasses/,
  );
  expect(() => mutated(memberWith({}, kueue({ 'pod-group-total-count': '0' })))).toThrow(
    /InvalidValue.*kueue.x-k8s.io\/pod-group-total-count/,
  );
});

test('exempt keeps a pod from the default queue, and not from one that it names', () => {
  const labels = { role: 'scheduler', ...kueue({ 'priority-class': 'absent' }) };
  expect(gatePod(creation({ labels }, withDefault))).toEqual([]);
  expect(recordOf(mutated({ labels: { role: 'worker' } }, withDefault)).gated).toBe(true);
  expect(recordOf(mutated(memberWith({ role: 'scheduler' }), withDefault)).gated).toBe(true);
});

test("an adopted pod takes its workload's queue and priority, and loses stamps that it brought", () => {
  const { patch } = adoptionOf(creation({ annotations: own({ 'evicted-for': 'x' }) }), member);
  expect(patch.metadata.labels).toEqual(own({ queue: 'local' }));
  expect(patch.metadata.annotations).toMatchObject(own({ priority: '1000', 'group-id': 'id', 'evicted-for': null }));
  expect(() => adoptionOf(creation({}), { labels: own({ queue: 'absent' }) })).toThrow('[UnknownQueue]');
});

const template = { spec: { containers: [] } };
const job = (metadata = {}, spec = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { labels: kueue({ 'queue-name': 'local', 'priority-class': 'urgent' }), ...metadata },
  spec: { suspend: true, template, ...spec },
});
const reviewed = (workload, more = {}) => {
  const { patch = [], warnings = [] } = stampKueueWorkload({ workload, policy, ...withDefault, ...more });
  return { ...fastJsonPatch.applyPatch(workload, patch, true, false).newDocument, warnings };
};
const stamped = { metadata: { labels: own({ queue: 'local' }), annotations: own({ priority: '1000' }) }, ...template };
const ownedBy = (kind) => ({ ownerReferences: [{ kind, uid: 'o', controller: true }] });

test.each([
  ['new', job(), undefined],
  ["a CronJob's", job(ownedBy('CronJob')), undefined],
  ["an operator's", job(ownedBy('Pipeline')), undefined],
  ['applied again', job(), job({}, { suspend: false, template: stamped })],
  ['left waiting for Kueue', job(), job()],
])('a suspended Job is resumed with a warning, and its pods are queued: %s', (_, workload, old) => {
  const { spec, warnings } = reviewed(workload, { old });
  expect(spec).toEqual({ suspend: false, template: stamped });
  expect(warnings).toEqual([expect.stringContaining('spec.suspend is left to podgate')]);
});

test('a PyTorchJob is resumed by its run policy', () => {
  const spec = { runPolicy: { suspend: true }, pytorchReplicaSpecs: { Master: { template } } };
  const workload = { ...job(), apiVersion: 'kubeflow.org/v1', kind: 'PyTorchJob', spec };
  expect(reviewed(workload).spec.runPolicy.suspend).toBe(false);
});

test("a RayService is resumed in its cluster's spec", () => {
  const spec = { rayClusterConfig: { suspend: true, headGroupSpec: { template } } };
  const workload = { ...job(), apiVersion: 'ray.io/v1', kind: 'RayService', spec };
  expect(reviewed(workload).spec.rayClusterConfig.suspend).toBe(false);
});

test.each([
  ['a CronJob', { ...job(), kind: 'CronJob', spec: { suspend: true, jobTemplate: { spec: { template } } } }],
  ["a queued parent's Job", job(ownedBy('JobSet'), { template: stamped })],
  ["a Job with podgate's label alone", job({ labels: own({ queue: 'local' }) })],
])('%s stays suspended', (_, workload) => {
  expect(reviewed(workload)).toMatchObject({ spec: { suspend: true }, warnings: [] });
});

test('a class that has left the policy denies a new Job, and no update of an old one', () => {
  const without = { ...policy, priorityClasses: new Map() };
  const running = job({}, { suspend: false, template: stamped });
  expect(() => reviewed(job(), { policy: without })).toThrow('priorityClasses');
  expect(reviewed(running, { policy: without, old: running }).spec).toEqual(running.spec);
});

test('a workload whose pods podgate cannot reach stays suspended', () => {
  const workload = { ...job(), apiVersion: 'example.test/v1', kind: 'Opaque', spec: { suspend: true } };
  expect(reviewed(workload)).toMatchObject({
    spec: { suspend: true },
    warnings: [expect.stringContaining('no pod template')],
  });
});
