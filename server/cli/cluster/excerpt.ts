import { lineageOf, type Policy } from '../../../policies/config/policy.ts';
import { isLabelValue } from '../../../policies/config/schema-values.ts';
import type { Input } from '../../../policies/engine/input.ts';
import { GROUP, QUEUE } from '../../../policies/keys.ts';
import type { Namespace, Pod } from '../../../policies/kubernetes.ts';
import { groupByKeys } from '../../../policies/pods/identity.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { managedPods } from './managed-pods.ts';
import { ifAllowed } from './rights.ts';
import { basisOf, contextInSight, listWhereAllowed, namespaceInputs, sightOf } from './sight.ts';
import type { Basis, Found, Sight } from './sight.ts';
import { NoStatus, readPublished } from './status-source.ts';
import { JOB_NAME } from './target.ts';
import { inputsFor, INTERRUPTIBLE, readWorkloads, workloadsOf } from './workloads.ts';

// In a large cluster, list and why read only the pods that they show, and take the rest from the status.

/** A list of more managed pods than this takes seconds. */
const MOST_PODS_READ = 5000;
export const TOO_LARGE = `the cluster has more than ${MOST_PODS_READ.toLocaleString('en-US')} managed pods`;

/** Past these, one wider request is cheaper. */
const MOST = { requests: 10, queueNames: 100 };

/** Nothing if the cluster is small, or gives no status to tell by. */
export async function basisIfLarge(client: KubeClient, home: string): Promise<Basis | undefined> {
  const published = await readPublished(client, home).catch((error: unknown) => {
    if (error instanceof NoStatus) return undefined;
    throw error;
  });
  const { queues = [], strayPods = 0 } = published?.status ?? {};
  const pods = queues.reduce((sum, { running, waiting }) => sum + running + waiting, strayPods);
  return published && pods > MOST_PODS_READ ? basisOf(home, published) : undefined;
}

/** With `isNarrow`, only the workloads of these pods are read, if they are few. */
async function contextIn(
  client: KubeClient,
  namespace: string,
  pods: readonly PodRecord[],
  isNarrow = false,
): Promise<Input[]> {
  const refs = [...new Map(pods.flatMap(({ workloadRef: ref }) => (ref ? [[ref.key, ref]] : []))).values()];
  const [labelled, workloads] = await Promise.all([
    ifAllowed(client.find<Namespace>(resourcePath('v1/namespaces', { name: namespace }))),
    isNarrow && refs.length <= MOST.requests
      ? readWorkloads(client, refs)
      : workloadsOf(client, pods, [namespace], INTERRUPTIBLE),
  ]);
  return [...namespaceInputs([labelled]), ...inputsFor(workloads)];
}

/** Selects the pods whose label names this queue or a descendant, by name or by alias. */
function selectorOfQueue(name: string, policy: Policy | undefined): string {
  const queues = [...(policy?.queues.values() ?? [])];
  const under = new Set(queues.filter((queue) => lineageOf(queue).some((one) => one.name === name)));
  const aliases = [...(policy?.aliases ?? [])].filter(([, meant]) => meant.some((queue) => under.has(queue)));
  const names = [
    name,
    ...[...under].map((queue) => queue.name),
    ...aliases.map(([alias]) => alias.replace(/.*\//, '')),
  ];
  return names.length <= MOST.queueNames && names.every(isLabelValue) ? `${QUEUE} in (${names.join()})` : QUEUE;
}

interface Scope {
  readonly namespace: string;
  readonly allNamespaces: boolean;
  readonly queue: string | undefined;
}

/** The pods of one namespace or all, and of one queue or all. `found` says where the caller may list them. */
export async function excerptIn(
  client: KubeClient,
  basis: Basis,
  { namespace, allNamespaces, queue }: Scope,
): Promise<{ found: Found<PodRecord>; sight: Sight }> {
  const labelSelector = queue === undefined ? QUEUE : selectorOfQueue(queue, basis.policy);
  const list = (where?: string): Promise<PodRecord[]> => managedPods(client, basis.home, where, { labelSelector });
  const listOwn = async (): Promise<Found<PodRecord>> => {
    const items = await ifAllowed(list(namespace));
    return { items: items ?? [], listed: items ? [namespace] : [] };
  };
  const found = await (allNamespaces ? listWhereAllowed([namespace], list) : listOwn());
  const context = await (allNamespaces
    ? contextInSight(client, [namespace], found.items)
    : contextIn(client, namespace, found.items));
  // The books must not pass for the whole cluster's, nor for a namespace's where they hold one queue.
  const listed = found.listed === 'all' || labelSelector !== QUEUE ? [] : found.listed;
  const sight = await sightOf(client, basis, [namespace], [{ ...found, listed }, context]);
  return { found, sight: { ...sight, isExcerpt: true } };
}

/** Selects the members of a pod's group, and as few others as its labels allow. */
function selectorOfGroup({ metadata = {} }: Pod, { group }: PodRecord): string {
  const { labels = {} } = metadata;
  const keys = group.kind === 'owned' ? [JOB_NAME] : labels[GROUP] ? [GROUP] : groupByKeys(metadata);
  return [QUEUE, ...keys].flatMap((key) => (labels[key] === undefined ? [] : `${key}=${labels[key]}`)).join();
}

/** Some pods of one namespace and the rest of their groups. `hasOwned` says that they are all their owners' pods. */
export async function excerptAround(
  client: KubeClient,
  basis: Basis,
  { namespace, pods, hasOwned }: { namespace: string; pods: readonly Pod[]; hasOwned: boolean },
): Promise<Sight> {
  const records = new Map<string, PodRecord>();
  const selectors = new Set<string>();
  for (const pod of pods) {
    const record = recordOf(pod);
    const { uid, queue, gated, group } = record;
    if (queue !== '') records.set(uid, record);
    if (gated && (group.kind === 'named' || (group.kind === 'owned' && !hasOwned)))
      selectors.add(selectorOfGroup(pod, record));
  }
  // The API server's cache answers without reading every pod of the namespace from etcd.
  const list = async (labelSelector: string): Promise<PodRecord[]> =>
    (await ifAllowed(managedPods(client, basis.home, namespace, { labelSelector, resourceVersion: '0' }))) ?? [];
  const [context, ...lists] = await Promise.all([
    contextIn(client, namespace, [...records.values()], true),
    ...(selectors.size > MOST.requests ? [QUEUE] : [...selectors]).map(list),
  ]);
  const groups = new Set([...records.values()].map(({ group }) => group.key));
  for (const pod of lists.flat()) if (groups.has(pod.group.key) && !records.has(pod.uid)) records.set(pod.uid, pod);
  const sight = await sightOf(client, basis, [namespace], [{ items: [...records.values()], listed: [] }, context]);
  return { ...sight, isExcerpt: true };
}
