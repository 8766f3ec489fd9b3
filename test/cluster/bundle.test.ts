import { spawnSync } from 'node:child_process';
import { copyFileSync, cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import { orRefusal } from '../../policies/errors.ts';
import { Cluster } from '../support/cluster.ts';

// The two bundles are copied away from all other code, so these commands pass only if they load no other file.
const [node, main] = builtPodgate;
const bundles = ['server/main.js', 'tools/commands/program.js'];
const workspace = new Workspace();
beforeAll(() => {
  for (const file of bundles) cpSync(join(packageRoot, 'dist', file), workspace.path(file));
  copyFileSync(join(packageRoot, 'package.json'), workspace.path('package.json'));
});
afterAll(() => workspace.close());

const alone = (args, input = '') =>
  spawnSync(node, [workspace.path('server/main.js'), ...args], { input, encoding: 'utf8' });
const withQueue = (fields) => `version: 1\nqueues:\n  q: { namespaces: [a], ${fields} }\n`;

test('--help needs no file but the bundles', () => {
  expect(alone(['--help'])).toMatchObject({ status: 0, stdout: expect.stringContaining('serve') });
});

test.each([
  ['an example', readFileSync(join(packageRoot, 'deploy/examples/policies/gpu-research.yaml'), 'utf8'), 0],
  ['blank maps and quoted numbers', withQueue('quota: , weight: "2", preemption: '), 0],
  ['names that every object has', 'version: 1\nqueues: { constructor: { namespaces: [a] } }', 0],
  ['a misspelt key and value', `${withQueue('qouta: {}, __proto__: 1')}logLevel: inf`, 3],
  ['wrong types and bounds', withQueue('placement: maybe, weight: 0, aliases: x'), 3],
  ['an infinite number', withQueue('weight: Infinity'), 1],
  ['a bad name and a missing key', 'queues: { "a b": {} }', 2],
  ['a blank selector', withQueue('namespaceSelector: '), 1],
])('policy check, with its precompiled schema, agrees with the server on %s', (_, text, count) => {
  const { status, stdout } = alone(['policy', 'check', '-', '-o', 'json'], text);
  const { problems = [] } = orRefusal(() => parsePolicy(text));
  expect(problems).toHaveLength(count);
  expect(JSON.parse(stdout).problems).toEqual(problems);
  expect(status).toBe(count > 0 ? 1 : 0);
});

test.each([
  ['inside the bundle', ['policy', 'check', '-']],
  ['outside it', ['simulate', '--policy', '-', '--trace', 'unread.csv']],
])("a policy's problems take a line each, from a command %s", (_, args) => {
  const input = withQueue('placement: maybe, weight: 0');
  const { stderr } = spawnSync(node, [main, ...args], { input, encoding: 'utf8' });
  expect(stderr.match(/standard input:3:\d+: .*\n/g)).toHaveLength(2);
});

test('the server runs without the tools', async () => {
  const root = workspace.path('without-tools');
  for (const folder of ['dist/server', 'dist/policies', 'dist/certs', 'package.json'])
    cpSync(join(packageRoot, folder), join(root, folder), { recursive: true });
  symlinkSync(join(packageRoot, 'node_modules'), join(root, 'node_modules'));
  const cluster = new Cluster();
  onTestFinished(() => cluster.stop());
  await cluster.start({ command: [node, join(root, 'dist/server/main.js')] });
  const team = await cluster.team();
  await team.submit('pod');
  await team.untilReleased('pod');
});
