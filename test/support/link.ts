import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import type { ControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { listen } from './network.ts';

/** One direction of every connection. */
function direction() {
  let held: { to: Socket; chunk: Buffer }[] | undefined;
  return {
    carry(from: Socket, to: Socket) {
      from.on('error', () => undefined);
      from.on('data', (chunk) => (held ? held.push({ to, chunk }) : to.write(chunk)));
      from.on('close', () => held ?? to.end());
    },
    hold: () => void (held = []),
    isHolding: () => Boolean(held?.length),
    deliver() {
      for (const { to, chunk } of held ?? []) to.write(chunk);
      held = undefined;
    },
  };
}

/**
 * A network between a client and the API server, which can hold up `requests` or `replies`. Unlike the relay it reads
 * nothing, and it delivers what it holds even after the sender has given up.
 */
export async function startLink({ workspace }: ControlPlane, kubeconfig: string) {
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { cluster } = config.clusters[0];
  const serverPort = Number(new URL(cluster.server).port);
  const [requests, replies] = [direction(), direction()];
  const port = await listen(
    createServer({ noDelay: true }, (client) => {
      const server = connect({ host: '127.0.0.1', port: serverPort, noDelay: true });
      requests.carry(client, server);
      replies.carry(server, client);
    }),
  );
  cluster.server = `https://127.0.0.1:${port}`;
  return { kubeconfig: workspace.write(`kubeconfig-link-${port}`, JSON.stringify(config)), requests, replies };
}
