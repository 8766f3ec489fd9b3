import { beforeAll, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { job, onSigterm, submit, tfJob, useFrameworks } from '../support/frameworks/index.ts';
import { isEviction, startRelay } from '../support/relay.ts';
import { endless, expectNothingCounted, gangIn, idsOf, preempting, uidsOf } from '../support/runs.ts';

// An interruption is several writes. These tests stop it between two of them.

const cluster = useCluster({
  replicas: 0,
  controllerManager: true,
  scheduler: true,
  kubelet: { defaultSeconds: Infinity },
});
useFrameworks(cluster);
let relay, leader;
const startLeader = async () => void (leader = await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig }));
beforeAll(async () => {
  relay = await startRelay(cluster);
  await startLeader();
});

const saves = { command: onSigterm(0) };
const isStamp = ({ method, url, body }) =>
  method === 'PATCH' && url.includes('/pods/') && body.includes('interruption');
const editsJob = (text) => (call) =>
  call.method === 'PATCH' && call.url.includes('/tfjobs/') && call.body.includes(text);
const isTracked = ({ metadata }) => metadata.finalizers?.includes('batch.kubernetes.io/job-tracking') === true;
const isStamped = ({ metadata }) => Object.keys(metadata.annotations).some((key) => /interruption|evicted/.test(key));

/** Lets `passed` such writes through, and kills the leader at the next. Its successor starts after `meanwhile`. */
async function killAt(isWrite, passed, begin, meanwhile = () => undefined) {
  let seen = 0;
  const lost = relay.inject('silence', (call) => isWrite(call) && ++seen > passed);
  await begin();
  await until(() => lost.hits.length > 0, 'the write');
  await meanwhile();
  leader.process.signal('SIGKILL');
  await leader.process.exited;
  lost.end();
  // As if it had run out.
  await cluster.client.delete(resourcePath('coordination.k8s.io/v1/leases', { namespace: podgateNamespace }));
  await startLeader();
}

async function running(build) {
  const team = await cluster.team(preempting(3));
  const run = await submit(team, build(gangIn(team)));
  return {
    team,
    run,
    first: await run.untilRunning(3),
    urge: () => team.submit('urgent', endless(1, { priority: 100 })),
  };
}

const gangJob = (keys) => job(keys, { pods: 3, pod: saves });

test.each([
  ['before its first stamp', isStamp, 0],
  ['between two stamps', isStamp, 1],
  ['before its first eviction', isEviction, 0],
  ['between two evictions', isEviction, 1],
])("a Job's interruption is finished by the successor of a leader that dies %s", async (_, isWrite, passed) => {
  const { team, run, first, urge } = await running(gangJob);
  await killAt(isWrite, passed, urge);
  await team.untilReleased('urgent');
  await run.untilWaiting(3);
  await team.delete('urgent');
  expect(idsOf(await run.untilRunning(3, first))).toEqual(idsOf(first));
  expectNothingCounted(await run.status());
  await run.delete();
});

test.each([
  ['between two stamps', isStamp, 1],
  ['before its first eviction', isEviction, 0],
])('one that nobody needs any more is undone, if the leader dies %s', async (_, isWrite, passed) => {
  const { team, run, first, urge } = await running(gangJob);
  await killAt(isWrite, passed, urge, async () => {
    await until(async () => (await run.pods()).some(isStamped), 'a stamp');
    await team.delete('urgent');
  });
  await until(async () => (await run.pods()).every((pod) => isTracked(pod) && !isStamped(pod)), 'the reprieve');
  expect(uidsOf(await run.running())).toEqual(uidsOf(first));
  for (const { metadata } of first) await team.finish(metadata.name);
  await run.untilCondition('Complete');
  expect((await run.status()).succeeded).toBe(3);
});

test('one that has taken a member is finished, even if nobody needs it any more', async () => {
  const { team, run, first, urge } = await running(gangJob);
  await killAt(isEviction, 1, urge, async () => {
    await until(async () => (await run.running()).length < 3, 'an eviction');
    await team.delete('urgent');
  });
  await run.untilRunning(3, first);
  expectNothingCounted(await run.status());
  await run.delete();
});

test.each([
  ['suspends', editsJob('"suspend":true')],
  ['resumes', editsJob('"suspend":false')],
])('a TFJob comes back if the leader dies before it %s it', async (_, isWrite) => {
  const { team, run, first, urge } = await running((keys) => tfJob(keys, { pod: saves }));
  await killAt(isWrite, 0, urge);
  await run.untilWaiting(3);
  await team.untilReleased('urgent');
  await team.delete('urgent');
  await run.untilRunning(3, first);
  expect([await run.holds('Failed'), await run.holds('Succeeded')]).toEqual([false, false]);
  await run.delete();
});

test('a pod whose eviction a budget refuses after all runs to its end, and its Job counts it once', async () => {
  const team = await cluster.team(preempting(1));
  const run = await submit(team, job({ queue: team.name }));
  const [pod] = await run.untilRunning(1);
  const evictions = relay.hold(isEviction);
  await team.submit('urgent', { priority: 100 });
  await until(() => evictions.held.length > 0, 'the eviction');
  expect((await run.pods()).map(isTracked)).toEqual([false]);
  const budgets = resourcePath('policy/v1/poddisruptionbudgets', { namespace: team.name });
  await cluster.client.create(budgets, { metadata: { name: 'all' }, spec: { minAvailable: 1, selector: {} } });
  await until(async () => (await cluster.client.get(`${budgets}/all`)).status.currentHealthy === 1, 'the budget');
  evictions.end();
  await until(async () => (await run.pods()).every((one) => isTracked(one) && !isStamped(one)), 'the reprieve');
  await team.finish(pod.metadata.name);
  await run.untilCondition('Complete');
  expect([(await run.status()).succeeded, uidsOf(await run.pods())]).toEqual([1, uidsOf([pod])]);
  await team.untilReleased('urgent');
});

test("pods whose Job cannot be read as they are created still count toward their user's limit", async () => {
  const team = await cluster.team({ quota: { cpu: 4 }, users: { limit: { cpu: 2 } } });
  const watches = relay.hold(({ url }) => url.includes('/jobs?'));
  const refusals = relay.inject({ code: 503 }, ({ method, url }) => method === 'GET' && url.includes('/jobs/'));
  const runs = await Promise.all(['a', 'b'].map((name) => submit(team, job({ queue: team.name }, { name, pods: 2 }))));
  await until(async () => (await team.list()).length === 4, 'the pods');
  expect(refusals.hits.length).toBeGreaterThan(0);
  refusals.end();
  watches.end();
  const user = (await runs[0].get()).metadata.annotations['podgate.dev/user'];
  await until(async () => (await team.released()).length >= 2, 'two releases');
  await team.submit('witness', { requests: {} });
  await team.untilReleased('witness');
  const released = (await Promise.all((await team.released()).map((name) => team.get(name)))).slice(0, -1);
  expect(released.map(({ metadata }) => metadata.annotations['podgate.dev/user'])).toEqual([user, user]);
});
