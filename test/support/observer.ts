import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, type Cluster, type Team } from './cluster.ts';

/** The address, CA and token in one of the sandbox's kubeconfigs. */
export function accessOf(kubeconfig: string) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const { server, 'certificate-authority': ca } = clusters[0].cluster;
  return { server, ca: readFileSync(ca), authorization: `Bearer ${users[0].user.token}` };
}

export async function post(url: string, body: string, options: RequestOptions) {
  const headers = { 'content-type': 'application/json', ...options.headers };
  const [response] = await once(request(url, { ...options, method: 'POST', headers }).end(body), 'response');
  return { code: response.statusCode, headers: response.headersDistinct, body: await text(response) };
}

/** The status that podgate last wrote. */
export async function statusOf({ client }: Cluster) {
  const path = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-status' });
  return JSON.parse((await client.get(path)).data['status.json']);
}

/** What a status shows as used, by `queue resource` or `queue resource flavor`. What is not used is left out. */
export function usageIn({ queues }) {
  const rows = queues.flatMap(({ name, resources }) =>
    resources.map(({ resource, flavor, used }) => [[name, resource, flavor].filter(Boolean).join(' '), used]),
  );
  return Object.fromEntries(rows.filter(([, used]) => used !== '0'));
}

/** What podgate thinks, as its users can learn it. Call it after `useCluster`. */
export function useObserver(cluster: Cluster) {
  let markers: Team;
  let count = 0;
  cluster.setUp(async () => void (markers = await cluster.team()));

  async function queue({ name }: Team) {
    return (await statusOf(cluster)).queues.find((queue) => queue.name === name);
  }

  /**
   * Returns once podgate has acted on every pod change so far. One watch carries all pods in order, so a marker pod is
   * judged after them. The second marker outlasts the patches that were sent beside the first.
   */
  async function settle() {
    for (const name of [`marker-${++count}`, `marker-${++count}`]) {
      // No scheduler takes it, so it holds no room on a node.
      await markers.submit(name, { spec: { schedulerName: 'absent' } });
      await until(async () => !(await markers.isGated(name)), 'the release of a marker pod');
    }
  }

  return {
    settle,

    /** The pods that still have the gate once podgate has caught up. */
    async waiting(team: Team) {
      await settle();
      return team.gated();
    },

    /** The pods that are stamped as victims or terminating once podgate has caught up. Only bound ones linger. */
    async victims(team: Team) {
      await settle();
      return (await team.list())
        .filter(({ metadata }) => metadata.annotations['podgate.dev/evicted-for'] ?? metadata.deletionTimestamp)
        .map(({ metadata }) => metadata.name);
    },

    /** How many of the queue's pods wait for each reason, by the latest status. */
    async reasons(team: Team) {
      return Object.fromEntries((await queue(team)).reasons.map(({ reason, pods }) => [reason, pods]));
    },

    async untilUsed(team: Team, cpu: string) {
      await until(async () => (await queue(team)).resources[0].used === cpu, `${team.name} to use ${cpu}`, 20_000);
    },

    warnings: (team: Team, options = {}) => warningsFor(cluster, team, options),
  };
}

/** The warnings, one a line, that creating this pod would bring. Nothing is created. */
export async function warningsFor(cluster: Cluster, team: Team, options = {}) {
  return warningsOn(cluster, team.path(), team.pod('dry-run', options));
}

/** The same for any object. */
export async function warningsOn(cluster: Cluster, path: string, object: object) {
  const { server, ca, authorization } = accessOf(cluster.plane.kubeconfig);
  const { code, headers, body } = await post(`${server}${path}?dryRun=All`, JSON.stringify(object), {
    ca,
    headers: { authorization },
  });
  if (code !== 201) throw new Error(body);
  return (headers.warning ?? []).join('\n');
}
