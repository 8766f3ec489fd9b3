import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { HistoryKeeper } from '../../server/controller/report/history.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { podgateNamespace, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { job, submit } from '../support/frameworks/index.ts';
import { cutOff, PATIENTLY, picture, shows, useUi } from '../support/page.ts';
import { expectNothingCounted, gangIn } from '../support/runs.ts';
import { tenantOf } from '../support/tenant.ts';
import { shellFor } from '../support/transcript.ts';
import { runNumbered } from '../support/records.ts';

const usageReaders = [{ kind: 'Group', name: 'system:serviceaccounts:auditors' }];
const cluster = useCluster({
  ...{ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } },
  ...{ replicas: 2, values: { usageReaders } },
});
const browser = useBrowser();
const { startUi } = useUi(cluster);

const [GPU, RACK] = ['nvidia.com/gpu', 'example.com/rack'];
const podgate = (...args) => runPodgate(cluster.plane, args);
const json = async (...args) => JSON.parse((await podgate(...args, '-o', 'json')).stdout);
const inSeconds = (seconds) => new Date(Date.now() + 1000 * seconds).toISOString();
const nodesOf = (pods) => pods.map(({ spec }) => spec.nodeName);
const untilRuns = (team, count) =>
  until(async () => {
    const { items } = await json('history', '--queue', team.name);
    return items.length >= count && items;
  }, `${count} runs`);
const untilReason = (team, name, wanted) =>
  until(async () => (await json('why', name, '-n', team.name)).answers[0].reason === wanted, `${name} to be ${wanted}`);

async function changeLeader(signal) {
  const leading = async ({ healthUrl }) =>
    (await (await fetch(`${healthUrl}/metrics`)).text()).includes('podgate_leader 1');
  const { process } = await until(async () => {
    for (const replica of cluster.podgate.ready) if (await leading(replica)) return replica;
  });
  process.signal(signal);
  await process.exited;
  await cluster.podgate.startReplica();
}

/** A team with one node in each of the racks `TEAM-a` and `TEAM-b`. `pod` fills one of them. */
async function teamWithRacks(queue) {
  const team = await cluster.team({ quota: { [GPU]: 24 }, ...queue });
  const [a, b] = ['a', 'b'].map((name) => `${team.name}-${name}`);
  for (const name of [a, b]) await addNode(cluster.client, name, { labels: { pool: team.name, [RACK]: name } });
  return {
    team,
    a,
    b,
    pod: { requests: { [GPU]: 8 }, nodeSelector: { pool: team.name }, terminationGracePeriodSeconds: 1 },
  };
}

test.each([true, false])(
  'a rack is empty in its window, no Job fails, and work returns, with placement: %s',
  async (placement) => {
    const { team, a, b, pod } = await teamWithRacks({ placement });
    const repair = (from, length) => ({
      topology: [RACK],
      windows: { repair: { from, for: length, nodes: { [RACK]: a } } },
    });
    await cluster.setSettings(repair(inSeconds(7200), '6h'));
    const start = async (name, limit) => {
      const run = await submit(team, job({ queue: team.name, 'max-runtime': limit }, { name, pod }));
      return Object.assign(run, { nodes: nodesOf(await run.untilRunning(1)) });
    };
    const [long, short] = [await start('long', '3h'), await start('short', '1h')];
    expect([long.nodes, short.nodes]).toEqual([[b], [a]]);
    await team.submit('rogue', { queue: undefined, spec: { nodeName: a, restartPolicy: 'Always' } });

    const from = inSeconds(16);
    const file = cluster.plane.workspace.write('soon.yaml', cluster.policyText().replace(/from: .*/, `from: ${from}`));
    expect((await json('policy', 'diff', file)).windows[0].work).toMatchObject([
      { effect: 'interrupt', workload: 'job/short' },
      { effect: 'leave', workload: 'pod/rogue', because: 'podgate does not manage it' },
    ]);
    await cluster.setSettings(repair(from, '6s'));
    expect(await short.untilEvents('WindowStarts')).toHaveLength(1);
    if (placement) await untilReason(team, 'job/short', 'Window');
    await changeLeader('SIGTERM');
    await sleep(Date.parse(from) - Date.now());
    const [back] = await short.untilRunning(1);
    expect(back.spec.nodeName).toBe(a);
    expect(Date.parse(back.metadata.annotations['podgate.dev/admitted-at'])).toBeGreaterThanOrEqual(
      Date.parse(from) + 6000,
    );
    for (const run of [long, short]) expectNothingCounted(await run.status());
    const [first] = await untilRuns(team, 1);
    expect(first).toMatchObject({ name: 'short', nodes: [a], outcome: 'Interrupted', interruptedBy: 'window' });
    expect(Date.parse(first.endedAt)).toBeLessThan(Date.parse(from));
  },
);

test('the webhook warns of a window that is over, or selects no node', async () => {
  const windows = {
    old: { from: '2020-01-01', for: '1h', nodes: { a: 'b' } },
    none: { schedule: '@weekly', for: '1h', nodes: { a: 'b' } },
  };
  await cluster.team();
  await cluster.setSettings({ windows });
  const edit = JSON.stringify({ data: { 'policy.yaml': `${cluster.policyText()}#` } });
  const shell = await shellFor(cluster.plane.workspace, cluster.plane.kubeconfig);
  const { output } = await shell(
    `kubectl -n ${podgateNamespace} patch configmap podgate-policy --dry-run=server -p '${edit}'`,
  );
  expect(output).toMatch(
    /policy.yaml:\d+:\d+: window "old" is in the past[^]*policy.yaml:\d+:\d+: window "none" selects no node/,
  );
  await until(async () => (await podgate('status')).stdout.includes('Warning: window none selects no node'));
  await cluster.setSettings({});
});

test('a window gives a team quota that it reclaims, and the record and the page say who preempted whom', async () => {
  await cluster.setQueue('lab', { namespaces: ['*'] });
  const vision = await teamWithRacks({
    parent: 'lab',
    quota: { [GPU]: 8 },
    preemption: { reclaim: true },
    budget: { per: 'month', hours: { [GPU]: 100 } },
  });
  const speech = await cluster.team({ parent: 'lab', quota: { [GPU]: 8 } });
  const { team, pod, a } = vision;
  const victim = await submit(speech, job({ queue: speech.name }, { name: 'victim', pod }));
  await victim.untilRunning(1);
  const big = await submit(team, job(gangIn(team), { name: 'big', pods: 2, pod }));
  await untilReason(team, 'job/big', 'QuotaFull');
  const { page, errors } = await browser.open((await startUi()).url);
  const queues = { [team.name]: { quota: { [GPU]: 16 } }, [speech.name]: { quota: { [GPU]: 0 } } };
  const later = { from: inSeconds(7200), for: '1h', nodes: { [RACK]: a } };
  await cluster.setSettings({ topology: [RACK], windows: { week: { from: inSeconds(3), for: '7d', queues }, later } });
  await big.untilRunning(2);
  expect(await untilRuns(speech, 1)).toMatchObject([
    { interruptedBy: 'reclaim', preemptor: { kind: 'Job', name: 'big' } },
  ]);

  await shows(page, '#windows', /week ends in 6d 23h queues[^]*later opens in 1h 59m 1 node with/);
  await shows(page, `.rack:has(h3:text-is("${a}"))`, 'later opens in');
  await shows(page, `[data-queue=${team.name}] .budget`, /of 100 hours left this month/);
  await expect
    .poll(() => page.locator('#charts').getByRole('img', { name: 'window week' }).count(), PATIENTLY)
    .toBeGreaterThan(0);
  await shows(page, '#history', `Interrupted by reclaim, for job/big in ${team.name}`);
  await picture(page, 'calendar');
  await page.getByRole('searchbox').fill('job/victim reclaim');
  await shows(page, '#history h2', /^History 1$/);
  await page.locator('#history').getByRole('link', { name: 'job/victim' }).click();
  await shows(page, '#history', /^Its runs 1[^]*by reclaim/);
  await page.setViewportSize({ width: 390, height: 800 });
  expect([await cutOff(page.locator('#history')), errors]).toEqual([[], []]);

  expect((await json('list', '-A', '--node', `${RACK}=${a}`)).items).toMatchObject([{ name: 'big' }]);
  expect((await json('evict', '--node', a)).pods).toMatchObject([{ result: 'Evicted' }, { result: 'Evicted' }]);
  expect(await untilRuns(team, 1)).toMatchObject([{ name: 'big', pods: 2, interruptedBy: 'operator' }]);
  await cluster.setSettings({});
});

test('a budget that runs out stays spent under a new leader, and starts from zero if the record is lost', async () => {
  const team = await cluster.team({ quota: { cpu: 200 }, budget: { per: 'month', hours: { cpu: 0.05 } } });
  const first = await submit(team, job({ queue: team.name }, { name: 'first', pod: { requests: { cpu: 90 } } }));
  await until(async () => (await json('status', team.name)).queues[0].budgets[0].left < 0, 'the budget to run out');
  const next = await submit(team, job({ queue: team.name }, { name: 'next' }));
  await untilReason(team, 'job/next', 'BudgetSpent');
  expect(await first.running()).toHaveLength(1);
  await first.delete();
  await untilRuns(team, 1);
  await cluster.podgate.restart();
  await cluster.setQueue(team.name, { weight: 2 });
  await untilReason(team, 'job/next', 'BudgetSpent');
  await cluster.client.delete(resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-usage' }));
  await next.untilRunning(1);
  await until(async () => (await podgate('status')).stdout.includes('budgets start from zero'));
  await cluster.setQueue(team.name, { budget: undefined });
});

describe('the record', () => {
  test('has each run once, over a crash of the leader and a restart of all replicas', async () => {
    const team = await cluster.team({ quota: { cpu: 3 } });
    const sweep = await submit(
      team,
      job({ queue: team.name }, { pods: 3, completions: 24, pod: { command: 'sleep 0' } }),
    );
    await untilRuns(team, 1);
    await changeLeader('SIGKILL');
    await sweep.untilCondition('Complete');
    await cluster.podgate.restart('SIGTERM');
    await submit(team, job({ queue: team.name }, { name: 'last', pod: { command: 'sleep 0; exit 1' } }));
    await until(async () => (await untilRuns(team, 25)).at(-1).name === 'last');
    const runs = await untilRuns(team, 25);
    expect(runs.map(({ outcome }) => outcome)).toEqual([...Array(24).fill('Succeeded'), 'Failed']);
    const logged = cluster.podgate.replicas.flatMap(({ logs }) => logs.flatMap(({ run }) => run?.id ?? []));
    expect(logged).toEqual(expect.arrayContaining(runs.map(({ id }) => id)));
  });

  test('is for usageReaders alone', async () => {
    await cluster.client.create(resourcePath('v1/namespaces'), { metadata: { name: 'auditors' } });
    const readers = [await cluster.namespace(), new Team(cluster.client, 'auditors')].map((team) =>
      tenantOf(cluster, team),
    );
    const results = (await Promise.all(readers)).map(({ kubeconfig }) =>
      runPodgate(cluster.plane, ['history'], kubeconfig),
    );
    expect(await Promise.all(results)).toMatchObject([
      { code: 1, stderr: expect.stringContaining('usageReaders') },
      { code: 0 },
    ]);
  });

  test('is bounded under a flood, and says what was dropped', async () => {
    const { name: namespace } = await cluster.namespace();
    const keeper = new HistoryKeeper(
      { client: cluster.client, namespace, log: pino({ level: 'silent' }) },
      () => true,
      () => false,
    );
    for (let i = 0; i < 13_500; i++) {
      keeper.add(runNumbered(i), false);
      if (i % 4500 === 4499) await keeper.save(() => true);
    }
    const { stdout, stderr } = await podgate('history', '--podgate-namespace', namespace, '-o', 'json');
    const { items, dropped } = JSON.parse(stdout);
    expect([items.length, dropped, items[0].id]).toEqual([11_500, 2000, '2000']);
    expect(stderr).toContain('2000 runs were dropped');
  });
});
