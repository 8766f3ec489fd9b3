import { setFlagsFromString } from 'node:v8';
import { type FastifyInstance, fastify } from 'fastify';
import { pino } from 'pino';
import { startCertificateFiles } from './certs/files.ts';
import { startCertificates, type Certificates } from './certs/certificates.ts';
import { Controller } from './controller/controller.ts';
import { connect, type KubeClient } from './kube/client.ts';
import { messageOf } from './kube/errors.ts';
import type { ClusterChoice } from './kube/kubeconfig.ts';
import { resourcePath } from './kube/paths.ts';
import { Metrics, SAMPLE_MS } from './metrics/metrics.ts';
import { addReviewRoutes } from './webhook/routes.ts';
import { WebhookServer } from './webhook/server.ts';
import { CONTENT_TYPE } from './metrics/exposition.ts';

function healthServer(isReady: () => boolean, metrics: Metrics): FastifyInstance {
  const app = fastify({ forceCloseConnections: true, requestTimeout: 10_000, connectionTimeout: 120_000 });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_, reply) => (isReady() ? 'ok\n' : reply.code(503).send('not ready\n')));
  app.get('/metrics', async (_, reply) => reply.type(CONTENT_TYPE).send(await metrics.scrape()));
  return app;
}

export interface ServeOptions extends ClusterChoice {
  namespace: string;
  host?: string;
  port: number;
  healthPort: number;
  certDir?: string;
}

async function listen(
  app: Pick<FastifyInstance, 'listen'>,
  host: string | undefined,
  port: number,
  flag: string,
): Promise<void> {
  try {
    // "::" takes IPv4 too, but is refused where the kernel has no IPv6.
    await app.listen({ host: host ?? '::', port }).catch((error: unknown) => {
      if (host !== undefined) throw error;
      return app.listen({ host: '0.0.0.0', port });
    });
  } catch (error) {
    throw new Error(`${messageOf(error)}. Choose another ${flag} or --host.`, { cause: error });
  }
}

/** Watches outlast an unreachable server, but at start it is more likely a mistake that deserves an answer. */
async function requireNamespace(client: KubeClient, name: string): Promise<void> {
  const found = await client.find(resourcePath('v1/namespaces', { name }), { timeoutMs: 10_000 });
  if (!found) throw new Error(`There is no namespace ${name}. Install the chart, or correct --namespace.`);
}

/** Runs until `signalled` resolves, which also cuts short whatever the start is waiting for. */
export async function serve(options: ServeOptions, signalled: Promise<NodeJS.Signals>): Promise<void> {
  const { namespace, host, certDir } = options;
  // A list makes much garbage, and by default V8 lets the heap grow to several times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=10');
  // It would also double the young generation, to no gain.
  setFlagsFromString('--semi-space-growth-factor=1');
  const log = pino({ base: undefined });
  void signalled.then((signal) => log.info({ signal }, 'Stopping'));
  const client = await connect(options);
  if (await Promise.race([requireNamespace(client, namespace), signalled])) {
    client.close();
    return;
  }

  const controller = new Controller({ client, namespace, log });
  let certificates: Certificates | undefined;
  const metrics = new Metrics({ controller, certificateExpiresAt: () => certificates?.expiresAt, now: Date.now });
  const sampling = setInterval(() => metrics.sample(), SAMPLE_MS).unref();
  const webhook = new WebhookServer(log, metrics);
  const canReview = (): boolean => controller.ready && certificates?.ready === true;
  const health = healthServer(() => !webhook.draining && canReview(), metrics);
  addReviewRoutes(webhook.app, controller);
  await listen(health, host, options.healthPort, '--health-port');
  await listen(webhook.app, host, options.port, '--port');

  const stopped = new AbortController();
  const source = { log, signal: stopped.signal, onCertificate: webhook.useCertificate.bind(webhook) };
  const keepCertificates = async (): Promise<void> => {
    certificates = await (certDir === undefined
      ? startCertificates({ ...source, client, namespace })
      : startCertificateFiles({ ...source, folder: certDir, now: client.now }));
  };
  const started = controller.install
    .start()
    .then(() => Promise.all([keepCertificates(), controller.start()]))
    .then(() => log.info({ server: client.server, namespace, port: options.port }, 'Started'));

  const signal = await Promise.race([signalled, started.then(() => signalled)]);
  // No Service sends reviews to a replica that was never ready.
  await Promise.all([controller.resign(), webhook.close({ drain: signal === 'SIGTERM' && canReview() })]);
  stopped.abort();
  clearInterval(sampling);
  controller.stop();
  await health.close();
  client.close();
}
