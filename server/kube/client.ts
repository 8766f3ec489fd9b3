import { text } from 'node:stream/consumers';
import http from 'node:http';
import https from 'node:https';
import { finished } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Status } from '../../policies/kubernetes.ts';
import { ServerClock } from './clock.ts';
import { Credentials, type Access } from './credentials.ts';
import { ApiError, hasCode, noAnswer, refusal } from './errors.ts';
import type { Fence } from './fence.ts';
import { isFields, selectCluster, type ClusterChoice, type Selection } from './kubeconfig.ts';
import { whileBusy } from './retry.ts';
import { queryString, type Query } from './paths.ts';

export interface KubeRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Query;
  /** Sent as JSON. */
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  /** For the whole exchange, to the last byte of the reply. */
  timeoutMs?: number;
}

export type RequestLimits = Pick<KubeRequest, 'signal' | 'timeoutMs'>;

/** Gives what is kept of an item, or nothing to leave it out. */
type Trim<T, Kept> = (item: T) => Kept | undefined;

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

/** For a reply that is not read: it asks for the smallest one. */
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';
export const jsonPatchType = 'application/json-patch+json';

const defaultTimeoutMs = 30_000;
// A page is parsed in one go, and reviews wait meanwhile.
export const pageSize = 200;

/** Finds the cluster and loads its credentials. It sends no request. */
export async function connect(choice: ClusterChoice = {}): Promise<KubeClient> {
  const selection = selectCluster(choice);
  const credentials = new Credentials(selection);
  await credentials.get();
  return new KubeClient(selection, credentials);
}

/** Connects for one piece of work. */
export async function withClient<Result>(
  choice: ClusterChoice,
  work: (client: KubeClient) => Promise<Result>,
): Promise<Result> {
  const client = await connect(choice);
  return work(client).finally(() => client.close());
}

/**
 * JSON over pooled connections. The library's generated API opens a TLS connection for each call, at five times the
 * CPU, and drops fields that it does not know. Every failure is an ApiError. A request is sent again only when that
 * is harmless: after a 401, with fresh credentials, or if it is a read that met a 429 or a closed pooled connection.
 */
export class KubeClient {
  /** The context's namespace, or `default`. */
  readonly namespace: string;
  readonly server: string;
  private readonly clock = new ServerClock();
  /** The time by the API server's clock, once that has answered. */
  readonly now = this.clock.now;
  private readonly prefix: string;
  private readonly inFlight = new Set<http.ClientRequest>();
  private readonly closing = new AbortController();

  constructor(
    private readonly selection: Selection,
    private readonly credentials: Credentials,
    private readonly fence?: Fence,
  ) {
    const { namespace, server } = selection;
    this.namespace = namespace;
    this.prefix = server.pathname.replace(/\/+$/, '');
    this.server = server.origin + this.prefix;
  }

  /** A client whose every request with a body goes through the fence. It closes with this one. */
  fenced(fence: Fence): KubeClient {
    const client = new KubeClient(this.selection, this.credentials, fence);
    this.closing.signal.addEventListener('abort', () => client.close());
    return client;
  }

  async request<T>(request: KubeRequest): Promise<T> {
    const value = decode<T>(await this.patiently(request, text));
    if (value === undefined) throw this.noReply(request, 'the reply is not JSON');
    return value;
  }

  /** For writes whose result is not needed: the reply is drained, not parsed. */
  send(request: KubeRequest): Promise<void> {
    return this.patiently(request, (response) => finished(response.resume()));
  }

  get<T>(path: string, query?: Query, limits?: RequestLimits): Promise<T> {
    return this.request({ method: 'GET', path, query, ...limits });
  }

  async find<T>(path: string, limits?: RequestLimits): Promise<T | undefined> {
    try {
      return await this.get<T>(path, undefined, limits);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  create<T>(path: string, body: unknown, query?: Query, limits?: RequestLimits): Promise<T> {
    return this.request({ method: 'POST', path, body, query, ...limits });
  }

  replace<T>(path: string, body: unknown, limits?: RequestLimits): Promise<T> {
    return this.request({ method: 'PUT', path, body, ...limits });
  }

  patch<T>(path: string, operations: readonly unknown[], query?: Query, limits?: RequestLimits): Promise<T> {
    return this.request({ method: 'PATCH', path, body: operations, query, contentType: jsonPatchType, ...limits });
  }

  mergePatch<T>(path: string, body: unknown): Promise<T> {
    return this.request({ method: 'PATCH', path, body, contentType: 'application/merge-patch+json' });
  }

  delete(path: string, query?: Query): Promise<void> {
    return this.send({ method: 'DELETE', path, query });
  }

  /** One consistent snapshot of a collection, a page at a time. The API server prepares the next while the caller works. */
  async *pages<T>(path: string, query?: Query, limits?: RequestLimits): AsyncIterable<Page<T>> {
    const ask = (after?: string): Promise<Partial<Page<T>>> =>
      this.get(path, { limit: pageSize, ...query, continue: after }, limits);
    let next: ReturnType<typeof ask> | undefined = ask();
    while (next) {
      const { metadata, items }: Partial<Page<T>> = await next;
      // Whatever else a proxy answers must not pass for an empty collection.
      if (!metadata || items === undefined) throw this.noReply({ method: 'GET', path }, 'the reply is not a list');
      next = metadata.continue ? ask(metadata.continue) : undefined;
      // A request needs a turn to go out. Its failure is met above, unless the caller has stopped by then.
      if (next) await Promise.race([nextTurn(), next.catch(() => undefined)]);
      yield { items: Array.isArray(items) ? items : [], metadata };
    }
  }

  list<T>(path: string, query?: Query): Promise<T[]> {
    return this.listAs<T, T>(path, (item) => item, query);
  }

  /** Each page is trimmed before the next is read. */
  async listAs<T, Kept>(path: string, trim: Trim<T, Kept>, query?: Query): Promise<Kept[]> {
    const kept: Kept[] = [];
    for await (const { items } of this.pages<T>(path, query))
      for (const one of items.map((item) => trim(item))) if (one !== undefined) kept.push(one);
    return kept;
  }

  /** The values of a reply that holds one JSON value a line, as they arrive. */
  async *stream<T>(request: KubeRequest, onOpen?: () => void): AsyncIterable<T> {
    const response = await this.exchange(request, (opened) => Promise.resolve(opened));
    const chunks: AsyncIterable<string> = response.setEncoding('utf8');
    onOpen?.();
    let partial = '';
    try {
      for await (const chunk of chunks) {
        const lines = chunk.split('\n');
        lines[0] = partial + (lines[0] ?? '');
        partial = lines.pop() ?? '';
        for (const line of lines.filter(Boolean)) {
          const value = decode<T>(line);
          if (value === undefined) throw new Error('the reply is not JSON');
          yield value;
        }
        // A backlog would otherwise be read to its end before any other socket gets a turn.
        await nextTurn();
      }
    } catch (error) {
      throw this.noReply(request, error);
    }
  }

  /** Fails the requests in flight and any later one. */
  close(): void {
    this.closing.abort();
    for (const outgoing of this.inFlight) outgoing.destroy(new Error('the client is closed'));
    this.credentials.closeIdleConnections();
  }

  private patiently<T>(request: KubeRequest, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    if (request.method !== 'GET') return this.exchange(request, read);
    const { signal, timeoutMs = defaultTimeoutMs } = request;
    const signals = [this.closing.signal, ...(signal ? [signal] : [])];
    return whileBusy((leftMs) => this.exchange({ ...request, timeoutMs: leftMs }, read), timeoutMs, signals);
  }

  private async exchange<T>(request: KubeRequest, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    try {
      for (let retried = false; ; retried = true) {
        const access = await this.credentials.get();
        const sentAt = Date.now();
        const response = await this.open(request, access);
        const code = response.statusCode ?? 0;
        this.clock.note(Date.parse(response.headers.date ?? ''), sentAt);
        if (code >= 200 && code < 300) return await read(response);
        const body = decode<Status | null>(await text(response));
        if (code === 401 && !retried) {
          this.credentials.refused(access);
          continue;
        }
        const status = body?.kind === 'Status' ? body : undefined;
        throw refusal(`${request.method} ${request.path}`, code, status, response.headers['retry-after']);
      }
    } catch (error) {
      throw error instanceof ApiError ? error : this.noReply(request, error);
    }
  }

  private open(request: KubeRequest, access: Access): Promise<http.IncomingMessage> {
    const { method, signal, timeoutMs = defaultTimeoutMs } = request;
    if (this.closing.signal.aborted) throw new Error('the client is closed');
    // With a string, Node would encode the headers along with it, and spoil an impersonated name that is not ASCII.
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const headers: http.OutgoingHttpHeaders = { ...access.headers, accept: request.accept ?? 'application/json' };
    if (body !== undefined) {
      headers['content-type'] = request.contentType ?? 'application/json';
      headers['content-length'] = body.length;
    }
    const fenced = body && this.fence?.begin();
    if (fenced) headers.expect = '100-continue';
    const query = fenced ? { ...request.query, timeout: `${fenced.timeoutMs}ms` } : request.query;
    const path = this.prefix + request.path + queryString(query);
    const transport = access.options.protocol === 'http:' ? http : https;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      let isTunnelRefused = false;
      let response: http.IncomingMessage | undefined;
      const outgoing = transport.request({ ...access.options, method, path, headers }, (opened) => {
        resolve((response = opened));
        if (isTunnelRefused) opened.destroy();
      });
      const giveUp = (reason: string): void => {
        const error = new Error(reason);
        // A request that still waits for a proxy's tunnel reports nothing when destroyed.
        reject(error);
        (response ?? outgoing).destroy(error);
      };
      const abort = (): void => giveUp('the request was cancelled');
      const timer = setTimeout(() => {
        // What silenced this connection has probably silenced the pooled ones.
        this.credentials.closeIdleConnections();
        giveUp(`timed out after ${timeoutMs} ms`);
      }, timeoutMs).unref();
      signal?.addEventListener('abort', abort);
      this.inFlight.add(outgoing);
      outgoing.on('close', () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        this.inFlight.delete(outgoing);
      });
      // The library would pass a proxy's refusal off as the API server's.
      outgoing.on('proxyConnect', ({ statusCode }: { statusCode: number }) => {
        isTunnelRefused = statusCode !== 200;
        if (isTunnelRefused) reject(new Error(`the proxy answered ${statusCode}`));
      });
      outgoing.on('error', (error) => {
        const stale = !response && outgoing.reusedSocket && isFields(error) && error.code === 'ECONNRESET';
        if (stale && method === 'GET' && !this.closing.signal.aborted) resolve(this.open(request, access));
        else reject(error);
      });
      if (!fenced) outgoing.end(body);
      else
        outgoing.once('continue', () => {
          if (!fenced.sendBody(outgoing, body)) giveUp('the lead could end before the write lands');
        });
    });
  }

  private noReply({ method, path }: KubeRequest, cause: unknown): ApiError {
    return noAnswer(`${method} ${path}`, this.server, this.credentials.proxy, cause);
  }
}

/** The server is trusted to send the type that was asked for. The parser's error is dropped: it quotes the text. */
function decode<T>(text: string, parse: (text: string) => T = JSON.parse): T | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
