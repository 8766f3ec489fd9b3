import { existsSync, readFileSync } from 'node:fs';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { readDockerfile } from '../../../deploy/image/dockerfile.ts';

const { stages, image } = readDockerfile();
const copiedBy = ({ steps }) => steps.flatMap((step) => (step.kind === 'copy' && !step.stage ? step.sources : []));

test('both builds see the same files: .dockerignore admits exactly what the Dockerfile copies', () => {
  const copied = [...new Set(stages.flatMap(copiedBy))].sort();
  expect(
    readFileSync('.dockerignore', 'utf8')
      .match(/(?<=^!).+/gm)
      .sort(),
  ).toEqual(copied);
  expect(copied.filter((path) => !existsSync(path))).toEqual([]);
});

test('the Dockerfile copies every file that podgate imports, and podgate imports no development package', async () => {
  const { metafile } = await build({
    entryPoints: ['server/main.ts'],
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    write: false,
    metafile: true,
  });
  const isCopied = (file) => copiedBy(stages[0]).some((path) => `${file}/`.startsWith(`${path}/`));
  expect(Object.keys(metafile.inputs).filter((file) => !isCopied(file))).toEqual([]);

  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const packages = Object.values(metafile.outputs).flatMap(({ imports }) =>
    imports.flatMap(({ path }) => (path.startsWith('node:') ? [] : /^(@[^/]+\/)?[^/]+/.exec(path)[0])),
  );
  expect(packages).toContain('fastify');
  expect(packages.filter((name) => !(name in dependencies))).toEqual([]);
});

test('every stage has the same Node, and the user is a number that is not root', () => {
  expect(new Set(stages.map(({ nodeVersion }) => nodeVersion)).size).toBe(1);
  expect(image.user).toMatch(/^[1-9]\d*:\d+$/);
});

test.each([
  'FROM node:26-slim',
  'ENV PATH=$PATH:/app',
  'COPY --chown=1 server server',
  'COPY *.json ./',
  'RUN npm ci \\',
  'CMD serve',
])('the build without an engine refuses what it would get wrong: %s', (line) => {
  expect(() => readDockerfile(`FROM node:26.10.0-slim\n${line}\n`)).toThrow(`cannot carry out "${line}"`);
});

test('the build without an engine refuses a command that would miss a variable', () => {
  expect(() => readDockerfile('FROM node:26.10.0-slim\nENV NODE_ENV=production\nRUN npm ci\n')).toThrow('"RUN npm ci"');
});
