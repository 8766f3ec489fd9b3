import { fastify, type FastifyInstance } from 'fastify';

export function healthServer(isReady: () => boolean): FastifyInstance {
  const app = fastify({ forceCloseConnections: true, requestTimeout: 10_000, connectionTimeout: 120_000 });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_, reply) => (isReady() ? 'ok\n' : reply.code(503).send('not ready\n')));
  return app;
}
