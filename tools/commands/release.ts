import pLimit from 'p-limit';
import { listOf, quote } from '../../policies/errors.ts';
import { AFTER, DEFAULT_QUEUE, QUEUE } from '../../policies/keys.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { forceRelease, listPods, WRITES_AT_ONCE, type Outcome } from './cluster/gated-pods.ts';
import type { InstallationChoice } from './cluster/installation.ts';
import { podsNamedBy } from './cluster/named-pods.ts';
import { describeOutcomes, isFailure, notFound } from './cluster/outcomes.ts';
import { print, printNotes, type OutputOptions } from './terminal/output.ts';
import type { Namespace } from '../../policies/kubernetes.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { describeResumptions, parkedIn, unpark, untilPodsCome } from './cluster/parked.ts';
import { ifAllowed } from './cluster/rights.ts';
import { isKind } from './cluster/target.ts';
import { SUSPENDABLE, workloadNamed } from './cluster/workloads.ts';
import { target } from './terminal/flags.ts';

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

async function releaseMany(client: KubeClient, options: ReleaseOptions, hasParked: boolean): Promise<Outcome[]> {
  const { namespace, queue } = options;
  // The queue's name is compared here, since a selector would read a comma in it as syntax.
  const known = await listPods(client, {
    namespace,
    query: { labelSelector: queue === undefined ? undefined : QUEUE },
  });
  const chosen = known.filter((pod) => pod.gated && (queue === undefined || pod.queue === queue));
  const others = [...new Set(known.filter(({ gated }) => gated).map((pod) => pod.queue))];
  if (
    !hasParked &&
    chosen.length === 0 &&
    queue !== undefined &&
    others.length > 0 &&
    !known.some((pod) => pod.queue === queue)
  ) {
    throw new Error(`No pod is in queue ${quote(queue)}. Pods wait in: ${listOf(others)}.`);
  }
  return forceRelease(client, chosen, known, options);
}

/** Work that starts before its `after` has succeeded would lack its input, so that takes its name, or `--all`. */
function withoutDependants(parked: readonly WorkloadRecord[]): WorkloadRecord[] {
  const awaits = ({ after }: WorkloadRecord): boolean =>
    after?.all.some((name) => !after.succeeded.includes(name)) === true;
  const names = parked.filter(awaits).map(({ ref }) => `${formatWorkload(ref)} in ${ref.namespace}`);
  if (names.length > 0)
    printNotes([`work with an unmet ${AFTER} stays parked: ${listOf(names)}. To start it, name it.`]);
  return parked.filter((one) => !awaits(one));
}

async function parkedAmong(
  client: KubeClient,
  words: readonly string[],
  options: ReleaseOptions,
): Promise<WorkloadRecord[]> {
  const { queue, namespace = client.namespace } = options;
  if (words.length === 0) {
    const parked = await parkedIn(client, options.namespace);
    const defaults = parked.some((one) => one.queue === undefined) ? await defaultQueues(client) : undefined;
    if (queue === undefined) return parked;
    return withoutDependants(parked.filter((one) => queue === (one.queue ?? defaults?.get(one.ref.namespace))));
  }
  const [first = '', second] = words;
  const isPair = words.length === 2 && SUSPENDABLE.some(({ name }) => isKind({ kind: first, name: '' }, name));
  const targets = isPair
    ? [target(first, second)]
    : words.filter((word) => /^([^/]+\/)?[^/]+$/.test(word)).map((word) => target(word));
  const found = await pLimit(WRITES_AT_ONCE).map(targets, (one) => workloadNamed(client, namespace, one));
  return found.flatMap((record) => (record?.parked ? record : []));
}

async function defaultQueues(client: KubeClient): Promise<Map<string | undefined, string | undefined>> {
  const all = await ifAllowed(client.list<Namespace>(resourcePath('v1/namespaces'), { labelSelector: DEFAULT_QUEUE }));
  return new Map(all?.map(({ metadata }) => [metadata?.name, metadata?.labels?.[DEFAULT_QUEUE]]));
}

/** Talks only to the API server, so it releases pods whether podgate is up or down. Parked work must first make its pods. */
export async function release(names: string[], options: ReleaseOptions): Promise<void> {
  const { dryRun } = options;
  await withClient(options, async (client) => {
    const parked = await parkedAmong(client, names, options);
    const workloads = await unpark(client, parked, dryRun);
    const resumed = parked.filter((_, index) => workloads[index]?.result === 'Resumed');
    await untilPodsCome(client, options.namespace ?? (names.length > 0 ? client.namespace : undefined), resumed);
    const all = await (names.length > 0
      ? releaseNamed(client, names, options)
      : releaseMany(client, options, parked.length > 0));
    const isParked = (word: string): boolean =>
      parked.some(({ ref }) => word.split('/').at(-1) === ref.name || isKind({ kind: word, name: '' }, ref.kind));
    const pods = all.filter(({ result, name }) => result !== 'NotFound' || !isParked(name));
    const lines = [
      ...describeOutcomes('release', pods, dryRun),
      ...describeResumptions(workloads, dryRun, 'from parking'),
    ];
    const complete = !pods.some(isFailure) && workloads.every(({ result }) => result !== 'Failed');
    print({ data: { dryRun, pods, ...(workloads.length > 0 && { workloads }) }, lines, complete }, options);
  });
}
