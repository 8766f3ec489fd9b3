import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from './errors.ts';
import { Authenticator, impersonationOf } from './authenticator.ts';
import { textOf, type Fields, type Selection } from './kubeconfig.ts';
import type { Proof } from './plugin.ts';
import { agentThrough, proxyFor } from './proxy.ts';
import { systemAuthorities } from './trust.ts';

/** What every request needs to reach the server and be recognized. */
export interface Access {
  options: https.RequestOptions;
  headers: http.OutgoingHttpHeaders;
}

interface Pool {
  /** The certificates that its connections were opened with. */
  certificates: string;
  agent: http.Agent;
}

const freshForMs = 60_000;
// The API server resets a connection that has idled for 90 s, so ours close first.
const pooling = { keepAlive: true, timeout: 60_000 };

async function authorityOf(cluster: Fields): Promise<Buffer | undefined> {
  const file = textOf(cluster['certificate-authority']);
  const data = textOf(cluster['certificate-authority-data']);
  if (file) return readFile(file);
  return data ? Buffer.from(data, 'base64') : undefined;
}

/** Keeps one user's credentials fresh, and the pool of connections that were opened with them. */
export class Credentials {
  readonly proxy: URL | undefined;
  private authenticator: Authenticator;
  private access: Access | undefined;
  private loading: Promise<Access> | undefined;
  private loadedAt = 0;
  private pool: Pool | undefined;

  constructor(private readonly selection: Selection) {
    this.proxy = proxyFor(selection);
    this.authenticator = new Authenticator(selection);
  }

  /** Ageing credentials are renewed in the background, so that a slow plugin delays no request. */
  get(): Access | Promise<Access> {
    if (!this.access) return this.reload();
    // If this fails, the old ones serve until the server refuses them, and that request reports the cause.
    if (performance.now() - this.loadedAt > freshForMs) this.reload().catch(() => undefined);
    return this.access;
  }

  /** Forgets credentials that the server refused, along with any that a plugin's cache holds. */
  refused(access: Access): void {
    if (access !== this.access) return;
    this.access = undefined;
    this.authenticator = new Authenticator(this.selection);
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
        throw new Error(
          `Cannot load the credentials for ${this.selection.server.origin} (${messageOf(error)}). ` +
            'Log in again, or correct the kubeconfig.',
        );
      })
      .finally(() => (this.loading = undefined)));
  }

  private async load(): Promise<Access> {
    const { server, cluster, user } = this.selection;
    const { protocol, hostname, port } = urlToHttpOptions(server);
    const headers: http.OutgoingHttpHeaders = { 'user-agent': 'podgate', ...impersonationOf(user) };
    // As with kubectl, no credential travels unencrypted.
    const ca = protocol === 'https:' ? await authorityOf(cluster) : undefined;
    const proof = protocol === 'https:' ? await this.authenticator.proof(ca) : {};
    if (proof.token) headers.Authorization = `Bearer ${proof.token}`;
    const certificates = JSON.stringify([ca, proof.cert, proof.key]);
    if (this.pool?.certificates !== certificates) {
      const tls = protocol === 'https:' ? this.tlsFor(hostname ?? '', ca, proof) : {};
      // These settings belong to the agent: Node does not pool a connection whose request has its own checkServerIdentity.
      const agent = this.proxy
        ? await agentThrough(this.proxy, pooling, tls, this.selection, ca)
        : new (protocol === 'https:' ? https : http).Agent({ ...pooling, ...tls });
      this.closeIdleConnections();
      this.pool = { certificates, agent };
    }
    return { headers, options: { protocol, hostname, port, auth: proof.auth, agent: this.pool.agent } };
  }

  /** KubeConfig's agent closes each connection after one request, and refuses a CA file that has no root. */
  private tlsFor(host: string, ca: Buffer | undefined, { cert, key }: Proof): ConnectionOptions {
    const { cluster, env } = this.selection;
    const name = textOf(cluster['tls-server-name']) || host;
    const rejectUnauthorized = cluster['insecure-skip-tls-verify'] !== true;
    return {
      rejectUnauthorized,
      servername: isIP(name) ? '' : name,
      // Through a tunnel, the proxy libraries would check a server that has only an address against "localhost".
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      // Go trusts every certificate of a CA file. OpenSSL by default trusts only one that signed itself.
      secureContext: createSecureContext({ ca: ca ?? systemAuthorities(env), cert, key, allowPartialTrustChain: true }),
    };
  }
}
