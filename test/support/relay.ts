import { once } from 'node:events';
import { readFileSync, renameSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { podgateNamespace, type Cluster, type Team } from './cluster.ts';
import { accessOf } from './observer.ts';

/**
 * `reset`, `silence` and a status code keep a request from the API server. `lostReply` lets it through and drops the
 * answer. `expired` accepts a watch and ends it with a 410 event, as the server does after a compaction.
 */
export type Fault =
  'reset' | 'silence' | 'lostReply' | 'expired' | { code: number; retryAfter?: number; message?: string };

const readsPods = ({ url }) => url.startsWith('/api/v1/pods?');
export const isPodWatch = (call) => readsPods(call) && call.url.includes('watch=');
/** The read by which a watch that was cut off checks that the server has not gone back. */
export const isPodProbe = (call) => call.method === 'GET' && /\/pods\?.*(metadata\.name|limit=1$)/.test(call.url);
export const isPodList = (call) => readsPods(call) && !isPodWatch(call) && !isPodProbe(call);
const patchesPod = ({ method, url }) => method === 'PATCH' && url.includes('/pods/');
/** The write by which a new leader learns that its watch has caught up. */
export const isTermMark = (call) =>
  patchesPod(call) && call.body.includes('leader.podgate.dev') && !call.body.includes('schedulingGates');
export const isRelease = (call) => patchesPod(call) && !isTermMark(call);
export const isEviction = ({ url, body }) => url.endsWith('/eviction') && !body.includes('dryRun');

const eventsKept = 100;
const linesKeptAWatch = 2000;

const failure = (code, message = 'injected by the relay') => ({ kind: 'Status', status: 'Failure', code, message });

function refuse(outgoing, { code, retryAfter, message }) {
  outgoing.writeHead(code, { 'content-type': 'application/json', ...(retryAfter && { 'retry-after': retryAfter }) });
  outgoing.end(JSON.stringify(failure(code, message)));
}

/** Stands between podgate and the API server, so that a test can inject faults and choose the order in a race. */
export async function startRelay({ plane }: Cluster) {
  const issue = async () => accessOf(await plane.kubeconfigFor(podgateNamespace, 'podgate'));
  const { server, ca, authorization: first } = await issue();
  const agent = new Agent({ ca, keepAlive: true });
  const holds = new Map();
  const podWatches = new Set();
  const otherReplies = new Set();
  const rules = new Set();
  const barriers = new Set();
  const events = [];
  let valid = first;
  let lag;

  function faultFor(call) {
    const rule = [...rules].find(({ when, hits, times }) => hits.length < times && when(call));
    rule?.hits.push(performance.now());
    return rule?.fault;
  }

  /** Whole lines are passed on, so that a repeated event never lands inside another. */
  function carryEvents(reply, outgoing) {
    const watch = { lines: [], stalled: false, outgoing };
    let passed = Promise.resolve();
    const inTurn = (step) => void (passed = Promise.all([passed, lag?.()]).then(step));
    function pass(line) {
      if (watch.lines.push(line) > linesKeptAWatch) watch.lines.shift();
      if (watch.stalled) return;
      outgoing.write(`${line}\n`);
      if (/^\{"type":"(ADDED|MODIFIED|DELETED)"/.test(line) && events.push(line) > eventsKept) events.shift();
    }
    podWatches.add(watch);
    outgoing.on('close', () => podWatches.delete(watch));
    reply.on('error', () => watch.stalled || outgoing.destroy());
    createInterface({ input: reply })
      .on('error', () => undefined)
      .on('close', () => inTurn(() => void (watch.stalled || outgoing.end())))
      .on('line', (line) => inTurn(() => pass(line)));
  }

  function carry(url, reply, outgoing) {
    const entry = { url, reply, outgoing };
    otherReplies.add(entry);
    outgoing.on('close', () => otherReplies.delete(entry));
    reply.on('error', () => outgoing.destroy()).pipe(outgoing);
  }

  async function forward(incoming, outgoing) {
    const { method } = incoming;
    const url = incoming.url.replace(/\?timeout=\d+ms$/, '');
    const arrivedAt = performance.now();
    const body = await buffer(incoming);
    // The API server would have counted the wait for the body toward a fenced write's timeout.
    const waitedMs = Math.round(performance.now() - arrivedAt);
    const target = incoming.url.replace(/(?<=timeout=)\d+(?=ms)/, (ms) => `${Math.max(ms - waitedMs, 0.001)}`);

    for (const { when, ended } of barriers) if (when({ method, url, body })) await ended;
    const fault = faultFor({ method, url, body });
    if (fault === 'silence') return;
    if (fault === 'reset') return void outgoing.destroy();
    if (fault === 'expired') return void outgoing.end(`${JSON.stringify({ type: 'ERROR', object: failure(410) })}\n`);
    if (fault?.code) return refuse(outgoing, fault);
    const hold = isRelease({ method, url, body }) ? holds.get(url) : undefined;
    if (hold) {
      holds.delete(url);
      await hold.meanwhile();
    }
    const authorization = incoming.headers.authorization === valid ? valid : 'Bearer revoked';
    const headers = { ...incoming.headers, host: new URL(server).host, authorization };
    const upstream = request(server + target, { method, headers, agent }, (reply) => {
      if (hold?.answered(reply.statusCode) === 'drop' || fault === 'lostReply') return void outgoing.destroy();
      outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      if (isPodWatch(incoming) && reply.statusCode === 200) carryEvents(reply, outgoing);
      else carry(url, reply, outgoing);
    });
    upstream.on('error', () => outgoing.destroy()).end(body);
    outgoing.on('close', () => outgoing.writableFinished || upstream.destroy());
  }

  // podgate sends its token over TLS only. The sandbox's certificate names this address too.
  const key = readFileSync(plane.apiServer.workspace.path('certs', 'apiserver.key'));
  const relay = createServer({ cert: ca, key, keepAliveTimeout: 90_000 }, (incoming, outgoing) =>
    forward(incoming, outgoing).catch(() => outgoing.destroy()),
  ).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  plane.workspace.onClose(() => {
    relay.close().closeAllConnections();
    agent.destroy();
  });

  const { port } = relay.address();
  const tokenFile = plane.workspace.path(`token-${port}`);
  // Swapped whole, as the kubelet does.
  const writeToken = () => renameSync(plane.workspace.write(`next-${port}`, valid.replace('Bearer ', '')), tokenFile);
  writeToken();
  const kubeconfig = {
    'current-context': 'relay',
    contexts: [{ name: 'relay', context: { cluster: 'relay', user: 'relay' } }],
    clusters: [
      {
        name: 'relay',
        cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': ca.toString('base64') },
      },
    ],
    users: [{ name: 'relay', user: { tokenFile } }],
  };
  return {
    kubeconfig: plane.workspace.write(`kubeconfig-relay-${port}`, JSON.stringify(kubeconfig)),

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

    /** Faults the requests that `when` picks, `times` times or until `end`, or only times them. `hits` says when. */
    inject(fault: Fault | undefined, when: (call) => boolean = () => true, times = Infinity) {
      const rule = { fault, when, times, hits: [] };
      rules.add(rule);
      return { hits: rule.hits, end: () => void rules.delete(rule) };
    },

    /** Keeps the requests that `when` picks waiting until `end`, then lets them through. `held` lists their URLs. */
    hold(when: (call) => boolean) {
      const held = [];
      let open;
      const ended = new Promise((resolve) => (open = resolve));
      const barrier = { when: (call) => when(call) && held.push(call.url), ended };
      barriers.add(barrier);
      return { held, end: () => void (barriers.delete(barrier) && open()) };
    },

    /** Ends every injected fault. */
    heal: () => rules.clear(),

    /** Breaks every open connection, watches included. */
    cut: () => relay.closeAllConnections(),

    /** Puts a new token in podgate's token file. The API server answers the old one with 401 from now on. */
    async rotateToken() {
      valid = (await issue()).authorization;
      writeToken();
    },

    /** Whether a watch of pods is open and delivering. */
    isWatching: () => [...podWatches].some(({ stalled }) => !stalled),

    /** Whether every open watch of pods has lately carried this text. */
    hasShown: (text: string) => [...podWatches].every(({ lines }) => lines.some((line) => line.includes(text))),

    /** Whether any has. With placement, a second watch carries only unmanaged pods. */
    hasCarried: (text: string) => [...podWatches].some(({ lines }) => lines.some((line) => line.includes(text))),

    /**
     * Every watch of pods, open or yet to open, delivers each event `ms` late, or without `ms` none. The function that
     * it returns ends that and lets the late events through, in order.
     */
    lagPodWatches(ms?: number) {
      let catchUp;
      const ended = new Promise((resolve) => (catchUp = resolve));
      lag = () => (ms === undefined ? ended : Promise.race([ended, sleep(ms)]));
      return () => {
        lag = undefined;
        catchUp();
      };
    },

    /** The watches of pods that are open now stay open and deliver nothing more. */
    stallWatches() {
      for (const watch of podWatches) watch.stalled = true;
    },

    /** If a watch of this resource is open, holds its events back and returns a function that lets them through. */
    delayWatch(resource: string) {
      const watch = [...otherReplies].find(({ url }) => url.includes(`/${resource}?`) && url.includes('watch='));
      watch?.reply.unpipe(watch.outgoing);
      return watch && (() => void watch.reply.pipe(watch.outgoing));
    },

    /** Sends the latest pod events again, newest first, so that each pod's stalest state comes last. */
    repeatEvents() {
      const live = [...podWatches].filter(({ stalled, outgoing }) => !stalled && !outgoing.writableEnded);
      for (const { outgoing } of live) for (const line of events.toReversed()) outgoing.write(`${line}\n`);
      return live.length * events.length;
    },
  };
}
