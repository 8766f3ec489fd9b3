import type { Namespace } from '../../policies/kubernetes.ts';
import { nodeRecordOf } from '../../policies/nodes/records.ts';
import { daemonSetOf, livePodOf, type Cluster, type ResourceQuota } from '../suggest/cluster.ts';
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

async function readCluster(client: KubeClient): Promise<Cluster> {
  const [namespaces, pods, quotas, nodes, daemonSets] = await Promise.all([
    ifAllowed(
      client.listAs(resourcePath('v1/namespaces'), ({ metadata = {} }: Namespace) =>
        metadata.deletionTimestamp ? undefined : { name: metadata.name ?? '', labels: metadata.labels ?? {} },
      ),
    ),
    ifAllowed(client.listAs(resourcePath('v1/pods'), livePodOf)),
    ifAllowed(client.list<ResourceQuota>(resourcePath('v1/resourcequotas'))),
    ifAllowed(client.listAs(resourcePath('v1/nodes'), nodeRecordOf)),
    ifAllowed(client.listAs(resourcePath('apps/v1/daemonsets'), daemonSetOf)),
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
