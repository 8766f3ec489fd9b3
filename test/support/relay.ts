import { once } from 'node:events';
import { createServer } from 'node:http';
import { Agent, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { podgateNamespace, type Cluster, type Team } from './cluster.ts';
import { accessOf } from './observer.ts';

/** Stands between podgate and the API server, so that a test can choose the order of events in a race. */
export async function startRelay({ plane }: Cluster) {
  const { server, ca, authorization } = accessOf(await plane.kubeconfigFor(podgateNamespace, 'podgate'));
  const agent = new Agent({ ca, keepAlive: true });
  const holds = new Map();
  const podWatches = new Set();

  const relay = createServer(async (incoming, outgoing) => {
    const { method, url = '' } = incoming;
    const body = await buffer(incoming);
    const hold = method === 'PATCH' ? holds.get(url) : undefined;
    if (hold) {
      holds.delete(url);
      await hold.meanwhile();
    }
    const headers = { ...incoming.headers, host: new URL(server).host, authorization };
    const upstream = request(server + url, { method, headers, agent }, async (reply) => {
      if (hold && (await hold.answered(reply.statusCode)) === 'drop') return void outgoing.destroy();
      outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      reply.on('error', () => outgoing.destroy()).pipe(outgoing);
      if (!/^\/api\/v1\/pods\?.*watch=/.test(url)) return;
      const watch = { text: '', stall: () => reply.unpipe(outgoing) };
      reply.on('data', (chunk) => (watch.text += chunk));
      podWatches.add(watch);
      outgoing.on('close', () => podWatches.delete(watch));
    });
    upstream.on('error', () => outgoing.destroy()).end(body);
    outgoing.on('close', () => outgoing.writableFinished || upstream.destroy());
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  plane.workspace.onClose(() => {
    relay.close().closeAllConnections();
    agent.destroy();
  });

  const kubeconfig = {
    'current-context': 'relay',
    contexts: [{ name: 'relay', context: { cluster: 'relay' } }],
    clusters: [{ name: 'relay', cluster: { server: `http://127.0.0.1:${relay.address().port}` } }],
  };
  return {
    kubeconfig: plane.workspace.write('kubeconfig-relay', JSON.stringify(kubeconfig)),

    /**
     * Holds podgate's next patch of a pod while `meanwhile` runs, and resolves to the API server's status code. With
     * `loseReply`, podgate never hears that answer.
     */
    intercept(team: Team, name: string, meanwhile: () => unknown, { loseReply = false } = {}) {
      return new Promise((resolve, reject) => {
        holds.set(team.path(name), {
          meanwhile: () => Promise.resolve().then(meanwhile).catch(reject),
          answered: (code) => {
            resolve(code);
            return loseReply ? 'drop' : 'pass';
          },
        });
      });
    },

    /** Whether every open watch of pods has carried this text. */
    hasShown: (text: string) => [...podWatches].every((watch) => watch.text.includes(text)),

    /** The watches of pods that are open now stay open and deliver nothing more. */
    stallWatches() {
      for (const watch of podWatches) watch.stall();
    },
  };
}
