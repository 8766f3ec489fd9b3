import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// Tests load this file where it is written; the demo loads it from dist/, one folder deeper.
const twoUp = fileURLToPath(new URL('../..', import.meta.url));

export const packageRoot = existsSync(join(twoUp, 'package.json')) ? twoUp : join(twoUp, '..');
