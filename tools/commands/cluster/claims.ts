import { limitsDevices, type Policy } from '../../../policies/config/policy.ts';
import type { DeviceChange } from '../../../policies/engine/devices.ts';
import type { ResourceClaim, ResourceClaimTemplate } from '../../../policies/kubernetes.ts';
import { claimRecordOf } from '../../../policies/pods/devices.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { serves } from '../../../server/kube/discovery.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';

async function claimsIn(client: KubeClient, namespace: string): Promise<DeviceChange[]> {
  const [claims, templates] = await Promise.all([
    client.list<ResourceClaim>(resourcePath('resource.k8s.io/v1/resourceclaims', { namespace })),
    client.list<ResourceClaimTemplate>(resourcePath('resource.k8s.io/v1/resourceclaimtemplates', { namespace })),
  ]);
  return [
    ...claims.map((claim) => ['ResourceClaim', claim.metadata, claim] as const),
    ...templates.map(({ metadata, spec }) => ['ResourceClaimTemplate', metadata, spec] as const),
  ].map(([kind, { name = '' } = {}, claim]) => ({
    kind: 'deviceClaim',
    namespace,
    source: { kind, name },
    claim: claimRecordOf(claim),
  }));
}

/** What an engine needs to charge the device claims of those of these pods that have no stamp. Nothing, if the caller may not list them. */
export async function claimsFor(
  client: KubeClient,
  pods: readonly PodRecord[],
  policies: readonly Policy[],
): Promise<DeviceChange[] | undefined> {
  const unstamped = pods.filter(({ devices, outcome }) => !outcome && devices?.sources.length && !devices.stamp);
  if (unstamped.length === 0 || !policies.some(limitsDevices) || !(await serves(client, 'resource.k8s.io/v1')))
    return [];
  const namespaces = [...new Set(unstamped.map(({ namespace }) => namespace))];
  const lists = await ifAllowed(Promise.all(namespaces.map((namespace) => claimsIn(client, namespace))));
  return lists && [...lists.flat(), { kind: 'deviceClaims', state: 'known' }];
}
