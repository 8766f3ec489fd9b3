import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Credentials } from '../../server/kube/credentials.ts';
import { selectCluster } from '../../server/kube/kubeconfig.ts';

const hasProc = existsSync('/proc/self/stat');
/** /proc counts in USER_HZ, which is 100 whatever the kernel's own tick. */
const msPerTick = 10;

const ps = (pid: number, field: string) =>
  execFileSync('ps', ['-o', `${field}=`, '-p', `${pid}`], { encoding: 'utf8' });

/** User and system time of all threads. */
export function cpuMs(pid: number) {
  if (!hasProc)
    return (
      ps(pid, 'time')
        .split(':')
        .reduce((seconds, part) => seconds * 60 + Number(part), 0) * 1000
    );
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11);
  return (Number(user) + Number(system)) * msPerTick;
}

/** `VmHWM` is the peak. Without /proc, both give the present figure. */
export function residentMiB(pid: number, field: 'VmRSS' | 'VmHWM' = 'VmRSS') {
  const status = hasProc && readFileSync(`/proc/${pid}/status`, 'utf8');
  const kiB = status ? new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)?.[1] : ps(pid, 'rss');
  return Number(kiB) / 1024;
}

async function getText(transport: typeof http | typeof https, options: https.RequestOptions) {
  const [response] = await once(transport.get({ ...options, signal: AbortSignal.timeout(30_000) }), 'response');
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`GET ${options.path} answered ${response.statusCode}: ${body}`);
  return body;
}

/** Every write that the API server has answered, from anyone. Dry runs and access reviews store nothing. */
export async function writesSoFar(kubeconfig: string) {
  const selection = selectCluster({ kubeconfig });
  const { options, headers } = await new Credentials(selection).get();
  const path = `${selection.server.pathname.replace(/\/+$/, '')}/metrics`;
  const metrics = await getText(options.protocol === 'http:' ? http : https, { ...options, path, headers });
  return metrics
    .split('\n')
    .filter((line) => /^apiserver_request_total\{.*dry_run="".*verb="(POST|PUT|PATCH|APPLY|DELETE\w*)"/.test(line))
    .filter((line) => !/\bresource="\w+reviews"/.test(line))
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
}

/** The slowest answer from /healthz while `work` runs. Reviews share that event loop, so they wait as long. */
export async function longestStallMs(healthUrl: string, work: () => Promise<unknown>) {
  const { hostname, port } = new URL(healthUrl);
  const agent = new http.Agent({ keepAlive: true });
  let working = true;
  let longest = 0;
  async function poll() {
    while (working) {
      longest = Math.max(longest, await timeMs(() => getText(http, { hostname, port, path: '/healthz', agent })));
      await sleep(2);
    }
  }
  await Promise.all([poll(), work().finally(() => (working = false))]).finally(() => agent.destroy());
  return longest;
}

export async function timeMs(work: () => unknown) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

setFlagsFromString('--expose-gc');
export const collectGarbage = runInNewContext('gc');

export function must(holds: boolean, what: string) {
  if (!holds) throw new Error(`The benchmark expected ${what}.`);
}
