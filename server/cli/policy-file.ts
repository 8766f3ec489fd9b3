import { createReadStream } from 'node:fs';
import { MANIFEST_BYTES, parsePolicyOrConfigMap } from '../../policies/config/manifest.ts';
import { decodeText } from '../../policies/config/parse.ts';
import type { Policy } from '../../policies/config/policy.ts';
import { messageOf } from '../kube/errors.ts';

export const nameOfFile = (path: string): string => (path === '-' ? 'standard input' : path);

/** UTF-16 takes two bytes for a character. */
const MOST_BYTES = 2 * MANIFEST_BYTES;

async function bytesOf(path: string): Promise<Buffer> {
  const source: AsyncIterable<Buffer> = path === '-' ? process.stdin : createReadStream(path);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    if ((size += chunk.length) > MOST_BYTES) throw new Error(`it is larger than ${MOST_BYTES / 1024} KiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads a bare policy or its ConfigMap; `-` is standard input. Throws `InvalidPolicy` for a file that it could read. */
export async function readPolicyFile(path: string): Promise<Policy> {
  const bytes = await bytesOf(path).catch((cause: unknown) => {
    throw new Error(`Cannot read ${nameOfFile(path)}: ${messageOf(cause)}. Name a policy or its ConfigMap.`, { cause });
  });
  return parsePolicyOrConfigMap(decodeText(bytes), nameOfFile(path));
}
