import { doubtsAbout } from '../../policies/config/doubts.ts';
import { nameOfFile } from './terminal/input.ts';
import { counted, print, warningLines, type OutputOptions } from './terminal/output.ts';
import { checkedPolicy } from './terminal/policy-file.ts';

export async function checkPolicy(path: string, options: OutputOptions): Promise<void> {
  const policy = await checkedPolicy(path, options);
  if (!policy) return;
  const file = nameOfFile(path);
  const warnings = doubtsAbout(policy);
  const data = { file, valid: true, queues: [...policy.queues.keys()], problems: [], warnings };
  const lines = [...warningLines(warnings), `${file} is a valid policy with ${counted(policy.queues.size, 'queue')}.`];
  print({ data, lines, complete: true }, options);
}
