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
  ['certs/a.ts', '../policies/keys.ts'],
  ['server/a.ts', '../test/support/cluster.ts'],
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
  ['server/cli/a.ts', "export { GATE } from '../../policies/keys.ts';"],
  ['policies/a.ts', "export { createHash } from 'node:crypto';"],
  ['policies/a.ts', "export type { V1Pod } from '@kubernetes/client-node';"],
  ['policies/a.ts', 'export const epoch = new Date(0);'],
])('%s may hold %s', async (file, code) => {
  expect(await broken(file, code)).toEqual([]);
});
