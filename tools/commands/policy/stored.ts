import { parsePolicy, policyTextOf } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { orElse, orRefusal, Refusal } from '../../../policies/errors.ts';
import { POLICY_CONFIGMAP, STATUS_CONFIGMAP } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';

export const configMapPath = (namespace: string, name?: string): string =>
  resourcePath('v1/configmaps', { namespace, name });

export function textIn(configMap: ConfigMap | undefined): string | undefined {
  return orElse<string | undefined>(() => policyTextOf(configMap ?? {}), undefined);
}

/** While the policy's ConfigMap is missing or invalid, the copy in the status is in force. */
export async function policyInForce(client: KubeClient, home: string): Promise<Policy | undefined> {
  for (const name of [POLICY_CONFIGMAP, STATUS_CONFIGMAP]) {
    const configMap = await client.find<ConfigMap>(configMapPath(home, name));
    const policy = orRefusal(() => parsePolicy(policyTextOf(configMap ?? {})));
    if (!(policy instanceof Refusal)) return policy;
  }
  return undefined;
}
