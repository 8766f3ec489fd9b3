import type { KubeNode, Namespace, Pod } from '../../policies/kubernetes.ts';
import { nodeRecordOf } from '../../policies/nodes/records.ts';
import { daemonSetOf, livePodOf, type Cluster, type KubeDaemonSet, type ResourceQuota } from '../suggest/cluster.ts';
import { suggestPolicy } from '../suggest/suggest.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { ifAllowed } from './cluster/rights.ts';
import { print, printNotes } from './terminal/output.ts';

export interface SuggestOptions extends ClusterChoice, InstallationChoice {
  by?: string;
}

/** Each page is trimmed before the next is read. */
async function trimmed<Item, Kept>(
  pages: AsyncIterable<{ items: Item[] }>,
  trim: (item: Item) => Kept | undefined,
): Promise<Kept[]> {
  const kept: Kept[] = [];
  for await (const { items } of pages) kept.push(...items.map(trim).filter((one) => one !== undefined));
  return kept;
}

async function readCluster(client: KubeClient): Promise<Cluster> {
  const [namespaces, pods, quotas, nodes, daemonSets] = await Promise.all([
    ifAllowed(
      trimmed(client.pages<Namespace>(resourcePath('v1/namespaces')), ({ metadata = {} }) =>
        metadata.deletionTimestamp ? undefined : { name: metadata.name ?? '', labels: metadata.labels ?? {} },
      ),
    ),
    ifAllowed(trimmed(client.pages<Pod>(resourcePath('v1/pods')), livePodOf)),
    ifAllowed(client.list<ResourceQuota>(resourcePath('v1/resourcequotas'))),
    ifAllowed(trimmed(client.pages<KubeNode>(resourcePath('v1/nodes')), nodeRecordOf)),
    ifAllowed(trimmed(client.pages<KubeDaemonSet>(resourcePath('apps/v1/daemonsets')), daemonSetOf)),
  ]);
  return { namespaces, pods, quotas, nodes, daemonSets };
}

/** Changes nothing in the cluster. */
export async function suggest(options: SuggestOptions): Promise<void> {
  await withClient(options, async (client) => {
    const [cluster, home] = await Promise.all([readCluster(client), homeOf(client, options)]);
    const { policy, notes } = suggestPolicy(cluster, { by: options.by, home });
    print({ data: {}, lines: policy.trimEnd().split('\n'), complete: true }, { output: 'text' });
    printNotes(notes);
  });
}
