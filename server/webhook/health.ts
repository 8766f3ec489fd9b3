import { fastify, type FastifyInstance } from 'fastify';
import type { Metrics } from '../metrics/metrics.ts';

export function healthServer(isReady: () => boolean, metrics: Metrics): FastifyInstance {
  const app = fastify({ forceCloseConnections: true, requestTimeout: 10_000, connectionTimeout: 120_000 });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_, reply) => (isReady() ? 'ok\n' : reply.code(503).send('not ready\n')));
  app.get('/metrics', async (_, reply) => reply.type(metrics.registry.contentType).send(await metrics.scrape()));
  return app;
}
