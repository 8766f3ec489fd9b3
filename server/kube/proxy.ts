import type { Agent, AgentOptions } from 'node:http';
import { BlockList, isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { textOf, type Selection } from './kubeconfig.ts';
import { systemAuthorities } from './trust.ts';

// The libraries below speak to a proxy. Which one to use is decided here, by Go's rules: KubeConfig reads only
// `proxy-url`, and proxy-from-env knows neither address ranges nor subdomains in NO_PROXY, and proxies loopback.

const ALWAYS_DIRECT = ['127.0.0.0/8', '::1'];

function isInRange(address: string, range: string): boolean {
  const [, base = '', prefix] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  const [family, bits] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  if (isIP(base) !== isIP(address) || Number(prefix) > bits) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(prefix ?? bits), family);
  return list.check(address, family);
}

function covers(entry: string, host: string, port: string): boolean {
  const [, name = entry, only = port] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (entry === '*') return true;
  if (only !== port || name === '') return false;
  if (isIP(host)) return isInRange(host, name);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

/** An error never quotes the address, which may hold a password. */
function proxyAt(address: string, source: string): URL {
  const text = address.includes('://') ? address : `http://${address}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^(http|socks)/.test(url.protocol)) return url;
  throw new Error(`${source} is not a proxy's URL. Write it as http://HOST:PORT, or with https or socks5.`);
}

/** The proxy that kubectl would use for this server, if any. */
export function proxyFor({ server, cluster, env }: Pick<Selection, 'server' | 'cluster' | 'env'>): URL | undefined {
  if (cluster['proxy-url']) return proxyAt(textOf(cluster['proxy-url']), "The kubeconfig's proxy-url");
  const read = (name: string): string => textOf(env[name]) || textOf(env[name.toLowerCase()]);
  const [variable, usualPort] = server.protocol === 'https:' ? ['HTTPS_PROXY', '443'] : ['HTTP_PROXY', '80'];
  const host = server.hostname.replace(/^\[|\]$/g, '');
  if (!read(variable) || host === 'localhost') return undefined;
  const direct = [...ALWAYS_DIRECT, ...read('NO_PROXY').toLowerCase().split(',')];
  if (direct.some((entry) => covers(entry.trim(), host, server.port || usualPort))) return undefined;
  return proxyAt(read(variable), variable);
}

/** Each library is loaded only for its kind of proxy. `tls` is for the server at the tunnel's end. */
export async function agentThrough(
  proxy: URL,
  pooling: AgentOptions,
  tls: ConnectionOptions,
  selection: Selection,
  ca?: Buffer,
): Promise<Agent> {
  if (proxy.protocol.startsWith('socks')) {
    const { SocksProxyAgent } = await import('socks-proxy-agent');
    // Go leaves the server's name for the proxy to resolve, which the library does only for socks5h.
    // Its `timeout` would end a quiet watch too.
    const agent = new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), { keepAlive: pooling.keepAlive });
    Object.assign(agent.options, tls);
    return agent;
  }
  const { HttpsProxyAgent } = await import('https-proxy-agent');
  // kubectl checks a proxy's certificate against the cluster's CA.
  const trusted = proxy.protocol === 'https:' ? [...systemAuthorities(selection.env), ca ?? ''] : undefined;
  const agent = new HttpsProxyAgent(proxy, { ...pooling, ca: trusted });
  // Its constructor drops the options that the pool reads later.
  Object.assign(agent.options, pooling, tls);
  return agent;
}
