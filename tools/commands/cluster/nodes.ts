import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { readsNodes, usesPercentages } from '../../../policies/config/percentages.ts';
import { places, type Policy } from '../../../policies/config/policy.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { KubeNode, PersistentVolume, Pod } from '../../../policies/kubernetes.ts';
import { nodeRecordOf, outsiderOf, volumeOf, type NodeChange } from '../../../policies/nodes/records.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';
import { quote } from '../../../policies/errors.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';

const isManaged = (pod: Pod, home: string): boolean =>
  pod.metadata?.labels?.[QUEUE] !== undefined && !isNeverManaged(pod, pod.metadata.namespace ?? '', home);

const boundOutsiders = <Kept>(
  client: KubeClient,
  home: string,
  trim: (pod: Pod) => Kept | undefined,
): Promise<Kept[]> =>
  client.listAs(resourcePath('v1/pods'), (pod: Pod) => (isManaged(pod, home) ? undefined : trim(pod)), {
    fieldSelector: 'spec.nodeName!=',
  });

async function required(what: string, cause: string, list: Promise<NodeChange[]>): Promise<NodeChange[]> {
  const changes = await ifAllowed(list);
  if (changes) return changes;
  throw new Error(
    `You may not list ${what}, and the old or the new policy has ${cause}, which depends on them. ` +
      'Ask for that right, or use podgate policy check, which needs no cluster.',
  );
}

/** What the podgate in `home` would know of the nodes under these policies. Nothing, if none of them looks at nodes. */
export async function nodesFor(
  client: KubeClient,
  home: string,
  policies: readonly Policy[],
): Promise<NodeChange[] | undefined> {
  const placing = policies.some(places);
  if (!policies.some(readsNodes)) return undefined;
  const cause = placing ? 'placement' : policies.some(usesPercentages) ? 'a percentage' : 'a window on nodes';
  const nodes = await required(
    'nodes',
    cause,
    client.listAs(resourcePath('v1/nodes'), (object: KubeNode) => {
      const node = nodeRecordOf(object);
      return { kind: 'node', name: node.name, node };
    }),
  );
  if (!placing) return nodes;
  const volumes = await required(
    'PersistentVolumes',
    cause,
    client.listAs(resourcePath('v1/persistentvolumes'), (volume: PersistentVolume) => ({
      kind: 'volume',
      name: volume.metadata?.name ?? '',
      volume: volumeOf(volume),
    })),
  );
  const outsiders = await required(
    'the pods of all namespaces',
    cause,
    boundOutsiders(client, home, (pod) => ({ kind: 'outsider', uid: pod.metadata?.uid ?? '', pod: outsiderOf(pod) })),
  );
  return [...nodes, ...volumes, ...outsiders];
}

/** The unmanaged pods that run on a node, but for those that belong to it. */
export function unmanagedPods(client: KubeClient, home: string): Promise<PodRecord[]> {
  return boundOutsiders(client, home, (pod) => {
    const record = recordOf(pod);
    const belongsToNode = ['DaemonSet', 'Node'].includes(record.owner?.kind ?? '');
    return record.outcome || belongsToNode ? undefined : record;
  });
}

/** What `--node` means: one name, which need not exist any more, or the nodes that a label selector finds. */
export async function nodesNamed(client: KubeClient, text: string): Promise<Set<string>> {
  if (/^[a-z0-9][a-z0-9.-]*$/.test(text)) return new Set([text]);
  const nodes = await ifAllowed(client.list<KubeNode>(resourcePath('v1/nodes'), { labelSelector: text }));
  if (!nodes) throw new Error("You may not list nodes, which a selector needs. Give --node a node's name.");
  if (nodes.length === 0) throw new Error(`No node matches ${quote(text)}. See kubectl get nodes --show-labels.`);
  return new Set(nodes.map(({ metadata }) => metadata?.name ?? ''));
}
