import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, refusalOf, until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { isEviction, startRelay } from '../support/relay.ts';

const gpu = 'nvidia.com/gpu';
const model = 'example.test/gpu';
const tolerating = (value) => ({ key: model, operator: 'Equal', value, effect: 'NoSchedule' });
const flavor = (name) => ({ nodeLabels: { [model]: name }, tolerations: [tolerating(name)] });
const flavors = { h100: flavor('h100'), l4: flavor('l4') };
const lowerPriority = { preemption: { lowerPriority: true } };

// The nodes have no kubelet, so a victim stays terminating until a test deletes it.
const cluster = useCluster({ replicas: 0, scheduler: true, controllerManager: true, audit: true });
let relay;
cluster.setUp(async () => {
  relay = await startRelay(cluster);
  await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
  const allocatable = { cpu: '1000', pods: '1000', [gpu]: '8' };
  for (const name of ['plain', 'h100', 'l4']) {
    await cluster.client.create(resourcePath('v1/nodes'), {
      metadata: { name, labels: { [model]: name, zone: 'a' } },
      spec: { taints: name === 'plain' ? [] : [{ key: model, value: name, effect: 'NoSchedule' }] },
      status: { capacity: allocatable, allocatable },
    });
  }
});
const observer = useObserver(cluster);
afterEach(() => expect(cluster.problems()).toEqual([]));

/** Puts these queues in force beside the observer's. */
function setQueues(queues, settings = {}) {
  const base = parse(cluster.policyText());
  return cluster.setPolicy(stringify({ ...base, flavors, ...settings, queues: { ...base.queues, ...queues } }));
}

const leaf = ({ name }, fields) => ({ [name]: { namespaces: [name], ...fields } });

async function teamWith(fields, settings = {}) {
  const team = await cluster.namespace();
  await setQueues(leaf(team, fields), settings);
  return team;
}

const bound = (team, name) => until(async () => (await team.get(name)).spec.nodeName, `${name} to be bound`);

async function start(team, name, options = {}) {
  await team.submit(name, { labels: { pod: name }, ...options });
  await bound(team, name);
  await team.run(name);
}

const evictedFor = ({ metadata }) => metadata.annotations['podgate.dev/evicted-for'];
const untilEvicted = (team, name) =>
  until(async () => (await team.get(name)).metadata.deletionTimestamp, `the eviction of ${name}`);

/** The pods that are stamped as victims or terminating, once podgate has caught up. */
async function victims(team) {
  await observer.settle();
  const pods = (await team.list()).filter((pod) => evictedFor(pod) ?? pod.metadata.deletionTimestamp);
  return pods.map(({ metadata }) => metadata.name).sort();
}

const writesIn = async ({ name }) =>
  (await cluster.requests())
    .filter(({ verb, objectRef }) => objectRef?.namespace === name && verb !== 'get')
    .map(({ objectRef, verb }) => `${objectRef.subresource ?? verb} ${objectRef.name}`);

const budgetPath = (team, name) => resourcePath('policy/v1/poddisruptionbudgets', { namespace: team.name, name });

/** Returns once the disruption controller has counted the pods. */
async function protect(team, name, pods, minAvailable) {
  const selector = { matchExpressions: [{ key: 'pod', operator: 'In', values: pods }] };
  await cluster.client.create(budgetPath(team), { metadata: { name }, spec: { selector, minAvailable } });
  await until(async () => (await cluster.client.get(budgetPath(team, name))).status.currentHealthy === pods.length);
}

/** Each queue's CPUs and GPUs, as `used/quota`. */
async function usage() {
  const path = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-status' });
  const { queues } = JSON.parse((await cluster.client.get(path)).data['status.json']);
  const rows = queues.flatMap(({ name, resources }) =>
    resources.map(({ resource, flavor, used, quota }) => [`${name} ${flavor ?? resource}`, `${used}/${quota}`]),
  );
  return Object.fromEntries(rows);
}
const expectUsage = (rows) => expect.poll(usage, { timeout: 20_000 }).toMatchObject(rows);

describe('flavors and trees', () => {
  const oneOfEach = ['h100', 'l4'].map((name) => ({ name, quota: { [gpu]: 1 } }));
  const requests = { [gpu]: 1 };

  test('one patch steers a pod to the first flavor with room, and keeps its own selector and tolerations', async () => {
    const team = await teamWith({ flavors: oneOfEach });
    const own = { key: 'own', operator: 'Exists' };
    await start(team, 'first', { requests });
    await start(team, 'second', { requests, spec: { nodeSelector: { zone: 'a' }, tolerations: [own] } });
    await start(team, 'no-gpu');
    await team.submit('third', { requests });

    for (const [name, node, nodeSelector, tolerations] of [
      ['first', 'h100', { [model]: 'h100' }, [tolerating('h100')]],
      ['second', 'l4', { [model]: 'l4', zone: 'a' }, [own, tolerating('l4')]],
    ]) {
      const { metadata, spec } = await team.get(name);
      expect(spec).toMatchObject({ nodeName: node, nodeSelector, tolerations: expect.arrayContaining(tolerations) });
      expect(metadata.annotations['podgate.dev/flavor']).toBe(node);
    }
    expect(await bound(team, 'no-gpu')).toBe('plain');
    expect(await observer.waiting(team)).toEqual(['third']);
    expect(await writesIn(team)).toEqual(['patch first', 'patch second', 'patch no-gpu']);
  });

  test('a pod sent to a parent is denied by name', async () => {
    const team = await cluster.namespace();
    await setQueues({ research: {}, ...leaf(team, { parent: 'research' }) });
    expect(await refusalOf(team.submit('lost', { queue: 'research' }))).toMatch(/"research".*parent/);
  });

  test('moving a queue, lowering a quota and removing a flavor evict nothing and keep usage right', async () => {
    const [mover, east, west] = [await cluster.namespace(), await cluster.namespace(), await cluster.namespace()];
    const preemption = { lowerPriority: true, reclaim: true, fairShare: true, after: '0s' };
    const edit = (fields, settings = {}) => {
      const queues = {
        ...leaf(east, { parent: 'east', quota: { cpu: 2 }, preemption }),
        ...leaf(west, { parent: 'west', quota: { cpu: 1 }, preemption }),
        ...leaf(mover, { parent: 'west', quota: { cpu: 1 }, flavors: oneOfEach, preemption, ...fields }),
      };
      return setQueues({ east: {}, west: {}, ...queues }, settings);
    };
    await edit({ parent: 'east' });
    await start(west, 'resident');
    await start(mover, 'borrower', { requests: { cpu: 3, ...requests } });
    await expectUsage({ 'east cpu': '3/3', 'west cpu': '1/1', [`${mover.name} h100`]: '1/1' });

    await edit({});
    await expectUsage({ 'east cpu': '0/2', 'west cpu': '4/2', [`${mover.name} cpu`]: '3/1' });
    await edit({ quota: { cpu: '500m' } });
    await expectUsage({ 'west cpu': '4/1.5', [`${mover.name} cpu`]: '3/0.5' });
    // A pod of no known flavor is charged to each that is left.
    await edit({ flavors: oneOfEach.slice(1) }, { flavors: { l4: flavors.l4 } });
    await expectUsage({ 'west cpu': '4/2', [`${mover.name} l4`]: '1/1' });
    await mover.submit('next', { requests });
    expect(await observer.waiting(mover)).toEqual(['next']);

    await mover.finish('borrower');
    expect(await bound(mover, 'next')).toBe('l4');
    await expectUsage({ 'east cpu': '0/2', 'west cpu': '1/2', [`${mover.name} l4`]: '1/1' });
    expect(await writesIn(mover)).toEqual(['patch borrower', 'patch next']);
    expect(await writesIn(west)).toEqual(['patch resident']);
  });
});

describe('preemption', () => {
  test('an owner evicts a borrower, and is released only when that pod is gone', async () => {
    const [owner, borrower] = [await cluster.namespace(), await cluster.namespace()];
    const fields = { parent: 'lab', quota: { cpu: 1 }, preemption: { reclaim: true } };
    await setQueues({ lab: {}, ...leaf(owner, fields), ...leaf(borrower, fields) });
    await start(borrower, 'kept', { priority: 1 });
    await start(borrower, 'victim');
    const { metadata } = await owner.submit('back');
    await untilEvicted(borrower, 'victim');

    const victim = await borrower.get('victim');
    expect(evictedFor(victim)).toBe(metadata.uid);
    expect(victim.status.conditions).toContainEqual(
      expect.objectContaining({ type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' }),
    );
    expect(await observer.waiting(owner)).toEqual(['back']);
    await borrower.delete('victim');
    await bound(owner, 'back');
    expect(await victims(borrower)).toEqual([]);
  });

  test('a budget that allows one of two needed victims protects both, until it is loosened', async () => {
    const team = await teamWith({ quota: { cpu: 2 }, ...lowerPriority });
    for (const name of ['a', 'b']) await start(team, name);
    await protect(team, 'pair', ['a', 'b'], 1);
    await observer.settle();
    await team.submit('urgent', { priority: 9, requests: { cpu: 2 } });
    expect(await victims(team)).toEqual([]);
    expect(await writesIn(team)).toEqual(['patch a', 'patch b']);

    await cluster.client.mergePatch(budgetPath(team, 'pair'), { spec: { minAvailable: 0 } });
    for (const name of ['a', 'b']) await untilEvicted(team, name);
    for (const name of ['a', 'b']) await team.delete(name);
    await team.untilReleased('urgent');
  });

  test.each(['has seen', 'has yet to see'])(
    'pods under two budgets or a spent one are passed over, when podgate %s the budgets',
    async (knowledge) => {
      const team = await teamWith({ quota: { cpu: 3 }, ...lowerPriority });
      for (const [priority, name] of ['twice', 'spent', 'free'].entries()) await start(team, name, { priority });
      const lags = knowledge === 'has yet to see';
      if (lags) onTestFinished(await until(() => relay.delayWatch('poddisruptionbudgets')));
      await Promise.all([
        protect(team, 'one', ['twice'], 0),
        protect(team, 'other', ['twice'], 0),
        protect(team, 'all', ['spent'], 1),
      ]);
      await observer.settle();
      await team.submit('urgent', { priority: 9 });
      await untilEvicted(team, 'free');

      expect(await victims(team)).toEqual(['free']);
      const refused = (await writesIn(team)).filter((write) => /^eviction (twice|spent)/.test(write));
      expect(refused).toEqual(lags ? ['eviction twice', 'eviction spent'] : []);
      await team.delete('free');
      await team.untilReleased('urgent');
    },
  );

  test("a victim's replacement cannot outrank another namespace with a large priority annotation", async () => {
    const [polite, pushy] = [await cluster.namespace(), await cluster.namespace()];
    const queue = 'common';
    await setQueues({ [queue]: { namespaces: [polite.name, pushy.name], quota: { cpu: 2 }, ...lowerPriority } });
    const classes = resourcePath('scheduling.k8s.io/v1/priorityclasses');
    await cluster.client.create(classes, { metadata: { name: 'urgent' }, value: 100 });
    await start(polite, 'bystander', { queue, priority: 1 });
    await start(pushy, 'victim', { queue });
    await polite.submit('urgent', { queue, spec: { priorityClassName: 'urgent' } });
    await untilEvicted(pushy, 'victim');

    await pushy.submit('replacement', { queue, priority: 1_000_000_000 });
    await observer.settle();
    await pushy.delete('victim');
    await polite.untilReleased('urgent');
    expect(await observer.waiting(pushy)).toEqual(['replacement']);
    expect(await writesIn(polite)).toEqual(['patch bystander', 'patch urgent']);
  });

  describe('a gated group that loses its claim', () => {
    const member = { group: 'pair', groupSize: 2, priority: 5 };

    /** A pod of higher priority takes the pair's claim, runs and ends. The claim is lost no sooner than `lostAfter`. */
    async function loseClaim(backoff) {
      const team = await teamWith(
        { quota: { cpu: 2 }, ...lowerPriority },
        { backoff: { base: backoff, max: backoff } },
      );
      await start(team, 'low', { requests: { cpu: 2 } });
      const pair = [await team.submit('pair-0', member), await team.submit('pair-1', member)];
      await untilEvicted(team, 'low');
      await until(async () => (await observer.warnings(team, member)).includes('AwaitingVictims'), 'the claim');

      const lostAfter = Date.now();
      await team.submit('high', { priority: 9, requests: { cpu: 2 } });
      await observer.settle();
      await team.delete('low');
      await team.untilReleased('high');
      await team.delete('high');
      return { team, pair, lostAfter };
    }

    test('keeps its pods and backs off, though the quota is free', async () => {
      const { team } = await loseClaim('1h');
      expect(await observer.waiting(team)).toEqual(['pair-0', 'pair-1']);
      expect(await observer.warnings(team, member)).toContain('Backoff');
    });

    test('is brought back by the timer alone', async () => {
      const backoffMs = 6000;
      const { team, pair, lostAfter } = await loseClaim(`${backoffMs / 1000}s`);
      // The test only reads from here on. Nothing in it has to happen before the backoff ends.
      await team.untilReleased('pair-0', 'pair-1');
      for (const { name, uid } of pair.map(({ metadata }) => metadata)) {
        const { metadata } = await team.get(name);
        expect(metadata.uid).toBe(uid);
        const admittedAt = Date.parse(metadata.annotations['podgate.dev/admitted-at']);
        expect(admittedAt).toBeGreaterThanOrEqual(lostAfter + backoffMs);
      }
    });
  });

  test('a group that is not scheduled in time is reported, and evicted whole only with `evict`', async () => {
    const team = await teamWith({ startTimeout: { after: '1s' } });
    const member = { group: 'pair', groupSize: 2 };
    await team.submit('stuck', { ...member, spec: { nodeSelector: { zone: 'nowhere' } } });
    await start(team, 'placed', member);
    const { logs } = cluster.podgate.ready[0];
    const report = await until(() => logs.find(({ reason, name }) => reason === 'StartTimeout' && name === 'stuck'));
    expect(report).toMatchObject({ namespace: team.name, queue: team.name });
    expect(await victims(team)).toEqual([]);

    await setQueues(leaf(team, { startTimeout: { after: '1s', evict: true } }));
    await untilEvicted(team, 'placed');
    await until(async () => !(await cluster.client.find(team.path('stuck'))), 'the unbound member to be gone');
    expect(evictedFor(await team.get('placed'))).toBe('startTimeout');
  });

  test('a new leader finishes a preemption with the same victims, and keeps the claim', async () => {
    cluster.renewAfterwards();
    const team = await teamWith({ quota: { cpu: 3 }, ...lowerPriority });
    const [leader] = cluster.podgate.ready;
    await cluster.podgate.startReplica();
    for (const [priority, name] of ['cheapest', 'a', 'b'].entries()) await start(team, name, { priority });
    await protect(team, 'brief', ['cheapest'], 1);
    await observer.settle();
    relay.inject(undefined, isEviction, 1);
    const { hits } = relay.inject('silence', isEviction);
    await team.submit('urgent', { priority: 9, requests: { cpu: 2 } });
    await until(() => hits.length > 0, 'the second eviction');
    await leader.process.kill();
    const [first, second] = (await team.get('a')).metadata.deletionTimestamp ? ['a', 'b'] : ['b', 'a'];
    expect(await team.get(first)).toHaveProperty('metadata.deletionTimestamp');
    expect(await team.get(second)).not.toHaveProperty('metadata.deletionTimestamp');

    // A leader that started afresh would now evict the cheapest pod, or give the free CPU to the small one.
    await cluster.client.delete(budgetPath(team, 'brief'));
    await team.delete(first);
    await team.submit('small');
    // This spares the test the wait for the Lease to run out.
    const lease = resourcePath('coordination.k8s.io/v1/leases', { namespace: podgateNamespace, name: 'podgate' });
    await cluster.client.mergePatch(lease, { spec: { holderIdentity: '' } });

    await untilEvicted(team, second);
    expect(await observer.waiting(team)).toEqual(['small', 'urgent']);
    await team.delete(second);
    await team.untilReleased('urgent');
    expect(await victims(team)).toEqual([]);
    expect(await writesIn(team)).not.toContain('eviction cheapest');
    expect(await team.gated()).toEqual(['small']);
  });
});

test('Events say why a pod waits, once for each reason, and who took the place of a victim', async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, preemption: { lowerPriority: true } });
  const told = async (name) =>
    (await cluster.client.list(`/api/v1/namespaces/${team.name}/events`))
      .filter(({ involvedObject, source }) => involvedObject.name === name && source.component === 'podgate')
      .map(({ reason, message }) => `${reason}: ${message}`)
      .sort();
  await team.submit('low');
  await team.untilReleased('low');
  await team.submit('next');
  await until(async () => (await told('next')).length > 0, 'an Event');
  await team.submit('high', { priority: 9 });
  await until(async () => (await told('low')).length > 0, "the victim's Event");
  await cluster.setQueue(team.name, { paused: true });
  await until(async () => (await told('next')).length > 1, 'a second Event');
  expect(await told('next')).toEqual([
    expect.stringContaining('QueuePaused: '),
    expect.stringContaining('QuotaFull: cpu: needs 1, 0 of 1 free.'),
  ]);
  expect(await told('low')).toEqual([
    `Preempted: Evicted under the rule lowerPriority, to make room for pod/high in queue ${team.name}.`,
  ]);
});
