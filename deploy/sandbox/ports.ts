import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

export const loopback = '127.0.0.1';

const handedOut = new Set<number>();

/**
 * A port for a child to listen on. It lies below the kernel's ephemeral range, so no outgoing connection
 * takes it before the child starts, or while the child restarts.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(10_000, 32_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canListen(loopback, port)) return port;
  }
  throw new Error(`Found no port to listen on at ${loopback}.`);
}

export function canListen(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, host, () => server.close(() => resolve(true)));
  });
}
