import type { UserInfo } from '../../policies/admission/review.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/paths.ts';

/** Asks RBAC what a matchCondition asks on clusters that have them: may this user override the guard? */
export async function mayOverride(
  client: KubeClient,
  userInfo: UserInfo,
  queues: readonly (string | undefined)[],
): Promise<boolean> {
  const { username: user, uid, groups, extra } = userInfo;
  for (const name of new Set(queues)) {
    if (name === undefined) continue;
    const resourceAttributes = { verb: 'release', group: 'podgate.dev', resource: 'queues', name };
    const { status } = await client.create<{ status: { allowed: boolean } }>(
      resourcePath('authorization.k8s.io/v1/subjectaccessreviews'),
      { spec: { user, uid, groups, extra, resourceAttributes } },
    );
    if (!status.allowed) return false;
  }
  return true;
}
