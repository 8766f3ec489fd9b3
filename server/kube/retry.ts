import { setTimeout as sleep } from 'node:timers/promises';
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

/** As many as kubectl makes. */
const mostRetries = 10;

/** Repeats a read that gets 429, as lists do while a server's cache starts. Throws the last 429 once time is up or a signal fires. */
export async function whileBusy<T>(
  read: (leftMs: number) => Promise<T>,
  timeoutMs: number,
  signals: readonly AbortSignal[],
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  const backoff = new Backoff();
  for (let retries = 0, leftMs = timeoutMs; ; retries++) {
    try {
      return await read(leftMs);
    } catch (error) {
      const waitMs = backoff.next(error);
      leftMs = Math.floor(deadline - performance.now() - waitMs);
      if (!hasCode(error, 429) || retries === mostRetries || leftMs <= 0) throw error;
      await sleep(waitMs, undefined, { signal: AbortSignal.any([...signals]) }).catch(() => {
        throw error;
      });
    }
  }
}

/** The work's result, or nothing if that takes longer. The work goes on. */
export const orLate = <Result>(work: Promise<Result> | undefined, ms: number): Promise<Result | undefined> =>
  Promise.race([work, sleep(ms, undefined, { ref: false })]);

const outageAfterMs = 2000;

interface Outage {
  readonly failing: Map<OutageReporter, { since: number; wanted: () => boolean }>;
  /** Set once the warning is logged. */
  logged?: { since: number; activity: string };
}

/** The reporters that write to one log, which is to say one process, share the server's outages. */
const serverOutages = new WeakMap<Log, Outage>();

/**
 * Logs one warning once an activity has kept failing for two seconds, and one line when it works again.
 *
 * A server that is unreachable, overloaded or refuses the credentials is one outage for all reporters of a log, and it
 * ends when the last of them recovers. Any other failure, such as a missing right, is the activity's own and has its
 * own lines, so that neither kind hides the other.
 */
export class OutageReporter {
  private readonly own: Outage = { failing: new Map() };
  private readonly shared: Outage;

  /** `activity` completes "Cannot ...", as in `renew the Lease`. */
  constructor(
    private readonly log: Log,
    private readonly activity: string,
    private readonly now: () => number = () => performance.now(),
  ) {
    this.shared = serverOutages.get(log) ?? { failing: new Map() };
    serverOutages.set(log, this.shared);
  }

  /**
   * True once this activity has kept failing for long enough to report.
   * Work that may never be tried again passes `wanted`. Its failure is forgotten once that is false.
   */
  failed(error: unknown, wanted: () => boolean = () => true): boolean {
    const fields = { cause: messageOf(error) };
    this.log.debug(fields, `Will try again to ${this.activity}`);
    if (hasCode(error, 409, 410)) return false;
    const ofServer = hasCode(error, 0, 401, 429) || (error instanceof ApiError && error.code >= 500);
    const outage = ofServer ? this.shared : this.own;
    const now = this.now();
    const earlier = outage.failing.get(this);
    const since = earlier?.wanted() ? earlier.since : now;
    outage.failing.set(this, { since, wanted });
    const hasLasted = now - since >= outageAfterMs;
    if (outage.logged || !hasLasted) return hasLasted;
    outage.logged = { since, activity: ofServer ? 'use the API server' : this.activity };
    this.log.warn(fields, `Cannot ${outage.logged.activity}; still trying`);
    return true;
  }

  succeeded(): void {
    for (const outage of [this.own, this.shared]) {
      for (const [reporter, { wanted }] of outage.failing) {
        if (reporter === this || !wanted()) outage.failing.delete(reporter);
      }
      if (!outage.logged || outage.failing.size > 0) continue;
      this.log.info({ outageMs: Math.round(this.now() - outage.logged.since) }, `Can ${outage.logged.activity} again`);
      outage.logged = undefined;
    }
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
