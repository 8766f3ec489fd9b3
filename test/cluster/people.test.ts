import { readFile } from 'node:fs/promises';
import { parse as parseCsv } from 'csv-parse/sync';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, podgateNamespace, refusalOf, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import * as make from '../support/manifests.ts';

const cluster = useCluster({
  scheduler: true,
  controllerManager: true,
  kubelet: { defaultSeconds: Infinity },
  audit: true,
  values: {
    usageReaders: [{ kind: 'User', name: 'auditor' }],
    extraWorkloads: [{ group: 'example.test', resource: 'sweeps' }],
  },
});

const USER = 'podgate.dev/user';
const forged = { [USER]: 'carol' };
const roomy = { quota: { cpu: 50 } };
const queues = {
  timed: { quota: { cpu: 1 }, maxRuntime: '1h' },
  overrun: { ...roomy, maxRuntime: '1s', preemption: { lowerPriority: true } },
  kinds: roomy,
  forging: roomy,
  applied: roomy,
  spark: roomy,
  hub: { quota: { cpu: 1 }, users: { label: 'hub/name' } },
  fair: { quota: { cpu: 2 }, users: { fair: true } },
  limited: { ...roomy, users: { limit: { cpu: 1 } } },
  reported: roomy,
  pool: { quota: { cpu: 1 } },
  greedy: { quota: { cpu: 0 }, parent: 'root' },
  modest: { quota: { cpu: 0 }, parent: 'root' },
};
const teams = {};

cluster.setUp(async () => {
  const policy = { root: { quota: { cpu: 1 }, usageHalfLife: '7d' } };
  for (const [name, queue] of Object.entries(queues)) {
    const team = (teams[name] = await cluster.namespace());
    policy[team.name] = { namespaces: [team.name], ...queue };
    await cluster.client.create(resourcePath('rbac.authorization.k8s.io/v1/rolebindings', { namespace: team.name }), {
      metadata: { name: 'tenants' },
      subjects: [{ kind: 'Group', name: 'tenants' }],
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    });
  }
  policy[teams.pool.name].namespaces = ['*'];
  await cluster.setPolicy(JSON.stringify({ version: 1, queues: policy }));
  const labels = { 'podgate.dev/default-queue': teams.kinds.name };
  await cluster.client.mergePatch(resourcePath('v1/namespaces', { name: teams.kinds.name }), { metadata: { labels } });
});

let files = 0;
const fileOf = (content) => cluster.plane.workspace.write(`people-${files++}.json`, JSON.stringify(content));

/** The team as seen by a person with every right in its namespace. */
async function as(name, team, extra = {}) {
  const config = parse(await readFile(cluster.plane.kubeconfig, 'utf8'));
  Object.assign(config.users[0].user, { as: name, 'as-groups': ['tenants'], 'as-user-extra': extra });
  const kubeconfig = fileOf(config);
  const client = await connect({ kubeconfig });
  cluster.plane.workspace.onClose(() => client.close());
  const kubectl = (...args) =>
    cluster.kubectl('--as', name, '--as-group', 'tenants', '--namespace', team.name, ...args);
  const send = (manifest, ...verb) => kubectl(...verb, '--filename', fileOf(manifest));
  const make = (manifest) => client.create(pathOf(team, manifest), manifest);
  return Object.assign(new Team(client, team.name), { kubeconfig, kubectl, send, make });
}

const pathOf = (team, { apiVersion, kind }, name?) =>
  resourcePath(`${apiVersion}/${kind.toLowerCase()}s`, { namespace: team.name, name });
const withMetadata = (object, more) => ({ ...object, metadata: { ...object.metadata, ...more } });
const userOf = ({ metadata }) => metadata.annotations?.[USER];
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
});
const podOf = (team, prefix) =>
  until(async () => (await team.list()).find(({ metadata }) => metadata.name.startsWith(prefix)), `a pod of ${prefix}`);

describe.concurrent('run limits', () => {
  test("a pod's limit is written by its one patch, and waiting does not count", async () => {
    const team = teams.timed;
    const endsAfter = (limit) => ({ annotations: { 'podgate.dev/max-runtime': limit } });
    await team.submit('first', endsAfter('3s'));
    expect((await team.submit('second', endsAfter('2s'))).spec.activeDeadlineSeconds).toBeUndefined();
    await team.submit('third', endsAfter('2h'));
    await team.untilReleased('third');
    const [first, second, third] = await team.list();
    expect([first, second, third].map(({ spec }) => spec.activeDeadlineSeconds)).toEqual([3, 2, 3600]);
    expect(second.status).toMatchObject({ phase: 'Failed', reason: 'DeadlineExceeded' });
    const nextAt = Date.parse(third.metadata.annotations['podgate.dev/admitted-at']);
    expect(nextAt - Date.parse(second.status.startTime)).toBeGreaterThanOrEqual(2000);
    const patches = (await cluster.requests()).filter(
      ({ verb, objectRef }) => verb === 'patch' && objectRef.namespace === team.name && objectRef.name === 'second',
    );
    expect(patches).toHaveLength(1);
  });

  test("a sweep's pods that run out of time count toward its backoffLimit, and the Job gets one Event", async () => {
    const team = teams.overrun;
    const job = make.job({ queue: team.name }, { parallelism: 2, backoffLimit: 1 });
    await cluster.client.create(pathOf(team, job), job);
    const failure = async () => (await cluster.client.get(pathOf(team, job, 'run'))).status.conditions?.[0];
    expect((await until(failure, 'the Job to fail')).reason).toBe('BackoffLimitExceeded');
    const events = () =>
      cluster.client.list(resourcePath('v1/events', { namespace: team.name }), {
        fieldSelector: 'reason=RunLimitReached',
      });
    await until(async () => (await events()).length > 0, 'the Event');
    expect(await events()).toMatchObject([{ type: 'Warning', involvedObject: { kind: 'Job', name: 'run' } }]);
  });
});

describe.concurrent('users', () => {
  test('each pod names the submitter of its workload, however it joins the queue', async () => {
    const team = teams.kinds;
    const keys = { queue: team.name };
    const workloads = {
      ann: make.job(keys),
      ben: make.job({}),
      cat: make.deployment(keys),
      dan: make.statefulSet({}, { replicas: 1 }),
    };
    for (const [name, workload] of Object.entries(workloads))
      await (await as(name, team)).make(withMetadata(workload, { name }));
    for (const name of Object.keys(workloads)) expect(userOf(await podOf(team, name))).toBe(name);

    // The administrator stands in for the CronJob controller, whose first run could be a minute away.
    const cron = await (await as('eve', team)).make(make.cronJob(keys));
    const run = { ...make.job({}), ...cron.spec.jobTemplate };
    await cluster.client.create(pathOf(team, run), withMetadata(run, { name: 'eve', ...ownedBy(cron) }));
    expect(userOf(await podOf(team, 'eve'))).toBe('eve');
  });

  test("a custom workload's pods name its submitter if an operator makes them", async () => {
    const team = teams.kinds;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await cluster.client.create(resourcePath('apiextensions.k8s.io/v1/customresourcedefinitions'), {
      metadata: { name: 'sweeps.example.test' },
      spec: {
        group: 'example.test',
        scope: 'Namespaced',
        names: { plural: 'sweeps', kind: 'Sweep' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    const served = () => cluster.client.find(resourcePath('example.test/v1/sweeps'));
    await until(async () => (await served()) && (await cluster.client.find('/apis/example.test/v1')), 'the kind');
    const sweep = await (
      await as('fay', team)
    ).make(make.manifest('example.test/v1', 'Sweep', { template: make.template() }));
    expect(userOf(await team.submit('fay', { metadata: ownedBy(sweep) }))).toBe('fay');
  });

  test('a forged stamp is replaced, wherever it is written', async () => {
    const team = teams.forging;
    const [carol, mallory] = [await as('carol', team), await as('mallory', team)];
    const theirs = await carol.make(withMetadata(make.job({ queue: team.name }), { name: 'theirs' }));
    const theirPod = await carol.submit('notebook');
    expect(userOf(await mallory.submit('plain', { annotations: forged }))).toBe('mallory');
    for (const [index, owner] of [theirs, theirPod].entries())
      expect(userOf(await mallory.submit(`owned-${index}`, { metadata: ownedBy(owner) }))).toBe('mallory');
    const edit = mallory.client.mergePatch(team.path('plain'), { metadata: { annotations: forged } });
    expect(await refusalOf(edit)).toContain('[Guarded]');

    const metadata = { labels: { 'podgate.dev/queue': team.name, app: 'run' }, annotations: forged };
    const job = make.job({}, { template: { ...make.template(), metadata } });
    await mallory.make(withMetadata(job, { name: 'job', annotations: forged, ...ownedBy(theirs) }));
    expect(userOf(await podOf(team, 'job'))).toBe('mallory');
    const edited = await mallory.client.mergePatch(pathOf(team, job, 'job'), { metadata: { annotations: forged } });
    expect(userOf(edited)).toBe('mallory');
    const status = `${pathOf(team, job, 'job')}/status`;
    expect(userOf(await mallory.client.mergePatch(status, { metadata: { annotations: forged } }))).toBe('mallory');

    const set = { ...make.deployment({}, { template: { ...make.template('Always'), metadata } }), kind: 'ReplicaSet' };
    await mallory.make(withMetadata(set, { name: 'set', annotations: forged, ...ownedBy(theirs) }));
    expect(userOf(await podOf(team, 'set'))).toBe('mallory');
  });

  test('a manifest that someone else applies again starts no rollout, and keeps its user', async () => {
    const team = teams.applied;
    const [alice, bob] = [await as('alice', team), await as('bob', team)];
    const manifest = make.deployment({ queue: team.name, 'max-runtime': '2h' });
    const stored = () => cluster.client.get(pathOf(team, manifest, 'run'));
    await alice.send(manifest, 'apply');
    const { template } = (await stored()).spec;
    for (const verb of [['apply'], ['apply', '--server-side'], ['replace']]) {
      await bob.send(manifest, ...verb);
      const again = await stored();
      expect([again.spec.template, userOf(again)]).toEqual([template, 'alice']);
    }
    expect(JSON.stringify(template)).not.toContain(USER);
    await until(async () => !isGated(await podOf(team, 'run')), 'the release');
    expect((await team.list()).map((pod) => [userOf(pod), pod.spec.activeDeadlineSeconds])).toEqual([['alice', 7200]]);
  });

  test('a workload that is not queued has no stamp, and takes the name of whoever queues it', async () => {
    const team = teams.applied;
    const idle = withMetadata(make.statefulSet({}, { replicas: 0 }), { name: 'idle' });
    expect(userOf(await (await as('alice', team)).make(idle))).toBeUndefined();
    const { client } = await as('bob', team);
    const edit = (metadata) => client.mergePatch(pathOf(team, idle, 'idle'), { metadata });
    expect(userOf(await edit({ annotations: forged }))).toBeUndefined();
    expect(userOf(await edit({ labels: { 'podgate.dev/queue': team.name } }))).toBe('bob');
  });

  test("a driver's executors have its user, and another pod of its account cannot borrow that", async () => {
    const team = teams.spark;
    const driver = await (await as('alice', team)).submit('driver', { spec: { serviceAccountName: 'spark' } });
    const account = `system:serviceaccount:${team.name}:spark`;
    const from = (uid) => as(account, team, { 'authentication.kubernetes.io/pod-uid': [uid] });
    const owned = { metadata: ownedBy(driver) };
    expect(userOf(await (await from(driver.metadata.uid)).submit('executor', owned))).toBe('alice');
    expect(userOf(await (await from('another')).submit('stranger', owned))).toBe(account);
  });

  test('users.label names the user, and that name stays in its queue', async () => {
    const team = teams.hub;
    const hub = await as('hub', team);
    expect(userOf(await hub.submit('unnamed'))).toBe('hub');
    expect(userOf(await hub.submit('named', { labels: { 'hub/name': 'dora' } }))).toBe('dora');
    const labels = { 'podgate.dev/queue': teams.pool.name };
    expect(await refusalOf(hub.client.mergePatch(team.path('named'), { metadata: { labels } }))).toContain('[Guarded]');
  });

  test("with users.fair, a second user's pod passes the first's sweep", async () => {
    const team = teams.fair;
    const [alice, bob] = [await as('alice', team), await as('bob', team)];
    for (const index of [1, 2, 3, 4, 5]) await alice.submit(`sweep-${index}`);
    await team.untilReleased('sweep-1', 'sweep-2');
    await bob.submit('notebook');
    await team.delete('sweep-1');
    await team.untilReleased('notebook');
    expect(await team.gated()).toEqual(['sweep-3', 'sweep-4', 'sweep-5']);
  });

  test('a user at the limit holds up nobody else, and is named in no metric and no status', async () => {
    const team = teams.limited;
    const [first, bob] = [await as('=alice', team), await as('bob', team)];
    for (const name of ['one', 'two']) await first.submit(name);
    await bob.submit('three');
    await team.untilReleased('one', 'three');
    expect(await team.gated()).toEqual(['two']);
    const metrics = async () => (await fetch(`${cluster.podgate.ready[0].healthUrl}/metrics`)).text();
    await until(async () => /reason="UserLimit"} 1/.test(await metrics()), 'the reason');
    expect(await metrics()).not.toMatch(/alice|user=/);
    expect(JSON.stringify(await cluster.client.get(own('podgate-status')))).not.toContain('alice');
  });
});

const own = (name) => resourcePath('v1/configmaps', { namespace: podgateNamespace, name });
const usage = (args, kubeconfig?) => runPodgate(cluster.plane, ['usage', ...args], kubeconfig);

describe('the record of use', () => {
  test('a sibling that has borrowed goes second after a failover, during which no stamp can be forged', async () => {
    const { greedy, modest } = teams;
    await greedy.submit('earlier');
    await greedy.untilReleased('earlier');
    await greedy.submit('next');
    await modest.submit('first');
    await cluster.podgate.stop();
    await greedy.delete('earlier');
    const [mallory, job] = [await as('mallory', greedy), make.job({}, { suspend: true })];
    expect(await refusalOf(mallory.make(withMetadata(job, { annotations: forged })))).toContain('written-users');
    await mallory.make(job);
    await cluster.podgate.startReplica();
    await modest.untilReleased('first');
    expect(await greedy.gated()).toEqual(['next']);
    expect(cluster.problems()).toEqual([]);
  });

  test('usage reports it to those who may read it', async () => {
    const team = teams.reported;
    for (const [pod, user] of [
      ['one', '=alice'],
      ['two', 'bob'],
    ])
      await (await as(user, team)).submit(pod);
    await team.untilReleased('one', 'two');
    // A leader saves the record as it stops.
    await cluster.podgate.restart();
    const [json, csv, text, tenant] = await Promise.all([
      usage(['--by', 'user', '-o', 'json'], (await as('auditor', team)).kubeconfig),
      usage(['--by', 'user', '-o', 'csv']),
      usage(['--since', '1d']),
      usage([], (await as('bob', team)).kubeconfig),
    ]);
    const rows = JSON.parse(json.stdout).rows.filter(({ queue }) => queue === team.name);
    expect(rows.map(({ user }) => user)).toEqual(['=alice', 'bob']);
    expect(rows[0].hours.cpu).toSatisfy((hours) => hours > 0 && hours < 0.1);
    expect(parseCsv(csv.stdout, { columns: true })).toContainEqual(expect.objectContaining({ user: "'=alice" }));
    expect(text.stdout).toMatch(/^Resource-hours since \d{4}-\d\d-\d\d 00:00 UTC\.\n\nQUEUE +cpu/);
    expect(tenant).toMatchObject({ code: 1, stderr: expect.stringContaining('usageReaders') });
  });

  test.each([
    ['damaged', () => cluster.client.mergePatch(own('podgate-usage'), { data: { 'usage.json': '{"version":1,' } })],
    ['gone', () => cluster.client.delete(own('podgate-usage'))],
  ])('a record that is %s is reported once and replaced, and work goes on', async (word, spoil) => {
    await teams.spark.submit(`before-${word}`);
    await teams.spark.untilReleased(`before-${word}`);
    await cluster.podgate.stop();
    await spoil();
    const replica = await cluster.podgate.startReplica();
    await teams.spark.submit(word);
    await teams.spark.untilReleased(word);
    await until(async () => (await usage([])).stdout.includes(teams.spark.name), 'a new record');
    expect(replica.problems()).toMatchObject([{ msg: expect.stringContaining(word) }]);
    replica.logs.length = 0;
  });

  test('without the right to the record, work is still released', async () => {
    cluster.renewAfterwards();
    await cluster.podgate.stop();
    const path = resourcePath('rbac.authorization.k8s.io/v1/roles', { namespace: podgateNamespace, name: 'podgate' });
    await cluster.client.replace(
      path,
      JSON.parse(JSON.stringify(await cluster.client.get(path)).replace('podgate-usage', 'other')),
    );
    await cluster.podgate.startReplica();
    await teams.spark.submit('rightless');
    await teams.spark.untilReleased('rightless');
  });
});
