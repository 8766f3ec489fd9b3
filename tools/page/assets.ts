import { readFileSync } from 'node:fs';

/** What deploy/bundle.ts has made of browser/. */
export const assetOf = (name: `${'main' | 'report'}.${'js' | 'css'}`): string =>
  readFileSync(new URL(`assets/${name}`, import.meta.url), 'utf8');
