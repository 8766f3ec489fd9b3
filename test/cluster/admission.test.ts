import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { groupId, isGated, podgateNamespace, refusalOf, Team, until, useCluster } from '../support/cluster.ts';
import { post, useObserver } from '../support/observer.ts';

const cluster = useCluster();
const { settle, waiting, warnings } = useObserver(cluster);

describe('a pod is denied, with a code and the remedy, for', () => {
  let team;
  beforeAll(async () => {
    team = await cluster.namespace();
    await cluster.setQueue('batch', { namespaces: [team.name] });
    await cluster.setQueue('private', { namespaces: ['elsewhere'] });
  });

  test.each([
    ['an unknown queue', { queue: 'bacth' }, /\[UnknownQueue].*Did you mean "batch"\?.*may use: batch\./],
    ['a queue named like a built-in', { queue: 'constructor' }, /\[UnknownQueue]/],
    ['an empty queue label', { queue: '' }, /\[UnknownQueue].*may use: batch\./],
    ["another team's queue", { queue: 'private' }, /\[NamespaceNotAllowed].*may use: batch\./],
    ['a misspelt label', { labels: { 'podgate.dev/gruop': 'a' } }, /\[UnknownKey].*"podgate.dev\/group"/],
    ['a misspelt annotation', { annotations: { 'podgate.dev/groupsize': '2' } }, /\[UnknownKey].*group-size/],
    ['an annotation as a label', { labels: { 'podgate.dev/priority': '1' } }, /\[UnknownKey].*Make it an annotation/],
    [
      'annotations that leave no room',
      { annotations: { note: 'é'.repeat(130_500) } },
      /\[InvalidValue].*no room.*Keep them to/,
    ],
    ['text that would steer a terminal', { priority: '\u009b\u202e' }, /\[InvalidValue].*"\\u009b\\u202e"/],
    [
      'more values than a review may have',
      { spec: { containers: [{ name: 'main', image: 'a', args: Array(500_000).fill('') }] } },
      /more than 500000 values. Make the object smaller/,
    ],
    ['an empty group', { group: '' }, /\[InvalidValue].*Name the group/],
    ['a size in words', { group: 'a', groupSize: 'two' }, /\[InvalidValue].*whole number/],
    ['a size of 0', { group: 'a', groupSize: 0 }, /\[InvalidValue].*from 1 to/],
    ['a size of 2^31', { group: 'a', groupSize: 2 ** 31 }, /\[InvalidValue].*from 1 to/],
    ['a size without a group', { groupSize: 2 }, /\[InvalidValue].*Add the label podgate.dev\/group/],
    ['a priority in words', { priority: 'high' }, /\[InvalidValue].*whole number/],
    ['a request out of range', { requests: { cpu: '1e100' } }, /\[InvalidQuantity].*exponent/],
    ['spec.nodeName', { spec: { nodeName: 'node' } }, /\[PinnedNode].*nodeSelector/],
  ])('%s', async (_, options, message) => {
    expect(await refusalOf(team.submit('pod', { queue: 'batch', ...options }))).toMatch(message);
  });
});

describe('a pod is accepted with a warning', () => {
  let team;
  beforeEach(async () => {
    team = await cluster.team({ quota: { cpu: 4 } });
    await team.submit('running', { requests: { cpu: 3 } });
    await team.submit('member', { group: 'trio', groupSize: 3 });
    await settle();
  });

  test.each([
    ['when quota is short', { requests: { cpu: 2 } }, /QuotaFull: cpu: needs 2, 1 of 4 free/],
    ['when it can never fit', { requests: { cpu: 5 } }, /NeverFits: cpu: needs 5, the queue can hold 4/],
    ['when its group is incomplete', { group: 'trio', groupSize: 3 }, /Incomplete: 2 of 3/],
    ["when its size is not its group's", { group: 'trio', groupSize: 2 }, /2 here and 3 in the rest.*largest wins/],
    ['when it has another gate', { spec: { schedulingGates: [{ name: 'example.test/a' }] } }, /OtherGate.*test\/a/],
  ])('%s', async (_, options, warning) => {
    expect(await warnings(team, options)).toMatch(warning);
  });

  test('only then', async () => {
    expect(await warnings(team)).toBe('');
  });

  test('when earlier work may no longer be passed', async () => {
    await team.submit('blocked', { requests: { cpu: 2 } });
    await cluster.setQueue(team.name, { backfillFor: '0s' });
    expect(await warnings(team)).toContain('BehindEarlierWork');
  });

  test('when its queue is paused', async () => {
    await cluster.setQueue(team.name, { paused: true });
    expect(await warnings(team)).toContain('QueuePaused');
  });
});

test('default-queue fills in the queue of a pod that names none', async () => {
  await cluster.setQueue('shared', { namespaceSelector: { matchLabels: { tier: 'shared' } }, quota: { pods: 1 } });
  const team = await cluster.team({}, { tier: 'shared', 'podgate.dev/default-queue': 'shared' });
  const bare = await team.create({ ...team.pod('bare'), metadata: { generateName: 'bare-' } });
  expect(bare.metadata.labels).toEqual({ 'podgate.dev/queue': 'shared' });
  expect(bare.spec.schedulingGates).toEqual([{ name: 'podgate.dev/admission' }]);
  await team.submit('second', { queue: undefined });
  expect((await team.submit('own')).metadata.labels).toEqual({ 'podgate.dev/queue': team.name });
  expect(await waiting(team)).toEqual(['second']);
});

test.each(['kube-system', podgateNamespace])('a pod in %s is never managed', async (namespace) => {
  const pod = await new Team(cluster.client, namespace).submit('labelled');
  expect([isGated(pod), groupId(pod)]).toEqual([false, undefined]);
});

test('a dry run shows the gate, and leaves no id, member or charge behind', async () => {
  const team = await cluster.team({ quota: { cpu: 2 } });
  const pair = { group: 'pair', groupSize: 2 };
  const dry = await cluster.client.create(team.path(), team.pod('dry', pair), { dryRun: 'All' });
  expect(isGated(dry)).toBe(true);
  expect(groupId(await team.submit('real', pair))).not.toBe(groupId(dry));
  await team.submit('large', { requests: { cpu: 2 } });
  expect(await waiting(team)).toEqual(['real']);
});

describe('the webhook port', () => {
  let send;
  beforeAll(async () => {
    const path = resourcePath('admissionregistration.k8s.io/v1/mutatingwebhookconfigurations', { name: 'podgate' });
    const ca = atob((await cluster.client.get(path)).webhooks[0].clientConfig.caBundle);
    const { port } = await until(() => cluster.podgate.ready[0]);
    const servername = `podgate.${podgateNamespace}.svc`;
    send = (route, body, headers) => post(`https://127.0.0.1:${port}${route}`, body, { ca, servername, headers });
  });
  const review = (request) => JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });

  test.each([
    ['an empty body', ''],
    ['broken JSON', '{"request":'],
    ['null', 'null'],
    ['a list', '[]'],
    ['no request', review(undefined)],
    ['no object', review({ uid: 'u' })],
    ['a null object', review({ uid: 'u', object: null })],
    ['labels that are not text', review({ uid: 'u', object: { metadata: { labels: { a: 1 } }, spec: {} } })],
    ['another media type', '<review/>', { 'content-type': 'application/xml' }],
  ])('answers %s with a 4xx', async (_, body, headers) => {
    for (const route of ['/mutate/pods', '/validate/pods', '/validate/policy']) {
      const reply = await send(route, body, headers);
      expect([400, 415]).toContain(reply.code);
      expect(reply.body).toContain('[MalformedReview]');
    }
  });

  test("then still patches a pod from a future Kubernetes, in podgate's fields only", async () => {
    const object = new Team(cluster.client, 'default').pod('pod', { spec: { futureField: { nested: [1] } } });
    const { response } = JSON.parse(
      (await send('/mutate/pods', review({ uid: 'u', namespace: 'default', object }))).body,
    );
    expect(response).toMatchObject({ uid: 'u', allowed: true });
    expect(JSON.parse(atob(response.patch)).map(({ op, path }) => `${op} ${path}`)).toEqual([
      'add /metadata/annotations/podgate.dev~1group-id',
      'add /metadata/annotations/podgate.dev~1queued-at',
      'add /spec/schedulingGates',
    ]);
  });
});

test('none of this logs a warning', () => {
  expect(cluster.problems()).toEqual([]);
});
