import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { buildImage } from '../../deploy/image/build.ts';
import { readDockerfile } from '../../deploy/image/dockerfile.ts';
import { applyChart, podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { startControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { Installation } from '../../deploy/sandbox/installation.ts';
import { freePort, loopback } from '../../deploy/sandbox/ports.ts';
import { helm, umoci } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Team } from '../support/cluster.ts';

const workspace = new Workspace();
const root = workspace.path('bundle', 'rootfs');
const asRoot = process.getuid() === 0;
const readJson = (...path: string[]) => JSON.parse(readFileSync(workspace.path(...path), 'utf8'));
let config;
let tag: string;

beforeAll(async () => {
  tag = await buildImage(workspace, workspace.path('image.tar'));
  mkdirSync(workspace.path('archive'));
  await workspace.run('tar', ['-xf', 'image.tar', '-C', 'archive']);
  const unpack = ['unpack', ...(asRoot ? [] : ['--rootless']), '--image', `archive:${tag}`, 'bundle'];
  await workspace.run(await new ProgramFinder(workspace).find(umoci), unpack);
  const blob = ({ digest }) => readJson('archive', 'blobs', ...digest.split(':'));
  config = blob(blob(readJson('archive', 'index.json').manifests[0]).config).config;
});
afterAll(() => workspace.close());

/** The arguments of `unshare` that run a command with the image as its whole file system and environment. */
async function inImage(command: string[], { user = config.User, env = {} } = {}) {
  const [uid, gid] = user.split(':');
  // Only root can become another user. Anyone else appears as that user in a namespace of their own.
  const identity = asRoot ? [`--setuid=${uid}`, `--setgid=${gid}`] : [`--map-user=${uid}`, `--map-group=${gid}`];
  const unshare = (await workspace.run('sh', ['-c', 'command -v unshare'])).trim();
  const args = [`--root=${root}`, `--wd=${config.WorkingDir}`, ...identity, ...command];
  return [
    unshare,
    args,
    { env: { ...Object.fromEntries(config.Env.map((each) => each.split('='))), ...env } },
  ] as const;
}
const evaluate = async (code: string) => (await workspace.run(...(await inImage(['node', '--print', code])))).trim();

test("it is set up as the Dockerfile says, and holds no shell and no developer's package", async () => {
  const { user, entrypoint, command, nodeVersion } = readDockerfile().image;
  expect(config).toMatchObject({ User: user, Entrypoint: entrypoint, Cmd: command });
  expect(config.Env).toContain('MALLOC_ARENA_MAX=1');
  expect(await evaluate('`${process.getuid()}:${process.getgid()} ${process.version}`')).toBe(
    `${user} v${nodeVersion}`,
  );
  const paths = ['app/LICENSE', 'app/node_modules/fastify', 'app/node_modules/typescript', 'bin/sh'];
  expect(paths.filter((path) => existsSync(join(root, path)))).toEqual(['app/LICENSE', 'app/node_modules/fastify']);
});

test("its Node accepts an API server's IPv6 certificate, and no other address's", async () => {
  const check = (host) => `tls.checkServerIdentity('${host}', { subjectaltname: 'IP Address:0:0:0:0:0:0:0:1' })?.code`;
  expect(await evaluate(check('::1'))).toBe('undefined');
  expect(await evaluate(check('::2'))).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
});

test('it starts as a user that OpenShift might assign', async () => {
  const version = await workspace.run(
    ...(await inImage([...config.Entrypoint, '--version'], { user: '1000680000:0' })),
  );
  expect(version.trim()).toBe(tag);
});

test("with the chart's arguments and a pod's credentials it serves, and its uninstall hook releases", async () => {
  const plane = await startControlPlane(workspace);
  const [port, healthPort] = [await freePort(), await freePort()];
  const service = { externalName: 'localhost', port };
  await applyChart(plane, { values: { port, healthPort, service, uninstallHook: { settleSeconds: 0 } } });

  /** Mounts what a kubelet would, and gives the command of the pod's container. */
  async function asPod({ serviceAccountName, containers }, ...more: string[]) {
    const { clusters, users } = JSON.parse(
      readFileSync(await plane.kubeconfigFor(podgateNamespace, serviceAccountName), 'utf8'),
    );
    const secrets = join(root, 'var/run/secrets/kubernetes.io/serviceaccount');
    mkdirSync(secrets, { recursive: true });
    writeFileSync(join(secrets, 'token'), users[0].user.token);
    writeFileSync(join(secrets, 'namespace'), podgateNamespace);
    writeFileSync(join(secrets, 'ca.crt'), readFileSync(clusters[0].cluster['certificate-authority']));
    const env = { KUBERNETES_SERVICE_HOST: loopback, KUBERNETES_SERVICE_PORT: new URL(plane.client.server).port };
    return inImage([...config.Entrypoint, ...containers[0].args, ...more], { env });
  }

  const path = resourcePath('apps/v1/deployments', { namespace: podgateNamespace, name: 'podgate' });
  const [program, args, options] = await asPod((await plane.client.get(path)).spec.template.spec, '--host', loopback);
  const lines: string[] = [];
  const server = workspace.start(program, args, { ...options, onLine: (line) => lines.push(line) });
  const probe = () => fetch(`http://${loopback}:${healthPort}/readyz`).catch(() => undefined);
  await server.untilReady(async () => (await probe())?.ok === true);
  const podgate = new Installation(plane, { kubeconfig: plane.kubeconfig });
  await podgate.untilReviewing();
  await podgate.setPolicy('{ version: 1, queues: { default: { namespaces: [default], quota: { cpu: 1 } } } }');

  const team = new Team(plane.client, 'default');
  await team.submit('first');
  await team.submit('second');
  await team.untilReleased('first');
  expect(await team.gated()).toEqual(['second']);
  expect(await server.stop()).toEqual({ code: 0, signal: null });
  expect(lines.filter((line) => !line.startsWith('{"level":30,'))).toEqual([]);

  const hooks = await plane.run(helm, ['get', 'hooks', 'podgate', '--namespace', podgateNamespace]);
  await workspace.run(...(await asPod(parseAllDocuments(hooks)[0].toJS().spec.template.spec)));
  expect(await team.gated()).toEqual([]);
});
