import { get } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { podgateNamespace, Team, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { cutOff, isInView, ofJob, picture, shows, useUi } from '../support/page.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const browser = useBrowser();
const { startUi, adminUi } = useUi(cluster);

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
    const job = ofJob(name);
    const pod = { group: name, groupSize, labels: { owner }, requests: { cpu: 6 * gpus, [gpu]: gpus }, ...options };
    const team = new Team(client, queue);
    for (const n of range(pods)) await team.submit(`${name}-${n}`, { ...pod, ...job });
    return team;
  };
  const run = async (queue, name, owner, pods, ...rest) => {
    const team = await submit(queue, name, owner, pods, ...rest);
    const names = range(pods).map((n) => `${name}-${n}`);
    await team.untilReleased(...names);
    for (const one of names) {
      await team.bind(one, recordOf(await team.get(one)).node);
      await team.run(one);
    }
  };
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
  await shows(
    page,
    '#running',
    /job\/segment\s+vision · ana\s+vision\s+32 gpu, 192 cpu\s+4 pods\s+\d+s\s+Running\s+gpu-\d\d/,
  );
  await shows(page, '#waiting', /job\/distill.*[^]*QuotaFull/);
  await shows(page, '#waiting', /job\/pretrain[^]*NoRoom/);
  await shows(page, '#waiting', /speech · chen\s+speech\s+3 gpu[^]*Incomplete\s*3 of 4 members/);
  await shows(page, '#nodes', /rack-1\s+12 of 32 free · 0 whole nodes[^]*rack-4/);
  expect(await page.getByRole('link', { name: /5 for job\/transcribe in speech/ }).count()).toBe(4);
  await expect
    .poll(() => page.getByRole('group', { name: /reserved for job\/pretrain in agents/ }).count(), { timeout: 40_000 })
    .toBe(3);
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
  await picture(page, 'narrow');
  await page.getByLabel('By', { exact: true }).selectOption('user');
  await shows(page, '#use', /ana[^]*chen/);

  await page.getByRole('searchbox').fill('SEGMENT-3');
  await shows(page, '#running', /1 workload[^]*job\/segment[^]*segment-3/);
  expect(await isInView(page.locator('#running mark'))).toBe(true);
  expect(await page.locator('[data-queue] b').allInnerTexts()).toEqual(['research', 'vision']);
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.getByRole('link', { name: 'job/segment', exact: true }).click();
  await shows(page, '#workload', /4 released, 0 waiting[^]*Nodes\s+(gpu-\d\d(, )?){4}[^]*segment-3[^]*segment-0/);
  await page.goBack();
  await page.getByRole('searchbox').fill('jobs/tune');
  await shows(page, '#filters', /^Incomplete 3$/);
  await page.getByRole('searchbox').fill('');
  await page.locator('#nodes .legend').getByRole('link', { name: 'job/pretrain' }).click();
  await shows(page, '#workload', /Reserved\s+(gpu-\d\d(, )?){3}\n/);
  await page.goBack();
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

test('it answers only to its own name, takes no write, and names a port that is taken', async () => {
  const url = await adminUi();
  const { port } = new URL(url);
  const statusFor = (host) =>
    new Promise((resolve) =>
      get(`${url}overview`, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)),
    );
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(await statusFor(`localhost:${port}`)).toBe(200);
  expect(await statusFor(`localhost.example.test:${port}`)).toBe(403);
  expect((await fetch(url)).headers.get('content-security-policy')).toContain("default-src 'none'");
  expect((await fetch(`${url}overview`, { method: 'POST' })).status).toBe(404);
  expect(await runPodgate(cluster.plane, ['ui', '--port', port])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--port 0'),
  });
});
