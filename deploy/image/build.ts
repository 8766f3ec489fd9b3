import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from '../sandbox/package-root.ts';
import { umoci } from '../sandbox/programs/catalog.ts';
import { ProgramFinder } from '../sandbox/programs/finder.ts';
import type { Workspace } from '../sandbox/workspace.ts';
import { assembleBase, baseEnvironment } from './base.ts';
import { readDockerfile } from './dockerfile.ts';
import { runStages } from './stages.ts';

/** Whatever the builder's account and umask, root owns every file and any user can read it, as OpenShift needs. */
const LAYER_FLAGS = ['--sort=name', '--mtime=@0', '--owner=0', '--group=0', '--numeric-owner', '--mode=u=rwX,go=rX'];

/** Writes an OCI archive for this machine's architecture, with no container engine. Returns the image's tag. */
export async function buildImage(workspace: Workspace, archive: string): Promise<string> {
  if (process.platform !== 'linux') throw new Error('Only Linux can build the image with no engine. Use docker build.');
  const parse: (text: string) => { version: string } = JSON.parse;
  const { version } = parse(readFileSync(join(packageRoot, 'package.json'), 'utf8'));
  const dockerfile = readDockerfile();
  const { nodeVersion, workdir, user = '', environment, entrypoint, command } = dockerfile.image;
  const tool = await new ProgramFinder(workspace).find(umoci);
  const layers = [await assembleBase(workspace, nodeVersion), await runStages(workspace, dockerfile)];

  const layout = workspace.path('layout');
  const image = `--image=${layout}:${version}`;
  await workspace.run(tool, ['init', `--layout=${layout}`]);
  await workspace.run(tool, ['new', image]);
  for (const folder of layers) {
    await workspace.run('tar', ['--create', '--file', `${folder}.tar`, ...LAYER_FLAGS, '--directory', folder, '.']);
    await workspace.run(tool, ['raw', 'add-layer', image, `${folder}.tar`]);
  }
  await workspace.run(tool, [
    ...['config', image, `--config.user=${user}`, `--config.workingdir=${workdir}`],
    ...[...baseEnvironment, ...environment].map((variable) => `--config.env=${variable}`),
    ...entrypoint.map((word) => `--config.entrypoint=${word}`),
    ...command.map((word) => `--config.cmd=${word}`),
  ]);
  await workspace.run(tool, ['gc', `--layout=${layout}`]);
  await workspace.run('tar', [
    '--create',
    '--file',
    archive,
    '--directory',
    layout,
    'oci-layout',
    'index.json',
    'blobs',
  ]);
  return version;
}
