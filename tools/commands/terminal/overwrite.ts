import { fstatSync, statSync, type Stats } from 'node:fs';
import { nameOfFile } from './input.ts';

/** A file that cannot be looked at is reported when it is read or written. */
function statOf(path: string): Stats | undefined {
  try {
    return path === '-' ? fstatSync(0) : statSync(path);
  } catch {
    return undefined;
  }
}

/** Throws if the file that `flag` names is one of the inputs, by any path or link. `-` is standard input. */
export function refuseToOverwrite(flag: string, output: string | undefined, inputs: readonly string[]): void {
  const target = output === undefined || output === '-' ? undefined : statOf(output);
  if (!target?.isFile()) return;
  for (const input of inputs) {
    const source = statOf(input);
    if (source?.dev === target.dev && source.ino === target.ino)
      throw new Error(`${flag} would overwrite ${nameOfFile(input)}, which this command reads. Give it another file.`);
  }
}
