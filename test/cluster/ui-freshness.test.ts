import { expect, test } from 'vitest';
import { useBrowser } from '../support/browser.ts';
import { until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { isInView, shows, useUi } from '../support/page.ts';
import { startRelay } from '../support/relay.ts';
import { tenantOf } from '../support/tenant.ts';

const cluster = useCluster();
const browser = useBrowser();
const { startUi } = useUi(cluster);

test("a tenant's page and podgate status say when no replica leads", async () => {
  const team = await cluster.team({ quota: { cpu: 1 } });
  const { kubeconfig } = await tenantOf(cluster, team);
  const status = () => runPodgate(cluster.plane, ['status'], kubeconfig);
  const { page } = await browser.open((await startUi(['-n', team.name], kubeconfig)).url);
  await shows(page, '#queues', team.name);
  expect(await page.locator('#old').innerText()).toBe('');
  expect(await status()).toMatchObject({ code: 0, stderr: '' });

  await cluster.podgate.stop();
  await shows(page, '#old', 'No replica leads');
  expect(await status()).toMatchObject({ code: 0, stderr: expect.stringContaining('no replica leads') });
  await cluster.podgate.startReplica();
  await shows(page, '#old', /^$/);
});

test('a leader that is frozen, and so still holds the Lease, does not pass for live', async () => {
  const { page } = await browser.open((await startUi()).url);
  await shows(page, '#state', 'Live');
  const { process: leader } = cluster.podgate.replicas.at(-1)!;
  leader.signal('SIGSTOP');
  try {
    await shows(page, '#state', 'Not live');
    await shows(page, '#old', /No replica leads, so these figures may be \d+s old/);
  } finally {
    leader.signal('SIGCONT');
  }
  await shows(page, '#state', 'Live');
});

test('within 10 s the page says that the API server is frozen, or that podgate ui is suspended', async () => {
  await (await cluster.team({ quota: { cpu: 1 } })).submit('charted');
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
    const { points } = (await (await fetch(`${url}overview`)).json()).history.at(-1);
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
  await cluster.plane.apiServer.stop();
  await shows(page, '#old', /Cannot read the cluster.*ECONNREFUSED/);
  await cluster.plane.apiServer.start();
  await shows(page, '#state', 'Live');
  expect(await child.stop()).toMatchObject({ code: 0 });
  await shows(page, '#old', 'podgate ui does not answer');
});
