import type { Server } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { fastify, type FastifyError, type FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { Refusal } from '../../policies/errors.ts';
import { LIMITS } from '../../policies/limits.ts';

/** Above the API server's 90 s, so that it closes an idle connection first and no call meets a closing one. */
const KEEP_ALIVE_MS = 120_000;
/** The API server gives up on a review after 10 s. */
const REQUEST_MS = 10_000;
/** A Service goes on sending to a terminating pod for a moment. */
const DRAIN = { leastMs: 3000, quietMs: 1000, mostMs: 15_000 };

/** The TLS listener for reviews. */
export class WebhookServer {
  readonly app: FastifyInstance<Server>;
  draining = false;
  #lastReviewAt = 0;

  constructor(log: Logger) {
    this.app = fastify({
      https: {
        minVersion: 'TLSv1.2',
        handshakeTimeout: REQUEST_MS,
        headersTimeout: REQUEST_MS,
        connectionsCheckingInterval: 1000,
      },
      bodyLimit: LIMITS.reviewBytes,
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: REQUEST_MS,
      return503OnClosing: false,
      // Both are legal keys in a pod, and nothing here merges a body into another object.
      onProtoPoisoning: 'ignore',
      onConstructorPoisoning: 'ignore',
    });
    this.app.addHook('onSend', (_, reply, payload, done) => {
      if (this.draining) {
        this.#lastReviewAt = performance.now();
        reply.header('connection', 'close');
      }
      done(null, payload);
    });
    this.app.setErrorHandler((error: FastifyError, _, reply) => {
      const status = error instanceof Refusal ? 400 : (error.statusCode ?? 500);
      if (status >= 500) log.error({ err: error }, 'Could not answer a review');
      const limit = status === 413 ? `: the limit is ${LIMITS.reviewBytes / 2 ** 20} MiB` : '';
      const refusal =
        error instanceof Refusal || status >= 500 ? error : new Refusal('MalformedReview', error.message + limit);
      return reply.code(status).send({ message: refusal.message });
    });
  }

  useCertificate(pair: { cert: string; key: string }): void {
    this.app.server.setSecureContext({ ...pair, minVersion: 'TLSv1.2' });
  }

  /** With `drain`, it answers until reviews stop coming, and tells each caller to take its next one elsewhere. */
  async close({ drain }: { drain: boolean }): Promise<void> {
    this.draining = true;
    if (drain) {
      const deadline = performance.now() + DRAIN.mostMs;
      await sleep(DRAIN.leastMs);
      while (performance.now() < Math.min(deadline, this.#lastReviewAt + DRAIN.quietMs)) await sleep(100);
    }
    const impatient = setTimeout(() => this.app.server.closeAllConnections(), REQUEST_MS);
    await this.app.close();
    clearTimeout(impatient);
  }
}
