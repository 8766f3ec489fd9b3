import { ESLint } from 'eslint';
import ts from 'typescript-eslint';
import { expect, test } from 'vitest';

// The layout's rules need no types, and the compiler knows only files that exist.
const eslint = new ESLint({ overrideConfig: ts.configs.disableTypeChecked });

async function broken(filePath, code) {
  const [{ messages }] = await eslint.lintText(code, { filePath });
  return messages.map(({ ruleId, message }) => ruleId?.replace('@typescript-eslint/', '') ?? message);
}

test.each([
  ['policies/a.ts', '../server/main.ts'],
  ['policies/quota/a.ts', '../../server/kube/client.ts'],
  ['policies/quota/a.ts', '../../certs/plan.ts'],
  ['policies/a.ts', 'node:fs'],
  ['policies/a.ts', 'fs'],
  ['policies/a.ts', 'node:crypto'],
  ['policies/a.ts', '@kubernetes/client-node'],
  ['policies/a.ts', './pods/record.ts'],
  ['policies/pods/a.ts', 'node:fs'],
  ['policies/pods/deep/a.ts', '../../config/policy.ts'],
  ['certs/a.ts', '../policies/keys.ts'],
  ['server/a.ts', '../test/support/cluster.ts'],
  ['server/a.ts', '../tools/commands/list.ts'],
  ['server/main.ts', '../tools/commands/list.ts'],
  ['policies/explain/a.ts', '../../tools/simulate/replay.ts'],
  ['tools/page/a.ts', '../../policies/engine/engine.ts'],
  ['tools/commands/a.ts', '../../policies/explain/reasons.ts'],
  ['tools/simulate/a.ts', '../../test/support/engine.ts'],
  ['server/kube/a.ts', '../controller/writer.ts'],
  ['server/kube/a.ts', '../../policies/keys.ts'],
])('%s may not import %s', async (file, source) => {
  expect(await broken(file, `import { x } from '${source}'; export const y = x;`)).toEqual(['no-restricted-imports']);
});

test.each([
  'Date.now()',
  'new Date()',
  'Date()',
  'Math.random()',
  'process.env',
  'setTimeout',
  'fetch',
  "import('./b.ts')",
])('policies/ may not use %s', async (expression) => {
  const code = `export const x = ${expression};`;
  expect(await broken('policies/a.ts', code)).toEqual([expect.stringMatching(/^no-restricted-/)]);
  expect(await broken('server/a.ts', code)).toEqual([]);
});

test.each([
  ['tools/simulate/a.ts', "export { Engine } from '../../policies/engine/engine.ts';"],
  ['server/main.ts', "export const tools = import('../tools/commands/program.ts');"],
  ['tools/commands/a.ts', "export { GATE } from '../../policies/keys.ts';"],
  ['policies/a.ts', "export { createHash } from 'node:crypto';"],
  ['policies/a.ts', "export type { V1Pod } from '@kubernetes/client-node';"],
  ['policies/a.ts', 'export const epoch = new Date(0);'],
])('%s may hold %s', async (file, code) => {
  expect(await broken(file, code)).toEqual([]);
});

test('only main.ts may load the tools on demand', async () => {
  const code = "export const tools = import('../tools/commands/program.ts');";
  expect(await broken('server/serve.ts', code)).toContain('no-restricted-syntax');
});

const order = 'pods config workloads groups quota nodes order preempt engine published explain admission'.split(' ');

test.each(order)('policies/%s imports only the folders before it, even for types', async (folder) => {
  for (const other of order) {
    const problems = await broken(`policies/${folder}/a.ts`, `export type { X } from '../${other}/b.ts';`);
    expect(problems, other).toEqual(order.indexOf(other) > order.indexOf(folder) ? ['no-restricted-imports'] : []);
  }
});

test('a new folder of policies/ must be given a place in the order', async () => {
  expect(await broken('policies/unlisted/a.ts', 'export const x = 1;')).toEqual(['no-restricted-syntax']);
});

// The rule reads the other files of a cycle from disk, so each of these closes one through real source.
test.each([
  ['policies/keys.ts', "import './errors.ts';", []],
  [
    'policies/pods/selector.ts',
    "import type { Flavor } from './flavor.ts'; export type X = Flavor;",
    ['import-x/no-cycle'],
  ],
  ['policies/pods/selector.ts', "export type { Release } from './release.ts';", ['import-x/no-cycle']],
  ['server/kube/errors.ts', "export { connect } from './client.ts';", ['import-x/no-cycle']],
])('cycles are refused, through types too: %s with %s', async (file, code, problems) => {
  expect(await broken(file, code)).toEqual(problems);
});
