import { writeFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { applyChart } from '../../deploy/sandbox/chart.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { ADMITTED_AT } from '../../policies/keys.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const podgate = (args, kubeconfig?) => runPodgate(cluster.plane, args, kubeconfig);

/** Asks with the caller's own kubeconfig, if it has one. */
async function why(caller, target) {
  const { code, stdout, stderr } = await podgate(['why', target, '-n', caller.name, '-o', 'json'], caller.kubeconfig);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout).answers;
}

const untilEstimated = (caller, target) =>
  until(async () => {
    const [{ startsBy, unlimited }] = await why(caller, target);
    return startsBy ?? unlimited;
  }, 'an estimate');

const limited = (seconds, more = {}) => ({ spec: { activeDeadlineSeconds: seconds }, ...more });
const admittedAt = async (team, name) => Date.parse((await team.get(name)).metadata.annotations[ADMITTED_AT]);
const secondsAfter = (time, since) => Math.floor((Date.parse(time) - since) / 1000);

test('a tenant learns the figures and its place in a shared queue, and no name of a neighbour', async () => {
  const neighbour = await cluster.team({ namespaces: ['*'], quota: { cpu: 16 } });
  const tenant = await tenantOf(cluster, await cluster.namespace());
  await neighbour.submit('secret-running', { requests: { cpu: 15 } });
  await neighbour.untilReleased('secret-running');
  await neighbour.submit('secret-waiting', { requests: { cpu: 8 } });
  await tenant.submit('mine', { queue: neighbour.name, requests: { cpu: 4 } });

  const { code, stdout } = await podgate(['why', 'mine', '-n', tenant.name], tenant.kubeconfig);
  expect(code).toBe(0);
  expect(stdout.split('\n')).toEqual([
    'Pod:      mine',
    `Queue:    ${neighbour.name}`,
    'Reason:   QuotaFull',
    'Details:  cpu: needs 4, 1 of 16 free',
    'Place:    2 in line',
    'Next:     It runs when enough running work ends, or the quota is raised.',
    '',
  ]);
  const described = () => cluster.kubectl('describe', 'pod', 'mine', '-n', tenant.name);
  await until(async () => /QuotaFull .* podgate +cpu: needs 4, 1 of 16 free/.test(await described()), 'the Event');

  for (let i = 0; i < 20; i++) await neighbour.submit(`secret-${i}`, { requests: { cpu: 8 } });
  await until(async () => (await podgate(['status'])).stdout.includes('QuotaFull 22'), 'the longer line');
  await tenant.submit('last', { queue: neighbour.name, requests: { cpu: 3 } });
  const figures = 'cpu: needs 3, 1 of 16 free';
  expect(await why(tenant, 'last')).toMatchObject([{ reason: 'QuotaFull', figures, place: 23 }]);
  expect(await why({ name: tenant.name }, 'last')).toMatchObject([{ reason: 'QuotaFull', figures, place: 23 }]);
});

test("a workload's pods are found through its controllers, and told of once", async () => {
  const team = await cluster.team({ quota: { cpu: 4 } });
  const owner = (kind, name, uid) => [{ apiVersion: 'batch/v1', kind, name, uid, controller: true }];
  const job = await cluster.client.create(resourcePath('batch/v1/jobs', { namespace: team.name }), {
    metadata: { name: 'nightly-1', ownerReferences: owner('CronJob', 'nightly', 'cron') },
    spec: { template: { spec: { ...team.pod('any').spec, restartPolicy: 'Never' } } },
  });
  const metadata = { ownerReferences: owner('Job', 'nightly-1', job.metadata.uid) };
  for (const name of ['a', 'b', 'c']) await team.submit(name, { group: 'train', groupSize: 4, metadata });
  await team.submit('other', { requests: { cpu: 5 } });

  for (const target of ['job/nightly-1', 'cronjobs.batch/nightly', 'group/train']) {
    expect(await why(team, target)).toMatchObject([
      { pods: ['a', 'b', 'c'], reason: 'Incomplete', figures: '3 of 4 members', gated: true },
    ]);
  }
});

test('a workload with no pods yet is told from one that does not exist', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const tenant = await tenantOf(cluster, team);
  const job = await cluster.client.create(resourcePath('batch/v1/jobs', { namespace: team.name }), {
    metadata: { name: 'train' },
    spec: { template: { spec: { ...team.pod('any').spec, restartPolicy: 'Never' } } },
  });
  const none = { pods: [], gated: false, reason: 'NoPods' };
  expect(await why(tenant, 'job/train')).toMatchObject([{ ...none, figures: 'it has made no pod yet' }]);

  await cluster.client.create(resourcePath('v1/events', { namespace: team.name }), {
    metadata: { name: 'refused' },
    involvedObject: { kind: 'Job', namespace: team.name, name: 'train', uid: job.metadata.uid },
    reason: 'FailedCreate',
    message: 'no such queue',
  });
  const figures = 'it has no pods; last Event: FailedCreate: no such queue';
  expect(await why(tenant, 'job/train')).toMatchObject([{ ...none, figures }]);
  expect(await podgate(['why', 'deploy/train', '-n', team.name])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has no pod of "deploy/train"'),
  });
});

test("a released pod that no node suits gets the scheduler's words, as text", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  await team.submit('pod');
  expect(await why(team, 'pod')).toMatchObject([{ reason: 'Released', gated: false }]);

  const condition = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: '0/3 nodes\x1b[2J' };
  await cluster.client.mergePatch(team.path('pod', 'status'), { status: { conditions: [condition] } });
  const { stdout } = await podgate(['why', 'pod/pod', '-n', team.name]);
  expect(stdout).toContain('Reason:   Unschedulable');
  expect(stdout).toContain('the scheduler says: 0/3 nodes\\u001b[2J');
});

test('a reason that only the leader knows reaches a tenant, and a victim is explained once gone', async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, preemption: { lowerPriority: true } });
  const tenant = await tenantOf(cluster, team);
  await team.submit('low');
  await team.untilReleased('low');
  await team.bind('low');
  await team.submit('high', { priority: 10 });
  await until(async () => (await why(tenant, 'high'))[0].reason === 'AwaitingVictims', 'the claim');

  await until(async () => (await cluster.kubectl('get', 'events', '-n', team.name)).includes('Preempted'), 'the Event');
  await team.delete('low');
  expect(await why(tenant, 'low')).toMatchObject([{ reason: 'Gone', figures: expect.stringContaining('Preempted') }]);
});

test.each([
  [['why', 'absent'], 1, 'has no pod "absent". Check the name and --namespace.'],
  [['why', 'job/'], 2, 'KIND/NAME'],
  [['status', '--podgate-namespace', 'default'], 1, 'There is no ConfigMap podgate-status in "default"'],
])('podgate %j names the cause', async (args, code, message) => {
  expect(await podgate(args)).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) });
});

test('status --watch shows a tenant the tree and a loan as it is made, and ends cleanly', async () => {
  await cluster.setQueue('lab', { namespaces: ['*'] });
  await cluster.setQueue('lender', { parent: 'lab', namespaces: ['*'], quota: { cpu: 6 } });
  const team = await cluster.team({ parent: 'lab', quota: { cpu: 2 } });
  const { kubeconfig } = await tenantOf(cluster, team);
  const [node, main] = builtPodgate;
  const lines = [];
  const child = cluster.plane.workspace.start(node, [main, 'status', '--watch', '--kubeconfig', kubeconfig], {
    onLine: (line) => lines.push(line.replace(/ +/g, ' ')),
  });
  const shows = (row) => until(() => lines.some((line) => row.test(line)), `${row}`);
  await shows(/^└─ team-\d+ cpu ░{10} 0\/2 8$/);
  await team.submit('borrower', { requests: { cpu: 4 } });
  await team.submit('waiter', { requests: { cpu: 5 } });
  await shows(/^└─ team-\d+ cpu █{5}▒{5} 4\/2 2 8$/);
  await shows(/^└─ team-\d+ 1 1 \d+m?s QuotaFull 1$/);
  await shows(/^lab 1 1 \d+m?s$/);
  process.kill(child.pid, 'SIGINT');
  expect((await child.exited).code).toBe(0);
});

test('a lack of room reaches a tenant who may not list nodes, and so does a quota that is a percentage', async () => {
  const gpus = (count) => ({ 'nvidia.com/gpu': count });
  for (const name of ['gpu-0', 'gpu-1']) {
    const status = { allocatable: { ...gpus('8'), pods: '10' }, conditions: [{ type: 'Ready', status: 'True' }] };
    await cluster.client.create(resourcePath('v1/nodes'), { metadata: { name }, status });
  }
  const team = await cluster.team({ placement: true, quota: { ...gpus('75%'), cpu: 5 } });
  const lists = { apiGroups: ['', 'batch', 'policy'], verbs: ['get', 'list'] };
  const resources = ['pods', 'namespaces', 'jobs', 'poddisruptionbudgets', 'configmaps'];
  const [tenant, auditor] = await Promise.all([
    tenantOf(cluster, team),
    tenantOf(cluster, team, 'auditor', [{ ...lists, resources }]),
  ]);
  await team.submit('outsider', { queue: undefined, requests: gpus(1), spec: { nodeName: 'gpu-0' } });
  const status = async () => (await podgate(['status'], tenant.kubeconfig)).stdout.replace(/ +/g, ' ');
  await until(async () => (await status()).includes('(all) 2 nvidia.com/gpu 16 15 1'), 'the nodes in the status');
  await team.submit('first', limited(3600, { requests: gpus(8) }));
  await team.untilReleased('first');
  await cluster.setQueue(team.name, { quota: { ...gpus('100%'), cpu: 5 } });
  await team.submit('second', { requests: gpus(8) });
  await untilEstimated(tenant, 'second');
  const figures = 'the nodes have room for 0 of 1 (of 2 nodes: 2 with too little nvidia.com/gpu)';

  const next = cluster.plane.workspace.path('next.yaml');
  await writeFile(next, cluster.policyText().replace('placement: true', 'placement: false').replace('100%', '24'));
  const diff = (kubeconfig?) => podgate(['policy', 'diff', next, '--podgate-namespace', podgateNamespace], kubeconfig);
  const [told, [seen], [audited], allowed, refused] = await Promise.all([
    why(tenant, 'second'),
    why(team, 'second'),
    why(auditor, 'second'),
    diff(),
    diff(auditor.kubeconfig),
  ]);
  expect(told).toMatchObject([{ reason: 'NoRoom', figures, place: 1 }]);
  expect(secondsAfter(seen.startsBy, await admittedAt(team, 'first'))).toBe(3600);
  expect([told[0], audited]).toEqual([seen, seen]);
  expect(allowed.stdout).toMatch(
    /release +team-\d+ +second[^]*quota of 24 nvidia.com\/gpu, but the usable nodes offer 16/,
  );
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('You may not list nodes') });
  const logged = cluster.problems().filter(({ problem }) => problem?.includes(`${team.name} has a quota of 5 cpu`));
  expect(logged).toHaveLength(1);
});

test('a tenant learns when work starts, or what has no limit', async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, usageHalfLife: '7d', users: { fair: true } });
  const tenant = await tenantOf(cluster, team);
  const ownedBy = (name) => ({
    metadata: { ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: name, controller: true }] },
  });
  await team.submit('running', limited(3600));
  await team.untilReleased('running');
  for (const name of ['a', 'b']) await team.submit(name, limited(600, ownedBy('sweep')));
  await team.submit('c', ownedBy('endless'));
  await team.submit('d');
  await untilEstimated(tenant, 'd');

  const [[sweep], [last], text] = await Promise.all([
    why(tenant, 'job/sweep'),
    why(tenant, 'd'),
    podgate(['why', 'a', '-n', team.name]),
  ]);
  const since = await admittedAt(team, 'running');
  expect([sweep.firstStartsBy, sweep.startsBy].map((time) => secondsAfter(time, since))).toEqual([3600, 4200]);
  expect(text.stdout).toContain(`Starts:   by ${sweep.firstStartsBy} (in `);
  expect(last.startsBy).toBeUndefined();
  expect(last).toMatchObject({
    noEstimate: 'work ahead of it has no run limit',
    unlimited: [{ kind: 'Job', namespace: team.name, name: 'endless' }],
  });

  const running = await team.get('running');
  await cluster.client.replace(
    resourcePath('v1/pods', { namespace: team.name, name: 'running', subresource: 'status' }),
    {
      ...running,
      status: { ...running.status, phase: 'Failed', reason: 'DeadlineExceeded' },
    },
  );
  expect(await why(tenant, 'running')).toMatchObject([
    { reason: 'Finished', figures: expect.stringMatching(/ran out of time.* 1h$/) },
  ]);
});

test('work without a run limit is named only to someone who may list it', async () => {
  const [own, other] = [await cluster.namespace(), await cluster.namespace()];
  const { name: queue } = await cluster.team({ namespaces: [own.name, other.name], quota: { cpu: 1 } });
  const tenant = await tenantOf(cluster, own);
  await other.submit('secret', { queue });
  await other.untilReleased('secret');
  await own.submit('mine', limited(60, { queue }));
  await untilEstimated(tenant, 'mine');
  const [blind] = await why(tenant, 'mine');
  expect(blind.noEstimate).toBe('work ahead of it has no run limit');
  expect(JSON.stringify(blind)).not.toContain('secret');
  expect(await why(own, 'mine')).toMatchObject([{ unlimited: [{ kind: 'Pod', name: 'secret' }] }]);
});

test('on GKE an upgrade unbinds the readers and says whom to add, and why answers from Events', async () => {
  cluster.renewAfterwards();
  const team = await cluster.team({ quota: { cpu: 1 } });
  const tenant = await tenantOf(cluster, team);
  await cluster.client.create(resourcePath('apiextensions.k8s.io/v1/customresourcedefinitions'), {
    metadata: { name: 'samples.networking.gke.io' },
    spec: {
      group: 'networking.gke.io',
      scope: 'Namespaced',
      names: { plural: 'samples', kind: 'Sample' },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  });
  await until(async () => (await cluster.kubectl('api-versions')).includes('networking.gke.io/v1'), "GKE's API");
  const notes = await applyChart(cluster.plane, { helmFlags: ['--reset-then-reuse-values'] });
  expect(notes).toMatch(/every Google account[^]*statusReaders:\n +- { kind: Group/);
  await until(async () => (await podgate(['status'], tenant.kubeconfig)).stderr.includes('statusReaders'), 'a refusal');

  await team.submit('first');
  await team.submit('second');
  await until(async () => (await cluster.kubectl('get', 'events', '-n', team.name)).includes('QuotaFull'), 'the Event');
  const { stdout, stderr } = await podgate(['why', 'second', '-n', team.name], tenant.kubeconfig);
  expect(stdout).toMatch(/Reason: +QuotaFull\nDetails: +cpu: needs 1, 0 of 1 free/);
  expect(stderr).toMatch(/each pod's last Event[^]*statusReaders/);
});
