import { createHash } from 'node:crypto';
import { chmod, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { describeError } from '../errors.ts';
import type { Workspace } from '../workspace.ts';
import type { Release } from './catalog.ts';

const timeLimitMs = 15 * 60_000;

/** Puts a released program at `target`, whose folder must be the caller's own. Nothing unverified is unpacked. */
export async function download(
  release: Release,
  target: string,
  workspace: Workspace,
  progress: (line: string) => void,
): Promise<void> {
  const name = posix.basename(release.url);
  const expected = checksumOf(name, await (await get(release.checksums)).text());
  if (!expected) throw new Error(`${release.checksums} has no SHA-256 for ${name}`);

  const scratch = join(dirname(target), 'download');
  await mkdir(scratch, { recursive: true });
  const actual = await save(await get(release.url), join(scratch, name), (percent) =>
    progress(`  ${name}: ${percent}%`),
  );
  if (actual !== expected) throw new Error(`${release.url} has SHA-256 ${actual}, but its makers list ${expected}`);

  if (release.member) await workspace.run('tar', ['-xf', name, release.member], { cwd: scratch });
  await rename(join(scratch, release.member ?? name), target);
  await chmod(target, 0o755);
  await rm(scratch, { recursive: true });
}

async function get(url: string): Promise<Response> {
  const response = await fetch(url, { signal: AbortSignal.timeout(timeLimitMs) }).catch((error: unknown) => {
    throw new Error(`${url}: ${describeError(error)}`);
  });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new Error(`${url} answered ${response.status}`);
}

function checksumOf(name: string, checksums: string): string | undefined {
  for (const [, sum, file] of checksums.matchAll(/^([0-9a-f]{64})(?: +\*?(\S+))?\s*$/gm)) {
    if (file === undefined || posix.basename(file) === name) return sum;
  }
  return undefined;
}

/** Returns the SHA-256 of what it saved. */
async function save(response: Response, path: string, onQuarter: (percent: number) => void): Promise<string> {
  const size = Number(response.headers.get('content-length'));
  const body: AsyncIterable<Uint8Array> | Uint8Array[] = response.body ?? [];
  const hash = createHash('sha256');
  const file = await open(path, 'w');
  let received = 0;
  let reported = 0;
  try {
    for await (const chunk of body) {
      hash.update(chunk);
      await file.appendFile(chunk);
      received += chunk.length;
      const percent = size ? Math.min(100, Math.floor((4 * received) / size) * 25) : 0;
      if (percent > reported) onQuarter((reported = percent));
    }
  } finally {
    await file.close();
  }
  return hash.digest('hex');
}
