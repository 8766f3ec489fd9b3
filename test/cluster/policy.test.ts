import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { freePort } from '../../deploy/sandbox/ports.ts';
import { doubtsAbout } from '../../policies/config/doubts.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, refusalOf, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { warningsFor } from '../support/observer.ts';

const cluster = useCluster();
const policyPath = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-policy' });
const withQueue = (...lines) =>
  ['version: 1', 'queues:', '  batch:', '    namespaces: ["*"]', ...lines.map((line) => `    ${line}`)].join('\n');

describe('with no warning in the log', () => {
  afterEach(() => expect(cluster.problems()).toEqual([]));

  test('with no policy yet, pods are gated and wait for one', async () => {
    await cluster.renew();
    const team = await cluster.namespace();
    expect(await warningsFor(cluster, team)).toContain('NoPolicy');
    await team.submit('early');
    await cluster.podgate.restart('SIGINT');
    expect(await team.gated()).toEqual(['early']);
    await cluster.setQueue(team.name, { namespaces: [team.name] });
    await team.untilReleased('early');
  });

  test('raising a quota frees a pod with no restart, and lowering it evicts nothing', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('large', { requests: { cpu: 2 } });
    await team.submit('small');
    await team.untilReleased('small');
    expect(await team.gated()).toEqual(['large']);
    await cluster.setQueue(team.name, { quota: { cpu: 3 } });
    await team.untilReleased('large');
    await cluster.setQueue(team.name, { quota: { cpu: 0 } });
    expect((await team.list()).map(({ metadata }) => metadata.deletionTimestamp)).toEqual([undefined, undefined]);
  });

  test('policy diff changes nothing, and foretells what applying the policy does', async () => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    await team.submit('low', { requests: { cpu: 2 } });
    await team.untilReleased('low');
    await team.submit('high', { requests: { cpu: 2 }, annotations: { 'podgate.dev/priority': '5' } });
    await team.submit('wide', { requests: { cpu: 3 } });
    const edit = { quota: { cpu: 2 }, preemption: { lowerPriority: true } };
    const next = parse(cluster.policyText());
    Object.assign(next.queues[team.name], edit);
    const folder = mkdtempSync(join(tmpdir(), 'podgate-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const file = join(folder, 'next.json');
    writeFileSync(file, JSON.stringify({ kind: 'ConfigMap', data: { 'policy.yaml': JSON.stringify(next) } }));

    const { code, stdout, stderr } = await runPodgate(cluster.plane, ['policy', 'diff', file, '-o', 'json']);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(JSON.parse(stdout).changes).toMatchObject([
      { effect: 'evict', namespace: team.name, name: 'low', reason: 'lowerPriority' },
      { effect: 'block', name: 'wide', reason: 'NeverFits', detail: 'cpu: needs 3, the queue can hold 2' },
      { effect: 'release', name: 'high' },
    ]);
    expect(await team.gated()).toEqual(['high', 'wide']);

    await cluster.setQueue(team.name, edit);
    await team.untilReleased('high');
    expect((await team.list()).map(({ metadata }) => metadata.name)).toEqual(['high', 'wide']);
    expect(await team.gated()).toEqual(['wide']);
  });

  test("a namespace's right to its queue is checked again at release", async () => {
    const selected = { namespaces: undefined, namespaceSelector: { matchLabels: { paid: 'yes' } }, paused: true };
    const team = await cluster.team(selected, { paid: 'yes' });
    const other = await cluster.namespace({ paid: 'yes' });
    const label = (paid) =>
      cluster.client.mergePatch(resourcePath('v1/namespaces', { name: team.name }), { metadata: { labels: { paid } } });
    await team.submit('pod');
    await other.submit('later', { queue: team.name });
    await label('no');
    await until(() => warningsFor(cluster, team).then(() => false, String), 'podgate to see the new label');
    await cluster.setQueue(team.name, { paused: false });
    await other.untilReleased('later');
    expect(await team.gated()).toEqual(['pod']);
    await label('yes');
    await team.untilReleased('pod');
  });

  test.each([
    ['a misspelt key', withQueue('qouta: { cpu: 1 }'), /policy.yaml:5:5: unknown key "qouta".*Did you mean "quota"\?/],
    ['a wrong unit', withQueue('quota: { memory: 16GB }'), /policy.yaml:5:22: .*16Gi.*16G /],
    ['a duplicate key', withQueue('paused: true', 'paused: false'), /policy.yaml:6:5: duplicate key "paused"/],
    ['broken YAML', withQueue('quota: { cpu: 1'), /policy.yaml:5:\d+: /],
  ])('a policy with %s is refused with its line and column', async (_, text, message) => {
    expect(await refusalOf(cluster.podgate.writePolicy(text))).toMatch(message);
  });

  test('kubectl apply shows the refusal', async () => {
    const metadata = { name: 'podgate-policy', namespace: podgateNamespace };
    const configMap = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata,
      data: { 'policy.yaml': withQueue('pasued: true') },
    };
    const file = cluster.plane.workspace.write('typo.json', JSON.stringify(configMap));
    await expect(cluster.kubectl('apply', '-f', file)).rejects.toThrow(/\[InvalidPolicy] policy.yaml:5:5: .*"paused"/);
  });

  test('an edit that removes a queue in use is accepted with a warning', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('pod');
    await team.untilReleased('pod');
    const { apiVersion, kind, metadata } = await cluster.client.get(policyPath);
    const configMap = { apiVersion, kind, metadata, data: { 'policy.yaml': withQueue() } };
    const file = cluster.plane.workspace.write('doubtful.json', JSON.stringify(configMap));
    const replace = () => cluster.kubectl('replace', '--dry-run=server', '--warnings-as-errors', '-f', file);
    await expect(replace()).rejects.toThrow(
      new RegExp(`Warning: podgate: policy.yaml:2:1: queue "${team.name}" has pods, .*aliases: \\["${team.name}"]`),
    );
  });

  const manifest = (data) => {
    const metadata = { name: 'podgate-policy', namespace: podgateNamespace };
    return cluster.plane.workspace.write(
      'edit.json',
      JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data }),
    );
  };

  test.each([[[]], [['--server-side']]])(
    'a first apply %j with the text under another key is refused',
    async (flags) => {
      await cluster.team();
      const file = manifest({ 'queues.yaml': withQueue() });
      await expect(cluster.kubectl('apply', ...flags, '-f', file)).rejects.toThrow(/"queues.yaml" holds a policy/);
      expect((await cluster.client.get(policyPath)).data).toEqual({ 'policy.yaml': cluster.policyText() });
    },
  );

  test('the webhook and policy diff warn of a namespace that does not exist', async () => {
    await cluster.team();
    const text = `${cluster.policyText()}exempt: [{ namespaces: [default, defualt] }]`;
    const [line, file] = [text.split('\n').length, manifest({ 'policy.yaml': text })];
    const message = 'exempt names the namespace "defualt", which does not exist. Did you mean "default"?';
    await expect(cluster.kubectl('replace', '--dry-run=server', '--warnings-as-errors', '-f', file)).rejects.toThrow(
      `policy.yaml:${line}:34: ${message}`,
    );
    const bare = cluster.plane.workspace.write('bare.yaml', text);
    const { stdout } = await runPodgate(cluster.plane, ['policy', 'diff', bare, '-o', 'json']);
    expect(JSON.parse(stdout)).toMatchObject({ warnings: [message], warningPlaces: [{ line, column: 34, message }] });
  });

  test('a first install: suggest, observe, look, enforce', async () => {
    cluster.renewAfterwards();
    await cluster.renew();
    const podgate = async (...args) => {
      const { code, stdout, stderr } = await runPodgate(cluster.plane, args);
      expect(code, stderr).toBe(0);
      return stdout;
    };
    const team = new Team(cluster.client, 'vision');
    const requests = { cpu: 4, 'nvidia.com/gpu': 4 };
    await cluster.client.create(resourcePath('v1/namespaces'), { metadata: { name: team.name } });
    for (const model of ['h100', 'l4']) await addNode(cluster.client, model, { labels: { 'example.com/gpu': model } });
    await team.submit('old', { queue: undefined, requests, spec: { nodeName: 'h100' } });
    const quotas = resourcePath('v1/resourcequotas', { namespace: 'default' });
    await cluster.client.create(quotas, { metadata: { name: 'cap' }, spec: { hard: { 'requests.cpu': '16' } } });

    const policy = await podgate('policy', 'suggest');
    expect(parse(policy).queues.default.quota).toEqual({ cpu: 16 });
    expect(doubtsAbout(parsePolicy(policy))).toEqual([]);
    await cluster.setPolicy(policy);
    await cluster.kubectl(.../^# kubectl (label namespace vision .*)/m.exec(policy)[1].split(' '));
    await podgate('adopt', '--namespace', team.name);
    await team.submit('new', { queue: undefined, requests });
    await team.untilReleased('new');
    const shown =
      /vision .* 8\/4 .*\n.*\(h100\) .* 8\/4 .*\n.*\(l4\) .* 0\/0[^]*vision \(observed\) .* would have waited: QuotaFull 1/;
    await until(async () => shown.test(await podgate('status')), 'the status to show what would have waited');

    const enforced = policy.replace(/(vision:\n +enforce:) false/, '$1 true');
    const diff = await podgate('policy', 'diff', cluster.plane.workspace.write('enforced.yaml', enforced));
    expect(diff).toContain('queue "vision" becomes enforced while it holds 8 of 4 cpu');
    await cluster.setPolicy(enforced);
    await team.submit('next', { queue: undefined, requests });
    await team.finish('old');
    expect(await team.gated()).toEqual(['next']);
    await team.finish('new');
    await team.untilReleased('next');
    expect((await team.get('next')).spec.nodeSelector).toEqual({ 'example.com/gpu': 'h100' });
  });
});

test.each([
  [
    'a bad one gets in while podgate is down',
    /qouta/,
    async () => {
      await cluster.podgate.stop('SIGINT');
      await cluster.podgate.writePolicy(withQueue('qouta: {}'));
      await cluster.podgate.startReplica();
    },
  ],
  ['the ConfigMap is deleted', /does not exist/, () => cluster.client.delete(policyPath)],
])('the last good policy stays in force, across a restart too, when %s', async (_, problem, mishap) => {
  cluster.renewAfterwards();
  const team = await cluster.team({ quota: { cpu: 2 } });
  await mishap();
  await until(() => cluster.problems().some((record) => problem.test(record.problem)), 'a warning');
  await team.submit('first');
  await team.untilReleased('first');
  await cluster.podgate.restart('SIGINT');
  await team.submit('second');
  await team.untilReleased('second');
  await until(async () => (await warningsFor(cluster, team)).includes('QuotaFull: cpu: needs 1, 0 of 2 free'));
  expect(await cluster.podgate.policyInForce()).toBe(cluster.policyText());
});

describe('a failure to start is one line that names the cause', () => {
  const file = (text) => cluster.plane.workspace.write('bad-kubeconfig', text);
  const edited = (from, to) => file(readFileSync(cluster.plane.kubeconfig, 'utf8').replace(from, to));

  test.each([
    ['a missing kubeconfig', () => ({ kubeconfig: cluster.plane.workspace.path('absent') }), /Cannot read kubeconfig/],
    ['a broken kubeconfig', () => ({ kubeconfig: file('clusters: [') }), /not valid YAML/],
    ['a wrong token', () => ({ kubeconfig: edited(/"token":"[^"]*"/, '"token":"wrong"') }), /401/],
    [
      'a server that is down',
      async () => ({ kubeconfig: edited(cluster.client.server, `https://127.0.0.1:${await freePort()}`) }),
      /no answer from the API server.*ECONNREFUSED/,
    ],
    ['a port in use', () => ({ port: cluster.podgate.ready[0].port }), /EADDRINUSE.*--port/],
    ['a missing namespace', () => ({ args: ['--namespace', 'absent'] }), /no namespace absent.*--namespace/],
    [
      'an account without the rights',
      async () => {
        await cluster.kubectl('create', 'serviceaccount', 'nobody');
        return { kubeconfig: await cluster.plane.kubeconfigFor('default', 'nobody') };
      },
      /403.*forbidden/,
    ],
  ])('%s', async (_, options, cause) => {
    const replica = await cluster.podgate.launchReplica(await options());
    onTestFinished(() => void cluster.podgate.replicas.pop());
    await until(() => !replica.process.running, 'podgate to give up', 20_000);
    expect(replica.logs.map(({ msg }) => msg)).toEqual([expect.stringMatching(cause)]);
    expect((await replica.process.exited).code).toBe(1);
  });
});
