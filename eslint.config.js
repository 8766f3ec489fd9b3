import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import ts from 'typescript-eslint';

const source = ['server/**/*.ts', 'tools/**/*.{ts,tsx}', 'policies/**/*.ts', 'certs/**/*.ts', 'deploy/**/*.ts'];
const forbidImports = (...patterns) => ({ '@typescript-eslint/no-restricted-imports': ['error', { patterns }] });
const folders = (names, message) => ({ regex: `^(\\.\\./)+(${names})/`, message });
const impure = 'policies/ is pure: take the time, ids and data as arguments.';
const keepPure = [
  folders('server|tools|certs|test|deploy', 'Imports point from server/ to policies/, never back.'),
  {
    regex: '^(?!\\.|(ajv|croner|yaml|fast-json-patch|fastest-levenshtein|tinyqueue|node:crypto)$)',
    allowTypeImports: true,
    message: impure,
  },
  { regex: '^node:crypto$', allowImportNames: ['createHash', 'hash'], message: impure },
];

/** The folders of policies/. Each imports only those before it. */
const order = 'pods config workloads groups quota nodes order preempt engine published record explain admission'.split(
  ' ',
);
const keepOrder = (folder, index) => ({
  files: [`policies/${folder}/**`],
  rules: forbidImports(...keepPure, {
    regex: `^(\\.\\./)+(policies/)?(${order.slice(index + 1).join('|')})/`,
    message: `Each folder of policies/ imports only those before it: ${order.join(', ')}.`,
  }),
});

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  {
    files: source,
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      complexity: ['error', 20],
      'max-lines': ['error', 320],
      '@typescript-eslint/consistent-type-assertions': ['error', { assertionStyle: 'never' }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  {
    files: source,
    plugins: { 'import-x': importX },
    settings: { 'import-x/extensions': ['.ts', '.tsx'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: { 'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }] },
  },
  {
    files: ['server/**'],
    rules: {
      ...forbidImports(folders('tools|test|deploy', 'server/ imports only policies/ and certs/.')),
      'no-restricted-syntax': [
        'error',
        { selector: 'ImportExpression[source.value=/\\btools\\b/]', message: 'Only main.ts loads the tools.' },
      ],
    },
  },
  {
    files: ['server/**', 'tools/**'],
    rules: {
      'no-restricted-properties': [
        'error',
        ...['cache', 'groups'].map((property) => ({ object: 'view', property, message: 'Ask the view for a value.' })),
      ],
    },
  },
  { files: ['server/main.ts'], rules: { 'no-restricted-syntax': 'off' } },
  {
    files: ['tools/**'],
    rules: forbidImports(folders('test|deploy', 'tools/ imports only server/, policies/ and certs/.'), {
      regex: '/policies/(engine|explain)/',
      allowTypeImports: true,
      message: 'Only tools/simulate/ builds an engine. Read what the leader has published.',
    }),
  },
  {
    files: ['tools/simulate/**'],
    rules: forbidImports(folders('test|deploy', 'tools/ imports only server/, policies/ and certs/.')),
  },
  {
    files: ['server/kube/**'],
    rules: forbidImports({
      regex: '^\\.\\./(?!\\.\\./policies/kubernetes\\.ts$)',
      message: 'server/kube/ knows nothing of podgate.',
    }),
  },
  {
    files: ['certs/**'],
    rules: forbidImports(folders('server|tools|policies|test|deploy', 'certs/ stands alone: pass its store in.')),
  },
  {
    files: ['policies/**'],
    rules: {
      'no-restricted-globals': [
        'error',
        ...'process console fetch crypto performance globalThis setTimeout setInterval setImmediate'
          .split(' ')
          .map((name) => ({ name, message: impure })),
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now', message: impure },
        { object: 'Math', property: 'random', message: impure },
      ],
      'no-restricted-syntax': [
        'error',
        { selector: 'NewExpression[callee.name="Date"][arguments.length=0]', message: impure },
        { selector: 'CallExpression[callee.name="Date"]', message: impure },
        { selector: 'ImportExpression', message: impure },
      ],
    },
  },
  {
    files: ['policies/*'],
    rules: forbidImports(...keepPure, {
      regex: '^(\\.|\\.\\./policies)/.+/',
      message: 'The files at the top of policies/ import none of its folders.',
    }),
  },
  order.map(keepOrder),
  {
    files: ['policies/*/**'],
    ignores: order.map((folder) => `policies/${folder}/**`),
    rules: {
      'no-restricted-syntax': [
        'error',
        { selector: 'Program', message: 'Give this folder its place in `order` in eslint.config.js.' },
      ],
    },
  },
);
