import { setImmediate as nextTurn } from 'node:timers/promises';
import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import type { KubeClient, Query } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { Parts } from '../../../policies/pods/parts.ts';

/** The pods that the podgate in `home` manages, in one namespace or all. Each page is trimmed while the next is read. */
export async function managedPods(
  client: KubeClient,
  home: string,
  namespace?: string,
  query: Query = { labelSelector: QUEUE },
): Promise<PodRecord[]> {
  const [pods, parts]: [PodRecord[], Parts] = [[], new Parts()];
  const trim = async (items: readonly Pod[]): Promise<void> => {
    // The request for the next page goes out first.
    await nextTurn();
    for (const pod of items)
      if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', home)) pods.push(recordOf(pod, parts));
  };
  const pages = client.pages<Pod>(resourcePath('v1/pods', { namespace }), query)[Symbol.asyncIterator]();
  for (let page = await pages.next(); !page.done;) [page] = await Promise.all([pages.next(), trim(page.value.items)]);
  return pods;
}
