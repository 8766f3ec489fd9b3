import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath, type Query } from '../../../server/kube/paths.ts';
import { Parts } from '../../../policies/pods/parts.ts';

/** The pods that the podgate in `home` manages, in one namespace or all. */
export function managedPods(
  client: KubeClient,
  home: string,
  namespace?: string,
  query: Query = { labelSelector: QUEUE },
): Promise<PodRecord[]> {
  const parts = new Parts();
  const trim = (pod: Pod): PodRecord | undefined =>
    isNeverManaged(pod, pod.metadata?.namespace ?? '', home) ? undefined : recordOf(pod, parts);
  return client.listAs(resourcePath('v1/pods', { namespace }), trim, query);
}
