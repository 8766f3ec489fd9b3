import type { KubeConfig } from '@kubernetes/client-node';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from './errors.ts';
import { isFields, type Selection } from './kubeconfig.ts';

/** What every request needs to reach the server and be recognized. */
export interface Access {
  options: https.RequestOptions;
  headers: http.OutgoingHttpHeaders;
}

const freshForMs = 60_000;
const pluginTimeoutMs = 60_000;
// The API server resets a connection that has idled for 90 s, so ours close first.
const pooling = { keepAlive: true, timeout: 60_000 };

/** The user as the library needs it: it does not tell a plugin which protocol version to speak. */
function withPluginInfo(user: Selection['user']): Selection['user'] {
  const { exec } = user;
  if (!isFields(exec)) return user;
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec: { interactive: false } });
  return { ...user, exec: { ...exec, env: [{ name: 'KUBERNETES_EXEC_INFO', value }, exec.env ?? []].flat() } };
}

async function loadConfig({ cluster, user, server }: Selection): Promise<KubeConfig> {
  // The import costs over half a second, which commands that need no cluster should not pay.
  const library = await import('@kubernetes/client-node');
  const config = new library.KubeConfig();
  // The library wants this flag before it allows plain HTTP, which is what `kubectl proxy` serves.
  const plain = server.protocol === 'http:' ? { 'insecure-skip-tls-verify': true } : {};
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name: 'chosen', cluster: { ...cluster, ...plain } }],
      users: [{ name: 'chosen', user: withPluginInfo(user) }],
      contexts: [{ name: 'chosen', context: { cluster: 'chosen', user: 'chosen' } }],
      'current-context': 'chosen',
    }),
  );
  return config;
}

async function applyInTime(config: KubeConfig, options: https.RequestOptions): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error('the credential plugin did not answer in time')), pluginTimeoutMs);
  });
  await Promise.race([config.applyToHTTPSOptions(options), late]).finally(() => clearTimeout(timer));
}

const TOKEN_ONLY = ['server', 'certificate-authority', 'certificate-authority-data', 'token', 'tokenFile'];

/**
 * The options for a CA and a bearer token, as a ServiceAccount has. Loading the library for those would hold a third
 * of `serve`'s memory. Nothing, if the kubeconfig says any more than that.
 */
async function tokenOnly({ cluster, user }: Selection): Promise<{ ca?: Buffer; token?: string } | undefined> {
  if (!Object.keys({ ...cluster, ...user }).every((key) => TOKEN_ONLY.includes(key))) return undefined;
  const { 'certificate-authority': file, 'certificate-authority-data': data } = cluster;
  const inline = typeof data === 'string' && data ? Buffer.from(data, 'base64') : undefined;
  const ca = typeof file === 'string' && file ? await readFile(file) : inline;
  return { ca, token: typeof user.token === 'string' ? user.token : undefined };
}

/** Keeps one user's credentials fresh, and the pool of connections that were opened with them. */
export class Credentials {
  private config: KubeConfig | undefined;
  private access: Access | undefined;
  private loading: Promise<Access> | undefined;
  private loadedAt = 0;
  private pool: { agent: http.Agent; identity: string } | undefined;

  constructor(private readonly selection: Selection) {}

  /** Ageing credentials are renewed in the background, so that a slow plugin delays no request. */
  get(): Access | Promise<Access> {
    if (!this.access) return this.reload();
    // If this fails, the old ones serve until the server refuses them, and that request reports the cause.
    if (performance.now() - this.loadedAt > freshForMs) this.reload().catch(() => undefined);
    return this.access;
  }

  /** Forgets credentials that the server refused, along with any that a plugin's cache holds. */
  refused(access: Access): void {
    if (access === this.access) this.access = this.config = undefined;
  }

  closeIdleConnections(): void {
    for (const sockets of Object.values(this.pool?.agent.freeSockets ?? {})) {
      for (const socket of [...(sockets ?? [])]) socket.destroy();
    }
  }

  private reload(): Promise<Access> {
    this.loadedAt = performance.now();
    return (this.loading ??= this.load()
      .then((access) => (this.access = access))
      .catch((error: unknown) => {
        // A JSON error quotes the plugin's output, which may be a token.
        const cause = error instanceof SyntaxError ? 'the credential plugin did not print JSON' : messageOf(error);
        throw new Error(
          `Cannot load the credentials for ${this.selection.server.origin} (${cause || 'the credential plugin failed'}). ` +
            'Log in again, or correct the kubeconfig.',
        );
      })
      .finally(() => (this.loading = undefined)));
  }

  private async load(): Promise<Access> {
    const { server, user } = this.selection;
    const headers: http.OutgoingHttpHeaders = { 'user-agent': 'podgate' };
    const simple = await tokenOnly(this.selection);
    const found: https.RequestOptions = { headers, ca: simple?.ca };
    if (!simple) await applyInTime((this.config ??= await loadConfig(this.selection)), found);
    if (simple?.token) headers.Authorization = `Bearer ${simple.token}`;
    if (typeof user.tokenFile === 'string' && user.tokenFile) {
      headers.Authorization = `Bearer ${(await readFile(user.tokenFile, 'utf8')).trim()}`;
    }
    const { protocol, hostname, port } = urlToHttpOptions(server);
    // As with kubectl, no credential travels unencrypted.
    if (protocol === 'http:') delete headers.Authorization;
    const auth = protocol === 'https:' ? found.auth : undefined;
    return { headers, options: { protocol, hostname, port, auth, ...this.connection(found) } };
  }

  private connection({
    ca,
    cert,
    key,
    servername,
    rejectUnauthorized,
    agent,
  }: https.RequestOptions): https.RequestOptions {
    const { cluster, server } = this.selection;
    const tls = { servername, rejectUnauthorized: rejectUnauthorized ?? true };
    const proxy = cluster['proxy-url'] && typeof agent === 'object' ? agent : undefined;
    const identity = JSON.stringify([ca, cert, key]);
    if (this.pool?.identity !== identity) {
      this.closeIdleConnections();
      const secureContext = createSecureContext({ ca, cert, key });
      const direct = (): http.Agent =>
        server.protocol === 'http:' ? new http.Agent(pooling) : new https.Agent({ ...pooling, ...tls, secureContext });
      this.pool = { identity, agent: proxy ? Object.assign(proxy, { keepAlive: true }) : direct() };
    }
    // A SOCKS agent takes its TLS settings from each request.
    return proxy ? { agent: this.pool.agent, ca, cert, key, ...tls } : { agent: this.pool.agent };
  }
}
