import { parsePolicy, policyTextOf } from '../../policies/config/parse.ts';
import { orRefusal, Refusal, counted } from '../../policies/errors.ts';
import { POLICY_CONFIGMAP, POLICY_FILE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { statusIn } from '../commands/cluster/status-source.ts';
import { failed, ok, warning, type Finding, type Subject } from './finding.ts';

export function readConfigMap({ client, home }: Subject, name: string): Promise<ConfigMap | undefined> {
  return client.find<ConfigMap>(resourcePath('v1/configmaps', { namespace: home, name }));
}

export async function checkPolicy(subject: Subject): Promise<Finding> {
  const written = await readConfigMap(subject, POLICY_CONFIGMAP);
  const published = (await readConfigMap(subject, STATUS_CONFIGMAP)) ?? {};
  const inForce = published.data?.[POLICY_FILE];
  const fallback = inForce ? 'the last good policy stays in force' : 'no policy is in force, so managed pods wait';
  if (!written) {
    return failed(fallback, {
      cause: `There is no ConfigMap ${POLICY_CONFIGMAP} in ${subject.home}.`,
      remedy: `Create it with the key ${POLICY_FILE}, or give Helm --set-file policy=FILE.`,
    });
  }
  const policy = orRefusal(() => parsePolicy(policyTextOf(written)));
  const isInForce = orRefusal(() => policyTextOf(written)) === inForce;
  // A server of another release may accept what this command does not.
  if (policy instanceof Refusal && !isInForce) {
    return failed(fallback, {
      cause: `ConfigMap ${POLICY_CONFIGMAP} is invalid: ${policy.detail.split('\n', 1).join()}`,
      remedy: 'Correct it, or the value policy. podgate policy check FILE lists the mistakes.',
    });
  }
  const status = statusIn(published);
  if (!isInForce || !status) {
    return failed(`the status does not show ConfigMap ${POLICY_CONFIGMAP} in force`, {
      cause: status?.policyProblem ?? 'No leader has written the status since the policy changed.',
      remedy: "Mend the leader first. If it is well, run podgate doctor again, in the cluster's version.",
    });
  }
  const detail = `in force, with ${counted(status.queues.length + (status.omittedQueues ?? 0), 'queue')}`;
  if (!status.strayPods) return ok(detail);
  return warning(`${detail}, and ${counted(status.strayPods, 'pod')} in none`, {
    cause: 'A queue was removed, renamed or made a parent while it had pods.',
    remedy: 'Bring the queue back, or list its name in the aliases of another.',
  });
}
