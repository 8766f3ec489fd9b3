import type { Operation } from 'fast-json-patch';
import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { jsonPatchType, METADATA_ONLY, type KubeClient } from '../kube/client.ts';
import { named, resourcePath, type Target } from '../kube/paths.ts';

/** The pod as it is stored now, whatever the watch has shown. podgate may list pods, but not get one. */
export async function readPod(client: KubeClient, { namespace, name, uid }: PodRecord): Promise<Pod | undefined> {
  const pods = await client.list<Pod>(resourcePath('v1/pods', { namespace }), named(name));
  return pods.find(({ metadata }) => metadata?.uid === uid);
}

/** Sends a JSON Patch to a pod, or to its `subresource`. */
export function patchPod(client: KubeClient, pod: Target, body: readonly Operation[]): Promise<void> {
  const path = resourcePath('v1/pods', pod);
  return client.send({ method: 'PATCH', path, body, contentType: jsonPatchType, accept: METADATA_ONLY });
}
