import fc from 'fast-check';
import { expect, test } from 'vitest';
import { orRefusal, Refusal } from '../../policies/errors.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import { effectiveRequests } from '../../policies/pods/requests.ts';
import { hasCode } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { useCluster } from '../support/cluster.ts';

const cluster = useCluster({ replicas: 0 });
const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { seed: 3, numRuns, unbiased: true });

/** Reads what the API server gives back, without the parser under test. It has rounded and capped it already. */
function billionths(spelling) {
  const [, whole, fraction, suffix] = /^([+-]?\d*)\.?(\d*)(.*)$/.exec(spelling);
  const binary = suffix.endsWith('i') ? 'KMGTPE'.indexOf(suffix[0]) + 1 : 0;
  const power = binary
    ? 9
    : /^[eE].+/.test(suffix)
      ? Number(suffix.slice(1)) + 9
      : 3 * 'num kMGTPE'.indexOf(suffix || ' ');
  return BigInt(whole + fraction) * 1024n ** BigInt(binary) * 10n ** BigInt(power - fraction.length);
}

const quantity = fc.stringMatching(/^\+?([1-9]\d{0,2}\.?|\d{0,2}\.\d{1,12})(|[numkMGTP]|[KMGTPE]i|[eE][+-]?1?\d)$/);

test('a text is the same quantity to podgate as to the API server, or no quantity to either', async () => {
  const team = await cluster.namespace();
  const nearMiss = fc.stringMatching(/^[+-]?[1-9][0-9.]{0,2}[ eEKkmMiGB+-]{0,2}\d?$/);
  const verdicts = new Set();
  for (const text of sample(fc.oneof(quantity, nearMiss), 400)) {
    // A volume's size limit is neither rounded nor defaulted, as a request is.
    const pod = team.pod('one', {
      queue: undefined,
      spec: { volumes: [{ name: 'v', emptyDir: { sizeLimit: text } }] },
    });
    const theirs = await cluster.client.create(team.path(), pod, { dryRun: 'All' }).then(
      ({ spec }) => billionths(spec.volumes[0].emptyDir.sizeLimit),
      (error) => (hasCode(error, 400, 422) ? 'refused' : Promise.reject(error)),
    );
    const ours = orRefusal(() => parseQuantity(text));
    expect(ours instanceof Refusal ? 'refused' : ours, text).toBe(theirs);
    verdicts.add(typeof theirs);
  }
  expect(verdicts).toEqual(new Set(['bigint', 'string']));
});

const amounts = {
  cpu: fc.stringMatching(/^(\d|\d\.\d{1,4}|[1-9]\d{0,3}m|[1-9]e-[1-4])$/),
  memory: fc.stringMatching(/^[1-9]\d?(\.\d)?(|k|M|G|Ki|Mi|Gi|e6)$/),
  'ephemeral-storage': fc.stringMatching(/^\d(M|Gi)$/),
  'example.com/gpu': fc.stringMatching(/^[0-8]$/),
};
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const { 'example.com/gpu': gpu, ...standard } = amounts;
const resources = fc.oneof(
  some(standard).map((requests) => ({ requests })),
  some({ ...standard, 'example.com/gpu': gpu }).map((limits) => ({ limits })),
);
const podPlan = fc.record({
  containers: fc.array(fc.record({ resources }), { minLength: 1, maxLength: 3 }),
  inits: fc.array(fc.record({ resources, restartPolicy: fc.constantFrom('Always', undefined) }), { maxLength: 4 }),
  podLevel: fc.option(some({ cpu: fc.constant('100.5'), memory: fc.constant('1Ti') }), { freq: 2 }),
  overhead: fc.boolean(),
});

test("a pod is charged what the API server's ResourceQuota charges it", async () => {
  const team = await cluster.namespace();
  const overhead = { podFixed: { cpu: '250m', memory: '120Mi' } };
  await cluster.client.create(resourcePath('node.k8s.io/v1/runtimeclasses'), {
    metadata: { name: 'vm' },
    handler: 'vm',
    overhead,
  });
  const named = (prefix) => (container, index) => ({ name: prefix + index, image: 'example.test/work', ...container });
  const pods = [];
  for (const [index, plan] of sample(podPlan, 150).entries()) {
    const spec = {
      containers: plan.containers.map(named('main')),
      initContainers: plan.inits.map(named('init')),
      resources: plan.podLevel ? { requests: plan.podLevel } : undefined,
      runtimeClassName: plan.overhead ? 'vm' : undefined,
    };
    pods.push(await team.create(team.pod(`pod-${index}`, { queue: undefined, spec })));
  }

  // A quota of nothing refuses every pod, and its message gives what the pod would be charged.
  const hard = Object.fromEntries([['pods', '0'], ...Object.keys(amounts).map((name) => [`requests.${name}`, '0'])]);
  const quotaPath = (name?, subresource?) =>
    resourcePath('v1/resourcequotas', { namespace: team.name, name, subresource });
  await cluster.client.create(quotaPath(), { metadata: { name: 'none' }, spec: { hard } });
  await cluster.client.mergePatch(quotaPath('none', 'status'), { status: { hard, used: hard } });
  const refusal = ({ spec }) => {
    // ResourceQuota insists that each container names cpu and memory.
    const filled = (container) => ({
      ...container,
      resources: { ...container.resources, requests: { cpu: '0', memory: '0', ...container.resources.requests } },
    });
    const copy = { ...spec, containers: spec.containers.map(filled), initContainers: spec.initContainers?.map(filled) };
    return cluster.client.create(team.path(), { metadata: { name: 'copy' }, spec: copy }, { dryRun: 'All' }).then(
      () => 'accepted',
      (error) => error.status.message,
    );
  };
  await expect.poll(() => refusal(pods[0]), { timeout: 30_000 }).toContain('exceeded quota');

  for (const pod of pods) {
    const [, requested] = /requested: (\S+), used/.exec(await refusal(pod));
    const charges = requested.split(',').map((charge) => charge.replace('requests.', '').split('='));
    const theirs = new Map(charges.map(([name, amount]) => [name, billionths(amount)]));
    expect(effectiveRequests(pod), JSON.stringify(pod.spec)).toEqual(theirs);
  }
});
