import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, loopback } from '../../deploy/sandbox/ports.ts';
import { helm4 } from '../../deploy/sandbox/programs/catalog.ts';
import { checkReplicas } from '../../tools/doctor/replicas.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster({ helm: helm4 });
const own = (resource, name?) => resourcePath(resource, { namespace: podgateNamespace, name });
const [mutating, validating] = ['mutating', 'validating'].map((phase) =>
  resourcePath(`admissionregistration.k8s.io/v1/${phase}webhookconfigurations`, { name: 'podgate' }),
);
const has = (text: string) => expect.stringContaining(text);

async function doctor(args: string[] = [], kubeconfig?: string) {
  const { code, stdout, stderr } = await runPodgate(cluster.plane, ['doctor', '-o', 'json', ...args], kubeconfig);
  expect(stderr).toBe('');
  const { healthy, checks } = JSON.parse(stdout);
  expect(code).toBe(healthy ? 0 : 3);
  for (const check of checks.filter(({ result }) => result !== 'ok')) {
    expect(check).toMatchObject({ cause: expect.any(String), remedy: expect.any(String) });
  }
  return { healthy, ...Object.fromEntries(checks.map((check) => [check.name, check])) };
}

/** Edits the first mutating webhook, and waits until the API server treats a pod accordingly. */
async function editWebhook(fields: Record<string, unknown>, outcome: RegExp) {
  const operations = Object.entries(fields).map(([path, value]) => ({ op: 'add', path: `/webhooks/0/${path}`, value }));
  await cluster.client.patch(mutating, operations);
  await untilPodGets(outcome);
}

function untilPodGets(outcome: RegExp) {
  const team = new Team(cluster.client, 'default');
  const create = () => cluster.client.create(team.path(), team.pod('probe'), { dryRun: 'All' });
  return until(async () => outcome.test(await create().then(() => 'accepted', String)), `${outcome}`);
}

test('a fresh install lacks only a policy', async () => {
  await cluster.renew();
  expect(await doctor()).toMatchObject({
    healthy: false,
    leader: { result: 'ok' },
    policy: { result: 'failed', detail: has('no policy is in force'), remedy: has('--set-file policy=') },
    admission: { result: 'ok' },
  });
});

test('a healthy install passes in a restricted namespace, and no pod is stored', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } }, { 'pod-security.kubernetes.io/enforce': 'restricted' });
  const { code, stdout } = await runPodgate(cluster.plane, ['doctor', '-n', team.name]);
  expect(stdout.split('\n')).toEqual([
    expect.stringMatching(/^webhooks {7}ok {8}\d+ webhooks call namespace podgate-system$/),
    'replicas       ok        not counted: they run outside the cluster, at localhost',
    expect.stringMatching(/^leader {9}ok {8}\S+ is renewing the Lease$/),
    expect.stringMatching(/^certificates {3}ok {8}trusted by every webhook, and valid until [\d-]{10}$/),
    'policy         ok        in force, with 1 queue',
    `admission      ok        podgate queued a dry-run pod in ${team.name}`,
    '',
  ]);
  expect(code).toBe(0);
  expect(await team.list()).toEqual([]);
});

test('what the caller may not see is unknown, and a selector that Helm 4 has lost is a warning', async () => {
  await cluster.team();
  cluster.renewAfterwards();
  const tenant = await tenantOf(cluster, await cluster.namespace());
  const selector = { op: 'add', path: '/webhooks/0/namespaceSelector', value: {} };
  await cluster.client.patch(validating, [selector], { fieldManager: 'admissionsenforcer' });
  const [asTenant, asAdministrator] = await Promise.all([doctor(['-n', tenant.name], tenant.kubeconfig), doctor()]);
  expect(asTenant).toMatchObject({
    healthy: false,
    certificates: { result: 'unknown', cause: has('lack a right') },
    leader: { result: 'ok' },
    admission: { result: 'ok', detail: has('UnknownQueue') },
  });
  expect(asAdministrator).toMatchObject({
    healthy: true,
    webhooks: { result: 'warning', detail: has('admissionsenforcer'), remedy: has('--force-conflicts') },
  });
});

test('a port that swallows calls points to the values that get past a firewall', async () => {
  cluster.renewAfterwards();
  const port = await freePort();
  const silent = createServer((socket) => socket.resume().on('error', () => socket.destroy())).listen(port, loopback);
  onTestFinished(() => void silent.close());
  await editWebhook({ 'clientConfig/service/port': port, timeoutSeconds: 1 }, /failed calling/);
  expect(await doctor()).toMatchObject({
    certificates: { result: 'ok' },
    admission: { result: 'failed', remedy: expect.stringMatching(/port=10250.*hostNetwork=true.*webhookFrom/) },
  });
});

test('a holder that does not renew is no leader, however long its Lease; and each other fault is named', async () => {
  await cluster.team();
  cluster.renewAfterwards();
  await cluster.podgate.stop('SIGKILL');
  const renewTime = new Date(Date.now() - 120_000).toISOString().replace('Z', '000Z');
  await cluster.client.mergePatch(own('coordination.k8s.io/v1/leases', 'podgate'), {
    spec: { holderIdentity: 'gone', leaseDurationSeconds: 86400, renewTime },
  });
  await cluster.podgate.writePolicy('version: 1\nqueus: {}');
  const otherCa = readFileSync(cluster.plane.apiServer.workspace.path('certs', 'apiserver.crt'), 'base64');
  await editWebhook(
    { 'clientConfig/caBundle': otherCa, 'clientConfig/service/port': await freePort() },
    /connection refused/,
  );
  expect(await doctor()).toMatchObject({
    leader: { result: 'failed', detail: expect.stringMatching(/^gone holds .* last did 1\d\d s ago$/) },
    certificates: { result: 'failed', detail: has('not signed by a valid CA in the caBundle of pods.podgate.dev') },
    policy: { result: 'failed', detail: has('last good policy'), cause: has('policy.yaml:') },
    admission: { result: 'failed', cause: has('Nothing takes reviews') },
  });
});

test('with the webhooks gone, a pod that is let in unqueued is a failure', async () => {
  cluster.renewAfterwards();
  for (const path of [mutating, validating]) await cluster.client.delete(path);
  await cluster.client.delete(own('v1/services', 'podgate'));
  await untilPodGets(/accepted/);
  expect(await doctor()).toMatchObject({
    webhooks: { result: 'failed', remedy: has('helm upgrade') },
    replicas: { result: 'failed', detail: has('no Service') },
    admission: { result: 'failed', detail: has('unqueued') },
  });
});

test("the Deployment's trouble is traced to the value that mends it", async () => {
  cluster.renewAfterwards();
  const { client } = cluster;
  const check = () => checkReplicas({ client, home: podgateNamespace }, false);
  const deployment = own('apps/v1/deployments', 'podgate');
  await client.delete(own('v1/services', 'podgate'));
  await client.create(own('v1/services'), { metadata: { name: 'podgate' }, spec: { ports: [{ port: 443 }] } });
  const { template } = (await client.get(deployment)).spec;
  await client.create(own('v1/pods'), { metadata: { ...template.metadata, name: 'replica' }, spec: template.spec });

  const waiting = (reason, more = {}) => ({
    conditions: null,
    containerStatuses: [{ name: 'podgate', image: 'podgate:0.1.0', state: { waiting: { reason } }, ...more }],
  });
  const unscheduled = (message) => ({ conditions: [{ type: 'PodScheduled', status: 'False', message }] });
  for (const [status, remedy] of [
    [unscheduled("1 node(s) didn't have free ports for the requested pod ports"), 'port and healthPort'],
    [unscheduled('1 node(s) had untolerated taint'), 'tolerations'],
    [waiting('ImagePullBackOff'), 'image.repository'],
    [waiting('CrashLoopBackOff'), 'logs --previous replica'],
    [waiting('CrashLoopBackOff', { lastState: { terminated: { reason: 'OOMKilled' } } }), 'resources.limits.memory'],
  ]) {
    await client.mergePatch(`${own('v1/pods', 'replica')}/status`, { status });
    expect(await check()).toMatchObject({ result: 'failed', detail: '0 of 2 ready', remedy: has(remedy) });
  }

  const setStatus = (status) => client.mergePatch(`${deployment}/status`, { status });
  await setStatus({ replicas: 2, readyReplicas: 2 });
  expect(await check()).toEqual({ result: 'ok', detail: '2 of 2 ready' });
  await setStatus({ replicas: 3, unavailableReplicas: 1 });
  expect(await check()).toMatchObject({ result: 'warning', detail: has('rollout') });
  await client.mergePatch(deployment, { spec: { template: { spec: { hostNetwork: true } } } });
  await setStatus({
    readyReplicas: 0,
    conditions: [{ type: 'ReplicaFailure', status: 'True', message: 'PodSecurity' }],
  });
  expect(await check()).toMatchObject({ result: 'failed', remedy: has('enforce=privileged') });
});
