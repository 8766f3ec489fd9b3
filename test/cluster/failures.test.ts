import { expect, onTestFinished, test } from 'vitest';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { releasePatch } from '../../policies/pods/release.ts';
import { explainRefusal } from '../../tools/commands/cluster/gated-pods.ts';
import { failureOf } from '../../server/controller/effects/failure.ts';
import { connect, jsonPatchType } from '../../server/kube/client.ts';
import { hasCause } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { until, useCluster } from '../support/cluster.ts';
import { addWebhook } from '../support/webhook.ts';

const cluster = useCluster();

const kindOf = (write) => write.then(() => 'written').catch((error) => failureOf(error).kind);

/** A waiting pod, and a function that tries its release as a dry run. */
async function waitingPod() {
  const team = await cluster.team({ paused: true });
  const patch = releasePatch({ pod: recordOf(await team.submit('pod')), groupId: 'id', at: 0 });
  const release = ({ name = 'pod', also = [], client = cluster.client } = {}) =>
    client.send({
      method: 'PATCH',
      path: team.path(name),
      query: { dryRun: 'All' },
      contentType: jsonPatchType,
      body: [...patch, ...also],
    });
  return { team, release };
}

async function createForTest(resource, name, fields) {
  await cluster.client.create(resourcePath(resource), { metadata: { name }, ...fields });
  onTestFinished(() => cluster.client.delete(resourcePath(resource, { name })));
}

const podUpdates = { apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['UPDATE'] };
const only = ({ name }) => ({ matchLabels: { 'kubernetes.io/metadata.name': name } });

test("the API server's own answers to a release are told apart", async () => {
  const { team, release } = await waitingPod();
  await team.submit('other');
  expect(await kindOf(release())).toBe('written');
  expect(await kindOf(release({ name: 'absent' }))).toBe('conflict');
  expect(await kindOf(release({ name: 'other' }))).toBe('conflict');
  const stale = { op: 'replace', path: '/metadata/resourceVersion', value: '1' };
  expect(await kindOf(release({ also: [stale] }))).toBe('conflict');
  expect(await kindOf(release({ also: [{ op: 'add', path: '/spec/hostname', value: 'immutable' }] }))).toBe('refused');
});

test("a caller without rights is refused, and told the remedy only by podgate's guard", async () => {
  const { team, release } = await waitingPod();
  await cluster.kubectl('create', 'serviceaccount', 'tenant', '-n', team.name);
  const client = await connect({ kubeconfig: await cluster.plane.kubeconfigFor(team.name, 'tenant') });
  const explained = () => release({ client }).catch((error) => explainRefusal(error, 'no'));
  expect(await kindOf(release({ client }))).toBe('refused');
  expect(await explained()).toBe('no');

  await cluster.kubectl('create', 'role', 'patcher', '--verb=patch', '--resource=pods', '-n', team.name);
  const subject = `--serviceaccount=${team.name}:tenant`;
  await cluster.kubectl('create', 'rolebinding', 'patcher', '--role=patcher', subject, '-n', team.name);
  await until(async () => (await explained()).startsWith('This needs the RBAC verb "release"'), 'the remedy');
  client.close();
  expect(await kindOf(release({ client }))).toBe('unknown');
});

test("a webhook's denial is a refusal, whatever its code", async () => {
  const { team, release } = await waitingPod();
  let code;
  await addWebhook(team, 'UPDATE', () => ({ deny: { code, message: 'no' } }));
  for (code of [undefined, 401, 403, 404, 409, 422, 429, 500, 503, 504]) {
    expect(await kindOf(release()), `${code}`).toBe('refused');
  }
});

test('a webhook that cannot be called is a refusal', async () => {
  const { team, release } = await waitingPod();
  const webhook = {
    name: 'down.example.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { namespace: team.name, name: 'absent' } },
    rules: [podUpdates],
    namespaceSelector: only(team),
  };
  const configurations = 'admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
  await createForTest(configurations, team.name, { webhooks: [webhook] });
  const error = await until(() => release().catch((error) => error), 'the webhook to be in force');
  expect(error.status).toMatchObject({ code: 500, reason: 'InternalError' });
  expect(failureOf(error).kind).toBe('refused');
});

test('a ValidatingAdmissionPolicy is a refusal, though it has the code of a failed test', async ({ skip }) => {
  const group = 'admissionregistration.k8s.io/v1';
  skip(!(await cluster.client.find(resourcePath(`${group}/validatingadmissionpolicies`))), 'needs Kubernetes 1.30');
  const { team, release } = await waitingPod();
  const matchConstraints = { resourceRules: [podUpdates], namespaceSelector: only(team) };
  await createForTest(`${group}/validatingadmissionpolicies`, team.name, {
    spec: { matchConstraints, validations: [{ expression: 'false' }] },
  });
  await createForTest(`${group}/validatingadmissionpolicybindings`, team.name, {
    spec: { policyName: team.name, validationActions: ['Deny'] },
  });
  const error = await until(() => release().catch((error) => error), 'the policy to be in force');
  expect(error.status).toMatchObject({ code: 422, reason: 'Invalid' });
  expect(failureOf(error).kind).toBe('refused');
});

test('an eviction is refused under one budget that allows none, and under two', async () => {
  const team = await cluster.namespace();
  const { metadata } = await team.submit('pod', { queue: undefined, labels: { app: 'a' } });
  await team.bind('pod');
  await team.run('pod');
  const evict = (uid = metadata.uid) =>
    cluster.client.send({
      method: 'POST',
      path: team.path('pod', 'eviction'),
      body: {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name: 'pod' },
        deleteOptions: { preconditions: { uid } },
      },
    });
  expect(await kindOf(evict('another'))).toBe('conflict');
  for (const name of ['one', 'two']) {
    await cluster.client.create(resourcePath('policy/v1/poddisruptionbudgets', { namespace: team.name }), {
      metadata: { name },
      spec: { selector: { matchLabels: { app: 'a' } }, minAvailable: 1 },
    });
    expect(await kindOf(evict()), name).toBe('refused');
  }
});

test('a namespace that is being deleted says so in a cause', async () => {
  const { name: namespace } = await cluster.namespace();
  await cluster.client.delete(resourcePath('v1/namespaces', { name: namespace }));
  const event = { metadata: { generateName: 'e' }, involvedObject: { namespace } };
  const create = () =>
    cluster.client.send({ method: 'POST', path: resourcePath('v1/events', { namespace }), body: event });
  const error = await until(() => create().catch((error) => error), 'an Event to be refused');
  expect(hasCause(error, 'NamespaceTerminating')).toBe(true);
});
