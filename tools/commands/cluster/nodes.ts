import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { usesPercentages } from '../../../policies/config/percentages.ts';
import { places, type Policy } from '../../../policies/config/policy.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { KubeNode, PersistentVolume, Pod } from '../../../policies/kubernetes.ts';
import { nodeRecordOf, outsiderOf, volumeOf, type NodeChange } from '../../../policies/nodes/records.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';

/** Each page is trimmed before the next is read. */
async function changesIn<T>(
  pages: AsyncIterable<{ items: T[] }>,
  changeOf: (object: T) => NodeChange | [],
): Promise<NodeChange[]> {
  const changes: NodeChange[] = [];
  for await (const { items } of pages) changes.push(...items.flatMap(changeOf));
  return changes;
}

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
  if (!placing && !policies.some(usesPercentages)) return undefined;
  const cause = placing ? 'placement' : 'a percentage';
  const nodes = await required(
    'nodes',
    cause,
    changesIn(client.pages<KubeNode>(resourcePath('v1/nodes')), (object) => {
      const node = nodeRecordOf(object);
      return { kind: 'node', name: node.name, node };
    }),
  );
  if (!placing) return nodes;
  const volumes = await required(
    'PersistentVolumes',
    cause,
    changesIn(client.pages<PersistentVolume>(resourcePath('v1/persistentvolumes')), (volume) => ({
      kind: 'volume',
      name: volume.metadata?.name ?? '',
      volume: volumeOf(volume),
    })),
  );
  const outsiders = await required(
    'the pods of all namespaces',
    cause,
    changesIn(client.pages<Pod>(resourcePath('v1/pods'), { fieldSelector: 'spec.nodeName!=' }), (pod) => {
      const { uid = '', namespace = '', labels } = pod.metadata ?? {};
      const isManaged = labels?.[QUEUE] !== undefined && !isNeverManaged(pod, namespace, home);
      return isManaged ? [] : { kind: 'outsider', uid, pod: outsiderOf(pod) };
    }),
  );
  return [...nodes, ...volumes, ...outsiders];
}
