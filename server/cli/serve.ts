import { once } from 'node:events';
import type { FastifyInstance } from 'fastify';
import { pino } from 'pino';
import { startCertificates, type Certificates } from '../controller/certificates.ts';
import { Controller } from '../controller/controller.ts';
import { connect } from '../kube/client.ts';
import { messageOf } from '../kube/errors.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { resourcePath } from '../kube/paths.ts';
import { healthServer } from '../webhook/health.ts';
import { addReviewRoutes } from '../webhook/routes.ts';
import { WebhookServer } from '../webhook/server.ts';

export interface ServeOptions extends ClusterChoice {
  namespace: string;
  host?: string;
  port: number;
  healthPort: number;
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

export async function serve(options: ServeOptions): Promise<void> {
  const { namespace, host } = options;
  const log = pino({ base: undefined });
  const client = await connect(options);
  // Watches outlast an unreachable server, but at start it is more likely a mistake that deserves an answer.
  await client.find(resourcePath('v1/namespaces', { name: namespace }), { timeoutMs: 10_000 }).then((found) => {
    if (!found) throw new Error(`There is no namespace ${namespace}. Install the chart, or correct --namespace.`);
  });

  const controller = new Controller({ client, namespace, log });
  const webhook = new WebhookServer(log);
  let certificates: Certificates | undefined = undefined;
  const health = healthServer(() => !webhook.draining && controller.ready && certificates?.ready === true);
  addReviewRoutes(webhook.app, controller);
  await listen(health, host, options.healthPort, '--health-port');
  await listen(webhook.app, host, options.port, '--port');

  await controller.install.start();
  [certificates] = await Promise.all([
    startCertificates({ client, namespace, log, onCertificate: (pair) => webhook.useCertificate(pair) }),
    controller.start(),
  ]);
  log.info({ server: client.server, namespace, port: options.port }, 'Started');

  const signal = await Promise.race(['SIGTERM', 'SIGINT'].map((name) => once(process, name).then(() => name)));
  log.info({ signal }, 'Stopping');
  await Promise.all([controller.resign(), webhook.close({ drain: signal === 'SIGTERM' })]);
  certificates.stop();
  controller.stop();
  await health.close();
  client.close();
}
