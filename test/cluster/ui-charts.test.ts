import { beforeAll, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { useBrowser } from '../support/browser.ts';
import { podgateNamespace, Team, useCluster } from '../support/cluster.ts';
import { PATIENTLY, picture, shows, useUi } from '../support/page.ts';

const cluster = useCluster();
const browser = useBrowser();
const { adminUi } = useUi(cluster);

const leaf = { namespaces: ['default'], quota: { cpu: 4 } };
const setQueues = (queues) => cluster.setPolicy(JSON.stringify({ version: 1, queues }));
const userOf = (n) => `system:serviceaccount:a-namespace-with-a-long-name:a-pipeline-runner-${n}`;

beforeAll(async () => {
  const hours = { cpu: Array(40).fill(10) };
  const rows = Array.from({ length: 8 }, (_, n) => ({ queue: 'old', user: userOf(n), using: {}, decayed: {}, hours }));
  await cluster.client.create(resourcePath('v1/configmaps', { namespace: podgateNamespace }), {
    metadata: { name: 'podgate-usage' },
    data: { 'usage.json': JSON.stringify({ version: 1, at: Date.now(), rows }) },
  });
});

test('each queue has a colour of its own, and keeps it when another is removed', async () => {
  const queues = Array.from({ length: 24 }, (_, n) => [`q${n + 10}`, leaf]);
  await setQueues(Object.fromEntries(queues));
  const { page } = await browser.open(await adminUi());
  const colours = (selector = '[data-queue] .swatch') =>
    page.locator(selector).evaluateAll((all) => all.map((one) => getComputedStyle(one).backgroundColor));
  await shows(page, '#queues h2', '24');
  const before = await colours();
  expect(new Set([...before, ...(await colours('#use .swatch'))]).size).toBe(25);
  await setQueues(Object.fromEntries(queues.slice(1)));
  await page.reload();
  await expect.poll(colours, PATIENTLY).toEqual(before.slice(1));
});

test('use by day has a choice of range, and its hover shows long names whole', async () => {
  const { page } = await browser.open(`${await adminUi()}?by=user`, { viewport: { width: 400, height: 800 } });
  await shows(page, '#use', /4\d days, in UTC/);
  await page.getByLabel('Days', { exact: true }).selectOption('7 days');
  await shows(page, '#use', '7 days, in UTC');
  await page.locator('#use .u-over').hover();
  const tip = page.getByRole('tooltip');
  await shows(page, '[role=tooltip]', new RegExp(`${userOf(0)} 10[^]*${userOf(7)} 10`));
  const isWhole = (one) => {
    const { left, right, top, bottom } = one.getBoundingClientRect();
    return left >= 0 && right <= innerWidth && top >= 0 && bottom <= innerHeight && one.scrollWidth <= one.clientWidth;
  };
  expect(await tip.evaluate(isWhole)).toBe(true);
  await picture(page, 'hover', { fullPage: false });
});

test('a queue that is renamed keeps its past in both charts', async () => {
  await setQueues({ old: leaf });
  const team = new Team(cluster.client, 'default');
  const { page } = await browser.open(`${await adminUi()}?queue=old`);
  await team.submit('past', { queue: 'old', requests: { cpu: 3 } });
  await shows(page, '#charts', /cpu\s+peak 3/);
  await team.clear();
  await shows(page, '[data-queue=old]', '0 of 4');
  await setQueues({ new: { ...leaf, aliases: ['old'] } });
  await page.locator('[data-queue=new]').click();
  await shows(page, '#filters', 'Queue new');
  await page.reload();
  await shows(page, '#use .legend', /^new 3.2K$/);
  await shows(page, '#charts', /cpu\s+peak 3/);
});
