import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import standalone from 'ajv/dist/standalone/index.js';
import { build, type Plugin } from 'esbuild';
import { policySchema } from '../policies/config/schema.ts';
import { AJV_OPTIONS } from '../policies/config/validator.ts';

// The last step of the build. Loading modules one by one and compiling the schema would be most of the time that
// `--help` and `policy check` take, so all that those two need goes into dist/server/main.js. Every other command
// runs what tsc wrote.

const LIBRARIES = ['commander/LICENSE', 'fastest-levenshtein/LICENSE.md', 'yaml/LICENSE'];

function validatorCode(): string {
  // Without es5, ajv writes assignments to constants. They are never reached, but esbuild refuses them.
  const ajv = new Ajv({ ...AJV_OPTIONS, code: { source: true, esm: true, es5: true } });
  return `${standalone.default(ajv, ajv.compile(policySchema))}\nexport const policyValidator = () => validate;`;
}

const plugin: Plugin = {
  name: 'podgate',
  setup(bundler) {
    bundler.onLoad({ filter: /config[\\/]validator\.ts$/ }, () => ({ contents: validatorCode() }));
    bundler.onResolve({ filter: /^\.\.?\/[\w-]+\.ts$/ }, ({ kind, path }) =>
      kind === 'dynamic-import' && path !== './policy-check.ts'
        ? { path: path.replace(/^\.+/, './cli').replace(/\.ts$/, '.js'), external: true }
        : undefined,
    );
  },
};

const licencesOf = (files: readonly string[]): string =>
  files.map((file) => `/* ${file}\n${readFileSync(`node_modules/${file}`, 'utf8')}*/`).join('\n');

const { metafile } = await build({
  entryPoints: ['server/main.ts'],
  outfile: 'dist/server/main.js',
  bundle: true,
  platform: 'node',
  format: 'esm',
  minify: true,
  metafile: true,
  // The libraries are CommonJS, and ask for Node's own modules with `require`.
  banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
  footer: { js: licencesOf(LIBRARIES) },
  plugins: [plugin],
});

// Any other library would slow every command's start, and lack its licence.
const allowed = ['ajv', ...LIBRARIES.map((file) => file.split('/')[0])];
const strays = Object.keys(metafile.inputs).filter(
  (path) => path.includes('node_modules/') && !allowed.some((name) => path.includes(`node_modules/${name}/`)),
);
if (strays.length > 0) throw new Error(`${strays[0]} got into main.js. Import it only from a command's own file.`);

// The script and the style of `podgate ui` and of the simulator's report, with their libraries, so that neither loads
// anything from the network.
await build({
  entryPoints: ['main.tsx', 'main.css', 'report.tsx', 'report.css'].map((file) => `server/dashboard/page/${file}`),
  outdir: 'dist/server/dashboard/assets',
  bundle: true,
  format: 'iife',
  target: 'es2022',
  minify: true,
  footer: { js: licencesOf(['preact/LICENSE', 'uplot/LICENSE']), css: licencesOf(['uplot/LICENSE']) },
});
