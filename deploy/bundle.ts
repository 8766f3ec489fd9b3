import { readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { Ajv } from 'ajv';
import standalone from 'ajv/dist/standalone/index.js';
import { build, type Plugin } from 'esbuild';
import { policySchema } from '../policies/config/schema.ts';
import { AJV_OPTIONS } from '../policies/config/validator.ts';

// The last step of the build. Loading modules one by one and compiling the schema would be most of the time that
// `--help` and `policy check` take, so all that those two need goes into two files: the executable, and the
// tools' program. Every other command runs what tsc wrote.

function validatorCode(): string {
  // Without es5, ajv writes assignments to constants. They are never reached, but esbuild refuses them.
  const ajv = new Ajv({ ...AJV_OPTIONS, code: { source: true, esm: true, es5: true } });
  return `${standalone.default(ajv, ajv.compile(policySchema))}\nexport const policyValidator = () => validate;`;
}

/** Leaves what is imported on demand where tsc wrote it, as seen from `folder`. */
const pluginFor = (folder: string): Plugin => ({
  name: 'podgate',
  setup(bundler) {
    bundler.onLoad({ filter: /config[\\/]validator\.ts$/ }, () => ({ contents: validatorCode() }));
    bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) => {
      const compiled = relative(folder, resolve(resolveDir, path)).replaceAll('\\', '/').replace(/\.ts$/, '.js');
      const isApart = kind === 'dynamic-import' && path !== './policy-check.ts';
      return isApart ? { path: `./${compiled}`, external: true } : undefined;
    });
  },
});

const licencesOf = (files: readonly string[]): string =>
  files.map((file) => `/* ${file}\n${readFileSync(`node_modules/${file}`, 'utf8')}*/`).join('\n');

async function bundle(folder: string, name: string, libraries: readonly string[]): Promise<void> {
  const { metafile } = await build({
    entryPoints: [`${folder}/${name}.ts`],
    outfile: `dist/${folder}/${name}.js`,
    bundle: true,
    platform: 'node',
    format: 'esm',
    minify: true,
    metafile: true,
    // The libraries are CommonJS, and ask for Node's own modules with `require`.
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
    footer: { js: licencesOf(libraries) },
    plugins: [pluginFor(folder)],
  });
  // Any other library would slow every command's start, and lack its licence.
  const allowed = ['ajv', ...libraries.map((file) => file.split('/')[0])];
  const stray = Object.keys(metafile.inputs).find(
    (path) => path.includes('node_modules/') && !allowed.some((one) => path.includes(`node_modules/${one}/`)),
  );
  if (stray) throw new Error(`${stray} got into ${name}.js. Import it only from a command's own file.`);
}

await bundle('server', 'main', ['fastest-levenshtein/LICENSE.md']);
await bundle('tools/commands', 'program', [
  'commander/LICENSE',
  'croner/LICENSE',
  'fastest-levenshtein/LICENSE.md',
  'yaml/LICENSE',
]);

// The script and the style of `podgate ui` and of the simulator's report, with their libraries, so that neither loads
// anything from the network.
await build({
  entryPoints: ['main.tsx', 'main.css', 'report.tsx', 'report.css'].map((file) => `tools/page/browser/${file}`),
  outdir: 'dist/tools/page/assets',
  bundle: true,
  format: 'iife',
  target: 'es2022',
  minify: true,
  footer: { js: licencesOf(['preact/LICENSE', 'uplot/LICENSE']), css: licencesOf(['uplot/LICENSE']) },
});
