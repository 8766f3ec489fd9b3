import fastJsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { stampKueueWorkload } from '../../../../policies/admission/kueue-workloads.ts';
import { managedMetadata } from '../../../../policies/admission/mutate.ts';
import { stampWorkload } from '../../../../policies/admission/workloads.ts';
import { policyOf, queue } from '../../../support/engine.ts';

const [BLOCK, RACK] = ['example.com/block', 'example.com/rack'];
const LAYERS = 'kueue.x-k8s.io/podset-slice-required-topology-constraints';
const policyWith = (placement) => policyOf({ topology: [BLOCK, RACK] }, queue('q', {}, { placement }));
const [placing, plain] = [true, false].map(policyWith);
const namespace = { name: 'team', labels: {} };
const labels = { 'kueue.x-k8s.io/queue-name': 'q' };
const kueue = (kind, level) => ({ [`kueue.x-k8s.io/podset-${kind}-topology`]: level });
const template = (annotations = {}) => ({ metadata: { annotations }, spec: { containers: [] } });
const job = (annotations, metadata = {}) => ({
  ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { labels, ...metadata } },
  spec: { parallelism: 4, completions: 4, template: template(annotations) },
});

function stamped(workload, more = {}, stamp = stampKueueWorkload) {
  const { patch, warnings } = stamp({ workload, namespace, policy: placing, ...more });
  return { made: fastJsonPatch.applyPatch(workload, patch, true, false).newDocument, patch, warnings };
}

/** podgate's annotations on a pod that is made from this template. */
function termsOf({ metadata }, policy = placing, kueueLabels = true) {
  const { annotations } = managedMetadata({ pod: { metadata }, namespace, policy, kueueLabels });
  return Object.fromEntries(
    Object.entries(annotations).flatMap(([key, value]) =>
      key.startsWith('podgate.dev/') ? [[key.slice(12), value]] : [],
    ),
  );
}

test.each([
  [kueue('required', RACK), { 'require-topology': RACK }],
  [kueue('preferred', RACK), { 'prefer-topology': RACK }],
  [kueue('unconstrained', 'true'), {}],
  [
    { ...kueue('required', BLOCK), ...kueue('slice-required', RACK), 'kueue.x-k8s.io/podset-slice-size': '2' },
    { 'require-topology': BLOCK, slices: `${RACK}=2` },
  ],
  [
    {
      [LAYERS]: JSON.stringify([
        { topology: BLOCK, size: 4 },
        { topology: RACK, size: 2 },
      ]),
    },
    { slices: `${BLOCK}=4,${RACK}=2` },
  ],
  [{ ...kueue('required', RACK), 'podgate.dev/require-topology': BLOCK }, { 'require-topology': BLOCK }],
])('%j on a template makes a gang with %j', (annotations, terms) => {
  const { made } = stamped(job(annotations));
  expect(termsOf(made.spec.template)).toEqual({ ...terms, 'group-size': '4' });
  expect(stamped(made, { old: made })).toMatchObject({ patch: [], warnings: [] });
});

test("they are also read from the workload's own annotations, and beside podgate's queue label", () => {
  const { made } = stamped(job({}, { labels: { 'podgate.dev/queue': 'q' }, annotations: kueue('required', RACK) }));
  expect(termsOf(made.spec.template)).toEqual({ 'require-topology': RACK, 'group-size': '4' });
});

test('they mean nothing in a queue without placement, or without kueueLabels', () => {
  const { made, warnings } = stamped(job(kueue('required', 'no/level')), { policy: plain });
  expect([termsOf(made.spec.template, plain), termsOf(made.spec.template, placing, false), warnings]).toEqual([
    {},
    {},
    [],
  ]);
});

test('a Job that is older than placement can still be changed', () => {
  const { made: old } = stamped(job(kueue('required', RACK)), { policy: plain });
  expect(stamped({ ...old, spec: { ...old.spec, parallelism: 2 } }, { old }).patch).toEqual([]);
});

test('a wrong level is refused on the workload, under the key that was written', () => {
  expect(() => stamped(job(kueue('required', 'rack')))).toThrow(
    /podset-required-topology is "rack", which is no level/,
  );
  expect(() => stamped(job({ 'podgate.dev/prefer-topology': 'rack' }))).toThrow(/prefer-topology is "rack"/);
});

test('a workload that cannot be a gang is let in with a warning', () => {
  const spec = { replicas: 2, template: template(kueue('required', RACK)) };
  const { made, warnings } = stamped({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { labels }, spec });
  expect(termsOf(made.spec.template)).toEqual({ 'require-topology': RACK });
  expect(warnings).toEqual([expect.stringContaining('each pod alone')]);
});

test('a level on each of several templates becomes a slice of that template', () => {
  const role = (replicas, level) => ({ replicas, template: template(kueue('required', level)) });
  const spec = { pytorchReplicaSpecs: { Master: role(1, BLOCK), Worker: role(3, RACK) } };
  const { made, warnings } = stamped({ apiVersion: 'kubeflow.org/v1', kind: 'PyTorchJob', metadata: { labels }, spec });
  expect(Object.values(made.spec.pytorchReplicaSpecs).map(({ template }) => termsOf(template))).toEqual([
    { slices: `${BLOCK}=1`, 'group-size': '4' },
    { slices: `${RACK}=3`, 'group-size': '4' },
  ]);
  expect([warnings, stamped(made, { old: made }).patch]).toEqual([[], []]);
});

test("a JobSet's slice is one of its Jobs, unless it has a size", () => {
  const { spec } = job(kueue('slice-required', RACK));
  const replicatedJobs = [{ name: 'work', replicas: 3, template: { spec } }];
  const jobSet = {
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    kind: 'JobSet',
    metadata: { labels },
    spec: { replicatedJobs },
  };
  expect(termsOf(stamped(jobSet).made.spec.replicatedJobs[0].template.spec.template)).toMatchObject({
    slices: `${RACK}=4`,
    'group-size': '12',
  });
});

test.each([
  [kueue('slice-required', RACK), 'needs a size'],
  [{ [LAYERS]: '[{"topology"' }, 'Write it as in [{'],
  [{ 'podgate.dev/slices': 'rack=2' }, 'names "rack", which is no level'],
  [{ 'podgate.dev/slices': RACK }, 'write it as in example.com/rack=16'],
  [{ 'podgate.dev/slices': `${RACK}=0` }, 'write sizes from 1'],
  [{ 'podgate.dev/slices': `${RACK}=3` }, "does not divide this Job's 4 pods"],
  [{ 'podgate.dev/slices': `${BLOCK}=4,${RACK}=3` }, '3 does not divide 4'],
  [{ 'podgate.dev/slices': `${BLOCK}=2,${RACK}=4` }, 'Give the wider level the larger size'],
  [{ 'podgate.dev/slices': `${RACK}=4, ${RACK}=2` }, 'is there twice'],
])('%j is refused', (annotations, message) => {
  expect(() => stamped(job(annotations))).toThrow(message);
});

test("podgate's own keys on a Job reach its pods", () => {
  const annotations = {
    'podgate.dev/gang': 'true',
    'podgate.dev/require-topology': BLOCK,
    'podgate.dev/prefer-topology': RACK,
  };
  const { made, warnings } = stamped(job({}, { labels: { 'podgate.dev/queue': 'q' }, annotations }), {}, stampWorkload);
  expect(termsOf(made.spec.template, placing, false)).toEqual({
    'require-topology': BLOCK,
    'prefer-topology': RACK,
    'group-size': '4',
  });
  expect(warnings).toEqual([]);
});
