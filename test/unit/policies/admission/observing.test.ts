import { expect, test } from 'vitest';
import { guardUpdate } from '../../../../policies/admission/guard.ts';
import { gatePod } from '../../../../policies/admission/mutate.ts';
import { outlookOf } from '../../../../policies/admission/outlook.ts';
import { readPodReview } from '../../../../policies/admission/review.ts';
import { validatePod } from '../../../../policies/admission/validate.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { applyPatch, given, parent, podOf, queue, stamp } from '../../../support/engine.ts';
import { wouldWaitNow } from '../../../../policies/explain/forecast.ts';
import { adoptionOf } from '../../../../tools/commands/adopt/adoption.ts';

const namespace = { name: 'team', labels: {} };
const full = (enforce) =>
  given(
    parent('all'),
    queue('q', { cpu: 1 }, { parent: 'all', enforce }),
    queue('o', { cpu: 1 }, { parent: 'all', preemption: { reclaim: true } }),
  ).submit('q/first', { cpu: 2 });

function review({ view, policy, now }, pod, hasGates = true) {
  const { object } = readPodReview({ apiVersion: 'admission.k8s.io/v1', request: { uid: 'u', object: pod } });
  applyPatch(object, gatePod({ pod: object, namespace, policy, now, hasGates, idFor: () => 'id' }));
  return validatePod(object, namespace, view, now, hasGates).warnings;
}

test('a pod over quota hears of no wait, and is not refused where there are no gates', () => {
  const pod = () => podOf('q/p', { cpu: 9 });
  expect([review(full(false), pod()), review(full(false), pod(), false)]).toEqual([[], []]);
  expect(() => review(full(true), pod(), false)).toThrow('CannotWait');
});

test('where there are no gates, a pod is judged as it is created', () => {
  const judge = ({ view, now }, requests) => wouldWaitNow(view, recordOf(podOf('q/p', requests)), namespace, now);
  expect([{}, { cpu: 1 }, { cpu: 9 }].map((requests) => judge(full(false), requests))).toEqual([
    undefined,
    'QuotaFull',
    'NeverFits',
  ]);
  expect(judge(full(true), { cpu: 1 })).toBeUndefined();
  const pod = podOf('q/p', {});
  applyPatch(pod, gatePod({ pod, namespace, now: 0, hasGates: false, wouldWait: 'QuotaFull', idFor: () => 'id' }));
  expect(stamp(pod, 'would-wait')).toBe('QuotaFull');
});

test('a pod with a nodeName is let in, charged and marked', () => {
  const pinned = () => podOf('q/p', { cpu: 1 }, { spec: { nodeName: 'n' } });
  const [cluster, pod] = [full(false), pinned()];
  expect(review(cluster, pod)).toEqual([expect.stringContaining('once its queue is enforced')]);
  pod.metadata.uid = 'pinned';
  expect([stamp(pod, 'would-wait'), cluster.show('pinned', pod).settle().used('q')]).toEqual(['PinnedNode', '3']);
  expect(() => review(full(true), pinned())).toThrow('PinnedNode');
});

test('a running pod may grow', () => {
  const grow = ({ pods, view }) => {
    const pod = structuredClone(pods.get('q/first'));
    pod.spec.containers[0].resources.requests.cpu = '9';
    guardUpdate(pods.get('q/first'), pod, view);
  };
  grow(full(false));
  expect(() => grow(full(true))).toThrow('cannot grow');
});

const job = (spec = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'j' },
  spec: {
    activeDeadlineSeconds: 60,
    template: podOf('q/p', { cpu: 9 }, { group: 'shared', spec: { restartPolicy: 'Never', ...spec } }),
  },
});

test.each([
  [false, 0],
  [true, 2],
])('with enforce: %s a Job gets %i warnings', (enforce, warnings) => {
  expect(outlookOf(job(), { view: full(enforce).view, namespace, kueueLabels: false }, 0)).toHaveLength(warnings);
});

test.each(['workloadRef', 'schedulingGroup'])('spec.%s with no group-size gets a warning', (field) => {
  const spec = { [field]: { name: 'train' } };
  const cluster = given(queue('q', { cpu: 99 }));
  const warning = expect.stringMatching(`spec.${field} .* one by one`);
  expect(review(cluster, podOf('q/p', {}, { spec }))).toEqual([warning]);
  expect(review(cluster, podOf('q/p', {}, { spec, owner: 'plain-job' }))).toEqual([]);
  expect(review(cluster, podOf('q/p', {}, { spec, group: 'g', groupSize: 2 }))).not.toContainEqual(warning);
  expect(outlookOf(job(spec), { view: cluster.view, namespace, kueueLabels: false }, 0)).toContainEqual(warning);
});

test.each([
  [{ pool: 'l4' }, 'l4'],
  [{ pool: 'other' }, null],
  [undefined, null],
])('a pod that is adopted on a node with %j has the flavor %s', (nodeLabels, flavor) => {
  const flavors = { h100: { nodeLabels: { pool: 'h100' } }, l4: { nodeLabels: { pool: 'l4' } } };
  const listed = Object.keys(flavors).map((name) => ({ name, quota: { cpu: 1 } }));
  const { policy } = given({ flavors }, queue('q', {}, { flavors: listed }));
  const { patch } = adoptionOf(
    { pod: podOf('q/p', { cpu: 1 }), namespace, policy, now: 0, idFor: () => 'id' },
    {},
    nodeLabels,
  );
  expect(stamp(patch, 'flavor')).toBe(flavor);
});
