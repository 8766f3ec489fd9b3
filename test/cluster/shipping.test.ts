import { chmodSync, cpSync, existsSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { chartFolder, podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { startControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { helm, kubernetes } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { buildPod, refusalOf, useCluster } from '../support/cluster.ts';

let workspace: Workspace;
beforeAll(() => void (workspace = new Workspace()));
afterAll(() => workspace.close());

const read = (name: string) => readFileSync(join(packageRoot, name), 'utf8');
const objectsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());

async function render(...flags: string[]) {
  const args = ['template', 'podgate', chartFolder, '--namespace', podgateNamespace, '--kube-version', '1.28.0'];
  return workspace.run(await new ProgramFinder(workspace).find(helm), [...args, ...flags]);
}

test('install.yaml is what the chart renders (make manifests rewrites it)', async () => {
  const text = [
    '# Rendered from deploy/helm/podgate by `make manifests`, for Kubernetes 1.28 and later. Do not edit.\n',
    '# Set the image before you apply it, and run `podgate uninstall` before you delete it: see docs/operations.md.\n',
    stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: podgateNamespace } }),
    await render('--set', 'uninstallHook.enabled=false'),
  ].join('');
  await expect(text).toMatchFileSnapshot('../../deploy/install.yaml');
});

test("install.yaml applies to an empty cluster, and its pods and the hook's are restricted", async () => {
  const own = new Workspace();
  onTestFinished(() => own.close());
  const plane = await startControlPlane(own);
  const kubectl = (...args: string[]) => plane.run(kubernetes('kubectl'), args);
  await kubectl('apply', '--validate=strict', '--filename', join(packageRoot, 'deploy/install.yaml'));
  await kubectl('label', 'namespace', podgateNamespace, 'pod-security.kubernetes.io/enforce=restricted');

  const pods = resourcePath('v1/pods', { namespace: podgateNamespace });
  const create = (pod) => plane.client.create(pods, pod, { dryRun: 'All' });
  await expect.poll(() => refusalOf(create(buildPod('lax'))), { timeout: 30_000 }).toContain('restricted');
  const workloads = [...objectsIn(read('deploy/install.yaml')), ...objectsIn(await render())].filter(
    (object) => object?.spec?.template,
  );
  expect(workloads.map(({ kind }) => kind)).toEqual(['Deployment', 'Deployment', 'Job']);
  for (const { spec } of workloads) await create({ metadata: { name: 'strict' }, spec: spec.template.spec });
});

/** Carries out the Dockerfile with a folder for each stage's file system, and this machine's Node for the base image. */
async function buildImage() {
  const context = read('.dockerignore').match(/(?<=^!).+/gm);
  // When npm runs the tests it exports its own settings, which would point these commands back at this checkout.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package_|lifecycle_|config_local_prefix)/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), npm_config_prefer_offline: 'true' };
  const image = { root: '', cwd: '', USER: '', ENTRYPOINT: '', CMD: '' };
  for (const [, instruction, text] of read('deploy/Dockerfile').matchAll(/^([^#\s]+) (.*)/gm)) {
    const words = text.split(' ');
    if (instruction === 'FROM') image.root = workspace.path(/ AS (\w+)/.exec(text)?.[1] ?? 'image');
    else if (instruction === 'WORKDIR') mkdirSync((image.cwd = join(image.root, text)), { recursive: true });
    else if (instruction === 'RUN') await workspace.run('sh', ['-c', text], { cwd: image.cwd, env });
    else if (instruction === 'COPY') {
      const stage = /^--from=(\w+)/.exec(text)?.[1];
      const target = join(image.cwd, words.pop());
      for (const name of words.slice(stage ? 1 : 0)) {
        if (!stage) expect(context).toContain(name);
        const source = join(stage ? workspace.path(stage) : packageRoot, name);
        const to = statSync(source).isDirectory() ? target : join(target, basename(name));
        cpSync(source, to, { recursive: true, verbatimSymlinks: true });
      }
    } else if (instruction in image) image[instruction] = text;
    else throw new Error(`This test cannot carry out ${instruction}.`);
  }
  return image;
}

describe("the Dockerfile's steps", () => {
  const cluster = useCluster({ replicas: 0 });

  test('give a production install that serves from a read-only folder, not as root', { timeout: 300_000 }, async () => {
    const { root, cwd, USER, ENTRYPOINT } = await buildImage();
    expect(['fastify', 'typescript', 'vitest'].filter((name) => existsSync(join(cwd, 'node_modules', name)))).toEqual([
      'fastify',
    ]);
    const { spec } = objectsIn(read('deploy/install.yaml')).find(({ kind }) => kind === 'Deployment');
    const { runAsUser, runAsGroup } = spec.template.spec.securityContext;
    expect(USER).toBe(`${runAsUser}:${runAsGroup}`);

    await workspace.run('chmod', ['-R', 'a=rX', root]);
    onTestFinished(() => workspace.run('chmod', ['-R', 'u+w', root]));
    // Root ignores file modes, so a test run by root becomes the image's user before podgate is loaded.
    const asRoot = process.getuid() === 0;
    const becomeUser = `process.setgroups([]); process.setgid(${runAsGroup}); process.setuid(${runAsUser});`;
    const flags = asRoot ? ['--import', `data:text/javascript,${becomeUser}`] : [];
    const kubeconfig = await cluster.plane.kubeconfigFor(podgateNamespace, 'podgate');
    if (asRoot) {
      for (const folder of [workspace.path(), cluster.plane.workspace.path()]) chmodSync(folder, 0o711);
      await workspace.run('chown', [USER, kubeconfig]);
    }
    const [program, main] = JSON.parse(ENTRYPOINT);
    expect(program).toBe('node');
    const replica = await cluster.podgate.startReplica({
      kubeconfig,
      command: [process.execPath, ...flags, join(root, main)],
    });
    const uid = await workspace.run('ps', ['-o', 'uid=', '-p', `${replica.process.pid}`]);
    expect(Number(uid)).toBeGreaterThan(0);

    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('first');
    await team.submit('second');
    await team.untilReleased('first');
    expect(await team.gated()).toEqual(['second']);
    expect(cluster.problems()).toEqual([]);
  });
});
