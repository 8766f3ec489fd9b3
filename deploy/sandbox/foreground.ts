import { constants } from 'node:os';
import { describeError } from './errors.ts';
import { Workspace } from './workspace.ts';

/** Runs a job for a person at a terminal. However it ends, the workspace is closed before the process exits. */
export async function runInForeground(job: (workspace: Workspace) => Promise<void>): Promise<void> {
  const workspace = new Workspace();
  let exitCode: number | undefined;
  const end = async (code: number, message?: string): Promise<void> => {
    // Cleaning up makes the job fail, and that failure is no news.
    if (exitCode !== undefined) return;
    exitCode = code;
    if (message) console.error(message);
    await workspace.close();
    process.exit(code);
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => void end(128 + constants.signals[signal], '\nStopping and cleaning up.'));
  }
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => void end(1));
  await job(workspace).then(
    () => end(0),
    (error: unknown) => end(1, `\n${describeError(error)}`),
  );
}
