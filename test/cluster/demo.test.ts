import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Installation } from '../../deploy/sandbox/installation.ts';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Team, until } from '../support/cluster.ts';
import { follow, shellFor, stepsOf } from '../support/transcript.ts';

let workspace: Workspace;
beforeEach(() => {
  workspace = new Workspace();
  mkdirSync(workspace.path('tmp'));
});
afterEach(() => workspace.close());

const usersKubeconfig = 'This is no kubeconfig: whoever reads it fails.';

function launch(name: 'demo' | 'sandbox', env = {}) {
  const lines: string[] = [];
  const child = workspace.start(process.execPath, [join(packageRoot, 'dist', 'deploy', 'sandbox', `${name}.js`)], {
    env: {
      ...process.env,
      TMPDIR: workspace.path('tmp'),
      KUBECONFIG: workspace.write('mine', usersKubeconfig),
      ...env,
    },
    onLine: (line) => lines.push(line),
  });
  const output = () => lines.join('\n');
  return { child, output, untilItSays: (text: string) => child.untilReady(() => output().includes(text)) };
}

/** The pids of the live processes that have `parent`, or of all. */
function processes(parent?: number) {
  return execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([, ppid, state]) => !state.startsWith('Z') && (parent === undefined || Number(ppid) === parent))
    .map(([pid]) => pid);
}

const leftovers = () => readdirSync(workspace.path('tmp'));
const untilGone = (pids: string[]) => until(() => !processes().some((pid) => pids.includes(pid)), 'children to end');

test("the demo tells its whole story, cleans up, and leaves the user's kubeconfig alone", async () => {
  const { child, output } = launch('demo');
  expect((await child.exited).code, output()).toBe(0);
  expect(output()).toMatch(/third +2 +waiting.*third +2 +Running.*train-3 +1 +Running.*Did you mean "quota"/s);
  expect(output()).toMatch(/speech-1 +1 +2 +Running.*speech-1 +gone.*vision-0 +1 +2 +Running/s);
  expect(output()).toMatch(/blue-1 +1 +8 +waiting.*NoRoom.*blue-1 +1 +8 +Running +h100-r\d-\d/s);
  expect(leftovers()).toEqual([]);
  expect(readFileSync(workspace.path('mine'), 'utf8')).toBe(usersKubeconfig);
});

test('the demo fails, with the cause and no stack trace, when a program does not start', async () => {
  mkdirSync(workspace.path('tools'));
  execFileSync('chmod', ['+x', workspace.write('tools/etcd', '#!/bin/sh\necho the disk is full\nexit 1\n')]);
  const { child, output } = launch('demo', { PODGATE_TOOLS: workspace.path('tools') });
  expect((await child.exited).code).toBe(1);
  expect(output()).toContain('the disk is full');
  expect(output()).not.toMatch(/^\s+at /m);
  expect(leftovers()).toEqual([]);
});

test('even a killed demo leaves no process and no file', async () => {
  const { child, untilItSays } = launch('demo');
  await untilItSays('Installing the chart');
  const children = processes(child.pid);
  expect(children.length).toBeGreaterThan(2);
  child.signal('SIGKILL');
  await untilGone(children);
  await until(() => leftovers().length === 0);
});

test("the sandbox runs the manual's two paths and the examples, and Ctrl-C cleans up", async () => {
  const { child, output, untilItSays } = launch('sandbox');
  await untilItSays('Ctrl-C');
  const [, kubeconfig] = /^export KUBECONFIG=(.+)$/m.exec(output());
  const client = await connect({ kubeconfig });
  workspace.onClose(() => client.close());

  const shell = await shellFor(workspace, kubeconfig);
  await follow(stepsOf('docs/running.md'), workspace, shell);
  await follow(stepsOf('docs/submitting.md'), workspace, shell);
  await shell('kubectl delete deployment web -n vision --cascade foreground');
  await until(async () => (await client.list(resourcePath('v1/pods', { namespace: 'default' }))).length === 0);

  const jobs = resourcePath('batch/v1/jobs', { namespace: 'default' });
  const example = (name) => readFileSync(join(packageRoot, 'deploy', 'examples', name), 'utf8');
  async function run(...names) {
    for (const name of names) await client.create(jobs, parse(example(name).replace('"5"', '"0.2"')));
    await until(async () => (await client.list(jobs)).every(({ status }) => status.completionTime));
  }
  await run('job.yaml', 'group.yaml');
  const team = new Team(client, 'default');
  expect((await team.list()).filter(({ metadata }) => metadata.annotations['podgate.dev/admitted-at'])).toHaveLength(9);

  const installation = new Installation({ client }, {});
  await installation.setPolicy(example('policies/gpu-racks.yaml'));
  await run('rack.yaml');
  const nodes = (await team.list()).flatMap(({ metadata }) => metadata.annotations['podgate.dev/node'] ?? []);
  expect(nodes).toEqual(['h100-r1-1', 'h100-r1-2', 'h100-r1-3']);

  await installation.setPolicy(example('policies/gpu-research.yaml'));
  await shell('kubectl label namespace vision podgate.dev/default-queue-');
  const vision = new Team(client, 'vision');
  await client.create(resourcePath('v1/nodes'), { metadata: { name: 'added', labels: { mine: 'yes' } } });
  await vision.submit('h100', { requests: { 'nvidia.com/gpu': 8 } });
  await vision.submit('l4', { requests: { 'nvidia.com/gpu': 4 } });
  await vision.submit('added', { queue: undefined, spec: { nodeSelector: { mine: 'yes' } } });
  await until(async () => (await vision.list()).every(({ status }) => status.phase !== 'Pending'), 'each kind of node');
  for (const { metadata, spec } of await vision.list()) expect(spec.nodeName).toContain(metadata.name);

  const children = processes(child.pid);
  child.signal('SIGINT');
  expect((await child.exited).code).toBe(130);
  expect(leftovers()).toEqual([]);
  await untilGone(children);
});
