import { createHash } from 'node:crypto';

const KEPT_MS = 60_000;
const MOST = 5000;

/** The API server's recent replies, so that the pods of one workload cost one question between them. */
export class RecentReplies<Reply> {
  readonly #kept = new Map<string, Promise<Reply>>();
  #since = performance.now();

  /** A failure is shared by those who wait for it, and then forgotten. */
  to(question: readonly unknown[], ask: () => Promise<Reply>): Promise<Reply> {
    if (performance.now() - this.#since > KEPT_MS || this.#kept.size >= MOST) {
      this.#kept.clear();
      this.#since = performance.now();
    }
    // A tenant writes parts of the question, at any length.
    const key = createHash('sha256').update(JSON.stringify(question)).digest('base64');
    let reply = this.#kept.get(key);
    if (!reply) {
      this.#kept.set(key, (reply = ask()));
      reply.catch(() => this.#kept.delete(key));
    }
    return reply;
  }
}
