import { spawn, type ChildProcess } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { basename } from 'node:path';
import { createInterface } from 'node:readline';
import { until } from './until.ts';
import { onParentDeath } from './watchdog.ts';

export interface ChildOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  logFile?: string;
  onLine?: (line: string, stream: 'stdout' | 'stderr') => void;
}

interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A process in a group of its own, so that Ctrl-C reaches only its parent. It never outlives that parent. */
export class Child {
  readonly name: string;
  /** Settles once the process has ended and all its output is read. */
  readonly exited: Promise<Exit>;
  readonly #process: ChildProcess;
  readonly #lastLines: string[] = [];
  #running = true;

  constructor(command: string, args: string[], { cwd, env, logFile, onLine }: ChildOptions = {}) {
    this.name = basename(command);
    const child = spawn(command, args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    this.#process = child;
    const dismiss = child.pid === undefined ? undefined : onParentDeath('kill -s KILL -- "-$1"', String(child.pid));
    const read = (stream: 'stdout' | 'stderr'): void => {
      createInterface(child[stream]).on('line', (line) => {
        if (this.#lastLines.push(line) > 15) this.#lastLines.shift();
        if (logFile) appendFileSync(logFile, `${line}\n`);
        onLine?.(line, stream);
      });
    };
    read('stdout');
    read('stderr');
    child.on('error', (error) => this.#lastLines.push(error.message));
    this.exited = new Promise((resolve) => {
      child.on('close', (code, signal) => {
        this.#running = false;
        dismiss?.();
        resolve({ code, signal });
      });
    });
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  get running(): boolean {
    return this.#running;
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  /** Asks the process to end, and waits until it has. */
  stop(): Promise<Exit> {
    this.signal('SIGTERM');
    return this.exited;
  }

  /** Ends the process, and all that it started, at once. */
  kill(): Promise<Exit> {
    try {
      if (this.#running && this.pid !== undefined) process.kill(-this.pid, 'SIGKILL');
    } catch {
      // The group ended by itself a moment ago.
    }
    return this.exited;
  }

  /** Waits for `isReady`, and fails at once, with the last output, if the process ends first. */
  async untilReady(isReady: () => boolean | Promise<boolean>): Promise<void> {
    try {
      await until(async () => !this.#running || (await isReady()), `${this.name} to be ready`);
    } catch (error) {
      throw this.failure(error instanceof Error ? `is not ready (${error.message})` : 'is not ready');
    }
    if (!this.#running) throw this.failure('ended before it was ready');
  }

  failure(what: string): Error {
    return new Error([`${this.name} ${what}:`, ...this.#lastLines].join('\n  '));
  }
}
