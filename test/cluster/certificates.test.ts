import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { carryOut } from '../../certs/issue.ts';
import { endOf, readCertificates, serviceNames } from '../../certs/material.ts';
import { chartFolder } from '../../deploy/sandbox/chart.ts';
import { helm } from '../../deploy/sandbox/programs/catalog.ts';
import { materialOf, NEXT_STEP_AT, ROTATE } from '../../server/certs/secret.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { startLink } from '../support/link.ts';
import { startLoad } from '../support/load.ts';

const cluster = useCluster({ replicas: 0, audit: true });
const names = serviceNames('podgate', podgateNamespace);
const secretPath = resourcePath('v1/secrets', { namespace: podgateNamespace, name: 'podgate-tls' });
const paths = ['mutating', 'validating'].map((kind) =>
  resourcePath(`admissionregistration.k8s.io/v1/${kind}webhookconfigurations`, { name: 'podgate' }),
);
const stored = async () => materialOf(await cluster.client.get(secretPath));
const annotate = (annotations) => cluster.client.mergePatch(secretPath, { metadata: { annotations } });
const configurations = () => Promise.all(paths.map((path) => cluster.client.get(path)));
const bundles = async () => [
  ...new Set(
    (await configurations()).flatMap(({ webhooks }) => webhooks.map((hook) => atob(hook.clientConfig.caBundle ?? ''))),
  ),
];
const fingerprint = ({ cert }) => new X509Certificate(cert).fingerprint256;
const certificateRequests = async () =>
  (await cluster.requests()).filter(({ objectRef }) => /secrets|webhookconfigurations/.test(objectRef?.resource));
const certificateWrites = async () =>
  (await certificateRequests()).filter(({ verb }) => ['create', 'update', 'patch'].includes(verb));

/** What a replica serves on a new connection. Rejects unless the bundle in force verifies it. */
async function servedBy({ port }) {
  const [ca] = await bundles();
  const socket = connectTls({ host: '127.0.0.1', port, ca, servername: names[0] }).resume();
  await once(socket, 'secureConnect');
  const { fingerprint256 } = socket.getPeerCertificate();
  await once(socket.end(), 'close');
  return fingerprint256;
}
const untilServed = (replicas, material) =>
  until(async () => (await Promise.all(replicas.map(servedBy))).every((served) => served === fingerprint(material)));

/** Three replicas that start together on a new install. The last is behind the link. */
async function startThree() {
  await cluster.renew();
  const link = await startLink(cluster.plane, await cluster.plane.kubeconfigFor(podgateNamespace, 'podgate'));
  const start = (options) => cluster.podgate.startReplica(options);
  return { link, replicas: await Promise.all([{}, {}, { kubeconfig: link.kubeconfig }].map(start)) };
}

test('three replicas that start together agree on one CA', async () => {
  const { replicas } = await startThree();
  const material = await stored();
  expect(await bundles()).toEqual([material.caBundle]);
  expect(readCertificates(material.caBundle)).toHaveLength(1);
  expect(await Promise.all(replicas.map(servedBy))).toEqual(Array(3).fill(fingerprint(material)));
  expect(replicas.flatMap(({ logs }) => logs).filter(({ msg }) => msg.startsWith('Issued'))).toHaveLength(1);
});

test('the CA rotates under load with one replica late, and no call fails', async () => {
  const { link, replicas } = await startThree();
  const team = await cluster.team({ quota: { cpu: 1 } });
  const [first, second, late] = replicas;
  const before = await stored();
  const creations = startLoad(() => cluster.client.create(team.path(), team.pod('probe'), { dryRun: 'All' }), 6);
  const handshakes = startLoad((serial) => servedBy(replicas[serial % 3]), 1);
  const underLoad = () => Promise.all([creations.more(60), handshakes.more(6)]);
  const hurry = () => annotate({ [NEXT_STEP_AT]: new Date(Date.now() + 500).toISOString() });
  await underLoad();

  link.replies.hold();
  await annotate({ [ROTATE]: 'now' });
  await until(async () => (await stored()).nextStepAt, 'both CAs to be trusted');
  const both = await stored();
  expect(readCertificates(both.caBundle)).toHaveLength(2);
  expect(await bundles()).toEqual([both.caBundle]);
  expect(both.cert).toBe(before.cert);
  await underLoad();

  await hurry();
  await until(async () => (await stored()).cert !== before.cert, 'a new certificate');
  const after = await stored();
  await untilServed([first, second], after);
  await underLoad();
  expect(await servedBy(late)).toBe(fingerprint(before));
  link.replies.deliver();
  await untilServed([late], after);
  expect(await bundles()).toEqual([both.caBundle]);

  await hurry();
  await until(async () => (await bundles()).every((bundle) => readCertificates(bundle).length === 1));
  await underLoad();
  expect([...(await creations.stop()), ...(await handshakes.stop())]).toEqual([]);
  const last = await stored();
  expect(last).toMatchObject({ cert: after.cert, nextCaKey: undefined, nextStepAt: undefined });
  expect(last.caBundle).not.toBe(before.caBundle);
  expect(await bundles()).toEqual([last.caBundle]);
  expect(endOf(new X509Certificate(last.cert))).toBeLessThanOrEqual(endOf(new X509Certificate(last.caBundle)));
});

test("a third party's selector causes no write, and a cleared caBundle is all that is restored", async () => {
  await startThree();
  await cluster.podgate.restart('SIGINT');
  const writes = (await certificateWrites()).length;
  const passes = async () => (await certificateRequests()).filter(({ objectRef }) => objectRef.resource === 'secrets');
  const seen = (await passes()).length;
  const value = { key: 'control-plane', operator: 'DoesNotExist' };
  const edited = await cluster.client.patch(paths[0], [
    { op: 'add', path: '/webhooks/0/namespaceSelector/matchExpressions/-', value },
  ]);
  await until(async () => (await passes()).length >= seen + 3, 'the replicas to look');
  expect(await certificateWrites()).toHaveLength(writes);

  const cleared = await cluster.client.patch(paths[0], [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }]);
  await until(async () => (await bundles()).length === 1, 'caBundle to be restored');
  const restored = await cluster.client.get(paths[0]);
  expect(restored.webhooks).toEqual(edited.webhooks);
  expect([cleared, restored].map(({ metadata }) => metadata.generation - edited.metadata.generation)).toEqual([1, 2]);
});

test('with --cert-dir it serves the files, follows them, and leaves caBundle and the Secret alone', async () => {
  await cluster.podgate.stop('SIGINT');
  const writes = (await certificateWrites()).length;
  const issue = () => carryOut({ kind: 'issueAuthority', reason: '' }, names, Date.now());
  const [first, second] = [await issue(), await issue()];
  const mount = ({ cert, key }) => {
    cluster.plane.workspace.write('tls.crt', cert);
    return dirname(cluster.plane.workspace.write('tls.key', key));
  };
  const bundle = first.caBundle + second.caBundle;
  for (const [index, { webhooks }] of (await configurations()).entries()) {
    const inject = (_, at) => ({ op: 'add', path: `/webhooks/${at}/clientConfig/caBundle`, value: btoa(bundle) });
    await cluster.client.patch(paths[index], webhooks.map(inject));
  }

  const replica = await cluster.podgate.startReplica({ args: ['--cert-dir', mount(first)] });
  expect(await servedBy(replica)).toBe(fingerprint(first));
  mount(second);
  await untilServed([replica], second);
  expect(await bundles()).toEqual([bundle]);
  expect(await certificateWrites()).toHaveLength(writes);
  expect(replica.problems()).toEqual([]);
});

test("the chart mounts cert-manager's Secret and asks for its CA in both configurations", async () => {
  const render = async (certManager) => {
    const values = cluster.plane.workspace.write('cert-manager.json', JSON.stringify({ certManager }));
    const text = await cluster.plane.run(helm, ['template', 'podgate', chartFolder, '-n', 'gate', '-f', values]);
    return parseAllDocuments(text).map((document) => document.toJS());
  };
  const all = (objects, pattern) => objects.filter((object) => pattern.test(object?.kind));
  const objects = await render({ enabled: true });
  const serving = all(objects, /^Certificate$/).find(({ spec }) => !spec.isCA);
  expect(serving.spec.dnsNames).toEqual(['podgate.gate.svc']);
  expect(
    all(objects, /^Issuer$/)
      .map(({ metadata }) => metadata.name)
      .sort(),
  ).toEqual(
    all(objects, /^Certificate$/)
      .map(({ spec }) => spec.issuerRef.name)
      .sort(),
  );
  expect(all(objects, /WebhookConfiguration$/).map(({ metadata }) => metadata.annotations)).toMatchObject(
    Array(2).fill({ 'cert-manager.io/inject-ca-from': `gate/${serving.metadata.name}` }),
  );
  const [deployment] = all(objects, /^Deployment$/);
  const { volumes, containers } = deployment.spec.template.spec;
  expect(volumes).toEqual([
    { name: containers[0].volumeMounts[0].name, secret: { secretName: serving.spec.secretName } },
  ]);
  expect(containers[0].args).toContain(`--cert-dir=${containers[0].volumeMounts[0].mountPath}`);

  const issuerRef = { kind: 'ClusterIssuer', name: 'internal' };
  expect(all(await render({ enabled: true, issuerRef }), /^(Certificate|Issuer)$/)).toMatchObject([
    { spec: { issuerRef } },
  ]);
  expect(JSON.stringify(await render({}))).not.toMatch(/cert-manager|cert-dir/);
  await expect(render({ issuerRef })).rejects.toThrow('certManager.enabled');
});
