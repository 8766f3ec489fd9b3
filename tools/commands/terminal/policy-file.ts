import type { Problem } from '../../../policies/config/document.ts';
import { InvalidPolicy } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { EXIT } from '../../../server/exit.ts';
import { nameOfFile, readInput } from './input.ts';
import { print, type OutputOptions } from './output.ts';
import { MANIFEST_BYTES, readPolicyOrConfigMap, type FiledPolicy } from '../policy/manifest.ts';

/** UTF-16 takes two bytes for a character. */
const MOST_BYTES = 2 * MANIFEST_BYTES;

/** Reads a bare policy or its ConfigMap; `-` is standard input. Throws `InvalidPolicy` for a file that it could read. */
async function readWritten(path: string): Promise<FiledPolicy> {
  const text = await readInput(path, 'Name a policy or its ConfigMap.', MOST_BYTES);
  return readPolicyOrConfigMap(text, nameOfFile(path));
}

export const readPolicyFile = async (path: string): Promise<Policy> => (await readWritten(path)).policy;

export const warningFields = (
  warnings: readonly Problem[],
): { warnings: string[]; warningPlaces: readonly Problem[] } => ({
  warnings: warnings.map(({ message }) => message),
  warningPlaces: warnings,
});

/** The file's policy. With JSON output, an invalid one is reported on standard output, and there is none. */
export async function checkedPolicy(path: string, options: OutputOptions): Promise<FiledPolicy | undefined> {
  try {
    return await readWritten(path);
  } catch (error) {
    if (!(error instanceof InvalidPolicy) || options.output !== 'json') throw error;
    const data = { file: nameOfFile(path), valid: false, problems: error.problems, ...warningFields([]) };
    print({ data, lines: [], complete: false }, options);
    process.exitCode = EXIT.failed;
    return undefined;
  }
}
