import type { ClientRequest } from 'node:http';

/** The rest is for the wait until the API server asks for the body. */
const SHARE_OF_TIME_LEFT = 0.8;
const NEAR_MS = 1000;

interface Lease {
  /** How long it is before another can lead, or 0 if this process does not. */
  leftMs(): number;
  lengthen(): void;
}

interface FencedWrite {
  readonly timeoutMs: number;
  /** Step 3. Returns false if the body was kept back. */
  sendBody(request: ClientRequest, body: Buffer): boolean;
}

/**
 * Keeps a leader's write from landing under its successor, however long the process is frozen or the network holds it.
 *
 * 1. The headers go first, with `Expect: 100-continue` and a `timeout`. The API server counts that from their arrival.
 * 2. It asks for the body, which proves that the count has begun.
 * 3. The body is sent only if nobody else can lead for all of the timeout. One that comes later is not stored.
 *
 * It does not cover a delay in etcd, nor one in a proxy that asks for the body by itself.
 */
export class Fence {
  readonly #unanswered = new Set<Promise<void>>();
  /** Another for each time that it is opened. */
  #term: symbol | undefined;

  constructor(private readonly lease: Lease) {}

  open(): void {
    this.#term = Symbol();
  }

  /** Resolves once no write that has begun can still land. */
  async close(): Promise<void> {
    this.#term = undefined;
    await Promise.all(this.#unanswered);
  }

  begin(): FencedWrite {
    const term = this.#term;
    // The API server would take 0 for no timeout.
    const timeoutMs = Math.max(1, Math.floor(this.lease.leftMs() * SHARE_OF_TIME_LEFT));
    const endsAt = performance.now() + timeoutMs;
    const sendBody = (request: ClientRequest, body: Buffer): boolean => {
      if (!term || term !== this.#term || this.lease.leftMs() < timeoutMs) return false;
      this.#awaitAnswer(request.end(body), timeoutMs);
      // The next try may need longer, as when other webhooks hang and are then ignored. At the timeout the API server
      // answers 504 or just closes the connection, so only the time tells that it ran out.
      request.once('close', () => {
        if (Math.abs(performance.now() - endsAt) < NEAR_MS) this.lease.lengthen();
      });
      return true;
    };
    return { timeoutMs, sendBody };
  }

  #awaitAnswer(request: ClientRequest, timeoutMs: number): void {
    const ended = new Promise<void>((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        this.#unanswered.delete(ended);
        resolve();
      };
      const timer = setTimeout(end, timeoutMs);
      request.once('response', ({ statusCode = 500 }) => {
        // A server's error leaves the outcome open.
        if (statusCode < 500) end();
      });
    });
    this.#unanswered.add(ended);
  }
}
