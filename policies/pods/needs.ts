import { HOSTNAME, PREFER_TOPOLOGY, REQUIRE_TOPOLOGY } from '../keys.ts';
import type { LabelSelector, ObjectMeta, Pod, PodSpec } from '../kubernetes.ts';
import type { Toleration } from './flavor.ts';
import { selects, valueOf } from './selector.ts';

/** What a pod needs of a node, besides its requests and its `Placement`. */
export interface Needs {
  /** The same for pods that need the same, whatever their volumes are called. */
  readonly key: string;
  readonly tolerations: readonly Toleration[];
  /** What a node has one of: each host port, and a place under a rule that keeps pods one to a host. */
  readonly exclusive: readonly string[];
  /** The pods that each such rule is about, by the name of its place. */
  readonly apart: readonly (readonly [name: string, selector: LabelSelector])[];
  /** Its PersistentVolumeClaims. */
  readonly volumes: readonly string[];
  /** A hard rule that podgate does not evaluate, by its field. */
  readonly otherRule: string | undefined;
  readonly require: string | undefined;
  readonly prefer: string | undefined;
}

/** No resource's name has a space. */
export const isExclusive = (name: string): boolean => name.includes(' ');
export const ONE_TO_A_HOST = 'anti-affinity ';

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

function rulesBetweenPods(
  spec: Partial<PodSpec>,
  { namespace, labels = {} }: ObjectMeta,
): [Needs['apart'], string | undefined] {
  const { podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const apart = podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const own = apart.filter(
    ({ topologyKey, labelSelector, namespaces, namespaceSelector }) =>
      topologyKey === HOSTNAME && !namespaces && !namespaceSelector && labelSelector && selects(labelSelector, labels),
  );
  const others = {
    podAntiAffinity: own.length < apart.length,
    podAffinity: podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length,
    topologySpreadConstraints: spec.topologySpreadConstraints?.some((one) => one.whenUnsatisfiable === 'DoNotSchedule'),
  };
  return [
    own.map(({ labelSelector = {} }) => [
      `${ONE_TO_A_HOST}${namespace} ${JSON.stringify(labelSelector)}`,
      labelSelector,
    ]),
    Object.entries(others).find(([, has]) => has)?.[0],
  ];
}

/** Nothing, for most pods. */
export function needsOf({ metadata = {}, spec = { containers: [] } }: Pod): Needs | undefined {
  const [apart, otherRule] = rulesBetweenPods(spec, metadata);
  const [require, prefer] = [REQUIRE_TOPOLOGY, PREFER_TOPOLOGY].map((key) => metadata.annotations?.[key]?.trim());
  const needs = {
    tolerations: spec.tolerations?.filter((toleration) => !isDefault(toleration)) ?? [],
    exclusive: [...new Set([...hostPortsOf(spec), ...apart.map(([name]) => name)])],
    apart,
    volumes: (spec.volumes ?? []).flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
      ephemeral ? `${metadata.name}-${name}` : (persistentVolumeClaim?.claimName ?? []),
    ),
    otherRule,
    require,
    prefer,
  };
  if (!Object.values(needs).some((value) => value?.length)) return undefined;
  return { ...needs, key: JSON.stringify({ ...needs, volumes: undefined }) };
}

const INDEXES = [
  'batch.kubernetes.io/job-completion-index',
  'apps.kubernetes.io/pod-index',
  'training.kubeflow.org/replica-index',
];
const PODS_A_JOB = 1e5;

/** Its place among its group's members, where its workload numbers them. A JobSet numbers its Jobs as well. */
export function indexOf({ labels, annotations }: ObjectMeta): number | undefined {
  const key = INDEXES.find((key) => valueOf(labels, key) ?? valueOf(annotations, key));
  if (key === undefined) return undefined;
  const job = Number(valueOf(labels, 'jobset.sigs.k8s.io/job-global-index')) || 0;
  return job * PODS_A_JOB + (Number(valueOf(labels, key) ?? valueOf(annotations, key)) || 0);
}
