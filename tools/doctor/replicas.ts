import type { V1Deployment, V1Service } from '@kubernetes/client-node';
import type { ContainerStatus, Pod, Wire } from '../../policies/kubernetes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { failed, logsOf, ok, warning, type Advice, type Finding, type Subject } from './finding.ts';

type Deployment = Wire<V1Deployment>;

const PORTS = 'Set the values port and healthPort to ports that are free on the nodes';

function whyUnscheduled(message: string): Advice {
  return {
    cause: `No node suits a replica: ${message}`,
    remedy: message.includes('free ports')
      ? `With hostNetwork each replica needs a node of its own. ${PORTS}, or lower replicas.`
      : 'Change the values nodeSelector, tolerations or resources.',
  };
}

function whyStopped(container: ContainerStatus, { metadata, spec }: Pod, home: string): Advice | undefined {
  const { reason = '', message = '' } = container.state?.waiting ?? {};
  if (reason.includes('Image')) {
    return {
      cause: `The nodes cannot pull ${container.image}.`,
      remedy: 'Push the image, and set the values image.repository, image.tag and imagePullSecrets to match.',
    };
  }
  if (container.lastState?.terminated?.reason === 'OOMKilled') {
    return { cause: 'A replica ran out of memory.', remedy: 'Raise the value resources.limits.memory.' };
  }
  if (reason === 'CrashLoopBackOff') {
    const logs = `Read kubectl --namespace ${home} logs --previous ${metadata?.name ?? ''}.`;
    return spec?.hostNetwork
      ? { cause: 'A replica keeps ending, perhaps because its node uses its port.', remedy: `${logs} ${PORTS}.` }
      : { cause: 'A replica keeps ending.', remedy: logs };
  }
  if (message.includes('runAsNonRoot')) {
    return {
      cause: message,
      remedy: 'Set image.repository to an image with a numeric USER, as deploy/Dockerfile has.',
    };
  }
  return undefined;
}

function whyUnready(pod: Pod, home: string): Advice | undefined {
  const scheduled = pod.status?.conditions?.find(({ type }) => type === 'PodScheduled');
  if (scheduled?.status === 'False') return whyUnscheduled(scheduled.message ?? 'the scheduler gives no reason');
  const container = pod.status?.containerStatuses?.find(({ name }) => name === 'podgate');
  return container && !container.ready ? whyStopped(container, pod, home) : undefined;
}

async function adviceOn({ client, home }: Subject, { spec, status }: Deployment): Promise<Advice> {
  if (spec?.replicas === 0) return { cause: 'The Deployment is scaled to zero.', remedy: 'Set the value replicas=2.' };
  const refusal = status?.conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True');
  if (refusal) {
    return {
      cause: `The cluster refuses the pods: ${refusal.message ?? 'it gives no reason'}`,
      remedy: spec?.template.spec?.hostNetwork
        ? `Label namespace ${home} pod-security.kubernetes.io/enforce=privileged, or set the value hostNetwork=false.`
        : 'Change the value that the message names, such as resources or priorityClassName.',
    };
  }
  const labelSelector = Object.entries(spec?.selector.matchLabels ?? {})
    .map((pair) => pair.join('='))
    .join();
  const pods = await client.list<Pod>(resourcePath('v1/pods', { namespace: home }), { labelSelector });
  const [advice] = pods.flatMap((pod) => whyUnready(pod, home) ?? []);
  return (
    advice ?? {
      cause: 'A replica is still starting, cannot reach the API server, or waits for its certificate.',
      remedy: `Read kubectl --namespace ${home} describe pods, and ${logsOf(home)}.`,
    }
  );
}

/** `answered` says that podgate has just answered a review. */
export async function checkReplicas(subject: Subject, answered: boolean): Promise<Finding> {
  const { client, home } = subject;
  const own = { namespace: home, name: 'podgate' };
  const service = await client.find<Wire<V1Service>>(resourcePath('v1/services', own));
  const host = service?.spec?.externalName;
  if (host) return ok(`not counted: they run outside the cluster, at ${host}`);
  const deployment = await client.find<Deployment>(resourcePath('apps/v1/deployments', own));
  if (!service || !deployment) {
    return failed(`there is no ${service ? 'Deployment' : 'Service'} podgate in ${home}`, {
      cause: 'It was deleted, or podgate is installed elsewhere or not at all.',
      remedy: 'Run helm upgrade --install, or give --podgate-namespace.',
    });
  }
  const wanted = deployment.spec?.replicas ?? 1;
  const { readyReplicas: ready = 0, unavailableReplicas = 0 } = deployment.status ?? {};
  const detail = `${ready} of ${wanted} ready`;
  if (ready >= Math.max(wanted, 1) && unavailableReplicas === 0) return ok(detail);
  const advice = await adviceOn(subject, deployment);
  if (ready === 0 && !answered) return failed(detail, advice);
  return warning(
    ready >= wanted && unavailableReplicas > 0 ? `${detail}, but a rollout's new one is not` : detail,
    advice,
  );
}
