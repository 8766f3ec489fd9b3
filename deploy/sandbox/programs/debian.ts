import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Workspace } from '../workspace.ts';

/** Puts a package's program at `target`. apt works on lists of its own here, so it needs no root and installs nothing. */
export async function unpackDebian(packages: string[], target: string, workspace: Workspace): Promise<void> {
  const cwd = join(dirname(target), 'apt');
  await mkdir(join(cwd, 'lists', 'partial'), { recursive: true });
  const own = ['-o', `Dir::State::Lists=${join(cwd, 'lists')}`, '-o', `Dir::Cache=${cwd}`];
  await workspace.run('apt-get', [...own, 'update'], { cwd });
  const offered = (await workspace.run('apt-cache', [...own, 'policy', ...packages], { cwd })).split('\n');
  const name = packages.find((candidate) => offered.includes(`${candidate}:`));
  if (!name) throw new Error(`it offers none of ${packages.join(', ')}`);
  await workspace.run('apt-get', [...own, 'download', name], { cwd });
  const archives = (await readdir(cwd)).filter((file) => file.endsWith('.deb'));
  await workspace.run('dpkg-deb', ['--extract', ...archives, 'root'], { cwd });
  await rename(join(cwd, 'root', 'usr', 'bin', basename(target)), target);
  await rm(cwd, { recursive: true });
}
