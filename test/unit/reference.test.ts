import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parsePolicy } from '../../policies/config/parse.ts';
import { ERROR_CODES } from '../../policies/errors.ts';
import * as keys from '../../policies/keys.ts';
import { REASONS } from '../../policies/published/reasons.ts';
import { program } from '../../tools/commands/program.ts';
import { namesUnder, sectionOf, withKeyTable } from '../support/reference.ts';

const read = (path) => readFileSync(path, 'utf8');
const docs = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const guides = ['deploy/sandbox', 'test', 'test/bench', 'tools/kueue', 'tools/simulate', 'tools/suggest'];
const pages = ['README.md', 'CHANGELOG.md', ...docs, ...guides.map((folder) => `${folder}/README.md`)];
const choicesOf = (command) => command.registeredArguments.flatMap(({ argChoices }) => argChoices?.[0] ?? []);
const leavesOf = (parent, prefix = '') =>
  parent.commands.flatMap((command) =>
    command.commands.length > 0
      ? leavesOf(command, `${prefix}${command.name()} `)
      : [{ name: [prefix + command.name(), ...choicesOf(command)].join(' '), options: command.options }],
  );
const commands = leavesOf(program());
const isKey = (value) => typeof value === 'string' && /^(interruption\.)?podgate\.dev\/./.test(value);

test.each([
  ['Error codes', ERROR_CODES],
  ['Reasons', REASONS],
  ['Labels and annotations', Object.values(keys).filter(isKey)],
  ['Commands', commands.map(({ name }) => name)],
])('the reference lists exactly what the code has: %s', (heading, names) => {
  expect(namesUnder(read('docs/reference.md'), heading)).toEqual([...names].sort());
});

test('the reference gives each command its own flags, and lists the shared ones once', () => {
  const flagsIn = (text) => text.match(/--[a-z-]+(?=`)/g) ?? [];
  const [table, shared] = sectionOf(read('docs/reference.md'), 'Commands').split('### Shared flags');
  const flagsOf = ({ options }) => options.map(({ long }) => long);
  expect(commands.flatMap(flagsOf)).toEqual(expect.arrayContaining(flagsIn(shared)));
  for (const command of commands) {
    const row = table.split('\n').find((line) => line.startsWith(`| \`${command.name}`));
    const own = flagsOf(command).filter((flag) => !flagsIn(shared).includes(flag));
    expect(flagsIn(row).sort(), command.name).toEqual(own.sort());
  }
});

test("the table of policy keys is the schema's (vitest -u rewrites it)", async () => {
  await expect(withKeyTable(read('docs/reference.md'))).toMatchFileSnapshot('../../docs/reference.md');
});

test('every policy in the docs is valid', () => {
  const policies = pages.flatMap((page) => [...read(page).matchAll(/```yaml\n(version: .*?)```/gs)]);
  expect(policies.length).toBeGreaterThan(0);
  for (const [, text] of policies) expect(() => parsePolicy(text)).not.toThrow();
});

const proseOf = (page) => read(page).replace(/^ *```[^]*?^ *```/gm, '');
const linksOf = (page) =>
  [...proseOf(page).matchAll(/]\(([^):#]*)(?:#([^)]*))?\)/g)].map(([, to, anchor]) => ({
    from: page,
    path: to ? join(dirname(page), to) : page,
    anchor,
  }));
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('the README links to every page', () => {
  expect(linksOf('README.md').map(({ path }) => path)).toEqual(expect.arrayContaining(docs));
});

test('every link leads to a file, and to a heading in it', () => {
  const isBroken = ({ path, anchor }) => !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
  expect(pages.flatMap(linksOf).filter(isBroken)).toEqual([]);
});
