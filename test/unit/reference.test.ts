import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parsePolicy } from '../../policies/config/parse.ts';
import { ERROR_CODES } from '../../policies/errors.ts';
import * as keys from '../../policies/keys.ts';
import { REASONS } from '../../policies/quota/reasons.ts';
import { program } from '../../server/cli/program.ts';
import { namesUnder, withKeyTable } from '../support/reference.ts';

const read = (path) => readFileSync(path, 'utf8');
const docs = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const pages = ['README.md', ...docs];
const choicesOf = (command) => command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []);
const leavesOf = (parent, prefix = '') =>
  parent.commands.flatMap((command) =>
    command.commands.length > 0
      ? leavesOf(command, `${prefix}${command.name()} `)
      : [{ name: [prefix + command.name(), ...choicesOf(command)].join(' '), options: command.options }],
  );
const commands = leavesOf(program());
const isKey = (value) => typeof value === 'string' && value.startsWith(keys.PREFIX) && value !== keys.PREFIX;

test.each([
  ['Error codes', ERROR_CODES],
  ['Reasons', REASONS],
  ['Labels and annotations', Object.values(keys).filter(isKey)],
  ['Commands', commands.map(({ name }) => name)],
  ['Flags', new Set(commands.flatMap(({ options }) => options.map(({ long }) => long)))],
])('the reference lists exactly what the code has: %s', (heading, names) => {
  expect(namesUnder(read('docs/reference.md'), heading)).toEqual([...names].sort());
});

test("the policy page's table is the schema's (vitest -u rewrites it)", async () => {
  await expect(withKeyTable(read('docs/policy.md'))).toMatchFileSnapshot('../../docs/policy.md');
});

test('every policy in the docs is valid', () => {
  const policies = pages.flatMap((page) => [...read(page).matchAll(/```yaml\n(version: .*?)```/gs)]);
  expect(policies.length).toBeGreaterThan(0);
  for (const [, text] of policies) expect(() => parsePolicy(text)).not.toThrow();
});

test('the README links to every page, and every link leads to a file', () => {
  const linksOf = (page) => [...read(page).matchAll(/]\(([^):#]+)[)#]/g)].map(([, to]) => join(dirname(page), to));
  expect(linksOf('README.md')).toEqual(expect.arrayContaining(docs));
  expect(pages.flatMap(linksOf).filter((path) => !existsSync(path))).toEqual([]);
});
