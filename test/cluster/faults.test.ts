import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { isPodList, isPodProbe, isPodWatch, isRelease, startRelay } from '../support/relay.ts';

const cluster = useCluster({ replicas: 0 });
let relay, replica;
beforeAll(async () => {
  relay = await startRelay(cluster);
  replica = await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
});
let from;
beforeEach(async () => {
  const said = () => outageLines(0).filter((line) => line.includes('use the API server'));
  await until(() => said().length % 2 === 0, 'earlier outages to end');
  from = replica.logs.length;
});
afterEach(() => relay.heal());
const { waiting, warnings, untilUsed } = useObserver(cluster);

const pauses = ({ hits }) => hits.slice(1).map((at, index) => at - hits[index]);
// A timer can fire a little early by the clock that the relay reads.
const slackMs = 20;

/** A full queue: `running` has its one CPU, and `next` and `last` wait. */
async function fullQueue() {
  const team = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['running', 'next', 'last']) await team.submit(name);
  await team.untilReleased('running');
  return team;
}

async function expectNextAlone(team) {
  await team.untilReleased('next');
  expect(await waiting(team)).toEqual(['last']);
  await untilUsed(team, '1');
}

test('a rotated token is picked up without a warning', async () => {
  const team = await fullQueue();
  await relay.rotateToken();
  await team.finish('running');
  await expectNextAlone(team);
  expect(outageLines(from)).toEqual([]);
});

test('a release whose reply is lost is charged once, without a warning', async () => {
  const team = await fullQueue();
  const lost = relay.inject('lostReply', isRelease, 1);
  await team.finish('running');
  await expectNextAlone(team);
  expect(lost.hits).toHaveLength(1);
  expect(outageLines(from)).toEqual([]);
});

test.each([
  ['its repeat is refused', () => false],
  ['its repeat and a read of the pod are refused', isPodProbe],
])('a release that landed unseen keeps its quota when %s', async (_, alsoRefused) => {
  const team = await fullQueue();
  let catchUp, denied;
  const isRepeat = (call) => isRelease(call) && call.url === team.path('next');
  function beforeItLands() {
    catchUp = relay.lagPodWatches();
    denied = relay.inject({ code: 403 }, isRepeat);
    relay.inject({ code: 403 }, alsoRefused);
  }
  await Promise.all([relay.intercept(team, 'next', beforeItLands, { loseReply: true }), team.finish('running')]);
  await until(() => denied.hits.length >= 2, 'the release to be repeated twice');
  catchUp();
  relay.heal();
  await expectNextAlone(team);
});

test('a release that is refused after a try with no answer frees its quota', async () => {
  const team = await fullQueue();
  const isNext = (call) => isRelease(call) && call.url === team.path('next');
  relay.inject('reset', isNext, 2);
  relay.inject({ code: 403 }, isNext);
  await team.finish('running');
  await team.untilReleased('last');
  expect(await waiting(team)).toEqual(['next']);
});

test('a release waits out Retry-After, then backs off from a 500, and keeps its quota', async () => {
  const team = await fullQueue();
  const busy = relay.inject({ code: 429, retryAfter: 2 }, isRelease, 1);
  const broken = relay.inject({ code: 500 }, isRelease, 1);
  const repeated = relay.inject(undefined, isRelease, 1);
  await team.finish('running');
  await expectNextAlone(team);
  const [first, second] = pauses({ hits: [busy, broken, repeated].flatMap(({ hits }) => hits) });
  expect(first).toBeGreaterThan(2000 - slackMs);
  expect(second).toBeGreaterThan(1000 - slackMs);
});

test('the watch stalls silently, then answers 410, then 429, then repeats events, and usage ends right', async () => {
  const team = await fullQueue();
  const other = await fullQueue();
  await waiting(other);
  await until(relay.isWatching);
  relay.stallWatches();
  const expired = relay.inject('expired', isPodWatch, 1);
  const refused = relay.inject({ code: 429, retryAfter: 1 }, isPodList);
  await team.delete('running');

  await until(() => refused.hits.length >= 3, 'podgate to notice the silence and ask for a list');
  expect(expired.hits).toHaveLength(1);
  expect(Math.min(...pauses(refused))).toBeGreaterThan(1000 - slackMs);
  // Had a failed list been read as empty, there would seem to be room.
  expect(await warnings(other)).toContain('QuotaFull');
  expect(await team.gated()).toEqual(['last', 'next']);

  relay.heal();
  await expectNextAlone(team);
  await until(relay.repeatEvents);
  expect(await waiting(other)).toEqual(['last', 'next']);
  await team.finish('next');
  await team.untilReleased('last');
  await team.finish('last');
  await untilUsed(team, '0');
});

/** Runs `outage`, which must last until `untilWarned` returns, and checks the log and the books after it. */
async function expectOneOutage(outage) {
  const team = await fullQueue();
  await outage(team, () => until(() => outageLines(from).length > 0, 'a warning'));
  await expectNextAlone(team);
  await until(() => outageLines(from).length > 1, 'the end of the outage to be logged');
  expect(outageLines(from)).toEqual(['Cannot use the API server; still trying', 'Can use the API server again']);
}

const outageLines = (from) =>
  replica.logs
    .slice(from)
    .filter(({ level, outageMs }) => level >= 40 || outageMs !== undefined)
    .map(({ msg }) => msg);

test('resets and 503s are retried ever more slowly, and logged as one outage', () =>
  expectOneOutage(async (team, untilWarned) => {
    const watches = relay.inject({ code: 503 }, isPodProbe);
    relay.inject('reset');
    relay.cut();
    await team.finish('running');
    await untilWarned();
    await until(() => watches.hits.length >= 5);
    relay.heal();
    pauses(watches).forEach((ms, tries) => expect(ms).toBeGreaterThan(Math.min(50 * 2 ** tries, 2500) - slackMs));
  }));

test('an Event that meets an API server which has just started is sent again, without a warning', async () => {
  const isEvent = ({ method, url }) => method === 'POST' && url.includes('/events');
  const message = 'events is forbidden: User "podgate" cannot create resource "events" in API group ""';
  relay.inject({ code: 403, message }, isEvent, 1);
  const passed = relay.inject(undefined, isEvent);
  await fullQueue();
  await until(() => passed.hits.length > 0, 'a second try');
  expect(outageLines(from).join()).not.toContain('An Event was refused');
});

test('a restart of the API server is logged as one outage', () =>
  expectOneOutage(async (team, untilWarned) => {
    await cluster.plane.apiServer.stop();
    await untilWarned();
    await cluster.plane.apiServer.start();
    await team.finish('running');
  }));
