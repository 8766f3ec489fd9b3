import type { KubeClient } from './client.ts';

/** Whether the API server has this group and version, such as `batch/v1`. It asks nothing of that group itself. */
export async function serves(client: KubeClient, apiVersion: string): Promise<boolean> {
  const { groups } = await client.get<{ groups: { versions: { groupVersion: string }[] }[] }>('/apis');
  return groups.some(({ versions }) => versions.some(({ groupVersion }) => groupVersion === apiVersion));
}

/** The resource with its version, such as `batch/v1/jobs`, if it is served. It asks nothing of a group that is not. */
export async function findResource(client: KubeClient, group: string, resource: string): Promise<string | undefined> {
  const { groups } = await client.get<{ groups: { name: string; versions: { groupVersion: string }[] }[] }>('/apis');
  // The preferred version comes first, but the kinds of one group need not share it.
  for (const { groupVersion } of groups.find(({ name }) => name === group)?.versions ?? []) {
    const served = await client.find<{ resources: { name: string }[] }>(`/apis/${groupVersion}`);
    if (served?.resources.some(({ name }) => name === resource)) return `${groupVersion}/${resource}`;
  }
  return undefined;
}
