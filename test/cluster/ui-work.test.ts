import { expect, onTestFinished, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { useCluster } from '../support/cluster.ts';
import { cutOff, isInView, ofJob, picture, shows, useUi } from '../support/page.ts';

const cluster = useCluster();
const browser = useBrowser();
const { adminUi } = useUi(cluster);

test('with fifty queues, a few keys reach any of them, and paging keeps the scroll position and the focus', async () => {
  const team = await cluster.namespace();
  const queues = Array.from({ length: 50 }, (_, n) => [`q${n + 10}`, { namespaces: [team.name], quota: { cpu: 1 } }]);
  await cluster.setPolicy(JSON.stringify({ version: 1, queues: Object.fromEntries(queues) }));
  onTestFinished(() => team.clear());
  const long = `${'long-'.repeat(50)}end`;
  await Promise.all(
    [long, ...Array.from({ length: 27 }, (_, n) => `p${n}`)].map((name) => team.submit(name, { queue: 'q59' })),
  );
  const { page } = await browser.open(await adminUi(), { viewport: { width: 1280, height: 600 } });
  await shows(page, '#waiting', /27 workloads[^]*Page 1 of 2/);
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

test("a search finds work by a parent queue, by its CronJob, and by any member's user", async () => {
  await cluster.setQueue('institute', { namespaces: ['*'] });
  const team = await cluster.team({ parent: 'institute', quota: { cpu: 0 }, users: { label: 'owner' } });
  const other = await cluster.team({ quota: { cpu: 0 } });
  onTestFinished(() => Promise.all([team.clear(), other.clear()]));
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'CronJob', name: 'nightly', uid: 'u', controller: true }];
  const job = await team.client.create(resourcePath('batch/v1/jobs', { namespace: team.name }), {
    metadata: { name: 'run-1', ownerReferences },
    spec: { template: { metadata: { labels: { 'podgate.dev/queue': team.name } }, spec: team.pod('').spec } },
  });
  await team.submit('run-1-a', ofJob('run-1', job.metadata.uid));
  for (const [n, owner] of ['Ana', 'Zoe'].entries())
    await team.submit(`pair-${n}`, { group: 'pair', groupSize: 2, labels: { owner } });
  await other.submit('elsewhere');
  const { page } = await browser.open(await adminUi());
  const finds = async (text, rows) => {
    await page.getByRole('searchbox').fill(text);
    await shows(page, '#waiting', rows);
  };
  await shows(page, '#waiting', '3 workloads');
  await finds('institute', '2 workloads');
  expect(await page.locator('[data-queue] b').allInnerTexts()).toEqual(['institute', team.name]);
  await finds('cronjob/nightly', /1 workload[^]*job\/run-1/);
  await finds('zoe', /1 workload[^]*\/pair\s+.*Ana, Zoe\s+pair-1/);
});

test('both lists begin on the first screen, Back undoes each choice, and "All work" returns to the row', async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  onTestFinished(() => team.clear());
  await team.submit('first');
  for (let n = 10; n < 60; n++) await team.submit(`w-${n}`);
  const url = await adminUi();
  const { page } = await browser.open(url, { viewport: { width: 1280, height: 800 } });
  await shows(page, '#filters', 'QuotaFull 50');
  expect(await isInView(page.getByRole('link', { name: 'pod/first' }))).toBe(true);

  await page.locator(`[data-queue=${team.name}]`).click();
  await page.getByRole('searchbox').pressSequentially('pod/w-');
  await shows(page, '#running', 'Nothing matches');
  await page.getByRole('button', { name: 'Next' }).click();
  const row = page.getByRole('link', { name: 'pod/w-55' });
  await row.click();
  await page.getByRole('link', { name: 'All work' }).click();
  await shows(page, '#waiting', 'Page 2 of 2');
  expect(await row.evaluate((link) => link === document.activeElement)).toBe(true);
  expect(await isInView(row)).toBe(true);

  const chosen = [];
  for (let step = 0; step < 5; step++) {
    await page.goBack();
    chosen.push([...new URL(page.url()).searchParams.keys()].join());
  }
  expect(chosen).toEqual(['queue,search,page,workload', 'queue,search,page', 'queue,search', 'queue', '']);
  expect(page.url()).toBe(url);
  await shows(page, '#running', 'pod/first');
});

test('at 400 px the longest reason stays in its column, 64G reads 64G, and a bad page is the first', async () => {
  const [team, closed] = [await cluster.team({ quota: { cpu: 1 } }), await cluster.team({ quota: { cpu: 1 } })];
  onTestFinished(() => team.clear());
  await team.submit('a-member-with-quite-a-long-name', { requests: { memory: '64G' } });
  await cluster.setQueue(team.name, { paused: true });
  await team.submit('a-pod-that-loses-its-queue', { requests: { memory: '64Gi' } });
  await cluster.setQueue(team.name, { namespaces: [closed.name], paused: undefined });
  const address = `${await adminUi()}?page=0&runningPage=x&nodePage=-1&by=nobody`;
  const { page, errors } = await browser.open(address, { viewport: { width: 400, height: 800 } });
  await shows(page, '#running', '64G memory');
  await shows(page, '#waiting', /64Gi memory[^]*NamespaceNotAllowed/);
  await shows(page, '#state', 'Live');
  expect(await cutOff(page)).toEqual([]);
  await page.getByRole('link', { name: 'Released' }).click();
  expect(await isInView(page.locator('#running a'))).toBe(true);
  await page.locator('#waiting a').click();
  await shows(page, '#members', 'NamespaceNotAllowed');
  expect(await cutOff(page)).toEqual([]);
  await picture(page, 'workload');
  expect(errors).toEqual([]);
});
