import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { Cluster } from '../support/cluster.ts';

let workspace: Workspace;
const source = () => workspace.path('source');

// When npm runs the tests it exports its own settings, which would point these commands back at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(GIT_|npm_(package_|lifecycle_|config_local_prefix))/.test(name)),
);
const run = (cwd: string, command: string, ...args: string[]) => workspace.run(command, args, { cwd, env });

// A copy is packed, because packing builds, and must not rely on this checkout's dist/.
beforeAll(async () => {
  workspace = new Workspace();
  const filter = (path: string) => !['.git', 'dist', 'node_modules'].includes(basename(path));
  for (const name of readdirSync(packageRoot)) {
    cpSync(join(packageRoot, name), join(source(), name), { recursive: true, filter });
  }
  const settings = ['user.name=test', 'user.email=test@example.test', 'commit.gpgsign=false'];
  await run(source(), 'git', 'init');
  await run(source(), 'git', 'add', '.');
  await run(source(), 'git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '--message', 'Copy');
  symlinkSync(join(packageRoot, 'node_modules'), join(source(), 'node_modules'));
});
afterAll(() => workspace.close());

const origins = {
  async tarball() {
    const output = await run(source(), 'npm', 'pack', '--silent');
    return join(source(), output.trim().split('\n').at(-1));
  },
  git: () => `git+${pathToFileURL(source())}`,
};

test.each(Object.entries(origins))(
  'installed from a %s origin in an empty folder, podgate and its chart make a pod wait for quota',
  { timeout: 300_000 },
  async (name, origin) => {
    const folder = workspace.path(name);
    mkdirSync(folder);
    const flags = ['--prefix', folder, '--prefer-offline', '--no-audit', '--no-fund'];
    await run(folder, 'npm', 'install', ...flags, await origin());
    const podgate = join(folder, 'node_modules', '.bin', 'podgate');
    expect(await run(folder, podgate, '--help')).toContain('serve');

    const cluster = new Cluster();
    onTestFinished(() => cluster.stop());
    await cluster.start({ command: [podgate], chart: join(folder, 'node_modules/podgate/deploy/helm/podgate') });
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('first');
    await team.submit('second');
    await team.untilReleased('first');
    expect(await team.gated()).toEqual(['second']);
    await team.finish('first');
    await team.untilReleased('second');
    expect(cluster.problems()).toEqual([]);
  },
);
