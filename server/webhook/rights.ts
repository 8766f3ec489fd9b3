import type { UserInfo } from '../../policies/admission/review.ts';
import type { KubeClient, RequestLimits } from '../kube/client.ts';
import { resourcePath } from '../kube/paths.ts';

/** Asks RBAC whether a user may do this in every namespace. */
export async function isAllowed(
  client: KubeClient,
  { username: user, uid, groups, extra }: UserInfo,
  resourceAttributes: { verb: string; group: string | undefined; resource: string; name?: string },
  limits?: RequestLimits,
): Promise<boolean> {
  const path = resourcePath('authorization.k8s.io/v1/subjectaccessreviews');
  const review = { spec: { user, uid, groups, extra, resourceAttributes } };
  const { status } = await client.create<{ status: { allowed: boolean } }>(path, review, undefined, limits);
  return status.allowed;
}

/** Asks what a matchCondition asks on clusters that have them: may this user override the guard? */
export async function mayOverride(
  client: KubeClient,
  user: UserInfo,
  queues: readonly (string | undefined)[],
): Promise<boolean> {
  for (const name of new Set(queues)) {
    const right = { verb: 'release', group: 'podgate.dev', resource: 'queues', name };
    if (name !== undefined && !(await isAllowed(client, user, right))) return false;
  }
  return true;
}
