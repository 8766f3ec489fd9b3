import type { ClientRequest } from 'node:http';

/** The rest is for the wait until the API server asks for the body. */
const SHARE_OF_TIME_LEFT = 0.8;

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
 * A proxy that asks for the body by itself hides step 2, so the time that a request spends in it is not covered.
 */
export class Fence {
  readonly #unanswered = new Set<Promise<void>>();
  #term = 0;

  /** `leftMs` is how long it is before another can lead, or 0 if this process must not write. */
  constructor(private readonly leftMs: () => number) {}

  begin(): FencedWrite {
    const term = this.#term;
    // The API server would take 0 for no timeout.
    const timeoutMs = Math.max(1, Math.floor(this.leftMs() * SHARE_OF_TIME_LEFT));
    const sendBody = (request: ClientRequest, body: Buffer): boolean => {
      if (term !== this.#term || this.leftMs() < timeoutMs) return false;
      this.#awaitAnswer(request.end(body), timeoutMs);
      return true;
    };
    return { timeoutMs, sendBody };
  }

  /** Resolves once no write that has begun can still land. */
  async endTerm(): Promise<void> {
    this.#term++;
    await Promise.all(this.#unanswered);
  }

  #awaitAnswer(request: ClientRequest, timeoutMs: number): void {
    const ended = new Promise<void>((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        this.#unanswered.delete(ended);
        resolve();
      };
      const timer = setTimeout(end, timeoutMs);
      request.once('response', end);
    });
    this.#unanswered.add(ended);
  }
}
