import { once } from 'node:events';
import { request } from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { LIMITS } from '../../policies/limits.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { buildPod, podgateNamespace, refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { flavoredPolicy } from '../support/flavored-policy.ts';
import { seriesIn, sumOf } from '../support/metrics.ts';

const [node, main] = builtPodgate;
const cluster = useCluster({ command: [node, '--max-old-space-size=256', main] });
const replica = () => cluster.podgate.replicas[0];
const secrets = () => cluster.client.list(resourcePath('v1/secrets', { namespace: podgateNamespace }));

let target;
let stalled;

// These connections are opened first, so that their ten seconds pass while the other tests run.
beforeAll(async () => {
  const path = resourcePath('admissionregistration.k8s.io/v1/mutatingwebhookconfigurations');
  const [{ webhooks }] = await cluster.client.list(path);
  const { caBundle, service } = webhooks[0].clientConfig;
  const servername = `${service.name}.${service.namespace}.svc`;
  target = { host: '127.0.0.1', port: replica().port, ca: atob(caBundle), servername };
  const head = 'POST /mutate/pods HTTP/1.1\r\nhost: podgate\r\ncontent-type: application/json\r\n';
  const stall = async (start, drip) => {
    const socket = connectTls(target).on('error', () => socket.destroy());
    await once(socket.resume(), 'secureConnect');
    socket.write(start);
    const timer = setInterval(() => socket.write(drip), 500);
    return socket.on('close', () => clearInterval(timer));
  };
  stalled = {
    'starts no handshake': connect(target.port, target.host).resume(),
    'sends no request': await stall('', ''),
    'drips its headers': await stall(`${head}x-slow: `, 'a'),
    'drips its body': await stall(`${head}content-length: 9999\r\n\r\n`, ' '),
  };
});

// A connection can be reset once its answer has come.
const open = (path) =>
  request({ ...target, path, method: 'POST', headers: { 'content-type': 'application/json' } }).on(
    'error',
    () => undefined,
  );

async function post(body, path = '/mutate/pods') {
  const [response] = await once(open(path).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

const review = (object, extra = '0') =>
  `{"apiVersion":"admission.k8s.io/v1","extra":${extra},"request":${JSON.stringify({ uid: 'u', namespace: 'default', object })}}`;
const podReview = (extra?) => review(buildPod('one', { queue: 'q' }), extra);
const answered = { status: 200, body: expect.stringContaining('"allowed":true') };
const refused = (status, words) => ({ status, body: expect.stringContaining(`[MalformedReview] ${words}`) });

test('a review may have exactly its limit in bytes', async () => {
  const padded = (bytes) => podReview(`"${'\\",'.repeat(6_000_000)}"`).padEnd(bytes);
  expect(await post(padded(LIMITS.reviewBytes))).toMatchObject(answered);
  expect(await post(padded(LIMITS.reviewBytes + 1))).toMatchObject(refused(413, 'The review is larger than 20 MiB'));
});

test.each([
  ['side by side', (count) => `[${'0,'.repeat(count)}0]`],
  ['in empty maps', (count) => `[${'{},'.repeat(count / 2)}0]`],
  ['nested', (count) => '['.repeat(count) + ']'.repeat(count)],
])('a review is refused for too many values %s', async (_, values) => {
  expect(await post(podReview(values(LIMITS.reviewValues - 100)))).toMatchObject(answered);
  for (const count of [LIMITS.reviewValues, 10_000_000]) {
    expect(await post(podReview(values(count)))).toMatchObject(refused(413, 'The review has more than 500000 values'));
  }
});

test('large reviews share a budget that small ones do not need, and give it back when they break off', async () => {
  const large = podReview().padEnd(LIMITS.reviewBytes);
  const unfinished = Array.from({ length: 4 }, () => open('/mutate/pods'));
  const responses = unfinished.map((call) => once(call, 'response'));
  for (const call of unfinished) call.write(large);
  const [response] = await Promise.any(responses);
  expect({ status: response.statusCode, body: await text(response) }).toEqual(refused(429, 'Large reviews fill'));
  expect(await post(podReview())).toMatchObject(answered);
  for (const call of unfinished) call.on('error', () => undefined).destroy();
  await until(async () => (await post(large)).status === 200, 'room for a large review');
});

test('a pod with tens of thousands of containers is judged', async () => {
  const containers = Array.from({ length: 20_000 }, (_, index) => ({ name: `c${index}` }));
  const requests = Object.fromEntries(containers.map(({ name }) => [`example.com/${name}`, '1']));
  const initContainers = [{ name: 'side', restartPolicy: 'Always', resources: { requests } }, ...containers];
  const pod = {
    ...buildPod('one', { queue: 'q', spec: { containers, initContainers } }),
    status: { containerStatuses: containers },
  };
  expect(await post(review(pod), '/validate/pods')).toMatchObject({ status: 200 });
});

const policyPath = resourcePath('v1/configmaps', { namespace: podgateNamespace });
const head = 'version: 1\nqueues:\n';
const queues = (count, fields = '{ namespaces: [a] }') =>
  head + Array.from({ length: count }, (_, index) => `  q${index}: ${fields}\n`).join('');
const quota = (cpu) => queues(1, `{ namespaces: [a], quota: { cpu: ${cpu} } }`);
const grace = (duration) => `${queues(1)}replacementGrace: ${duration}`;
const sized = (bytes) => `${queues(1)}#${'é'.repeat(1000)}`.padEnd(bytes - 1000, '#');
const aliased = (count) =>
  `${queues(count, '*a').replace(head, `${head}  a: &a { namespaces: [${'a,'.repeat(997)}] }\n`)}`;
const merged = (depth) => queues(1, `${'{ <<: '.repeat(depth)}{ namespaces: [a] }${' }'.repeat(depth)}`);
/** Ten levels, so each resource of the leaf is ten quotas. */
const deep = (count) =>
  `${head}  p0: {}\n${Array.from({ length: 8 }, (_, index) => `  p${index + 1}: { parent: p${index} }\n`).join('')}` +
  `  q: { parent: p8, namespaces: [a], quota: { ${Array.from({ length: count }, (_, index) => `a.io/r${index}: 1`).join()} } }`;

/** Leaves the policy in force alone. */
async function tryPolicy(policy) {
  const body = { metadata: { name: 'podgate-policy' }, data: { 'policy.yaml': policy } };
  const stored = `${policyPath}/podgate-policy`;
  const write = (await cluster.client.find(stored))
    ? { method: 'PUT', path: stored }
    : { method: 'POST', path: policyPath };
  return cluster.client.request({ ...write, body, query: { dryRun: 'All' } });
}

test.each([
  ['size', sized, LIMITS.policyBytes, 'larger than 512 KiB'],
  ['queues', queues, LIMITS.queues, 'more than 2000 entries'],
  ['quotas', deep, LIMITS.quotas / 10, 'past 250000 quotas'],
  ['nesting', merged, LIMITS.policyDepth - 3, 'nested more than 32 deep'],
  ['aliases', aliased, 198, 'more than 200000 values'],
  ["a quantity's length", (length) => quota('1'.repeat(length)), LIMITS.quantityLength, 'longer than 64 characters'],
  ["a quantity's exponent", (power) => quota(`1e${power}`), LIMITS.quantityExponent, 'exponent within ±64'],
  ['a duration', (days) => grace(`${days}d`), LIMITS.durationDays, 'at most 3650d'],
  ["a duration's length", (length) => grace('1s'.padStart(length, '0')), LIMITS.durationLength, 'is not a duration'],
])('a policy is taken at the limit on %s, and refused just past it', async (_, build, limit, words) => {
  await tryPolicy(build(limit));
  const message = await refusalOf(tryPolicy(build(limit + 1)));
  expect(message).toMatch(/\[InvalidPolicy\] policy\.yaml:\d+:\d+: /);
  expect(message).toContain(words);
});

test.each([
  ['stray brackets', ']'.repeat(LIMITS.policyBytes), 'Unexpected'],
  ['bad escapes', `a: "${'\\q'.repeat(LIMITS.policyBytes / 2 - 3)}"`, 'Invalid escape'],
  ['bad names', queues(1, `{ namespaces: [${'A,'.repeat(LIMITS.policyMarks - 6)}] }`), 'must be a namespace name'],
  ['commas', queues(1, `{ namespaces: [${'a,'.repeat(LIMITS.policyMarks - 5)}] }`), 'more than 100000 colons'],
  ['an alias to itself', `${head}  a: &a { <<: *a }`, 'nested more than'],
])('a policy full of %s is refused', async (_, policy, words) => {
  const object = { metadata: { name: 'podgate-policy' }, data: { 'policy.yaml': policy } };
  expect((await post(review(object), '/validate/policy')).body).toContain(words);
});

test.each([
  [
    'group size',
    { group: 'g', groupSize: LIMITS.groupSize },
    { group: 'g', groupSize: LIMITS.groupSize + 1 },
    'from 1 to 100000',
  ],
  ['exponent', { requests: { cpu: '1e65' } }, { requests: { cpu: '1e66' } }, 'exponent within ±64'],
  ['length', { requests: { cpu: '1'.repeat(64) } }, { requests: { cpu: '1'.repeat(65) } }, 'longer than 64'],
])('a pod is taken within the limit on %s, and refused past it', async (_, within, past, words) => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  await team.submit('within', within);
  expect(await refusalOf(team.submit('past', past))).toContain(words);
});

test('the most leaves, each with a licence of its own, are served before and after an edit', async () => {
  const leaves = LIMITS.queues - 1;
  const leaf = (_, index) => `  q${index}: { parent: root, namespaces: ["*"], quota: { example.com/l${index}: 1 } }\n`;
  const policy = `${head}  root: {}\n${Array.from({ length: leaves }, leaf).join('')}`;
  const team = await cluster.namespace();
  const resources = { limits: { 'example.com/l7': '1' } };
  const spec = { containers: [{ name: 'main', image: 'example.test/work', resources }] };
  await cluster.setPolicy(policy);
  await team.submit('borrows', { queue: 'q0', spec });
  await team.untilReleased('borrows');
  await team.submit('owns', { queue: 'q7', spec });
  expect(await team.gated()).toEqual(['owns']);

  await cluster.setPolicy(policy.replace('example.com/l7: 1', 'example.com/l7: 2'));
  await team.untilReleased('owns');
  const series = await until(async () => {
    const scraped = seriesIn(await (await fetch(`${replica().healthUrl}/metrics`)).text());
    return sumOf([scraped], 'podgate_queue_usage') === 2 && scraped;
  }, 'the metrics to show both pods');
  expect(Object.keys(series).filter((name) => name.startsWith('podgate_queue_quota'))).toHaveLength(leaves + 1);
  const { stdout } = await runPodgate(cluster.plane, ['status']);
  expect(stdout).toMatch(/└─ q1998 +example\.com\/l1998 /);
  expect(stdout).not.toContain('left out');
  await team.clear();
});

test('the most queues, with three flavors each, are all in the status, which is then compressed', async () => {
  const stored = () => cluster.client.get(`${policyPath}/podgate-status`);
  await cluster.setPolicy(flavoredPolicy(LIMITS.queues, 'default'));
  const whole = JSON.parse((await runPodgate(cluster.plane, ['status', '-o', 'json'])).stdout);
  expect(whole.queues.map(({ resources }) => resources.length)).toEqual(Array(LIMITS.queues).fill(9));
  expect(Object.keys((await stored()).data)).toEqual(['policy.yaml']);

  await cluster.setPolicy(queues(1));
  expect((await stored()).binaryData).toBeUndefined();
});

test('an idle connection is told how long it is kept', async () => {
  expect((await post(podReview())).headers['keep-alive']).toBe(`timeout=${LIMITS.idleSeconds}`);
});

test.each(['starts no handshake', 'sends no request', 'drips its headers', 'drips its body'])(
  'a connection that %s is closed',
  async (name) => {
    await expect.poll(() => stalled[name].destroyed, { timeout: 4 * LIMITS.requestSeconds * 1000 }).toBe(true);
  },
);

test('no Secret, token or environment reaches a debug log', async () => {
  await cluster.setSettings({ logLevel: 'debug' });
  const team = await cluster.team({ quota: { cpu: 1 } });
  const value = 'hunter2';
  const spec = {
    containers: [{ name: 'main', image: 'example.test/work', args: [value], env: [{ name: 'KEY', value }] }],
  };
  await team.submit('released', { spec });
  await refusalOf(team.submit('refused', { spec, queue: 'absent' }));
  expect(await post(`{"env":${value}}`)).toMatchObject(refused(400, 'The body is not JSON'));
  expect(await post(review({ metadata: {}, spec: { ...spec, priority: value } }))).toMatchObject({ status: 400 });
  await until(
    () => replica().logs.some(({ msg, name }) => msg === 'Released' && name === 'released'),
    'a debug record',
  );

  const keys = (await secrets()).flatMap(({ data = {} }) => Object.values(data));
  expect(keys.map(atob).join()).toContain('PRIVATE KEY');
  const log = JSON.stringify(replica().logs);
  // Every ServiceAccount token starts with the base64 of `{"alg"`.
  for (const secret of [value, 'PRIVATE KEY', 'eyJhbGci', ...keys.filter((key) => key.length > 100)])
    expect(log).not.toContain(secret);
});

// No input may end the process, or make it warn.
afterEach(async () => {
  await replica().untilReady();
  expect(cluster.problems()).toEqual([]);
});
