import fastJsonPatch from 'fast-json-patch';
import { describe, expect, test } from 'vitest';
import { gatePod, isNeverManaged } from '../../../../policies/admission/mutate.ts';
import { readPodReview } from '../../../../policies/admission/review.ts';
import { validatePod } from '../../../../policies/admission/validate.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { DEFAULT_QUEUE, GATE, GROUP, GROUP_ID, GROUP_SIZE, PRIORITY, QUEUE } from '../../../../policies/keys.ts';
import { QUEUED_AT, STAMPS } from '../../../../policies/keys.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { Engine } from '../../../../policies/engine/engine.ts';

const NOW = Date.UTC(2030, 0, 1);
const TEAM = { name: 'team', labels: {} };
const OURS = { [GROUP_ID]: 'new-id', [QUEUED_AT]: '2030-01-01T00:00:00.000Z' };

const pod = ({ labels = {}, cpu = '1', spec = {}, ...metadata } = {}) => ({
  metadata: { name: 'p', namespace: 'team', uid: 'p', labels: { [QUEUE]: 'batch', ...labels }, ...metadata },
  spec: { containers: [{ name: 'main', resources: { requests: { cpu } } }], ...spec },
});
const patchFor = (pod, namespace = TEAM) => gatePod({ pod, namespace, now: NOW, idFor: () => 'new-id' });
const mutated = (pod, namespace = TEAM) =>
  fastJsonPatch.applyPatch(structuredClone(pod), patchFor(pod, namespace), true).newDocument;

describe('mutation', () => {
  test('a managed pod gains the gate and two stamps, and nothing else changes', () => {
    const before = pod({ annotations: { 'a/b~c': 'kept' }, spec: { futureField: { x: 1 } } });
    expect(mutated(before)).toEqual({
      metadata: { ...before.metadata, annotations: { 'a/b~c': 'kept', ...OURS } },
      spec: { ...before.spec, schedulingGates: [{ name: GATE }] },
    });
  });

  test("another controller's gate stays", () => {
    const { spec } = mutated(pod({ spec: { schedulingGates: [{ name: 'other' }] } }));
    expect(spec.schedulingGates).toEqual([{ name: 'other' }, { name: GATE }]);
  });

  test("Ray's Redis cleanup pod queues alone, though it is made from a gang's template", () => {
    const annotations = { [GROUP_SIZE]: '3', 'podgate.dev/group-by': 'ray.io/cluster' };
    const cleanup = pod({ labels: { 'ray.io/node-type': 'redis-cleanup', 'ray.io/cluster': 'run' }, annotations });
    expect(mutated(cleanup).metadata.annotations).toEqual(OURS);
  });

  test('reinvocation changes nothing more', () => {
    expect(patchFor(mutated(pod()))).toEqual([]);
  });

  test('a copy of a released pod loses its stamps and waits', () => {
    const copy = mutated(pod({ annotations: Object.fromEntries(STAMPS.map((key) => [key, 'old'])) }));
    expect(copy.metadata.annotations).toEqual(OURS);
    expect(copy.spec.schedulingGates).toEqual([{ name: GATE }]);
  });

  test("default-queue fills in the label, and yields to the pod's own", () => {
    const namespace = { name: 'team', labels: { [DEFAULT_QUEUE]: 'fallback' } };
    const bare = { metadata: {}, spec: { containers: [] } };
    expect(patchFor(bare)).toEqual([]);
    expect(mutated(bare, namespace).metadata).toEqual({ labels: { [QUEUE]: 'fallback' }, annotations: OURS });
    expect(mutated(pod(), namespace).metadata.labels).toEqual({ [QUEUE]: 'batch' });
  });

  test("an owned group's id follows its controller and queue", () => {
    const idOf = (name, uid, queue = 'batch') => {
      const owned = { ownerReferences: [{ uid, controller: true }], annotations: { [GROUP_SIZE]: '2' } };
      return mutated(pod({ ...owned, name, uid: name, labels: { [QUEUE]: queue } })).metadata.annotations[GROUP_ID];
    };
    expect(idOf('a', 'job')).toBe(idOf('b', 'job'));
    expect(new Set([idOf('a', 'job'), idOf('a', 'recreated'), idOf('a', 'job', 'other')]).size).toBe(3);
  });

  test("kube-system, podgate's namespace and mirror pods are never managed", () => {
    const spared = ['kube-system', 'own', 'team'].filter((namespace) => isNeverManaged(pod(), namespace, 'own'));
    expect(spared).toEqual(['kube-system', 'own']);
    expect(isNeverManaged(pod({ annotations: { 'kubernetes.io/config.mirror': '' } }), 'team', 'own')).toBe(true);
  });
});

describe('validation', () => {
  const POLICY = `version: 1
queues:
  batch: { namespaces: [team], quota: { cpu: 2 } }
  private: { namespaces: [other] }`;

  function engineWith(...pods) {
    const engine = new Engine(() => 'minted');
    engine.apply({ kind: 'policy', policy: parsePolicy(POLICY) }, NOW);
    for (const existing of pods) engine.apply({ kind: 'pod', pod: recordOf(existing) }, NOW);
    engine.advance(NOW);
    return engine.view();
  }
  const warnings = (options, engine = engineWith()) => validatePod(mutated(pod(options)), TEAM, engine, NOW).warnings;
  const member = (size) => ({ labels: { [GROUP]: 'g' }, annotations: { [GROUP_SIZE]: size } });

  test('a pod that fits is accepted in silence', () => {
    expect(warnings({ labels: { constructor: 'x' }, annotations: { [PRIORITY]: '-5' } })).toEqual([]);
  });

  test.each([
    [{ labels: { [QUEUE]: 'bacth' } }, /^\[UnknownQueue].*Did you mean "batch".*may use: batch\.$/],
    [{ labels: { [QUEUE]: 'constructor' } }, /^\[UnknownQueue]/],
    [{ labels: { [QUEUE]: 'private' } }, /^\[NamespaceNotAllowed].*may use: batch\.$/],
    [{ annotations: { 'podgate.dev/groupsize': '2' } }, /^\[UnknownKey].*"podgate.dev\/group-size"/],
    [{ labels: { 'podgate.io/group': 'g' } }, /^\[UnknownKey].*"podgate.dev\/group"/],
    [{ labels: { [GROUP_SIZE]: '2' } }, /^\[UnknownKey].*not read as a label\. Make it an annotation/],
    [{ annotations: { [GROUP]: 'g' } }, /^\[UnknownKey].*not read as an annotation\. Make it a label/],
    [{ labels: { [GROUP]: '' } }, /^\[InvalidValue].*empty/],
    [{ annotations: { [GROUP_SIZE]: '2' } }, /^\[InvalidValue].*Add the label/],
    [{ annotations: { [PRIORITY]: 'high' } }, /^\[InvalidValue].*whole number/],
    ...['0', '1.5', '', String(2 ** 31)].map((size) => [member(size), /^\[InvalidValue].*from 1 to 100000/]),
    [{ cpu: '1e999' }, /^\[InvalidQuantity]/],
    [{ spec: { nodeName: 'n' } }, /^\[PinnedNode].*nodeSelector/],
  ])('%j is denied with a remedy', (options, message) => {
    expect(() => warnings(options)).toThrow(message);
  });

  test('a pod that a later webhook left without the gate is denied', () => {
    expect(() => validatePod(pod(), TEAM, engineWith(), NOW)).toThrow('[MissingGate]');
  });

  test.each([
    [{ cpu: '3' }, /NeverFits: cpu: needs 3, the queue can hold 2/],
    [member('2'), /Incomplete: 1 of 2/],
  ])('%j is accepted with a warning', (options, warning) => {
    expect(warnings(options)).toEqual([expect.stringMatching(warning)]);
  });

  test('a pod that must wait is told the figures', () => {
    const engine = engineWith(pod({ uid: 'running', cpu: '1500m' }));
    expect(warnings({}, engine)).toEqual([expect.stringContaining('QuotaFull: cpu: needs 1, 0.5 of 2 free')]);
  });

  test("a size that differs from the group's is pointed out", () => {
    const engine = engineWith(mutated(pod({ ...member('3'), uid: 'first' })));
    expect(warnings(member('2'), engine)).toContainEqual(expect.stringContaining('2 here and 3 in the rest'));
  });

  test('with no policy, a pod is accepted and waits', () => {
    expect(warnings({}, new Engine(() => 'minted').view())).toEqual([expect.stringContaining('NoPolicy')]);
  });
});

describe('reviews', () => {
  const review = (object) => ({ apiVersion: 'admission.k8s.io/v1', request: { uid: 'u', object } });

  test('a review yields its request', () => {
    expect(readPodReview(review(pod()))).toEqual({ uid: 'u', object: pod() });
  });

  test.each([[null], [[]], [{}], [review(null)], [review({ metadata: {} })], [review(pod({ cpu: 1 }))]])(
    '%j is malformed',
    (body) => {
      expect(() => readPodReview(body)).toThrow('[MalformedReview]');
    },
  );
});
