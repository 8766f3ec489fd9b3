import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Workspace } from '../../../deploy/sandbox/workspace.ts';

/** What the tests put for the README's REGISTRY. Nothing is pulled: the node has its images before it starts. */
export const registry = 'localhost';
/** The name that deploy/examples/ uses. */
export const workImage = 'busybox:1.37';
/** Holds each pod's namespaces. */
export const pauseImage = `${registry}/pause:1`;

/**
 * Writes an image of the static busybox, under both names above. The archive is in the format of `docker save`, for
 * which containerd expands a short name just as the kubelet does.
 */
export async function packBusybox(workspace: Workspace, busybox: string, archive: string) {
  const cwd = workspace.path('busybox');
  const bin = join(cwd, 'root', 'bin');
  mkdirSync(bin, { recursive: true });
  copyFileSync(busybox, join(bin, 'busybox'));
  for (const applet of ['sh', 'sleep']) symlinkSync('busybox', join(bin, applet));
  await workspace.run('tar', ['--create', '--file=layer.tar', '--mode=a+rX', '--directory=root', '.'], { cwd });

  const layerDigest = createHash('sha256')
    .update(readFileSync(join(cwd, 'layer.tar')))
    .digest('hex');
  const config = {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    config: { Env: ['PATH=/bin'], Cmd: ['sleep', '365d'] },
    rootfs: { type: 'layers', diff_ids: [`sha256:${layerDigest}`] },
  };
  const manifest = [{ Config: 'config.json', Layers: ['layer.tar'], RepoTags: [workImage, pauseImage] }];
  writeFileSync(join(cwd, 'config.json'), JSON.stringify(config));
  writeFileSync(join(cwd, 'manifest.json'), JSON.stringify(manifest));
  await workspace.run('tar', ['--create', '--file', archive, 'manifest.json', 'config.json', 'layer.tar'], { cwd });
}
