import { randomUUID } from 'node:crypto';
import { get } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { podgateNamespace, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { startRelay } from '../support/relay.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const browser = useBrowser();

async function startUi(args: string[] = [], kubeconfig = cluster.plane.kubeconfig, { kept = false } = {}) {
  const [node, main] = builtPodgate;
  let url = '';
  const child = cluster.plane.workspace.start(node, [main, 'ui', '--port=0', '--kubeconfig', kubeconfig, ...args], {
    onLine: (line) => (url ||= /^Open (\S+)/.exec(line)?.[1] ?? ''),
  });
  if (!kept) onTestFinished(async () => void (await child.kill()));
  await child.untilReady(() => url !== '');
  return { url, child };
}

let shared;
/** An administrator's, which ends with the cluster. */
const adminUi = async () => (await (shared ??= startUi([], undefined, { kept: true }))).url;

const shows = (page, selector, text) =>
  vi.waitFor(async () => expect(await page.locator(selector).innerText()).toMatch(text), { timeout: 40_000 });

/** A cluster that is worth a picture: three teams on four racks, with a fortnight behind them. */
async function researchCluster() {
  const [rack, gpu] = ['example.com/rack', 'nvidia.com/gpu'];
  const { client } = cluster;
  const range = (length) => Array.from({ length }, (_, n) => n);
  const node = (n) =>
    addNode(client, `gpu-${String(n + 1).padStart(2, '0')}`, { labels: { [rack]: `rack-${1 + (n >> 2)}` } });
  await Promise.all(range(16).map(node));
  for (const name of ['vision', 'speech', 'agents'])
    await client.create(resourcePath('v1/namespaces'), { metadata: { name } });
  const common = { parent: 'research', placement: true, users: { label: 'owner' } };
  const leaf = (name, gpus, more) => ({
    ...common,
    namespaces: [name],
    quota: { [gpu]: gpus, cpu: 12 * gpus },
    ...more,
  });
  const queues = {
    research: {},
    vision: leaf('vision', 48, { borrowLimit: { [gpu]: 16 } }),
    speech: leaf('speech', 32),
    agents: leaf('agents', 48, { backfillFor: '0s' }),
  };
  const setQueues = (queues) => cluster.setPolicy(JSON.stringify({ version: 1, topology: [rack], queues }));
  await setQueues(queues);

  const past = (queue, user, gpus) => {
    const days = range(14).map((ago) => Math.round(gpus * (ago ? 24 : 12) * (0.8 + 0.2 * Math.sin(ago + gpus))));
    return { queue, user, using: {}, decayed: {}, hours: { [gpu]: days } };
  };
  const rows = [
    past('vision', 'ana', 32),
    past('vision', 'ben', 25),
    past('speech', 'chen', 22),
    past('agents', 'dana', 30),
  ];
  const data = { 'usage.json': JSON.stringify({ version: 1, at: Date.now(), rows }) };
  await client.create(resourcePath('v1/configmaps', { namespace: podgateNamespace }), {
    metadata: { name: 'podgate-usage' },
    data,
  });

  const submit = async (queue, name, owner, pods, gpus, { groupSize = pods, ...options } = {}) => {
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: randomUUID(), controller: true }];
    const pod = { group: name, groupSize, labels: { owner }, requests: { cpu: 6 * gpus, [gpu]: gpus }, ...options };
    const team = new Team(client, queue);
    for (const n of range(pods)) await team.submit(`${name}-${n}`, { ...pod, metadata: { ownerReferences } });
    return team;
  };
  const run = async (queue, name, ...rest) => (await submit(queue, name, ...rest)).untilReleased(`${name}-0`);
  const inOneRack = { annotations: { 'podgate.dev/require-topology': rack } };
  await run('speech', 'transcribe', 'chen', 4, 5);
  await run('vision', 'segment', 'ana', 4, 8, inOneRack);
  await run('agents', 'rollouts', 'dana', 3, 6);
  await run('vision', 'detect', 'ben', 4, 8);
  await submit('agents', 'pretrain', 'dana', 3, 8, inOneRack);
  await submit('vision', 'distill', 'ana', 2, 8);
  await submit('speech', 'tune', 'chen', 3, 1, { groupSize: 4 });
  return { setQueues, teams: ['vision', 'speech', 'agents'].map((name) => new Team(client, name)) };
}

/** The elements that reach past the window's sides, or are cut by their own. */
const cutOff = (page) =>
  page
    .locator('td, .usage, #totals b, .rack, .chart, #state')
    .evaluateAll((all) =>
      all
        .filter((one) => one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1)
        .map((one) => one.textContent),
    );

const isInView = (locator) =>
  locator.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  });

test('the page shows queues, work, racks and past use, and follows them', async () => {
  const { setQueues, teams } = await researchCluster();
  onTestFinished(() => Promise.all(teams.map((team) => team.clear())));
  const rules = [{ apiGroups: ['', 'batch'], resources: ['pods', 'jobs', 'namespaces'], verbs: ['list', 'watch'] }];
  const withoutNodes = tenantOf(cluster, teams[0], 'viewer', rules).then(({ kubeconfig }) => startUi([], kubeconfig));
  const [url, { url: viewer }] = await Promise.all([adminUi(), withoutNodes]);
  const noteOnNodes = async () => (await (await fetch(`${viewer}overview`)).json()).nodes.note;
  await expect.poll(noteOnNodes, { timeout: 40_000 }).toBe('You may not list and watch nodes.');
  const { page, errors, requests } = await browser.open(url);
  await shows(page, '#totals', /Running pods\s+15\s+Waiting pods\s+8[^]*Queues that borrow\s+1/);
  await shows(page, '[data-queue=vision]', /vision\s+full[^]*64 of 48\s+\(16 borrowed/);
  await shows(page, '#queues', /research[^]*speech[^]*20 of 32[^]*\d+ lent/);
  await shows(page, '#running', /job\/segment\s+vision · ana\s+vision\s+32 gpu, 192 cpu\s+4 pods\s+\d+s\s+gpu-\d\d/);
  await shows(page, '#waiting', /job\/distill.*[^]*QuotaFull/);
  await shows(page, '#waiting', /job\/pretrain[^]*NoRoom/);
  await shows(page, '#waiting', /speech · chen\s+speech\s+3 gpu[^]*Incomplete\s*3 of 4 members/);
  await shows(page, '#nodes', /rack-1\s+12 of 32 free · 0 whole nodes[^]*rack-4/);
  expect(await page.getByRole('img', { name: /5 for job\/transcribe in speech/ }).count()).toBe(4);
  await expect.poll(() => page.getByRole('img', { name: /reserved for agents/ }).count(), { timeout: 40_000 }).toBe(3);
  await shows(page, '#use', /14 days[^]*vision[^]*agents[^]*speech/);
  await shows(page, '#charts', /nvidia.com\/gpu\s+peak 102[^]*waiting pods\s+peak 8/);
  expect(await cutOff(page)).toEqual([]);
  const { PODGATE_SCREENSHOT: path } = process.env;
  if (path) {
    const { y: height } = await page.locator('#charts').boundingBox();
    await page.screenshot({ path, fullPage: true, clip: { x: 0, y: 0, width: 1280, height } });
  }
  await page.setViewportSize({ width: 400, height: 800 });
  await expect.poll(() => cutOff(page), { timeout: 40_000 }).toEqual([]);
  await page.getByLabel('By', { exact: true }).selectOption('user');
  await shows(page, '#use', /ana[^]*chen/);

  const { waiting } = await (await fetch(`${url}view?search=tune-2`)).json();
  expect(waiting.rows).toMatchObject([{ namespace: 'speech', name: 'tune', pods: 3, reason: 'Incomplete' }]);
  await page.getByRole('searchbox').fill('SEGMENT-3');
  await shows(page, '#running', /1 workload[^]*job\/segment[^]*segment-3/);
  expect(await isInView(page.locator('#running mark'))).toBe(true);
  expect(await page.locator('[data-queue] b').allInnerTexts()).toEqual(['research', 'vision']);
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.getByRole('link', { name: 'job/segment' }).click();
  await shows(page, '#workload', /4 running, 0 waiting[^]*Nodes\s+(gpu-\d\d(, )?){4}[^]*segment-3[^]*segment-0/);
  await page.goBack();
  await page.getByRole('searchbox').fill('jobs/tune');
  await shows(page, '#filters', /^Incomplete 3$/);
  await page.getByRole('searchbox').fill('');
  await page.locator('[data-queue=vision]').click();
  await shows(page, '#filters', /^Queue vision ×\s*QuotaFull 2$/);

  await setQueues({ other: { namespaces: ['other'], quota: { cpu: 1 } } });
  await shows(page, '#alerts', '23 pods belong to no queue of the policy');
  await shows(page, '#running', /job\/detect[^]*not in the policy/);
  await shows(page, '#totals', /Running pods\s+15\s+Waiting pods\s+8/);

  const hostile = encodeURIComponent('<b id="made">x</b>');
  await page.goto(`${url}?queue=${hostile}&workload=vision/Job/${hostile}`);
  await shows(page, '#chosen', '<b id="made">x</b>');
  await shows(page, '#workload', 'job/<b id="made">x</b>');
  expect(await page.locator('#made').count()).toBe(0);
  expect(errors).toEqual([]);
  expect(requests.filter((request) => !request.startsWith(url))).toEqual([]);
});

test('a paused flavor is marked on each of its rows, and its text is shown once', async () => {
  const flavors = [{ name: 'l4', quota: { cpu: 4, memory: '8Gi' }, paused: 'New <b>drivers</b>.' }];
  const queues = { lab: { namespaces: ['default'], flavors } };
  await cluster.setPolicy(JSON.stringify({ version: 1, flavors: { l4: { nodeLabels: { model: 'l4' } } }, queues }));
  const { page } = await browser.open(await adminUi());
  await shows(page, '[data-queue=lab]', /paused\s*0 of 4\s*memory \(l4\) paused\s*0 of 8Gi\s*New <b>drivers<\/b>\.$/);
});

test('with fifty queues, a few keys reach any of them, and paging keeps the scroll position and the focus', async () => {
  const team = await cluster.namespace();
  const queues = Array.from({ length: 50 }, (_, n) => [`q${n + 10}`, { namespaces: [team.name], quota: { cpu: 1 } }]);
  await cluster.setPolicy(JSON.stringify({ version: 1, queues: Object.fromEntries(queues) }));
  onTestFinished(() => team.clear());
  const long = `${'long-'.repeat(50)}end`;
  await Promise.all(
    [long, ...Array.from({ length: 17 }, (_, n) => `p${n}`)].map((name) => team.submit(name, { queue: 'q59' })),
  );
  const { page } = await browser.open(await adminUi(), { viewport: { width: 1280, height: 600 } });
  await shows(page, '#waiting', /17 workloads[^]*Page 1 of 2/);
  expect(await page.locator('#nodes').count()).toBe(0);
  const next = page.getByRole('button', { name: 'Next' });
  await next.focus();
  await page.evaluate(() => scrollTo(0, 40));
  await page.keyboard.press('Enter');
  await shows(page, '#waiting', 'Page 2 of 2');
  expect(await next.evaluate((button) => [button === document.activeElement, scrollY])).toEqual([true, 40]);

  for (const key of ['/', 'Tab', 'End', 'Enter']) await page.keyboard.press(key);
  await shows(page, '#filters', 'Queue q59');
  await page.getByRole('searchbox').fill(`${team.name}/${long}`);
  await shows(page, '#queues', /1 of 50[^]*q59/);
  expect(await isInView(page.getByRole('link', { name: `pod/${long}` }))).toBe(true);
  expect(await cutOff(page)).toEqual([]);
});

test("a tenant sees every queue, and only their own namespace's pods", async () => {
  const team = await cluster.team({ quota: { cpu: 1 }, preemption: { lowerPriority: true } });
  const other = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['first', 'private']) await other.submit(name);
  for (const name of ['first', 'mine']) await team.submit(name, { spec: { activeDeadlineSeconds: 5400 } });
  // The status names only the first 20 in line, so the last one's reason must come from its Event.
  for (let n = 0; n < 20; n++) await team.submit(`later-${n}`);
  const { kubeconfig } = await tenantOf(cluster, team);
  const { url } = await startUi(['-n', team.name], kubeconfig);
  const { page } = await browser.open(url, { colorScheme: 'dark' });
  await shows(page, '#waiting', /mine[^]*QuotaFull/);
  await shows(page, '#filters', /^QuotaFull 21$/);
  await shows(page, '#queues', other.name);
  await shows(page, '#use', 'You may not read podgate-usage');
  await page.getByRole('link', { name: 'pod/mine' }).click();
  await shows(page, '#workload', /QuotaFull[^]*by \S+Z \(in 1h(29|30)m\)/);
  expect(await (await fetch(`${url}start?namespace=${team.name}&pod=first`)).text()).toBe('it no longer waits');

  await team.bind('first');
  await page.goBack();
  await team.submit('urgent', { priority: 10 });
  const evictions = async () => (await (await fetch(`${url}evictions?workload=${team.name}/Pod/first`)).json()).rows;
  await until(async () => (await evictions()).length > 0, 'the Event of the preemption');
  await page.getByRole('link', { name: 'pod/first' }).click();
  await shows(page, '#evictions', /Preempted\s+Evicted under the rule lowerPriority/);
  await cluster.setQueue(other.name, { placement: true });
  await shows(page, '#nodes', 'only when the page shows the pods of all namespaces');
  await cluster.setQueue(other.name, { placement: undefined });
  for (const route of [
    'overview',
    'view',
    `overview?workload=${other.name}/Pod/first`,
    `evictions?workload=${other.name}/Pod/first`,
  ])
    expect(await (await fetch(url + route)).text()).not.toMatch(new RegExp(`private|"namespace":"${other.name}"`));

  await page.goto((await startUi([], kubeconfig)).url);
  await shows(page, '#scope', /you may not list pods in namespace .* --namespace/);
});

test('a Job shows its own preemptions, and not those of an earlier Job of its name', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const job = { apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: randomUUID() };
  const pod = team.pod('train-0');
  await team.create({ ...pod, metadata: { ...pod.metadata, ownerReferences: [{ ...job, controller: true }] } });
  for (const [message, uid] of Object.entries({ earlier: randomUUID(), own: job.uid }))
    await team.client.create(resourcePath('v1/events', { namespace: team.name }), {
      ...{ metadata: { name: message }, reason: 'Preempted', message, source: { component: 'podgate' } },
      involvedObject: { ...job, namespace: team.name, uid },
    });
  const { page } = await browser.open(await adminUi());
  await page.getByRole('searchbox').fill(team.name);
  await page.getByRole('link', { name: 'job/train', exact: true }).click();
  await shows(page, '#evictions', /^Preempted own job\/train, \w+ ago$/);
});

test('it answers only to its own name, takes no write, and names a port that is taken', async () => {
  const url = await adminUi();
  const { port } = new URL(url);
  const statusFor = (host) =>
    new Promise((resolve) => get(`${url}view`, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)));
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(await statusFor(`localhost:${port}`)).toBe(200);
  expect(await statusFor(`localhost.example.test:${port}`)).toBe(403);
  expect((await fetch(url)).headers.get('content-security-policy')).toContain("default-src 'none'");
  expect((await fetch(`${url}view`, { method: 'POST' })).status).toBe(404);
  expect(await runPodgate(cluster.plane, ['ui', '--port', port])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--port 0'),
  });
});

test("a tenant's page and podgate status say when no replica leads", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const { kubeconfig } = await tenantOf(cluster, team);
  const status = () => runPodgate(cluster.plane, ['status'], kubeconfig);
  const { page } = await browser.open((await startUi(['-n', team.name], kubeconfig)).url);
  await shows(page, '#queues', team.name);
  expect(await page.locator('#alerts').innerText()).toBe('');
  expect(await status()).toMatchObject({ code: 0, stderr: '' });

  await cluster.podgate.stop();
  await shows(page, '#alerts', 'No replica of podgate leads');
  expect(await status()).toMatchObject({ code: 0, stderr: expect.stringContaining('no replica leads') });
  await cluster.podgate.startReplica();
  await shows(page, '#alerts', /^$/);
});

test('within 10 s the page says that the API server is frozen, or that podgate ui is suspended', async () => {
  const relay = await startRelay(cluster);
  const [relayed, direct] = await Promise.all([startUi([], relay.kubeconfig), startUi()]);

  async function outlast(url, freeze, words, { typing = false } = {}) {
    const { page } = await browser.open(url, { viewport: { width: 400, height: 500 } });
    await shows(page, '#state', 'Live');
    await page.getByRole('searchbox').focus();
    // The page notes the time itself, so that the bound does not count the test's own delays.
    await page.evaluate(() => {
      const note = () => (globalThis.saidAt ??= Date.now());
      new MutationObserver(note).observe(document.getElementById('old'), { childList: true });
    });
    const thaw = freeze();
    const frozenAt = Date.now();
    while ((await page.locator('#old').innerText()) === '')
      await page.keyboard.press(typing ? 'x' : 'Shift', { delay: 100 });
    expect((await page.evaluate(() => globalThis.saidAt)) - frozenAt).toBeLessThan(10_000);
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    expect(await page.evaluate(() => scrollY)).toBeGreaterThan(0);
    expect(await isInView(page.locator('#old p'))).toBe(true);
    const said = await page.locator('#old').innerText();
    expect(said).toContain(words);
    const lastRead = /last read at (.+?)\./.exec(said)[1];
    await shows(page, '#charts', `not read from ${lastRead}`);

    // A shorter pause leaves no gap once it is over.
    await until(() => Date.now() - frozenAt > 8500, 'a pause that counts');
    const thawedAt = Date.now();
    thaw();
    await shows(page, '#state', 'Live');
    const { points } = (await (await fetch(`${url}view`)).json()).history.at(-1);
    const gap = points.findLastIndex(({ used }) => used === null);
    expect(points[gap].at).toBeLessThan(frozenAt + 1000);
    expect(points[gap + 1].at).toBeGreaterThanOrEqual(thawedAt);
    await shows(page, '#charts', /Gap of \d+s/);
  }

  const suspend = () => {
    direct.child.signal('SIGSTOP');
    return () => direct.child.signal('SIGCONT');
  };
  await Promise.all([
    outlast(relayed.url, () => relay.hold(() => true).end, 'Cannot read the cluster'),
    outlast(direct.url, suspend, 'podgate ui does not answer', { typing: true }),
  ]);
});

test('the page says when the cluster or the command is gone, and recovers', async () => {
  const { url, child } = await startUi();
  const { page } = await browser.open(url);
  await shows(page, '#state', 'Live');
  await cluster.plane.stopApiServer();
  await shows(page, '#old', 'Cannot read the cluster');
  await cluster.plane.startApiServer();
  await shows(page, '#state', 'Live');
  expect(await child.stop()).toMatchObject({ code: 0 });
  await shows(page, '#old', 'podgate ui does not answer');
});
