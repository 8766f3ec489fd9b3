import { pino } from 'pino';
import type { KubeObject } from '../../policies/kubernetes.ts';
import type { Context } from '../../server/controller/context.ts';
import { hasCode } from '../../server/kube/errors.ts';
import type { Watcher } from '../../server/kube/watcher.ts';

export type Watch = Pick<Watcher<KubeObject>, 'start' | 'stop' | 'current' | 'lastContactAt'>;

/** A quiet watch and a dead one look alike. Each is opened anew within a second more than this, which tells them apart. */
const WATCH_SECONDS = 3;
const OLD_AFTER_MS = 8000;
/** The page tells of outages, so the terminal gets only errors. */
const log = pino({ level: 'error' }, process.stderr);

interface Reporting extends Pick<Context, 'log'> {
  watchSeconds: number;
  onOutage: (cause: string | undefined) => void;
}

/** Knows when the cluster was last read: the latest time by which every watch had heard from the API server. */
export class Freshness {
  readonly #watches = new Set<Watch>();
  readonly #outages = new Map<symbol, string>();
  #readAt = Date.now();

  /** Why some watch keeps failing. */
  get outage(): string | undefined {
    return this.#outages.values().next().value;
  }

  /** The options with which one watch reports here. */
  reporting(): Reporting {
    const watch = Symbol();
    const onOutage = (cause: string | undefined): void => {
      if (cause === undefined) this.#outages.delete(watch);
      else this.#outages.set(watch, cause);
    };
    return { log, watchSeconds: WATCH_SECONDS, onOutage };
  }

  get readAt(): number {
    return this.#readAt;
  }

  isOld(now: number): boolean {
    return now - this.#readAt > OLD_AFTER_MS;
  }

  /** A list that is under way is no read yet. */
  update(): void {
    const times = [...this.#watches].map(({ current, lastContactAt }) => (current ? lastContactAt : 0));
    if (times.length > 0) this.#readAt = Math.max(this.#readAt, Math.min(...times));
  }

  /** Starts all of these watches, or none. */
  async start(watches: readonly Watch[]): Promise<void> {
    try {
      for (const watch of watches) await watch.start();
    } catch (error) {
      this.stop(watches);
      throw error;
    }
    for (const watch of watches) this.#watches.add(watch);
  }

  /** False, if the viewer lacks the right to one of them. */
  startIfAllowed(watches: readonly Watch[]): Promise<boolean> {
    return this.start(watches).then(
      () => true,
      (error: unknown) => {
        if (error instanceof Error && hasCode(error.cause, 403)) return false;
        throw error;
      },
    );
  }

  stop(watches: readonly Watch[]): void {
    for (const watch of watches) {
      watch.stop();
      this.#watches.delete(watch);
    }
  }
}
