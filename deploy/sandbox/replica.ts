import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from './child.ts';
import { packageRoot } from './package-root.ts';
import { freePort, loopback } from './ports.ts';
import type { Workspace } from './workspace.ts';

/** A pino record. A line of any other shape, such as a crash or one of Node's warnings, counts as an error. */
interface LogRecord {
  level: number | string;
  msg?: string;
  [field: string]: unknown;
}

export interface ReplicaOptions {
  kubeconfig: string;
  /** What stands for `podgate`. Default: this checkout's build. */
  command?: [string, ...string[]];
  /** More flags for `podgate serve`. */
  args?: string[];
  host?: string;
  port?: number;
}

export const builtPodgate: [string, string] = [process.execPath, join(packageRoot, 'dist', 'server', 'main.js')];

/** One `podgate serve` process, with its log and a readiness probe. */
export class Replica {
  readonly logs: LogRecord[] = [];
  readonly process: Child;
  readonly port: number;
  readonly healthUrl: string;
  #ready = false;

  static async start(workspace: Workspace, options: ReplicaOptions): Promise<Replica> {
    return new Replica(workspace, options, options.port ?? (await freePort()), await freePort());
  }

  private constructor(workspace: Workspace, options: ReplicaOptions, port: number, healthPort: number) {
    const { kubeconfig, command: [program, ...prefix] = builtPodgate, args = [], host = loopback } = options;
    this.port = port;
    this.healthUrl = `http://${host}:${healthPort}`;
    const flags = ['--kubeconfig', kubeconfig, '--host', host, '--port', `${port}`, '--health-port', `${healthPort}`];
    this.process = workspace.start(program, [...prefix, 'serve', ...flags, ...args], {
      logFile: workspace.path('podgate.log'),
      onLine: (line) => this.logs.push(parseRecord(line)),
    });
    void this.#probe();
  }

  /** What /readyz last said. */
  get ready(): boolean {
    return this.#ready && this.process.running;
  }

  untilReady(): Promise<void> {
    return this.process.untilReady(() => this.ready);
  }

  /** The records at warning level or above. */
  problems(): LogRecord[] {
    return this.logs.filter(({ level }) =>
      typeof level === 'number' ? level >= 40 : ['warn', 'error', 'fatal'].includes(level),
    );
  }

  async #probe(): Promise<void> {
    while (this.process.running) {
      try {
        const response = await fetch(`${this.healthUrl}/readyz`, { signal: AbortSignal.timeout(5000) });
        await response.arrayBuffer();
        this.#ready = response.ok;
      } catch {
        this.#ready = false;
      }
      await sleep(100);
    }
  }
}

function parseRecord(line: string): LogRecord {
  try {
    const record: unknown = JSON.parse(line);
    if (isLogRecord(record)) return record;
  } catch {
    // Not JSON: kept as an error below.
  }
  return { level: 50, msg: line };
}

function isLogRecord(value: unknown): value is LogRecord {
  return typeof value === 'object' && value !== null && 'level' in value;
}
