import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { stampKueueWorkload } from '../../../../policies/admission/kueue-workloads.ts';
import { gatePod } from '../../../../policies/admission/mutate.ts';
import { runLimitWarnings } from '../../../../policies/admission/run-limits.ts';
import { validatePod } from '../../../../policies/admission/validate.ts';
import { given, queue } from '../../../support/engine.ts';
import * as make from '../../../support/manifests.ts';

const { view } = given(queue('short', { cpu: 2 }, { maxRuntime: '1h' }), queue('open', { cpu: 2 }));
const place = { view, policy: view.policy, namespace: view.namespace('team'), kueueLabels: true };
const patched = (object, patch) => fastJsonPatch.applyPatch(object, [...patch], true, false).newDocument;
const stamped = (workload, old?) => patched(workload, stampKueueWorkload({ workload, old, ...place }).patch);
const kueues = (seconds) => ({ 'kueue.x-k8s.io/queue-name': 'open', 'kueue.x-k8s.io/max-exec-time-seconds': seconds });

test.each([
  [make.job({ queue: 'open' }), []],
  [make.job({ queue: 'short' }), []],
  [make.cronJob({ queue: 'short', 'max-runtime': '2h' }), [/2h is cut to 1h/]],
  [make.deployment({ queue: 'short' }), [/ended after 1h.*a queue without maxRuntime/]],
  [make.statefulSet({ queue: 'short', 'max-runtime': '9m' }), [/ended after 9m.*remove podgate.dev\/max-runtime/]],
])("a submitter hears what a workload's run limit will do: %#", (workload, warnings) => {
  expect(runLimitWarnings(stamped(workload), place)).toEqual(warnings.map((text) => expect.stringMatching(text)));
});

test.each([
  [{ 'podgate.dev/queue': 'short' }, undefined, 3600],
  [{ 'podgate.dev/queue': 'short' }, 60, 60],
  [{ 'podgate.dev/queue': 'open' }, undefined, undefined],
  [kueues('90'), 600, 90],
])('without gates, a pod with %j and a deadline of %s is created with %s', (labels, activeDeadlineSeconds, seconds) => {
  const pod = { metadata: { labels }, spec: { containers: [], activeDeadlineSeconds } };
  const created = (hasGates) => patched(pod, gatePod({ ...place, pod, now: 0, idFor: () => 'id', hasGates }));
  expect(created(false).spec.activeDeadlineSeconds).toBe(seconds);
  expect(created(true).spec.activeDeadlineSeconds).toBe(activeDeadlineSeconds);
});

test("Kueue's limit reaches a new workload's pods", () => {
  const withLimit = (seconds) => ({ ...make.deployment({}), metadata: { labels: kueues(seconds) } });
  const first = stamped(withLimit('90'));
  expect(first.spec.template.metadata.annotations).toEqual({ 'podgate.dev/max-runtime': '90s' });
  expect(stamped(withLimit('90'), first)).toEqual(first);
  expect(() => stamped(withLimit('soon'))).toThrow(/InvalidValue.*max-exec-time-seconds/);
});

test('a bare pod is told that it cannot be requeued', () => {
  const warningsFor = (ownerReferences) => {
    const metadata = {
      namespace: 'team',
      labels: { 'podgate.dev/queue': 'short' },
      annotations: { 'podgate.dev/at-limit': 'requeue' },
      ownerReferences,
    };
    const spec = { containers: [], schedulingGates: [{ name: 'podgate.dev/admission' }] };
    return validatePod({ metadata, spec }, place.namespace, view, 0).warnings;
  };
  expect(warningsFor([])).toEqual([expect.stringMatching('fails at its run limit despite podgate.dev/at-limit')]);
  expect(warningsFor([{ apiVersion: 'batch/v1', kind: 'Job', name: 'a', uid: 'a', controller: true }])).toEqual([]);
});
