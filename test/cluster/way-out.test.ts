import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { applyChart } from '../../deploy/sandbox/chart.ts';
import { helm } from '../../deploy/sandbox/programs/catalog.ts';
import { importKueue } from '../../tools/kueue/convert.ts';
import { objectsIn } from '../../tools/kueue/documents.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, minorVersion, podgateNamespace, until, useCluster, type Team } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';

const cluster = useCluster();
const podgate = (...args: string[]) => runPodgate(cluster.plane, args);
const results = ({ stdout }) => Object.fromEntries(JSON.parse(stdout).pods.map(({ name, result }) => [name, result]));
const gate = { name: 'podgate.dev/admission' };
const restored = { queue: undefined, metadata: { annotations: undefined }, spec: { schedulingGates: [gate] } };
const full = { quota: { cpu: 0 } };
const allGated = async () =>
  (await cluster.client.list(resourcePath('v1/pods'))).filter(isGated).map(({ metadata }) => metadata.name);
const webhooks = async () =>
  (await cluster.kubectl('get', 'mutatingwebhookconfigurations,validatingwebhookconfigurations', '-o', 'name'))
    .split('\n')
    .filter(Boolean);
const submitMany = (team: Team, length: number, options = {}) =>
  Promise.all(Array.from({ length }, (_, index) => team.submit(`pod-${index}`, options)));

async function account(team: Team, name: string) {
  const [namespace, rbac] = [team.name, 'rbac.authorization.k8s.io/v1'];
  await cluster.client.create(resourcePath('v1/serviceaccounts', { namespace }), { metadata: { name } });
  await cluster.client.create(resourcePath(`${rbac}/roles`, { namespace }), {
    metadata: { name },
    rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['list', 'patch'] }],
  });
  await cluster.client.create(resourcePath(`${rbac}/rolebindings`, { namespace }), {
    metadata: { name },
    roleRef: { kind: 'Role', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace }],
  });
  return cluster.plane.kubeconfigFor(namespace, name);
}

test.each([
  [['release'], 'exactly one of'],
  [['release', 'a', '--all'], 'exactly one of'],
  [['release', '--all', '-n', ''], 'Write a name'],
  [['release', '--all', '-o', 'yaml'], 'text, json'],
  [['import', 'kueue', 'a.yaml'], 'not both'],
  [['uninstall', '--settle', '-1'], 'whole seconds'],
])('%j is refused as a wrong command line', async (args, message) => {
  expect(await podgate(...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
});

test('named pods are released, stamped and charged, and a wrong name is reported', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  await team.submit('running');
  await team.untilReleased('running');
  await team.submit('urgent', { spec: { schedulingGates: [{ name: 'example.test/other' }] } });
  await team.submit('next');
  const id = await team.groupId('urgent');

  const run = await podgate('release', 'urgent', 'running', 'typo', '-n', team.name, '-o', 'json');
  expect([run.code, results(run)]).toEqual([3, { urgent: 'Released', running: 'NotGated', typo: 'NotFound' }]);
  expect(await team.get('urgent')).toMatchObject({
    metadata: { annotations: { 'podgate.dev/group-id': id, 'podgate.dev/admitted-at': expect.stringMatching(/Z$/) } },
    spec: { schedulingGates: [{ name: 'example.test/other' }] },
  });

  await team.finish('running');
  await team.submit('free', { requests: { cpu: 0 } });
  await team.untilReleased('free');
  expect(await team.gated()).toEqual(['next']);
  await team.finish('urgent');
  await team.untilReleased('next');
});

test('a pod whose annotations were filled while it waited is released without stamps', async () => {
  const team = await cluster.team(full);
  const { annotations } = (await team.submit('pod')).metadata;
  const note = 'a'.repeat(256 * 1024 - Object.entries(annotations).flat().join('').length - 'note'.length);
  await cluster.client.mergePatch(team.path('pod'), { metadata: { annotations: { note } } });
  expect(results(await podgate('release', 'pod', '-n', team.name, '-o', 'json'))).toEqual({ pod: 'Released' });
  expect(await team.gated()).toEqual([]);
});

test('--queue releases that queue and no other, and a dry run releases nothing', async () => {
  const [team, other] = [await cluster.team(full), await cluster.team(full)];
  await Promise.all([team.submit('mine'), other.submit('theirs')]);
  const dry = await podgate('release', '--queue', team.name, '--dry-run', '-o', 'json');
  expect([dry.code, results(dry), await team.gated()]).toEqual([0, { mine: 'WouldRelease' }, ['mine']]);
  expect(await podgate('release', '--queue', team.name)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Released 1 pod.'),
  });
  expect([await team.gated(), await other.gated()]).toEqual([[], ['theirs']]);
});

test('--all finds a gated pod that has no queue label, or is being deleted', async () => {
  const [team, other] = [await cluster.team(full), await cluster.team(full)];
  await Promise.all([team.submit('restored', restored), other.submit('theirs')]);
  await team.submit('leaving', { metadata: { finalizers: ['example.test/hold'] } });
  await team.delete('leaving');
  const run = await podgate('release', '--all', '-n', team.name, '-o', 'json');
  expect([run.code, results(run)]).toEqual([0, { restored: 'Released', leaving: 'Released' }]);
  expect([await team.gated(), await other.gated()]).toEqual([[], ['theirs']]);
});

test('uninstall changes nothing in a dry run, for another install, or without the rights', async () => {
  const team = await cluster.team(full);
  await team.submit('waiting');
  const tenant = await account(team, 'tenant');
  const [dry, elsewhere, denied] = await Promise.all([
    podgate('uninstall', '--dry-run', '-o', 'json'),
    podgate('uninstall', '--podgate-namespace', 'elsewhere'),
    runPodgate(cluster.plane, ['uninstall'], tenant),
  ]);
  expect([dry.code, elsewhere.code, denied.code]).toEqual([0, 1, 1]);
  expect(JSON.parse(dry.stdout).podgateNamespace).toBe(podgateNamespace);
  expect(results(dry).waiting).toBe('WouldRelease');
  expect(elsewhere.stderr).toContain(`belongs to the install in "${podgateNamespace}"`);
  expect(denied.stderr).toContain('forbidden');
  expect([await team.gated(), (await webhooks()).length]).toEqual([['waiting'], 2]);
});

test('uninstalling with 100 gated pods, and more on their way, leaves no gate and no webhook', async () => {
  cluster.renewAfterwards();
  const team = await cluster.team(full);
  await submitMany(team, 100);
  await team.submit('restored', restored);
  expect(await team.gated()).toHaveLength(101);

  const uninstalling = podgate('uninstall', '--settle', '4');
  let created = 0;
  await until(async () => !isGated(await team.submit(`new-${created++}`)), 'new pods to get no gate');
  // Stands for a creation that passed the webhook and was stored only after the first sweep's list.
  await until(async () => !(await team.isGated('pod-0')), 'the first sweep');
  await team.submit('late', { spec: { schedulingGates: [gate] } });

  expect(await uninstalling).toMatchObject({ code: 0, stderr: '' });
  expect([await allGated(), await webhooks()]).toEqual([[], []]);
  expect(await team.list()).toHaveLength(102 + created);
});

/** Stops podgate, and lets `create` store pods that no webhook has seen. */
async function whileDown(create: () => Promise<unknown>) {
  await cluster.podgate.stop();
  await cluster.kubectl('delete', 'mutatingwebhookconfigurations,validatingwebhookconfigurations', 'podgate');
  const team = await cluster.namespace();
  const probe = () => cluster.client.create(team.path(), team.pod('probe'), { dryRun: 'All' });
  await until(() => probe().then(Boolean, () => false), 'the API server to forget the webhooks');
  await create();
  const { service } = JSON.parse(await helmRun('get', 'values', 'podgate', '-o', 'json'));
  await applyChart(cluster.plane, { values: { service, uninstallHook: { settleSeconds: 1 } } });
  expect(await webhooks()).toHaveLength(2);
}

test('with podgate down, release settles one id for a group, and needs the right to release', async () => {
  cluster.renewAfterwards();
  const team = await cluster.namespace();
  const member = (id: string) => ({
    group: 'run',
    annotations: { 'podgate.dev/group-id': id },
    spec: { schedulingGates: [gate] },
  });
  const tenant = await account(team, 'tenant');
  const operator = await account(team, 'operator');
  await cluster.client.create(resourcePath('rbac.authorization.k8s.io/v1/clusterroles'), {
    metadata: { name: 'releaser' },
    rules: [{ apiGroups: ['podgate.dev'], resources: ['queues'], resourceNames: [team.name], verbs: ['release'] }],
  });
  await cluster.client.create(resourcePath('rbac.authorization.k8s.io/v1/clusterrolebindings'), {
    metadata: { name: 'releaser' },
    roleRef: { kind: 'ClusterRole', name: 'releaser' },
    subjects: [{ kind: 'ServiceAccount', name: 'operator', namespace: team.name }],
  });
  await whileDown(() => Promise.all([team.submit('a', member('one')), team.submit('b', member('two'))]));

  const args = ['release', '--all', '-n', team.name];
  const refused = await runPodgate(cluster.plane, args, tenant);
  expect([refused.code, await team.gated()]).toEqual([3, ['a', 'b']]);
  expect(refused.stdout).toContain('needs the RBAC verb "release" on queues.podgate.dev');

  expect(await runPodgate(cluster.plane, args, operator)).toMatchObject({ code: 0 });
  expect(await team.gated()).toEqual([]);
  expect(await team.groupId('a')).toBe(await team.groupId('b'));
});

const helmRun = (...args: string[]) => cluster.plane.run(helm, [...args, '--namespace', podgateNamespace]);

test("helm uninstall, with podgate down, leaves no gate, no webhook and none of the chart's objects", async () => {
  cluster.renewAfterwards();
  const stranded = await cluster.namespace();
  await whileDown(() => submitMany(stranded, 100, { spec: { schedulingGates: [gate] } }));
  expect(await stranded.gated()).toHaveLength(100);
  const uninstalling = helmRun('uninstall', 'podgate');

  // With no kubelet or Job controller, the test runs the hook's command as its account and reports the result.
  const path = resourcePath('batch/v1/jobs', { namespace: podgateNamespace, name: 'podgate-uninstall' });
  await until(async () => (await cluster.client.find(path)) !== undefined, "the hook's Job");
  const { serviceAccountName, containers } = (await cluster.client.get(path)).spec.template.spec;
  const kubeconfig = await cluster.plane.kubeconfigFor(podgateNamespace, serviceAccountName);
  expect(await runPodgate(cluster.plane, containers[0].args, kubeconfig)).toMatchObject({ code: 0, stderr: '' });
  const now = new Date().toISOString();
  const conditions = [...(minorVersion > 30 ? ['SuccessCriteriaMet'] : []), 'Complete'].map((type) => ({
    type,
    status: 'True',
  }));
  await cluster.client.mergePatch(`${path}/status`, {
    status: { succeeded: 1, startTime: now, completionTime: now, conditions },
  });

  expect(await uninstalling).toContain('uninstalled');
  expect([await allGated(), await webhooks()]).toEqual([[], []]);
  const kinds = 'deployments,jobs,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings';
  expect(await cluster.kubectl('get', kinds, '-A', '-l', 'app.kubernetes.io/name=podgate', '-o', 'name')).toBe('');
});

test("import reads Kueue's objects from the cluster as it does from their file", async () => {
  expect(await podgate('import', 'kueue')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('no ClusterQueue'),
  });

  const text = readFileSync('test/support/kueue.yaml', 'utf8');
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  const group = 'kueue.x-k8s.io';
  const pluralOf = (kind) => `${kind.toLowerCase().replace(/ss$/, 'sse')}s`;
  // One kind is served only in the older version.
  const versionOf = (kind) => (kind === 'Cohort' ? 'v1beta1' : 'v1beta2');
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  for (const kind of new Set(objects.map((object) => object.kind))) {
    await cluster.client.create(resourcePath('apiextensions.k8s.io/v1/customresourcedefinitions'), {
      metadata: { name: `${pluralOf(kind)}.${group}` },
      spec: {
        group,
        names: { kind, plural: pluralOf(kind) },
        scope: kind === 'LocalQueue' ? 'Namespaced' : 'Cluster',
        versions: [{ name: versionOf(kind), served: true, storage: true, schema }],
      },
    });
  }
  await cluster.client.create(resourcePath('v1/namespaces'), { metadata: { name: 'vision' } });
  for (const object of objects) {
    const apiVersion = `${group}/${versionOf(object.kind)}`;
    const path = resourcePath(`${apiVersion}/${pluralOf(object.kind)}`, { namespace: object.metadata.namespace });
    await until(async () => (await cluster.client.find(path)) !== undefined, `${object.kind} to be served`);
    await cluster.client.create(path, { ...object, apiVersion });
  }

  const expected = importKueue(objectsIn(text, 'file'), 'file');
  const { code, stdout } = await podgate('import', 'kueue');
  expect([code, stdout.replace(/^#.*\n/gm, '')]).toEqual([0, expected.policy]);
  const dump = await cluster.kubectl(
    'get',
    [...new Set(objects.map(({ kind }) => pluralOf(kind)))].join(),
    '-A',
    '-o',
    'yaml',
  );
  expect(importKueue(objectsIn(dump, 'dump'), 'dump')).toEqual(expected);

  const resources = { deviceClassMappings: [{ name: 'nvidia.com/gpu', deviceClassNames: ['gpu.nvidia.com'] }] };
  const configuration = { apiVersion: `config.${group}/v1beta2`, kind: 'Configuration', resources };
  await cluster.client.create(resourcePath('v1/namespaces'), { metadata: { name: 'kueue-system' } });
  await cluster.client.create(resourcePath('v1/configmaps', { namespace: 'kueue-system' }), {
    metadata: { name: 'kueue-manager-config' },
    data: { 'controller_manager_config.yaml': JSON.stringify(configuration) },
  });
  expect((await podgate('import', 'kueue')).stdout).toContain('deviceClasses:\n  gpu.nvidia.com: nvidia.com/gpu');
});
