import { lstatSync } from 'node:fs';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Workspace } from '../workspace.ts';

const PROGRAM_FOLDERS = ['usr/bin', 'usr/sbin', 'bin', 'usr/lib/cni'];

/** Puts a package's programs in `folder`. apt works on lists of its own here, so it needs no root and installs nothing. */
export async function unpackDebian(
  packages: string[],
  files: string[],
  folder: string,
  workspace: Workspace,
): Promise<void> {
  const cwd = join(folder, 'apt');
  await mkdir(join(cwd, 'lists', 'partial'), { recursive: true });
  const own = ['-o', `Dir::State::Lists=${join(cwd, 'lists')}`, '-o', `Dir::Cache=${cwd}`];
  await workspace.run('apt-get', [...own, 'update'], { cwd });
  const offered = (await workspace.run('apt-cache', [...own, 'policy', ...packages], { cwd })).split('\n');
  const name = packages.find((candidate) => offered.includes(`${candidate}:`));
  if (!name) throw new Error(`it offers none of ${packages.join(', ')}`);
  await workspace.run('apt-get', [...own, 'download', name], { cwd });
  const archives = (await readdir(cwd)).filter((file) => file.endsWith('.deb'));
  await workspace.run('dpkg-deb', ['--extract', ...archives, 'root'], { cwd });
  for (const file of files) {
    // A package may also link to its program, and a link would lead nowhere once it is moved.
    const source = PROGRAM_FOLDERS.map((place) => join(cwd, 'root', place, file)).find((path) =>
      lstatSync(path, { throwIfNoEntry: false })?.isFile(),
    );
    if (!source) throw new Error(`its package ${name} has no ${file}`);
    await rename(source, join(folder, file));
  }
  await rm(cwd, { recursive: true });
}
