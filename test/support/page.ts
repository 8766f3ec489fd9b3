import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, vi } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import type { Cluster } from './cluster.ts';

/** Ways to start `podgate ui` on a file's cluster. Each ends with its test, but for the administrator's shared one. */
export function useUi(cluster: Cluster) {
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
  return { startUi, adminUi: async () => (await (shared ??= startUi([], undefined, { kept: true }))).url };
}

export const PATIENTLY = { timeout: 40_000 };

export const shows = (page, selector, text) =>
  vi.waitFor(async () => expect(await page.locator(selector).innerText()).toMatch(text), PATIENTLY);

/** The options that make pods the members of one Job. */
export const ofJob = (name: string, uid: string = randomUUID()) => ({
  metadata: { ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true }] },
});

/** The elements that reach past the window's sides, or are cut by their own. */
export const cutOff = (page) =>
  page
    .locator('td, .usage, #totals b, .rack, .chart, #state')
    .evaluateAll((all) =>
      all
        .filter((one) => one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1)
        .map((one) => one.textContent),
    );

export const isInView = (locator) =>
  locator.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  });

/** Saves a screenshot to look at, if PODGATE_PICTURES names a folder. */
export async function picture(page, name: string, { fullPage = true } = {}) {
  const { PODGATE_PICTURES: folder } = process.env;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage });
}
