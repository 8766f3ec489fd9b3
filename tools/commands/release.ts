import { listOf, quote } from '../../policies/errors.ts';
import { QUEUE } from '../../policies/keys.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { forceRelease, listPods, type Outcome } from './cluster/gated-pods.ts';
import type { InstallationChoice } from './cluster/installation.ts';
import { podsNamedBy } from './cluster/named-pods.ts';
import { describeOutcomes, isFailure, notFound } from './cluster/outcomes.ts';
import { print, type OutputOptions } from './terminal/output.ts';

export interface ReleaseOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  namespace?: string;
  queue?: string;
  all?: boolean;
  dryRun: boolean;
}

async function releaseNamed(client: KubeClient, words: readonly string[], options: ReleaseOptions): Promise<Outcome[]> {
  const { namespace = client.namespace } = options;
  const known = await listPods(client, { namespace }, ({ name, queue }) => words.includes(name) || queue !== '');
  const arePods = words.every((word) => known.some(({ name }) => name === word));
  const names = new Set(arePods ? words : await podsNamedBy(client, namespace, words));
  const chosen = known.filter(({ name }) => names.has(name));
  return [...(await forceRelease(client, chosen, known, options)), ...notFound(namespace, names, chosen)];
}

async function releaseMany(client: KubeClient, options: ReleaseOptions): Promise<Outcome[]> {
  const { namespace, queue } = options;
  // The queue's name is compared here, since a selector would read a comma in it as syntax.
  const known = await listPods(client, {
    namespace,
    query: { labelSelector: queue === undefined ? undefined : QUEUE },
  });
  const chosen = known.filter((pod) => pod.gated && (queue === undefined || pod.queue === queue));
  const others = [...new Set(known.filter(({ gated }) => gated).map((pod) => pod.queue))];
  if (chosen.length === 0 && queue !== undefined && others.length > 0 && !known.some((pod) => pod.queue === queue)) {
    throw new Error(`No pod is in queue ${quote(queue)}. Pods wait in: ${listOf(others)}.`);
  }
  return forceRelease(client, chosen, known, options);
}

/** Talks only to the API server, so it works whether podgate is up or down. */
export async function release(names: string[], options: ReleaseOptions): Promise<void> {
  const { dryRun } = options;
  await withClient(options, async (client) => {
    const pods = await (names.length > 0 ? releaseNamed(client, names, options) : releaseMany(client, options));
    print(
      { data: { dryRun, pods }, lines: describeOutcomes('release', pods, dryRun), complete: !pods.some(isFailure) },
      options,
    );
  });
}
