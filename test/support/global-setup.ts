import { createRequire } from 'node:module';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { etcd, helm, kubernetes } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';

/** Cluster tests run dist/, so it is brought up to date. Programs are fetched here, outside any test's time limit. */
export default async function setup() {
  const workspace = new Workspace();
  try {
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    await workspace.run(process.execPath, [tsc, '--noCheck'], { cwd: packageRoot });
    await workspace.run(process.execPath, ['dist/deploy/bundle.js'], { cwd: packageRoot });
    const finder = new ProgramFinder(workspace);
    for (const program of [etcd, kubernetes('kube-apiserver'), kubernetes('kubectl'), helm]) await finder.find(program);
  } finally {
    await workspace.close();
  }
}
