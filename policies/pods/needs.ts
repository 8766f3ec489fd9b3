import { orElse } from '../errors.ts';
import { PREFER_TOPOLOGY, REQUIRE_TOPOLOGY, SLICES } from '../keys.ts';
import type { ObjectMeta, Pod, PodSpec, PreferredNodes } from '../kubernetes.ts';
import type { Toleration } from './flavor.ts';
import { podRulesOf, type PodRule } from './pod-rules.ts';
import { valueOf } from './selector.ts';
import { parseSlices, type Slice } from './slices.ts';

/** What a pod needs of a node, besides its requests and its `Placement`. */
export interface Needs {
  /** The same for pods that need the same, whatever their volumes are called. */
  readonly key: string;
  readonly tolerations: readonly Toleration[];
  /** Its host ports, as resources of which a node has one. */
  readonly ports: readonly string[];
  readonly podRules: readonly PodRule[];
  readonly preferred: readonly PreferredNodes[];
  /** What a node must declare. */
  readonly features: readonly string[];
  /** Its PersistentVolumeClaims. */
  readonly volumes: readonly string[];
  /** A field by which kube-scheduler could refuse a pin that podgate takes to be good. */
  readonly unpinnable: string | undefined;
  readonly require: string | undefined;
  readonly prefer: string | undefined;
  readonly slices: readonly Slice[];
}

/** No resource's name has a space. */
export const isPort = (name: string): boolean => name.startsWith('host port ');

/** The API server gives these to every pod. They are for nodes that are not Ready, which get no pin anyway. */
const isDefault = ({ key, effect }: Toleration): boolean =>
  effect === 'NoExecute' && (key === 'node.kubernetes.io/not-ready' || key === 'node.kubernetes.io/unreachable');

/** Two pods that listen on different addresses of a node could share a port, but are taken to conflict. */
function hostPortsOf({ containers, initContainers }: Partial<PodSpec>): string[] {
  const sidecars = initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...(containers ?? []), ...(sidecars ?? [])].flatMap(({ ports = [] }) =>
    ports.flatMap(({ hostPort, protocol = 'TCP' }) => (hostPort ? `host port ${hostPort}/${protocol}` : [])),
  );
}

function featuresOf({ containers, initContainers, hostNetwork, hostUsers }: Partial<PodSpec>): string[] {
  const restartsAll = [...(containers ?? []), ...(initContainers ?? [])].some(({ restartPolicyRules }) =>
    restartPolicyRules?.some(({ action }) => action === 'RestartAllContainers'),
  );
  return [
    ...(restartsAll ? ['RestartAllContainersOnContainerExits'] : []),
    ...(hostNetwork && hostUsers === false ? ['UserNamespacesHostNetworkSupport'] : []),
  ];
}

/** kube-scheduler counts these against a node's limit, or keeps two pods that write to one apart. */
const IN_TREE_DISKS = [
  'awsElasticBlockStore',
  'azureDisk',
  'cinder',
  'gcePersistentDisk',
  'iscsi',
  'portworxVolume',
  'rbd',
  'vsphereVolume',
];

export const isInTreeDisk = (field: string): boolean => IN_TREE_DISKS.includes(field);

function unpinnableBy({ volumes = [] }: Partial<PodSpec>, rules: readonly PodRule[]): string | undefined {
  // A pin leaves such a constraint one domain, which is then too few.
  if (rules.some(({ spread, weight }) => spread?.honorsAffinity && spread.minDomains > 1 && !weight))
    return 'minDomains';
  return volumes.flatMap(Object.keys).find(isInTreeDisk);
}

const slicesIn = (text: string | undefined): Slice[] => (text === undefined ? [] : orElse(() => parseSlices(text), []));

/** Nothing, for most pods. */
export function needsOf({ metadata = {}, spec = { containers: [] } }: Pod): Needs | undefined {
  const podRules = podRulesOf(spec, metadata);
  const [require, prefer] = [REQUIRE_TOPOLOGY, PREFER_TOPOLOGY].map((key) => metadata.annotations?.[key]?.trim());
  const needs = {
    tolerations: spec.tolerations?.filter((toleration) => !isDefault(toleration)) ?? [],
    ports: [...new Set(hostPortsOf(spec))],
    podRules,
    preferred: spec.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [],
    features: featuresOf(spec),
    volumes: (spec.volumes ?? []).flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
      ephemeral ? `${metadata.name}-${name}` : (persistentVolumeClaim?.claimName ?? []),
    ),
    unpinnable: unpinnableBy(spec, podRules),
    require,
    prefer,
    slices: slicesIn(metadata.annotations?.[SLICES]),
  };
  if (!Object.values(needs).some((value) => value?.length)) return undefined;
  return { ...needs, key: JSON.stringify({ ...needs, volumes: undefined }) };
}

export const JOB_INDEX = 'batch.kubernetes.io/job-completion-index';
const INDEXES = [
  'leaderworkerset.sigs.k8s.io/worker-index',
  JOB_INDEX,
  'apps.kubernetes.io/pod-index',
  'training.kubeflow.org/replica-index',
];
export const PODS_A_JOB = 1e5;

/** Its place among its group's members, where its workload numbers them. A JobSet numbers its Jobs as well. */
export function indexOf({ labels, annotations }: ObjectMeta): number | undefined {
  // Its first worker has the index 0 too.
  if (valueOf(labels, 'training.kubeflow.org/replica-type') === 'master') return -1;
  const key = INDEXES.find((key) => valueOf(labels, key) ?? valueOf(annotations, key));
  if (key === undefined) return undefined;
  const job = Number(valueOf(labels, 'jobset.sigs.k8s.io/job-global-index')) || 0;
  return job * PODS_A_JOB + (Number(valueOf(labels, key) ?? valueOf(annotations, key)) || 0);
}
