import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser, type BrowserContextOptions } from 'playwright-core';
import { afterAll, beforeAll, onTestFinished } from 'vitest';

const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
];

function isProgram(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function findChromium() {
  const { PODGATE_CHROMIUM: named, PATH = '' } = process.env;
  const onPath = (name) => PATH.split(delimiter).map((folder) => join(folder, name));
  const found = (named ? [named] : ['chromium', 'chromium-browser'].flatMap(onPath)).find(isProgram);
  if (found) return found;
  const cause = named ? `PODGATE_CHROMIUM names ${named}, which is not a program` : 'Chromium is not on PATH';
  throw new Error(`${cause}. Run "make browser", or set PODGATE_CHROMIUM to the path of Chromium or Chrome.`);
}

/**
 * One Chromium for a file. `open(url)` gives a page that closes with the test, with the `errors` that it threw or
 * logged and the URLs of its `requests`.
 */
export function useBrowser() {
  let browser: Browser | undefined;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findChromium(), args: OFFLINE });
  }, 120_000);
  afterAll(() => browser?.close(), 60_000);
  return {
    async open(url: string, options: BrowserContextOptions = {}) {
      const page = await browser!.newPage({ viewport: { width: 1280, height: 900 }, ...options });
      onTestFinished(() => page.close());
      const errors: string[] = [];
      const requests: string[] = [];
      page.on('pageerror', (error) => errors.push(error.message));
      page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
      page.on('request', (request) => requests.push(request.url()));
      await page.goto(url);
      return { page, errors, requests };
    },
  };
}
