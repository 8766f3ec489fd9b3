import { parsePolicy } from '../../policies/config/parse.ts';
import { queuesOpenTo } from '../../policies/config/policy.ts';
import { orRefusal, Refusal } from '../../policies/errors.ts';
import { POLICY_FILE, QUEUE, QUEUED_AT, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import type { Namespace, Pod } from '../../policies/kubernetes.ts';
import { ApiError } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { ifAllowed } from '../commands/cluster/rights.ts';
import { failed, ok, unknown, type Finding, type Subject } from './finding.ts';
import { readConfigMap } from './policy.ts';
import { adviceOnCall, BLOCKED } from './unreachable.ts';

const AMOUNTS = { cpu: '100m', memory: '128Mi' };
const DENIED = /admission webhook "[^"]+\.podgate\.dev" denied the request: \[(\w+)]/;
const UNREACHED = /failed calling webhook "[^"]+\.podgate\.dev": (.*)/s;

/** It passes the restricted Pod Security level and a ResourceQuota, which would otherwise answer in podgate's place. */
const trialPod = (queue: string): Pod => ({
  metadata: { generateName: 'podgate-doctor-', labels: { [QUEUE]: queue } },
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'never-run',
        image: 'podgate.invalid/doctor:1',
        resources: { requests: AMOUNTS, limits: AMOUNTS },
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
  },
});

/** A pod that is accepted shows what the mutating webhook did, and one that is denied does not. */
async function openQueue(subject: Subject, name: string): Promise<string | undefined> {
  const text = (await ifAllowed(readConfigMap(subject, STATUS_CONFIGMAP)))?.data?.[POLICY_FILE];
  const policy = orRefusal(() => parsePolicy(text ?? ''));
  if (policy instanceof Refusal) return undefined;
  const namespace = await ifAllowed(subject.client.find<Namespace>(resourcePath('v1/namespaces', { name })));
  return queuesOpenTo({ name, labels: namespace?.metadata?.labels ?? {} }, policy)[0];
}

function judgeRefusal(message: string, { home }: Subject, namespace: string): Finding {
  const [, failure] = UNREACHED.exec(message) ?? [];
  if (failure) return failed(`the API server could not call podgate: ${failure}`, adviceOnCall(failure, home));
  const [, code] = DENIED.exec(message) ?? [];
  if (code === 'MissingGate') {
    return failed(`a dry-run pod in ${namespace} reached the validating webhook with no gate`, {
      cause: 'The mutating webhook is missing or was not reached, or a later webhook removes the gate.',
      remedy: 'Run helm upgrade with failurePolicy=Fail, which restores the webhook and shows why a call fails.',
    });
  }
  if (code === 'TooManyPods') {
    return failed(`podgate's memory is full, so it refused a dry-run pod in ${namespace}`, {
      cause: 'It keeps a record of every managed pod, finished ones included.',
      remedy: "Delete finished pods, or raise the chart's resources.limits.memory.",
    });
  }
  if (code) return ok(`podgate answered a dry-run pod in ${namespace}; its denial, ${code}, is no fault`);
  return unknown(message, {
    cause: 'Something other than podgate refused the dry-run pod.',
    remedy: 'Give --namespace one that exists and in which you may create pods.',
  });
}

/** Asks the API server to admit a managed pod without storing it, which is the one way to test its path to podgate. */
export async function checkAdmission(subject: Subject, asked: string | undefined): Promise<Finding> {
  const { client, home } = subject;
  const isUnmanaged = (name: string): boolean => name === home || name === 'kube-system';
  const namespace = asked ?? (isUnmanaged(client.namespace) ? 'default' : client.namespace);
  if (isUnmanaged(namespace)) {
    return unknown(`no pod was tried in ${namespace}`, {
      cause: 'podgate never manages pods there.',
      remedy: 'Give --namespace one that holds your workloads.',
    });
  }
  const pod = trialPod((await openQueue(subject, namespace)) ?? 'podgate-doctor');
  try {
    const { metadata } = await client.create<Pod>(resourcePath('v1/pods', { namespace }), pod, { dryRun: 'All' });
    if (metadata?.annotations?.[QUEUED_AT]) return ok(`podgate queued a dry-run pod in ${namespace}`);
    return failed(`a dry-run pod in ${namespace} was let in unqueued, so pods there run with no quota`, {
      cause: 'The webhooks are missing or skip the namespace, or their calls fail and failurePolicy is Ignore.',
      remedy: `Mend any failure above. If there is none, the calls are probably blocked. ${BLOCKED.remedy}`,
    });
  } catch (error) {
    if (!(error instanceof ApiError) || !error.status?.message) throw error;
    return judgeRefusal(error.status.message, subject, namespace);
  }
}
