import type { Container, KubeObject, ObjectMeta, Pod, PodSpec } from '../kubernetes.ts';
import type { RequestStatus } from '../order/capacity.ts';
import type { Flavor } from '../pods/flavor.ts';
import type { WantedRequest } from './provisioning.ts';

export const REQUEST_API = 'autoscaling.x-k8s.io/v1';
/** The API's own limit. */
export const MOST_POD_SETS = 32;

const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const OWN_REQUESTS = `${MANAGED_BY}=podgate`;
const MADE_FOR = 'podgate.dev/made-for';

/** Keeps the object far below etcd's limit. */
const MOST_OWNERS = 1000;
const FAILURES = ['Failed', 'CapacityRevoked', 'BookingExpired'];

export interface ProvisioningRequest extends KubeObject {
  apiVersion?: string;
  kind?: string;
  spec?: {
    provisioningClassName: string;
    parameters?: Readonly<Record<string, string>> | undefined;
    podSets: { count: number; podTemplateRef: { name: string } }[];
  };
  status?: { conditions?: { type: string; status: string; reason?: string }[] };
}

export const templateNameOf = (request: string, index: number): string => `${request}-${index}`;

/** The members own it, so the garbage collector deletes it after the last of them even while podgate is down. */
function metadataOf({ group, members }: WantedRequest, name: string): ObjectMeta {
  return {
    name,
    labels: { [MANAGED_BY]: 'podgate' },
    annotations: { [MADE_FOR]: group },
    ownerReferences: members
      .slice(0, MOST_OWNERS)
      .map((pod) => ({ apiVersion: 'v1', kind: 'Pod', name: pod.name, uid: pod.uid })),
  };
}

export function requestFor(wanted: WantedRequest): ProvisioningRequest {
  const { name, className, parameters, podSets } = wanted;
  return {
    apiVersion: REQUEST_API,
    kind: 'ProvisioningRequest',
    metadata: metadataOf(wanted, name),
    spec: {
      provisioningClassName: className,
      parameters,
      podSets: podSets.map(({ count }, index) => ({ count, podTemplateRef: { name: templateNameOf(name, index) } })),
    },
  };
}

function containerToSchedule({ name, image, resources, restartPolicy, ports }: Container): Container {
  return { name, image, resources, restartPolicy, ports: ports?.filter(({ hostPort }) => hostPort) };
}

/** The fields are named one by one, since those who may read PodTemplates need not be allowed to read the pod. */
function specToSchedule(spec: PodSpec, { nodeLabels, tolerations }: Flavor): PodSpec {
  return {
    containers: spec.containers.map(containerToSchedule),
    initContainers: spec.initContainers?.map(containerToSchedule),
    resources: spec.resources,
    overhead: spec.overhead,
    resourceClaims: spec.resourceClaims,
    nodeSelector: { ...spec.nodeSelector, ...nodeLabels },
    tolerations: [...(spec.tolerations ?? []), ...tolerations],
    affinity: spec.affinity,
    topologySpreadConstraints: spec.topologySpreadConstraints,
    // The autoscaler would wait for ever for the claim of an ephemeral volume.
    volumes: spec.volumes?.filter(({ persistentVolumeClaim }) => persistentVolumeClaim),
    hostNetwork: spec.hostNetwork,
    priority: spec.priority,
    priorityClassName: spec.priorityClassName,
    runtimeClassName: spec.runtimeClassName,
    schedulerName: spec.schedulerName,
  };
}

/** The PodTemplate of one pod set: `pod` as the scheduler will see it after its release. Affinity rules read its labels. */
export function templateFor(wanted: WantedRequest, index: number, pod: Pod, flavor: Flavor): object {
  return {
    metadata: metadataOf(wanted, templateNameOf(wanted.name, index)),
    template: { metadata: { labels: pod.metadata?.labels }, spec: pod.spec && specToSchedule(pod.spec, flavor) },
  };
}

/** A failure outranks `Provisioned`, which the autoscaler leaves true. A message can name pods, so only reasons are kept. */
export function statusOfRequest({ metadata, status }: ProvisioningRequest): RequestStatus {
  const group = metadata?.annotations?.[MADE_FOR] ?? '';
  const conditions = new Map(status?.conditions?.map((condition) => [condition.type, condition]));
  const holds = (type: string): boolean => conditions.get(type)?.status === 'True';
  const reasonOf = (type: string): string | undefined => conditions.get(type)?.reason?.slice(0, 64);
  const failure = FAILURES.find(holds);
  if (failure)
    return { group, outcome: 'failed', cause: `the autoscaler said ${failure} (${reasonOf(failure) ?? 'no reason'})` };
  if (holds('Provisioned')) return { group, outcome: 'provisioned' };
  const cause = reasonOf('Provisioned') ?? (holds('Accepted') ? 'accepted' : 'no autoscaler has accepted it yet');
  return { group, outcome: 'pending', cause, createdAt: Date.parse(metadata?.creationTimestamp ?? '') || undefined };
}
