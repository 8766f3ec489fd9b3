import { MANIFEST_BYTES, parsePolicyOrConfigMap } from '../../../policies/config/manifest.ts';
import { InvalidPolicy } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { EXIT } from './exit.ts';
import { nameOfFile, readInput } from './input.ts';
import { print, type OutputOptions } from './output.ts';

/** UTF-16 takes two bytes for a character. */
const MOST_BYTES = 2 * MANIFEST_BYTES;

/** Reads a bare policy or its ConfigMap; `-` is standard input. Throws `InvalidPolicy` for a file that it could read. */
export async function readPolicyFile(path: string): Promise<Policy> {
  const text = await readInput(path, 'Name a policy or its ConfigMap.', MOST_BYTES);
  return parsePolicyOrConfigMap(text, nameOfFile(path));
}

/** The file's policy. With JSON output, an invalid one is reported on standard output, and there is none. */
export async function checkedPolicy(path: string, options: OutputOptions): Promise<Policy | undefined> {
  try {
    return await readPolicyFile(path);
  } catch (error) {
    if (!(error instanceof InvalidPolicy) || options.output !== 'json') throw error;
    const data = { file: nameOfFile(path), valid: false, problems: error.problems, warnings: [] };
    print({ data, lines: [], complete: false }, options);
    process.exitCode = EXIT.failed;
    return undefined;
  }
}
