import type { ClusterFacts } from '../../../policies/config/doubts.ts';
import { reviewPolicyEdit, unreadPolicies } from '../../../policies/config/edit.ts';
import { parsePolicy } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { orRefusal, Refusal } from '../../../policies/errors.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';

/** All the work for which `podgate serve` reads YAML. A task and its outcome can pass between threads. */
export type PolicyTask =
  | { kind: 'parse'; text: string }
  | { kind: 'findUnread'; configMap: ConfigMap }
  | { kind: 'review'; configMap: ConfigMap; old: ConfigMap | undefined; facts: ClusterFacts };

export interface Outcome {
  policy?: Policy;
  unreadKeys?: string[];
  warnings?: string[];
  refusal?: Pick<Refusal, 'code' | 'detail'>;
}

export function perform(task: PolicyTask): Outcome {
  const outcome = orRefusal((): Outcome => {
    if (task.kind === 'parse') return { policy: parsePolicy(task.text) };
    if (task.kind === 'findUnread') return { unreadKeys: unreadPolicies(task.configMap) };
    return { warnings: reviewPolicyEdit(task.configMap, task.old, task.facts) };
  });
  return outcome instanceof Refusal ? { refusal: { code: outcome.code, detail: outcome.detail } } : outcome;
}
