import { execFile } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'vitest';
import { kubernetes } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';

/** A page's steps in order: `{ file, text }` for YAML that it says to save, and `{ command, output }`. */
export function stepsOf(page: string) {
  const blocks = readFileSync(page, 'utf8').matchAll(
    /as `([\w.]+\.yaml)`[^]*?```yaml\n([^]*?)```|```console\n([^]*?)```/g,
  );
  return [...blocks].flatMap(([, file, text, session]) =>
    file
      ? { file, text }
      : session
          .split(/^\$ /m)
          .slice(1)
          .map((step) => ({ command: step.split('\n')[0], output: step.replace(/.*\n/, '') })),
  );
}

/** Without what differs from run to run: times, ages, hours, generated names, and so the widths of columns. */
export const steady = (output: string) =>
  output
    .replace(/\b([a-z]+)(-[a-z0-9]{8,10})?-[b-df-hj-np-tv-z2-9]{5}\b/g, '$1-POD')
    .replace(/\d{4}-\d\d-\d\d[T ][\d:]+Z?/g, 'TIME')
    .replace(/\b(\d+(ms|[smhd]))+\b/g, 'AGE')
    .replace(/[\d.]+ +\d+% +\d{4}-\d\d-\d\d/g, 'LEFT')
    .replace(/<?\b\d+\.\d\d\b/g, 'HOURS')
    .replace(/ +/g, ' ')
    .trim();

/** Runs a page's steps. A command that only reads is repeated until the cluster has caught up with the page. */
export async function follow(steps, workspace, shell) {
  expect(steps.length).toBeGreaterThan(5);
  for (const { file, text, command, output } of steps) {
    const run = () => shell(command).then((result) => ({ ...result, command, output: steady(result.output) }));
    const expected = { command, failed: false, output: steady(output ?? '') };
    if (file) workspace.write(file, text);
    else if (/^podgate (list|why|status|usage|history)/.test(command))
      await expect.poll(run, { timeout: 90_000, interval: 250 }).toEqual(expected);
    else expect(await run()).toEqual(expected);
  }
}

/** A shell with kubectl and podgate. It gives what a command writes to the terminal. */
export async function shellFor(workspace, kubeconfig: string) {
  const kubectl = await new ProgramFinder(workspace).find(kubernetes('kubectl'));
  mkdirSync(workspace.path('bin'), { recursive: true });
  chmodSync(workspace.write('bin/podgate', `#!/bin/sh\nexec '${builtPodgate.join("' '")}' "$@"\n`), 0o755);
  const PATH = `${workspace.path('bin')}:${dirname(kubectl)}:${process.env.PATH}`;
  const options = { cwd: workspace.path('.'), env: { PATH, HOME: workspace.path('.'), KUBECONFIG: kubeconfig } };
  return (command: string) =>
    new Promise<{ failed: boolean; output: string }>((resolve) =>
      execFile('sh', ['-c', `{ ${command}; } 2>&1`], options, (error, output) => resolve({ failed: !!error, output })),
    );
}
