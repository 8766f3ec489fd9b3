import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '../kube/errors.ts';

/** A whole file, or standard input for `-`. An error calls it `name`, and ends with `remedy`. */
export function readInput(path: string, name: string, remedy: string): Promise<Buffer> {
  return (path === '-' ? buffer(process.stdin) : readFile(path)).catch((cause: unknown) => {
    throw new Error(`Cannot read ${name}: ${messageOf(cause)}. ${remedy}`, { cause });
  });
}
