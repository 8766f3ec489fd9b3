import { createReadStream } from 'node:fs';
import { decodeText } from '../../../policies/config/parse.ts';
import { messageOf } from '../../../server/kube/errors.ts';

export const nameOfFile = (path: string): string => (path === '-' ? 'standard input' : path);

/** The text of a file, or of standard input for `-`. An error ends with `remedy`. */
export async function readInput(path: string, remedy: string, mostBytes = Infinity): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    const source: AsyncIterable<Buffer> = path === '-' ? process.stdin : createReadStream(path);
    for await (const chunk of source) {
      if ((size += chunk.length) > mostBytes) throw new Error(`it is larger than ${mostBytes / 1024} KiB`);
      chunks.push(chunk);
    }
  } catch (cause) {
    throw new Error(`Cannot read ${nameOfFile(path)}: ${messageOf(cause)}. ${remedy}`, { cause });
  }
  return decodeText(Buffer.concat(chunks));
}
