import { mkdtempSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, type ChildOptions } from './child.ts';
import { onParentDeath } from './watchdog.ts';

/** Owns a private temporary folder and all that runs in it. `close` may come at any moment and leaves nothing. */
export class Workspace {
  readonly #folder = mkdtempSync(join(tmpdir(), 'podgate-'));
  // The pause lets the children's own watchdogs stop them writing here.
  readonly #dismiss = onParentDeath('sleep 1; rm -rf "$1"', this.#folder);
  readonly #cleanups: (() => unknown)[] = [];
  #closing: Promise<void> | undefined;

  path(...names: string[]): string {
    return join(this.#folder, ...names);
  }

  write(name: string, text: string): string {
    this.#refuseIfClosed();
    writeFileSync(this.path(name), text, { mode: 0o600 });
    return this.path(name);
  }

  /** Cleanups run last in, first out. */
  onClose(cleanup: () => unknown): void {
    if (this.#closing) cleanup();
    else this.#cleanups.push(cleanup);
  }

  start(command: string, args: string[], options: ChildOptions = {}): Child {
    this.#refuseIfClosed();
    const child = new Child(command, args, { cwd: this.#folder, ...options });
    this.onClose(() => child.kill());
    return child;
  }

  /** Runs a command to its end and returns its standard output. A failure carries its last lines. */
  async run(command: string, args: string[], options: ChildOptions = {}): Promise<string> {
    let output = '';
    const child = this.start(command, args, {
      ...options,
      onLine: (line, stream) => {
        if (stream === 'stdout') output += `${line}\n`;
        options.onLine?.(line, stream);
      },
    });
    if ((await child.exited).code !== 0) throw child.failure('failed');
    return output;
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#cleanUp());
  }

  async #cleanUp(): Promise<void> {
    for (const cleanup of this.#cleanups.reverse()) await cleanup();
    await rm(this.#folder, { recursive: true, force: true });
    this.#dismiss();
  }

  #refuseIfClosed(): void {
    if (this.#closing) throw new Error('The workspace is closed.');
  }
}
