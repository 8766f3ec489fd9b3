import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer, request } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { startLink } from '../support/link.ts';
import { startLoad } from '../support/load.ts';
import { seriesIn, sumOf } from '../support/metrics.ts';
import { issue, listen } from '../support/network.ts';
import { isRelease, startRelay } from '../support/relay.ts';

const cluster = useCluster({ replicas: 2, audit: true });
const leasePath = resourcePath('coordination.k8s.io/v1/leases', { namespace: podgateNamespace, name: 'podgate' });
const holder = async () => (await cluster.client.get(leasePath)).spec.holderIdentity;
const leader = () =>
  until(async () => {
    const identity = await holder();
    return cluster.podgate.ready.find(({ logs }) => logs.some((record) => record.identity === identity));
  }, 'a leader');
const cleanExit = { code: 0, signal: null };

beforeEach(async () => {
  while (cluster.podgate.ready.length < 2) await cluster.podgate.startReplica();
});

test('metrics summed over both replicas count everything once', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['a', 'b']) await team.submit(name);
  const queue = `queue="${team.name}"`;
  const scrape = async ({ healthUrl }) => seriesIn(await (await fetch(`${healthUrl}/metrics`)).text());
  const scrapes = await until(async () => {
    const all = await Promise.all(cluster.podgate.ready.map(scrape));
    const counted = ['resource_seconds_total', 'releases_total', 'waiting_pods'];
    return counted.every((name) => sumOf(all, `podgate_${name}`, queue) > 0) && all;
  }, 'the metrics to show both pods');
  const single = ['queue_quota', 'queue_usage', 'running_pods', 'waiting_pods', 'releases_total', 'wait_seconds_count'];
  for (const name of single) expect(sumOf(scrapes, `podgate_${name}`, queue), name).toBe(1);
  expect(scrapes.map((series) => series.podgate_leader).sort()).toEqual([0, 1]);
  expect(sumOf(scrapes, 'podgate_review_seconds_count', 'path="/mutate/pods",code="200"')).toBeGreaterThanOrEqual(2);
  expect(sumOf(scrapes, 'podgate_review_seconds_sum')).toBeGreaterThan(0);
  for (const series of scrapes) {
    expect(series.podgate_policy_valid).toBe(1);
    expect(series.podgate_certificate_expiry_timestamp_seconds).toBeGreaterThan(Date.now() / 1000);
  }
});

test('a rolling restart under load fails no creation, and every pod is released', async () => {
  const team = await cluster.team({ quota: { cpu: 100_000 } });
  const load = startLoad((serial) => team.submit(`pod-${serial}`));
  await load.more(20);
  for (const old of cluster.podgate.ready) {
    await cluster.podgate.startReplica();
    expect(await old.process.stop()).toEqual(cleanExit);
  }
  await load.more(20);
  expect(await load.stop()).toEqual([]);
  await until(async () => (await team.gated()).length === 0, 'every pod to be released');
  expect(cluster.problems()).toEqual([]);
});

test('a leader frozen past its Lease writes nothing when it wakes, until it has won the Lease again', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['a', 'b', 'c']) await team.submit(name);
  await team.untilReleased('a');
  const frozen = await leader();
  frozen.process.signal('SIGSTOP');
  onTestFinished(() => frozen.process.signal('SIGCONT'));
  // The frozen leader will wake to the news that quota is free.
  await team.delete('a');
  await team.untilReleased('b');

  // With its successor killed, every later request in the audit log is the sleeper's.
  await (await leader()).process.kill();
  await team.delete('b');
  const wokenAt = Date.now();
  frozen.process.signal('SIGCONT');
  await team.untilReleased('c');

  const writes = (await cluster.requests())
    .filter(({ requestReceivedTimestamp }) => Date.parse(requestReceivedTimestamp) >= wokenAt)
    .filter(({ verb }) => !['get', 'list', 'watch'].includes(verb))
    .map(({ verb, objectRef, responseStatus }) => `${verb} ${objectRef.resource} ${responseStatus.code}`);
  expect(writes[0]).toBe('update leases 200');
  const roles = frozen.logs.map(({ msg }) => msg).filter((message) => message.endsWith('the leader'));
  expect(roles.slice(-3)).toEqual(['Became the leader', 'No longer the leader', 'Became the leader']);
});

test('a release that the network holds up until another replica leads does not land', async () => {
  await cluster.podgate.stop();
  const link = await startLink(cluster.plane, await cluster.plane.kubeconfigFor(podgateNamespace, 'podgate'));
  const cutOff = await cluster.podgate.startReplica({ kubeconfig: link.kubeconfig });
  onTestFinished(() => cutOff.process.kill());
  const team = await cluster.team({ quota: { cpu: 1 } });
  await cluster.podgate.startReplica();
  // A burst leaves several connections open, so the release needs no handshake.
  const burst = await cluster.team({ quota: { cpu: 8 } });
  const group = { group: 'burst', groupSize: 8 };
  const members = Array.from({ length: 8 }, (_, i) => `member-${i}`);
  await Promise.all(members.map((name) => burst.submit(name, group)));
  for (const name of ['first', 'late']) await team.submit(name);
  await Promise.all([burst.untilReleased(...members), team.untilReleased('first')]);

  // The leader's watch still tells it that the quota is free.
  link.requests.hold();
  await team.delete('first');
  await until(link.requests.isHolding);
  await team.submit('urgent', { priority: 10 });
  await team.untilReleased('urgent');
  link.requests.deliver();
  const patches = async () => (await cluster.requests()).filter(({ objectRef }) => objectRef?.name === 'late');
  await until(async () => (await patches()).length > 0, 'the API server to answer the late release');
  expect(await team.released()).toEqual(['urgent']);
});

test('a replica that wins the Lease back waits for the release that it sent in its last term', async () => {
  await cluster.podgate.stop();
  const relay = await startRelay(cluster);
  const replica = await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });

  const team = await cluster.team({ quota: { cpu: 1 } });
  const logged = (message) => replica.logs.filter(({ msg }) => msg === message).length;
  const setHolder = (holderIdentity) => cluster.client.mergePatch(leasePath, { spec: { holderIdentity } });
  const renewTime = async () => (await cluster.client.get(leasePath)).spec.renewTime;

  const answer = relay.intercept(team, 'slow', async () => {
    await setHolder('another');
    await until(() => logged('No longer the leader') === 1, 'it to lose the Lease');
    await team.submit('urgent', { priority: 10 });
    await setHolder('');
    await until(() => logged('Became the leader') === 2, 'it to win the Lease back');
    const wonAt = await renewTime();
    await until(async () => (await renewTime()) !== wonAt, 'a renewal');
  });
  await team.submit('slow');
  expect(await answer).toBe(200);
  expect(await team.released()).toEqual(['slow']);
  await team.delete('slow');
  await team.untilReleased('urgent');
});

test('a leader that stops keeps the Lease for as long as a release with no answer could land', async () => {
  await cluster.podgate.stop();
  const relay = await startRelay(cluster);
  const old = await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
  const team = await cluster.team({ quota: { cpu: 1 } });
  const { hits } = relay.inject('reset', isRelease);
  await team.submit('unanswered');
  await until(() => hits.length > 0);
  old.process.signal('SIGTERM');
  await until(async () => (await holder()) === '', 'the Lease to be handed over');
  // No write's timeout is under 4 s.
  expect(performance.now() - hits[0]).toBeGreaterThan(3500);
  expect(await old.process.exited).toEqual(cleanExit);
});

test("pods are released while another party's webhook hangs for longer than the Lease lasts", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const { cert, key } = await issue('CN=hanging', undefined, ['127.0.0.1']);
  const port = await listen(createTlsServer({ cert, key }, () => undefined));
  const path = resourcePath('admissionregistration.k8s.io/v1/validatingwebhookconfigurations');
  const webhook = {
    name: 'hanging.example.com',
    clientConfig: { url: `https://127.0.0.1:${port}`, caBundle: btoa(cert) },
    rules: [{ operations: ['UPDATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': team.name } },
    failurePolicy: 'Ignore',
    timeoutSeconds: 16,
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
  await cluster.client.create(path, { metadata: { name: 'hanging' }, webhooks: [webhook] });
  cluster.renewAfterwards();
  await team.submit('unmanaged', { queue: undefined });
  const edit = [{ op: 'add', path: '/metadata/labels', value: { edited: 'yes' } }];
  const hangs = () =>
    cluster.client.patch(team.path('unmanaged'), edit, { dryRun: 'All', timeout: '1s' }).then(
      () => false,
      () => true,
    );
  await until(hangs, 'the API server to call the webhook');

  await team.submit('slow');
  await team.untilReleased('slow');
});

test('on SIGTERM the leader hands over and stops being ready while it still answers reviews', async () => {
  const old = await leader();
  // With no successor, the cleared holder stays to be seen.
  for (const replica of cluster.podgate.replicas) if (replica !== old) await replica.process.kill();
  const secret = await cluster.client.get(
    resourcePath('v1/secrets', { namespace: podgateNamespace, name: 'podgate-tls' }),
  );
  // Reviews that keep coming hold the drain open, so the test does not race it.
  const load = startLoad(() => reviewAt(old, atob(secret.data['ca.crt'])), 1);
  old.process.signal('SIGTERM');
  await until(async () => !old.ready && (await holder()) === '', 'the Lease to be handed over');
  old.process.signal('SIGTERM');
  await load.more(20);
  expect(await load.stop()).toEqual([]);
  expect(await old.process.exited).toEqual(cleanExit);
});

async function reviewAt({ port }, ca) {
  const trust = { ca, servername: `podgate.${podgateNamespace}.svc`, agent: false };
  const headers = { 'content-type': 'application/json' };
  const outgoing = request({ host: '127.0.0.1', port, method: 'POST', path: '/validate/policy', headers, ...trust });
  const object = { metadata: { name: 'other', namespace: podgateNamespace } };
  const asked = { uid: 'review', operation: 'CREATE', ...object.metadata, object };
  outgoing.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: asked }));
  const [reply] = await once(outgoing, 'response');
  expect(await json(reply)).toMatchObject({ response: { uid: 'review', allowed: true } });
}

test.each([
  ['its first request', () => false],
  ['its first lists', (url) => ['/version', `/api/v1/namespaces/${podgateNamespace}`].includes(url)],
])('SIGTERM ends a replica cleanly while it waits for %s', async (_, answers) => {
  let waiting = false;
  const server = createServer(({ url }, reply) => (answers(url) ? reply.end('{}') : (waiting = true)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const kubeconfig = {
    'current-context': 'silent',
    contexts: [{ name: 'silent', context: { cluster: 'silent' } }],
    clusters: [{ name: 'silent', cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
  };
  const replica = await cluster.podgate.launchReplica({
    kubeconfig: cluster.plane.workspace.write('kubeconfig-silent', JSON.stringify(kubeconfig)),
  });
  await until(() => waiting);
  expect(await replica.process.stop()).toEqual(cleanExit);
  expect(replica.problems()).toEqual([]);
});
