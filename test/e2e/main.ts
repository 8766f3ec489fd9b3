import { existsSync, mkdirSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { runInForeground } from '../../deploy/sandbox/foreground.ts';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { startCluster } from './node/cluster.ts';

// Starts the cluster, and runs vitest in its network namespace. So no test can reach anything but that cluster.

await runInForeground(async (workspace) => {
  const [archive, ...vitestArguments] = process.argv.slice(2);
  if (!archive || !existsSync(archive)) throw new Error('Name the archive of `make image`, as `make test-e2e` does.');

  console.log('Starting a cluster with one real node, in namespaces of its own');
  const { namespaces, folder } = await startCluster(workspace, resolve(archive));

  mkdirSync(workspace.path('tmp'));
  const unproxied = Object.entries(process.env).filter(([name]) => !/^(\w+_proxy|HELM_\w+)$/i.test(name));
  const env = {
    ...Object.fromEntries(unproxied),
    PODGATE_E2E_NODE: folder,
    PATH: [join(folder, 'bin'), process.env.PATH].join(delimiter),
    TMPDIR: workspace.path('tmp'),
  };
  const vitest = [join('node_modules', 'vitest', 'vitest.mjs'), 'run', '--config', 'test/e2e/vitest.config.ts'];
  const tests = workspace.start(
    'nsenter',
    [...namespaces.networkOnly, process.execPath, ...vitest, ...vitestArguments],
    {
      cwd: packageRoot,
      env,
      onLine: (line) => console.log(line),
    },
  );
  const { code } = await Promise.race([tests.exited, namespaces.failure]);
  if (code !== 0) throw new Error('The end-to-end tests failed.');
});
