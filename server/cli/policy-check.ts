import { doubtsAbout } from '../../policies/config/doubts.ts';
import { InvalidPolicy } from '../../policies/config/parse.ts';
import type { Policy } from '../../policies/config/policy.ts';
import { EXIT } from './exit.ts';
import { counted, print, type OutputOptions } from './output.ts';
import { nameOfFile, readPolicyFile } from './policy-file.ts';

export const warningLines = (warnings: readonly string[]): string[] => warnings.map((text) => `Warning: ${text}`);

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

export async function checkPolicy(path: string, options: OutputOptions): Promise<void> {
  const policy = await checkedPolicy(path, options);
  if (!policy) return;
  const file = nameOfFile(path);
  const warnings = doubtsAbout(policy);
  const data = { file, valid: true, queues: [...policy.queues.keys()], problems: [], warnings };
  const lines = [...warningLines(warnings), `${file} is a valid policy with ${counted(policy.queues.size, 'queue')}.`];
  print({ data, lines, complete: true }, options);
}
