import pLimit from 'p-limit';
import { afterEach, expect, test } from 'vitest';
import { addNode, nodePath, setReachable } from '../../deploy/sandbox/nodes.ts';
import { useBrowser } from '../support/browser.ts';
import { Team, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { cutOff, isInView, PATIENTLY, picture, shows, useUi } from '../support/page.ts';

const cluster = useCluster();
const browser = useBrowser();
const { adminUi } = useUi(cluster);

const [GPU, RACK] = ['nvidia.com/gpu', 'example.com/rack'];
const system = () => new Team(cluster.client, 'kube-system');
const teams: Team[] = [];

async function placingTeam(settings = {}) {
  await cluster.setSettings({ topology: [RACK], ...settings });
  teams.push(await cluster.team({ placement: true, quota: { [GPU]: 8 } }));
  return teams.at(-1)!;
}

afterEach(async () => {
  await Promise.all([...teams.splice(0), system()].map((team) => team.clear()));
  await cluster.client.delete(nodePath());
});

const sees = (page, role, name) =>
  expect.poll(() => page.locator('#nodes').getByRole(role, { name }).count(), PATIENTLY).toBe(1);

test('a node shows what is bound to it and whose that is, even once it offers nothing', async () => {
  await addNode(cluster.client, 'n1');
  const team = await placingTeam();
  await team.submit('late', { requests: { [GPU]: 8 } });
  await team.untilReleased('late');
  await system().submit('labelled', { requests: { [GPU]: 2 }, spec: { nodeName: 'n1' } });
  await team.submit('rogue', { queue: undefined, requests: { [GPU]: 4 }, spec: { nodeName: 'n1' } });
  const { page } = await browser.open(await adminUi());
  await sees(page, 'group', 'n1: 6 of 8 in use');
  await sees(page, 'link', `8 for pod/late in ${team.name}, pinned but not bound`);
  await sees(page, 'img', '2 for unmanaged pod/labelled in namespace kube-system');
  await page.getByRole('img', { name: 'pod/rogue' }).hover();
  await shows(page, '#cell', `n1: 4 for unmanaged pod/rogue in namespace ${team.name}`);
  await picture(page, 'pinned');

  await Promise.all([team.delete('rogue'), system().clear()]);
  await team.bind('late', 'n1');
  await cluster.client.mergePatch(nodePath('n1', 'status'), { status: { allocatable: { [GPU]: '0' } } });
  await sees(page, 'group', 'n1: 8 of 0 in use');
  await shows(page, '.node', 'offers 0');
  await sees(page, 'link', new RegExp(`8 for pod/late in ${team.name}$`));
});

test('a tainted, a cordoned and a dead node each say so, and are free neither on the page nor in the status', async () => {
  const tainted = (key) => ({ labels: { model: 'h100' }, taints: [{ key, effect: 'NoSchedule' }] });
  const nodes = { device: tainted(GPU), pool: tainted('pool'), repair: tainted('repair'), dead: {} };
  for (const [name, options] of Object.entries({ ...nodes, cordoned: { unschedulable: true } }))
    await addNode(cluster.client, name, options);
  await setReachable(cluster.client, 'dead', false);
  const h100 = { nodeLabels: { model: 'h100' }, tolerations: [{ key: 'pool', operator: 'Exists' }] };
  await placingTeam({ flavors: { h100 } });
  const { page } = await browser.open(await adminUi());
  await shows(page, '#nodes h2', '5 · in all, 16 of 16 free · 2 whole nodes · 3 nodes not counted');
  await shows(page, '.racks', /cordoned\s+cordoned\s+dead\s+not Ready\s+device\s+pool\s+repair\s+tainted/);
  await sees(page, 'group', 'repair: 0 of 8 in use, with the taint repair, which no flavor tolerates');
  await picture(page, 'closed');
  const status = async () => (await runPodgate(cluster.plane, ['status'])).stdout;
  await expect.poll(status, PATIENTLY).toMatch(/h100 +3 +nvidia.com\/gpu +24 +16 +2\n\(all\) +3 +\S+ +24 +16 +2\n/);
});

test('among 300 nodes, names differ, a page ends between racks, and a search or the keyboard reaches a cell', async () => {
  const nameOf = (n) => `ip-10-0-${Math.floor(n / 100)}-${100 + (n % 100)}.us-west-2.compute.internal`;
  const add = (n) => addNode(cluster.client, nameOf(n), { labels: { [RACK]: `rack-${Math.floor(n / 30)}` } });
  await pLimit(8).map(Array(300).keys(), add);
  const team = await placingTeam();
  const spec = { nodeSelector: { 'kubernetes.io/hostname': nameOf(1) } };
  await team.submit('train', { requests: { [GPU]: 3 }, spec });
  await team.untilReleased('train');
  await team.bind('train', nameOf(1));
  const { page } = await browser.open(await adminUi());
  await shows(page, '#nodes .head', /300 · in all, 2,397 of 2,400 free · 299 whole nodes[^]*Page 1 of 2/);
  const names = page.locator('.node .name');
  expect(await names.count()).toBe(240);
  expect(await names.first().innerText()).toBe('ip-10-0-0-100');
  expect(await names.evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).length)).toBe(0);
  await picture(page, 'many');

  await page.locator('#nodes').getByRole('button', { name: 'Next' }).focus();
  for (const key of ['Tab', 'ArrowDown', 'ArrowDown', 'ArrowRight']) await page.keyboard.press(key);
  await shows(page, '#cell', `${nameOf(1)}: 3 for pod/train`);
  await page.keyboard.press('Enter');
  await shows(page, '#workload h2', 'pod/train');

  await page.setViewportSize({ width: 400, height: 800 });
  await page.getByRole('searchbox').fill('ip-10-0-2-199');
  await shows(page, '#nodes', /1 of 300[^]*rack-9[^]*ip-10-0-2-199/);
  expect(await isInView(page.locator('.node'))).toBe(true);
  expect(await cutOff(page)).toEqual([]);
});
