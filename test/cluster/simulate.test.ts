import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { useBrowser } from '../support/browser.ts';

// The built command and a browser. No control plane is started.

const browser = useBrowser();
const folder = mkdtempSync(join(tmpdir(), 'podgate-simulate-'));
afterAll(() => rmSync(folder, { recursive: true }));

const HOSTILE = '<img src=x onerror="alert(1)">\u001b[2J.yaml';
const policy = (gpus) => `version: 1\nqueues: { vision: { namespaces: [vision], quota: { nvidia.com/gpu: ${gpus} } } }`;
writeFileSync(join(folder, 'small.yaml'), policy(4));
writeFileSync(join(folder, HOSTILE), policy(8));
const TRACE = '\ufeffUser;At;Duration;GPUs\r\nvision;60;600;4\r\nvision;0;660;4\r\nvision;700;60;8\r\n';

function simulate(args, input = TRACE) {
  const [node, main] = builtPodgate;
  const common = ['--policy', 'small.yaml', '--trace', '-', '--columns', 'queue=user,submit=at,nvidia.com/gpu=gpus'];
  return spawnSync(node, [main, 'simulate', ...common, ...args], { cwd: folder, input, encoding: 'utf8' });
}

test('the JSON has the figures of each queue, for one policy or two', () => {
  const one = JSON.parse(simulate(['-o', 'json']).stdout);
  expect(one.queues.vision).toMatchObject({
    jobs: 3,
    meanWaitSeconds: 300,
    neverRan: 1,
    utilisation: { 'nvidia.com/gpu': 1 },
  });
  const two = JSON.parse(simulate(['-o', 'json', '--policy', HOSTILE]).stdout);
  expect(two.policies).toMatchObject([one, { policy: HOSTILE, queues: { vision: { meanWaitSeconds: 0 } } }]);
  expect(two.policies[1]).toMatchObject({ spanSeconds: one.spanSeconds, makespanSeconds: 760 });
});

test('a bad row stops the run, and its text stays text in the terminal', () => {
  const { status, stdout, stderr } = simulate([], `${TRACE}\u009b2J;0;1;1`);
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toContain('standard input under small.yaml: row 5: the policy has no queue "\\u009b2J"');
});

test('a report never overwrites an input, by any name', () => {
  writeFileSync(join(folder, 't.csv'), TRACE);
  symlinkSync('t.csv', join(folder, 'link.html'));
  for (const html of ['t.csv', './t.csv', 'link.html', 'small.yaml']) {
    const { status, stderr } = simulate(['--trace', 't.csv', '--html', html]);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/--html would overwrite (t.csv|small.yaml)/)]);
  }
  const contents = ['t.csv', 'small.yaml'].map((name) => readFileSync(join(folder, name), 'utf8'));
  expect(contents).toEqual([TRACE, policy(4)]);
});

test('the report compares two policies, loads nothing, and shows names as text', async () => {
  const { status, stdout } = simulate(['--policy', HOSTILE, '--html', 'report.html']);
  expect(status).toBe(0);
  expect(stdout).toMatch(/vision +3 +5m → 0s/);
  expect(stdout).toMatch(/^B .* is better overall: it finishes 1 more job; mean wait 0s against 5m\.\n/);
  expect(stdout).not.toContain('\u001b');

  const url = pathToFileURL(join(folder, 'report.html')).href;
  const { page, errors, requests } = await browser.open(url);
  expect(await page.locator('#figures tbody tr').first().innerText()).toMatch(/vision\s+3\s+5m → 0s/);
  expect(await page.locator('#verdict').innerText()).toContain('vision under B');
  const text = await page.locator('body').innerText();
  expect(text).toContain('B: <img src=x onerror="alert(1)">\\u001b[2J.yaml');
  expect(text).toContain('NeverFits');
  const hasOrange = (canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 === 0 && red > 200 && data[at + 2] < 40);
  };
  await expect.poll(() => page.locator('.chart canvas').count(), { timeout: 20_000 }).toBe(6);
  for (const canvas of await page.locator('.chart canvas').all())
    await expect.poll(() => canvas.evaluate(hasOrange), { timeout: 20_000 }).toBe(true);
  await page.locator('.u-over').first().hover();
  await page.getByText(/: A [\d.]+, of 4, B [\d.]+, of 8/).waitFor();
  expect([await page.locator('img').count(), await page.locator('script').count()]).toEqual([0, 1]);
  expect(await page.content()).toContain('uplot/LICENSE');
  expect([errors, requests]).toEqual([[], [url]]);
});
