import type { NamespaceRecord, Policy } from '../../../policies/config/policy.ts';
import type { Namespace } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';

/** Labels decide only which of several queues an alias means, for a pod with no stamp. */
export async function namespacesFor(client: KubeClient, policy: Policy): Promise<(name: string) => NamespaceRecord> {
  const all = policy.aliases.size > 0 ? await ifAllowed(client.list<Namespace>(resourcePath('v1/namespaces'))) : [];
  const labels = new Map(all?.map(({ metadata }) => [metadata?.name, metadata?.labels]));
  return (name) => ({ name, labels: labels.get(name) ?? {} });
}
