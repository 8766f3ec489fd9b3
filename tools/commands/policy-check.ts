import { warningsAbout } from '../../policies/config/doubts.ts';
import { withPlace } from '../../policies/config/problems.ts';
import { nameOfFile } from './terminal/input.ts';
import { print, warningLines, type OutputOptions } from './terminal/output.ts';
import { checkedPolicy, warningFields } from './terminal/policy-file.ts';
import { counted } from '../../policies/errors.ts';

export async function checkPolicy(path: string, options: OutputOptions): Promise<void> {
  const written = await checkedPolicy(path, options);
  if (!written) return;
  const file = nameOfFile(path);
  const { queues } = written.policy;
  const warnings = warningsAbout(written, { now: Date.now() });
  const data = { file, valid: true, queues: [...queues.keys()], problems: [], ...warningFields(warnings) };
  const lines = [
    ...warningLines(warnings.map((warning) => withPlace(written.file, warning))),
    `${file} is a valid policy with ${counted(queues.size, 'queue')}.`,
  ];
  print({ data, lines, complete: true }, options);
}
