import { pino, type Logger } from 'pino';

const parse: (line: string) => { level: number; msg: string; cause?: string } = JSON.parse;
const WARN = 40;
const INFO = 30;

/** Tells which watches are failing. A watch logs a warning when an outage begins, and a note when it ends. */
export class Outages {
  readonly #failing = new Map<Logger, string>();

  get current(): string | undefined {
    return [...this.#failing.values()][0];
  }

  /** The log for one watch. */
  log(): Logger {
    const write = (line: string): void => {
      const { level, msg, cause = msg } = parse(line);
      if (level === WARN) this.#failing.set(log, cause);
      else if (level === INFO) this.#failing.delete(log);
      else process.stderr.write(line);
    };
    const log: Logger = pino({}, { write });
    return log;
  }
}
