import { chmodSync, copyFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  busybox,
  cniPlugins,
  containerd,
  etcd,
  helm,
  kubernetes,
  runc,
} from '../../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../../deploy/sandbox/programs/finder.ts';
import type { Workspace } from '../../../deploy/sandbox/workspace.ts';

const OF_KUBERNETES = ['kube-apiserver', 'kube-scheduler', 'kube-controller-manager', 'kubelet', 'kubectl'] as const;

/** Copies every program into one folder, since the user inside may not enter the home that holds the cache. */
export async function gatherPrograms(workspace: Workspace, bin: string) {
  const finder = new ProgramFinder(workspace);
  const programs = [
    etcd,
    ...OF_KUBERNETES.map((name) => kubernetes(name)),
    helm,
    containerd,
    runc,
    cniPlugins,
    busybox,
  ];
  mkdirSync(bin);
  for (const program of programs) {
    const found = dirname(await finder.find(program));
    for (const file of [program.file, ...(program.companions ?? [])]) {
      copyFileSync(join(found, file), join(bin, file));
      chmodSync(join(bin, file), 0o755);
    }
  }
}
