import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { loopback } from './ports.ts';

/**
 * Stands in for a Service: each new connection goes to the next ready port, and is reset if there is none.
 * As with kube-proxy, an open connection stays with its replica when that stops being ready.
 * Returns the function that stops it.
 */
export async function startBalancer(host: string, port: number, readyPorts: () => number[]): Promise<() => void> {
  const sockets = new Set<Socket>();
  let turn = 0;
  const forward = (from: Socket, to: Socket): void => {
    sockets.add(from);
    from.on('close', () => sockets.delete(from));
    from.on('error', () => to.destroy());
    from.pipe(to);
  };
  const server = createServer({ noDelay: true }, (client) => {
    const ports = readyPorts();
    const next = ports[turn++ % ports.length];
    if (next === undefined) {
      client.on('error', () => undefined).resetAndDestroy();
      return;
    }
    const replica = connect({ host: loopback, port: next, noDelay: true });
    forward(client, replica);
    forward(replica, client);
  });
  await once(server.listen(port, host), 'listening');
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
