import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import { recordOf, type PodRecord } from '../../../policies/pods/record.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';

/** The pods that the podgate in `home` manages, in one namespace or all. Each page is trimmed before the next is read. */
export async function managedPods(client: KubeClient, home: string, namespace?: string): Promise<PodRecord[]> {
  const pods: PodRecord[] = [];
  for await (const { items } of client.pages<Pod>(resourcePath('v1/pods', { namespace }), { labelSelector: QUEUE })) {
    for (const pod of items) if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', home)) pods.push(recordOf(pod));
  }
  return pods;
}
