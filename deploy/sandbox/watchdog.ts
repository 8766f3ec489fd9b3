import { spawn } from 'node:child_process';

/**
 * Runs a shell script, with `argument` as $1, if this process dies before it calls the returned function.
 * The shell waits for its input to end, which the kernel brings about even after SIGKILL.
 */
export function onParentDeath(script: string, argument: string): () => void {
  const shell = spawn('/bin/sh', ['-c', `read _ || { ${script}; }`, 'watchdog', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  shell.stdin.on('error', () => undefined);
  return () => shell.stdin.end('\n');
}
