import { expect, test } from 'vitest';
import { complete } from '../../../../tools/commands/completion.ts';
import { program } from '../../../../tools/commands/program.ts';

const after = (line) => {
  const { files, words } = complete(program(), line.split(' '));
  return files ? 'files' : words.map(([word]) => word).join(' ');
};

test.each([
  ['po', 'policy'],
  ['help ev', 'evict'],
  ['policy a', 'apply'],
  ['policy apply --d', '--dry-run'],
  ['policy apply ', 'files'],
  ['policy apply --dry-run --context prod ', 'files'],
  ['policy apply policy.yaml ', ''],
  ['status -o ', 'text json'],
  ['usage --output=c', 'csv'],
  ['usage --by =', 'queue user flavor namespace'],
  ['usage --by = u', 'user'],
  ['status --kubeconfig ', 'files'],
  ['evict --queue ', ''],
  ['import ', 'kueue'],
  ['import kueue a.yaml ', 'files'],
  ['nonsense ', ''],
])('%j completes to %j', (line, offered) => {
  expect(after(line)).toBe(offered);
});
