import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { startCertificates } from '../../server/certs/certificates.ts';
import { delayOfAnswers } from '../../tools/commands/cluster/leader.ts';
import { connect } from '../../server/kube/client.ts';
import { Fence } from '../../server/kube/fence.ts';
import { LeaderElection } from '../../server/kube/lease.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { startLink } from '../support/link.ts';
import { borrowControlPlane } from '../support/shared-api-server.ts';

const workspace = new Workspace();
const namespace = 'default';
const path = (resource, name?) => resourcePath(resource, { namespace, name });
const eventually = (read) => expect.poll(read, { timeout: 60_000 });
const admission = 'admissionregistration.k8s.io';
const configurations = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
let plane, admin, limitedKubeconfig;

beforeAll(async () => {
  plane = await borrowControlPlane(workspace);
  admin = plane.client;
  const metadata = { name: 'limited' };
  const byName = (group, resources, name, write) => ({
    apiGroups: [group],
    resources,
    resourceNames: [name],
    verbs: ['get', 'list', 'watch', write],
  });
  await admin.create(path('v1/serviceaccounts'), { metadata });
  await admin.create(resourcePath('rbac.authorization.k8s.io/v1/clusterroles'), {
    metadata,
    rules: [
      byName('', ['secrets'], 'podgate-tls', 'update'),
      byName('coordination.k8s.io', ['leases'], 'podgate', 'update'),
      byName(admission, configurations, 'podgate', 'patch'),
      { apiGroups: ['', 'coordination.k8s.io'], resources: ['secrets', 'leases'], verbs: ['create'] },
    ],
  });
  await admin.create(resourcePath('rbac.authorization.k8s.io/v1/clusterrolebindings'), {
    metadata,
    roleRef: { kind: 'ClusterRole', ...metadata },
    subjects: [{ kind: 'ServiceAccount', namespace, ...metadata }],
  });
  limitedKubeconfig = await plane.kubeconfigFor(namespace, 'limited');
  const probe = await connect({ kubeconfig: limitedKubeconfig });
  await vi.waitFor(() => probe.find(path('v1/secrets', 'podgate-tls')), { timeout: 60_000 });
  probe.close();
});
afterAll(() => workspace.close());

async function clientFor(kubeconfig) {
  const client = await connect({ kubeconfig });
  onTestFinished(() => client.close());
  return client;
}

function recordingLog() {
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
  return { log, lines, warnings: () => lines.filter(({ level }) => level >= 40) };
}

describe('the client', () => {
  const home = resourcePath('v1/namespaces', { name: namespace });
  const original = () => parse(readFileSync(plane.kubeconfig, 'utf8'));
  const token = () => original().users[0].user.token;
  function variant({ user, cluster }) {
    const config = original();
    if (user) config.users[0].user = user;
    Object.assign(config.clusters[0].cluster, cluster);
    return clientFor(workspace.write('variant', JSON.stringify(config)));
  }

  test('writes, reads and reports refusals by code', async () => {
    const one = path('v1/configmaps', 'one');
    const created = await admin.create(path('v1/configmaps'), { metadata: { name: 'one' }, data: { a: 'é' } });
    await admin.patch(one, [{ op: 'add', path: '/data/b', value: '2' }]);
    expect((await admin.mergePatch(one, { data: { c: '3' } })).data).toEqual({ a: 'é', b: '2', c: '3' });
    await expect(admin.replace(one, created)).rejects.toMatchObject({ code: 409, status: { reason: 'Conflict' } });
    await admin.delete(one);
    expect(await admin.find(one)).toBeUndefined();
  });

  test('reads a rotated token file after a 401', async () => {
    workspace.write('token', 'expired');
    const client = await variant({ user: { tokenFile: 'token' } });
    await expect(client.get(home)).rejects.toMatchObject({ code: 401 });
    workspace.write('token', `${token()}\n`);
    expect((await client.get(home)).kind).toBe('Namespace');
  });

  test('runs a credential plugin, and keeps its output out of errors', async () => {
    const plugin = (code) => ({ user: { exec: { apiVersion: 'v', command: process.execPath, args: ['-p', code] } } });
    const reply = `JSON.stringify({ ...JSON.parse(process.env.KUBERNETES_EXEC_INFO), status: { token: '${token()}' } })`;
    expect((await (await variant(plugin(reply))).get(home)).kind).toBe('Namespace');
    await expect(variant(plugin('"hunter2"'))).rejects.toThrow(/\(the credential plugin did not print JSON\)/);
  });

  test('checks the server against tls-server-name', async () => {
    const client = await variant({ cluster: { 'tls-server-name': 'wrong.invalid' } });
    await expect(client.get(home)).rejects.toThrow(/wrong\.invalid/);
  });
});

describe('the fence', () => {
  let count = 0;
  async function fencedWrite(leftMs) {
    const link = await startLink(plane, plane.kubeconfig);
    const direct = await clientFor(link.kubeconfig);
    // The connection is up before anything is held.
    await direct.get('/version');
    const fence = new Fence({ leftMs: () => leftMs(link), lengthen() {} });
    fence.open();
    const name = `fenced-${++count}`;
    const send = () => direct.fenced(fence).create(path('v1/configmaps'), { metadata: { name } });
    return { link, fence, send, stored: () => admin.find(path('v1/configmaps', name)) };
  }

  test('lets a leader write', async () => {
    const { send, stored, fence } = await fencedWrite(() => 600_000);
    await send();
    await fence.close();
    expect(await stored()).toBeDefined();
  });

  test.each([
    ['the lead is lost', (leader) => (leader.leftMs = 0)],
    ['too little of the lead is left', (leader) => (leader.leftMs = 1000)],
    ['a new term has begun', (_, fence) => fence.close().then(() => fence.open())],
  ])('keeps the body back if the headers arrive once %s', async (_, meanwhile) => {
    const leader = { leftMs: 15_000 };
    const { link, fence, send, stored } = await fencedWrite(() => leader.leftMs);
    link.requests.hold();
    const sent = send();
    await eventually(link.requests.isHolding).toBe(true);
    await meanwhile(leader, fence);
    link.requests.deliver();
    await expect(sent).rejects.toThrow('the lead could end');
    expect(await stored()).toBeUndefined();
  });

  test('a body that arrives after the end of its term is not stored', async () => {
    let asked = 0;
    const { link, fence, send, stored } = await fencedWrite((link) => {
      // The second time is just before the body is sent.
      if (++asked === 2) link.requests.hold();
      return 3000;
    });
    const sent = send().catch((error) => error);
    await eventually(link.requests.isHolding).toBe(true);
    await fence.close();
    link.requests.deliver();
    // At its timeout the API server answers 504, or closes the connection if it had begun another answer.
    expect([504, 0]).toContain((await sent).code);
    expect(await stored()).toBeUndefined();
  });
});

describe('the Lease', () => {
  const lease = path('coordination.k8s.io/v1/leases', 'podgate');
  const brief = { durationMs: 4000, deadlineMs: 3000, renewEveryMs: 200 };
  // Longer than any test, so only a handover can explain a new leader.
  const endless = { durationMs: 900_000, deadlineMs: 600_000, renewEveryMs: 300_000 };

  beforeEach(async () => void ((await admin.find(lease)) && (await admin.delete(lease))));

  async function race(timings) {
    const { log, warnings } = recordingLog();
    const all = [];
    let overlaps = 0;
    const leaders = () => all.filter(({ election }) => election.holds());
    const onChange = () => (overlaps += Number(leaders().length > 1));
    for (const identity of ['a', 'b', 'c']) {
      const client = await clientFor(limitedKubeconfig);
      const election = new LeaderElection({ client, namespace, name: 'podgate', identity, log, onChange, timings });
      onTestFinished(() => election.stop());
      all.push({ client, election });
    }
    for (const { election } of all) election.start();
    await eventually(() => leaders().length).toBe(1);
    // One that has not seen the holder yet would take a deleted Lease at once.
    await eventually(() => all.every(({ election }) => election.term.holder)).toBe(true);
    const [first] = leaders();
    const succeeded = () => eventually(() => leaders().some((leader) => leader !== first)).toBe(true);
    return { first, succeeded, warnings, overlaps: () => overlaps };
  }

  test('one racer wins quietly, and a stop hands over without waiting for expiry', async () => {
    const { first, succeeded, warnings, overlaps } = await race(endless);
    await first.election.stop();
    await succeeded();
    expect([overlaps(), warnings()]).toEqual([0, []]);
    expect((await admin.get(lease)).spec.leaseTransitions).toBe(1);
  });

  test.each([
    ['expires', async () => {}],
    ['is deleted', () => admin.delete(lease)],
  ])('a leader that is cut off gives up before another leads, when the Lease %s', async (_, meanwhile) => {
    const { first, succeeded, overlaps } = await race(brief);
    first.client.close();
    await meanwhile();
    await succeeded();
    expect(overlaps()).toBe(0);
  });

  test('a lengthened Lease is not taken before all the time that its holder counted on', async () => {
    const { first, succeeded, warnings } = await race(brief);
    first.election.lengthen();
    await eventually(() => first.election.leftMs()).toBeGreaterThan(2 * brief.durationMs);
    expect(warnings()).toEqual([]);
    const safeUntil = performance.now() + first.election.leftMs();
    first.client.close();
    await succeeded();
    expect(performance.now()).toBeGreaterThan(safeUntil);
  });

  test('a Lease that names an unknown holder for a day is taken in the usual time, with a warning', async () => {
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: 'nobody', leaseDurationSeconds: 86_400, renewTime };
    await admin.create(path('coordination.k8s.io/v1/leases'), { metadata: { name: 'podgate' }, spec });
    expect(await delayOfAnswers(admin, namespace)).toMatchObject({ isDown: true });
    const { warnings } = await race(brief);
    expect(warnings()[0]).toMatchObject({ holder: 'nobody', msg: expect.stringContaining('within 4 s') });
    expect(await delayOfAnswers(admin, namespace)).toMatchObject({ isDown: false });
  });
});

describe('certificates', () => {
  const secret = path('v1/secrets', 'podgate-tls');
  const pathOf = (resource, name?) => resourcePath(`${admission}/v1/${resource}`, { name });
  // With no rules, these webhooks are never called.
  const hook = (namespace) => ({
    name: `${namespace}.podgate.dev`,
    clientConfig: { service: { namespace, name: 'podgate' } },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  });
  const stored = () => Promise.all(configurations.map((resource) => admin.get(pathOf(resource, 'podgate'))));

  test('racing replicas agree on one CA, wait for the webhooks, and repair damage', async () => {
    const { log, lines, warnings } = recordingLog();
    const client = await clientFor(limitedKubeconfig);
    const served = [];
    async function replica(index) {
      const onCertificate = ({ cert }) => (served[index] = cert);
      const certificates = await startCertificates({ client, namespace, log, onCertificate });
      onTestFinished(() => certificates.stop());
      return certificates;
    }
    async function agreed() {
      const { data } = await admin.get(secret);
      const bundles = (await stored()).map(({ webhooks }) => webhooks.at(-1).clientConfig.caBundle);
      const cert = atob(data['tls.crt']);
      return bundles.every((bundle) => bundle === data['ca.crt']) && served.every((pem) => pem === cert);
    }

    const replicas = await Promise.all([0, 1, 2].map(replica));
    await eventually(() => lines.filter(({ msg }) => msg.startsWith('Waiting')).length).toBe(3);
    expect(replicas.some(({ ready }) => ready)).toBe(false);
    for (const resource of configurations) {
      await admin.create(pathOf(resource), { metadata: { name: 'podgate' }, webhooks: [hook(namespace)] });
    }
    await eventually(() => replicas.every(({ ready }) => ready)).toBe(true);
    expect(await agreed()).toBe(true);
    expect(lines.filter(({ msg }) => msg.startsWith('Issued'))).toHaveLength(1);
    expect(replicas[0].expiresAt).toBe(Date.parse(new X509Certificate(served[0]).validTo));

    const before = [await admin.get(secret), await stored()];
    const late = await replica(3);
    await eventually(() => late.ready).toBe(true);
    expect([await admin.get(secret), await stored()]).toEqual(before);

    await admin.mergePatch(secret, { data: { 'tls.crt': btoa('damaged'), 'ca.key': '' } });
    await eventually(agreed).toBe(true);
    expect(warnings()).toEqual([]);

    await admin.mergePatch(pathOf(configurations[0], 'podgate'), { webhooks: [hook('elsewhere'), hook(namespace)] });
    await eventually(agreed).toBe(true);
    expect((await stored())[0].webhooks[0].clientConfig.caBundle).toBeUndefined();
  });
});

describe('the watcher', () => {
  const create = (name) => admin.create(path('v1/configmaps'), { metadata: { name, labels: { watched: 'yes' } } });

  test('a refused first list says what to grant', async () => {
    const client = await clientFor(limitedKubeconfig);
    const watcher = new Watcher({ client, path: path('v1/pods'), ...recordingLog(), onPut() {}, onRemove() {} });
    await expect(watcher.start()).rejects.toThrow(/^GET .* 403: .*cannot list.*Grant this account/);
  });

  test('lists in pages, follows changes, relists without repeats, and outlasts a restart', async () => {
    const { log, lines, warnings } = recordingLog();
    const seen = [];
    for (const name of ['a', 'b', 'c']) await create(name);
    const watcher = new Watcher({
      client: await clientFor(plane.kubeconfig),
      path: path('v1/configmaps'),
      query: { labelSelector: 'watched=yes', limit: 2 },
      log,
      onPut: ({ metadata }) => seen.push(metadata.name),
      onRemove: ({ name }) => seen.push(`-${name}`),
    });
    onTestFinished(() => watcher.stop());
    await watcher.start();
    expect(seen.splice(0)).toEqual(['a', 'b', 'c']);

    await admin.mergePatch(path('v1/configmaps', 'a'), { metadata: { labels: null } });
    await eventually(() => seen).toEqual(['-a']);
    await create('d');
    const relisted = watcher.relist();
    expect(watcher.current).toBe(false);
    await relisted;
    expect([watcher.current, seen.splice(0), lines]).toEqual([true, ['-a', 'd'], []]);

    await plane.apiServer.stop();
    await eventually(warnings).toHaveLength(1);
    await plane.apiServer.start();
    await admin.delete(path('v1/configmaps', 'b'));
    await eventually(() => seen).toEqual(['-b']);
    await eventually(() => lines.map(({ level }) => level)).toEqual([40, 30]);
  });
});
