import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import type { ControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { listen } from './network.ts';

/**
 * A network between a client and the API server, which can hold up what the client sends. Unlike the relay it reads
 * nothing, and it delivers what it holds even after the client has given up.
 */
export async function startLink({ workspace }: ControlPlane, kubeconfig: string) {
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { cluster } = config.clusters[0];
  const serverPort = Number(new URL(cluster.server).port);
  let held: { to: Socket; chunk: Buffer }[] | undefined;
  const server = createServer({ noDelay: true }, (client) => {
    const to = connect({ host: '127.0.0.1', port: serverPort, noDelay: true });
    to.on('error', () => client.destroy()).pipe(client);
    client.on('error', () => undefined);
    client.on('data', (chunk) => (held ? held.push({ to, chunk }) : to.write(chunk)));
    client.on('close', () => held ?? to.destroy());
  });
  const port = await listen(server);
  cluster.server = `https://127.0.0.1:${port}`;
  return {
    kubeconfig: workspace.write(`kubeconfig-link-${port}`, JSON.stringify(config)),
    hold: () => void (held = []),
    heldBytes: () => (held ?? []).reduce((sum, { chunk }) => sum + chunk.length, 0),
    deliver() {
      for (const { to, chunk } of held ?? []) to.write(chunk);
      held = undefined;
    },
  };
}
