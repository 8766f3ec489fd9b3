import { lstat, rename, rm, writeFile } from 'node:fs/promises';
import { messageOf } from '../../../server/kube/errors.ts';

/** A failed write leaves an earlier file as it was. A link, device or pipe must stay one, so it is written through. */
export async function save(file: string, text: string): Promise<void> {
  const draft = `${file}.${process.pid}.tmp`;
  try {
    const existing = await lstat(file).catch(() => undefined);
    const replaceable = existing?.isFile() ?? true;
    await writeFile(replaceable ? draft : file, text, { mode: existing?.isFile() ? existing.mode : undefined });
    if (replaceable) await rename(draft, file);
  } catch (cause) {
    await rm(draft, { force: true });
    throw new Error(`Cannot write ${file}: ${messageOf(cause)}`, { cause });
  }
}
