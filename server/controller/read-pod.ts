import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import type { KubeClient } from '../kube/client.ts';
import { named, resourcePath } from '../kube/paths.ts';

/** The pod as it is stored now, whatever the watch has shown. podgate may list pods, but not get one. */
export async function readPod(client: KubeClient, { namespace, name, uid }: PodRecord): Promise<Pod | undefined> {
  const pods = await client.list<Pod>(resourcePath('v1/pods', { namespace }), named(name));
  return pods.find(({ metadata }) => metadata?.uid === uid);
}
