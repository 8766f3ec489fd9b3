import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { applyChart } from '../../deploy/sandbox/chart.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';

const cluster = useCluster();

const podgate = (...args) => runPodgate(cluster.plane, args);
const json = async (...args) => {
  const { code, stdout, stderr } = await podgate(...args, '-o', 'json');
  return { code, stderr, ...JSON.parse(stdout || '{}') };
};
const results = ({ pods }) => pods.map(({ name, result }) => `${name} ${result}`);
const file = (text) => cluster.plane.workspace.write('applied.yaml', text);
const policyPath = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-policy' });
const small = (cpu) => `version: 1\nqueues:\n  a: { namespaces: [default], quota: { cpu: ${cpu} } } # Ours.\n`;

function bash(script) {
  const [NODE, MAIN] = builtPodgate;
  const env = { ...process.env, NODE, MAIN, KUBECONFIG: cluster.plane.kubeconfig };
  const text = `set -o pipefail; podgate() { "$NODE" "$MAIN" "$@"; }; ${script}`;
  return new Promise((resolve) => {
    execFile('bash', ['-c', text], { env, timeout: 60_000 }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

test('policy apply makes the ConfigMap, past the size that kubectl apply takes, and get gives the same text', async () => {
  await cluster.renew();
  const text = `${`# ${'é'.repeat(49)}\n`.repeat(5000)}${small(1)}`;
  expect(await json('policy', 'apply', file(text))).toMatchObject({
    code: 0,
    written: true,
    inForce: true,
    queues: [{ name: 'a', change: 'added' }],
  });
  expect(await cluster.podgate.policyInForce()).toBe(text);
  const again = await bash('podgate policy get | podgate policy apply -');
  expect(again).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining('had this policy already') });
});

test('a dry run shows what changes for each queue, and a stale ConfigMap is not written', async () => {
  await cluster.renew();
  await cluster.setPolicy(small(1));
  const saved = await cluster.client.get(policyPath);
  expect((await podgate('policy', 'apply', file(small(2)), '--dry-run')).stdout).toMatch(
    /a +changed +quota.cpu: 1 → 2\n\nOf 0 pods/,
  );
  expect(await cluster.client.get(policyPath)).toEqual(saved);
  await cluster.podgate.writePolicy(small(3));
  const stale = await podgate('policy', 'apply', file(JSON.stringify(saved)));
  expect(stale).toMatchObject({ code: 1, stderr: expect.stringContaining('has been edited since') });
  expect((await cluster.client.get(policyPath)).data['policy.yaml']).toBe(small(3));
});

test('evict drains a subtree or one flavor of it, as far as budgets allow', async () => {
  const [team, other] = [await cluster.namespace(), await cluster.namespace()];
  const flavors = [
    { name: 'old', quota: { cpu: 2 } },
    { name: 'new', quota: { cpu: 1 } },
  ];
  const queues = {
    org: {},
    [team.name]: { parent: 'org', namespaces: ['*'], flavors },
    [other.name]: { namespaces: ['*'] },
  };
  const policy = () => JSON.stringify({ version: 1, flavors: { old: {}, new: {} }, queues });
  await cluster.setPolicy(policy());
  await other.submit('bystander');
  for (const name of ['a', 'b', 'c']) {
    await team.submit(name);
    await team.untilReleased(name);
  }
  for (const name of ['a', 'b']) {
    await team.bind(name);
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await cluster.client.mergePatch(team.path(name, 'status'), { status });
  }
  const budgets = resourcePath('policy/v1/poddisruptionbudgets', { namespace: team.name });
  await cluster.client.create(budgets, { metadata: { name: 'keep-one' }, spec: { minAvailable: 1, selector: {} } });
  const status = {
    observedGeneration: 1,
    disruptionsAllowed: 1,
    currentHealthy: 2,
    desiredHealthy: 1,
    expectedPods: 2,
  };
  await cluster.client.mergePatch(`${budgets}/keep-one/status`, { status });

  const [noQueue, noFlavor, dry] = await Promise.all([
    json('evict', '--queue', 'orgs'),
    json('evict', '--queue', 'org', '--flavor', 'older'),
    json('evict', '--queue', 'org', '--dry-run'),
  ]);
  expect(noQueue).toMatchObject({ code: 1, stderr: expect.stringContaining('Did you mean "org"?') });
  expect(noFlavor).toMatchObject({ code: 1, stderr: expect.stringContaining('Its flavors are: old, new.') });
  expect(results(dry)).toEqual(['a WouldEvict', 'b Kept', 'c WouldEvict']);
  expect(dry).toMatchObject({ code: 3, paused: false, warnings: [expect.stringContaining('is not paused')] });

  Object.assign(flavors[0], { paused: 'Being replaced' });
  await cluster.setPolicy(policy());
  const { code, stdout } = await podgate('evict', '--queue', 'org', '--flavor', 'old');
  expect(code).toBe(3);
  expect(stdout).toMatch(/Kept +The disruption budget keep-one[^]*Evicted 1 pod.\nDisruption budgets kept 1 pod.*\n$/);
  const staying = [...(await team.list()), ...(await other.list())].filter(
    ({ metadata }) => !metadata.deletionTimestamp,
  );
  expect(staying.map(({ metadata }) => metadata.name).join()).toMatch(/^[ab],c,bystander$/);
});

test('adopt takes a workload in each spelling', async () => {
  await cluster.setPolicy(small(1).replace('[default]', '["*"]'));
  const team = await cluster.namespace();
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: 'u', controller: true }];
  const pod = team.pod('train-0', { queue: undefined });
  await team.create({ ...pod, metadata: { ...pod.metadata, ownerReferences } });
  await team.submit('other', { queue: undefined });
  const tries = [['job/train'], ['job', 'train'], ['train'], ['job/other']].map(async (target) =>
    results(await json('adopt', ...target, '-n', team.name, '--queue', 'a', '--dry-run')).join(),
  );
  expect(await Promise.all(tries)).toEqual([...Array(3).fill('train-0 WouldAdopt'), 'job/other NotFound']);
});

test('bash completes with the script that podgate prints', async () => {
  const tab = 'COMP_WORDS=(podgate usage --by ""); COMP_CWORD=3; _podgate; echo "${COMPREPLY[@]}"';
  expect((await bash(`eval "$(podgate completion bash)"; ${tab}`)).stdout).toBe('queue user flavor namespace\n');
});

test('policy apply refuses while Helm owns the ConfigMap, and with no replica it gives up waiting', async () => {
  cluster.renewAfterwards();
  await cluster.setPolicy(small(1));
  await cluster.podgate.stop();
  await cluster.client.delete(policyPath);
  await applyChart(cluster.plane, { values: { policy: small(4) } });
  expect(await podgate('policy', 'apply', file(small(5)))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--set policy=null'),
  });
  await applyChart(cluster.plane, { helmFlags: ['--set', 'policy=null'] });
  expect(await json('policy', 'apply', file(small(5)), '--timeout', '0')).toMatchObject({
    code: 3,
    written: true,
    inForce: false,
  });
});
