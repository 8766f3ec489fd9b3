import type { KubeClient, RequestLimits } from './client.ts';
import { apiPath } from './paths.ts';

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
    const served = await resourcesIn(client, groupVersion);
    if (served.some(({ name }) => name === resource)) return `${groupVersion}/${resource}`;
  }
  return undefined;
}

export interface ApiResource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

/** The resources of a group and version, without their subresources. None, if it is not served. */
export async function resourcesIn(
  client: KubeClient,
  apiVersion: string,
  limits?: RequestLimits,
): Promise<ApiResource[]> {
  const served = await client.find<{ resources?: ApiResource[] }>(apiPath(apiVersion), limits);
  return served?.resources?.filter(({ name }) => !name.includes('/')) ?? [];
}
