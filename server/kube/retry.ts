import type { Logger } from 'pino';
import { ApiError, hasCode, messageOf } from './errors.ts';

export type Log = Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;

const longestRetryAfterMs = 60_000;

/** Delays that double, spread over their upper half so that replicas do not retry in step. */
export class Backoff {
  private failures = 0;

  constructor(
    private readonly baseMs = 100,
    private readonly maxMs = 5000,
    private readonly random: () => number = Math.random,
  ) {}

  /** How long to wait after this failure: at least what its Retry-After asks, up to a minute. */
  next(error?: unknown): number {
    const ceiling = Math.min(this.maxMs, this.baseMs * 2 ** this.failures++);
    const asked = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
    return Math.max((ceiling * (1 + this.random())) / 2, Math.min(asked, longestRetryAfterMs));
  }

  reset(): void {
    this.failures = 0;
  }
}

const outageAfterMs = 2000;

/** Logs one warning once an activity has kept failing for two seconds, and one line when it works again. */
export class OutageReporter {
  private failingSince: number | undefined;
  private warned = false;

  /** `activity` completes "Cannot ...", as in `renew the Lease`. */
  constructor(
    private readonly log: Log,
    private readonly activity: string,
    private readonly now: () => number = () => performance.now(),
  ) {}

  failed(error: unknown): void {
    const fields = { cause: messageOf(error) };
    const routine = hasCode(error, 409, 410);
    if (!routine) this.failingSince ??= this.now();
    if (routine || this.warned || this.elapsed() < outageAfterMs) {
      this.log.debug(fields, `Will try again to ${this.activity}`);
      return;
    }
    this.warned = true;
    this.log.warn(fields, `Cannot ${this.activity}; still trying`);
  }

  succeeded(): void {
    if (this.warned) this.log.info({ outageMs: Math.round(this.elapsed()) }, `Can ${this.activity} again`);
    this.failingSince = undefined;
    this.warned = false;
  }

  private elapsed(): number {
    return this.failingSince === undefined ? 0 : this.now() - this.failingSince;
  }
}

/** The pause in one loop, which an event can cut short. A ring between two pauses skips the next. */
export class Alarm {
  private rung = false;
  private wake: (() => void) | undefined;

  async sleep(ms: number): Promise<void> {
    if (!this.rung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    this.rung = false;
  }

  ring(): void {
    this.rung = true;
    this.wake?.();
  }
}
