import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import type { KubeClient, Query } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { Parts } from '../../../policies/pods/parts.ts';

/** The pods that the podgate in `home` manages, in one namespace or all. */
export async function managedPods(
  client: KubeClient,
  home: string,
  namespace?: string,
  query: Query = { labelSelector: QUEUE },
): Promise<PodRecord[]> {
  const pods: PodRecord[] = [];
  const parts: Parts = new Parts();
  for await (const { items } of client.pages<Pod>(resourcePath('v1/pods', { namespace }), query)) {
    for (const pod of items)
      if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', home)) pods.push(recordOf(pod, parts));
  }
  return pods;
}
