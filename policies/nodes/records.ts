import type { CsiNode, KubeNode, NodeSelectorTerm, PersistentVolume, Pod, Taint } from '../kubernetes.ts';
import type { Amounts } from '../pods/amounts.ts';
import { isInTreeDisk, needsOf } from '../pods/needs.ts';
import { UNIT } from '../pods/quantity.ts';
import { lenientQuantity } from '../pods/record.ts';
import { effectiveRequests } from '../pods/requests.ts';
import type { Labels, Requirement } from '../pods/selector.ts';
import { controllerOf } from '../pods/identity.ts';
import { repels, type PodRule } from '../pods/pod-rules.ts';
import type { Toleration } from '../pods/flavor.ts';

/** Resources as kube-scheduler counts them: CPU in thousandths, and the rest in whole numbers, rounded up. */
export type Takes = readonly (readonly [resource: string, amount: number])[];

export const unitOf = (resource: string): bigint => (resource === 'cpu' ? UNIT / 1000n : UNIT);

export function takesOf(requests: Amounts, ports: readonly string[] = []): Takes {
  const counted = [...requests].map(
    ([resource, amount]) => [resource, Number((amount + unitOf(resource) - 1n) / unitOf(resource))] as const,
  );
  return [...counted, ...ports.map((name) => [name, 1] as const)].filter(([, amount]) => amount > 0);
}

/**
 * A *counter* is a resource of which a node has plenty, unless it says otherwise. Each pod of some sort takes one. So every
 * view of the nodes also tells how many such pods there would be.
 */
export const counterOf = (sort: string): string => `# ${sort}`;
export const isCounter = (resource: string): boolean => resource.startsWith('#');

/** What pods of a negative priority take is free for most others, so it is only counted. */
export const spareOf = (resource: string): string => counterOf(`spare ${resource}`);

/** An extended resource, such as a GPU. */
export const isDevice = (resource: string): boolean => resource.includes('/') && !resource.includes(' ');

/** All that podgate keeps of a node. A heartbeat changes none of it. */
export interface NodeRecord {
  readonly name: string;
  readonly labels: Labels;
  /** Those that keep pods off. */
  readonly taints: readonly Pick<Taint, 'key' | 'value' | 'effect'>[];
  /** Those that are `PreferNoSchedule`, if it has any. */
  readonly softTaints?: NodeRecord['taints'] | undefined;
  /** Unset where nodes declare none. */
  readonly features?: readonly string[] | undefined;
  readonly allocatable: Takes;
  readonly unusable: 'cordoned' | 'not Ready' | undefined;
}

/** The client library's types are older than `declaredFeatures`. */
export function nodeRecordOf({
  metadata,
  spec,
  status,
}: KubeNode & { status?: { declaredFeatures?: string[] } }): NodeRecord {
  const isReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  const allocatable = Object.entries(status?.allocatable ?? {}).map(
    ([name, text]) => [name, lenientQuantity(text)] as const,
  );
  const taints = (spec?.taints ?? []).map(({ key, value, effect }) => ({ key, value, effect }));
  const soft = taints.filter(({ effect }) => effect === 'PreferNoSchedule');
  return {
    name: metadata?.name ?? '',
    labels: metadata?.labels ?? {},
    taints: taints.filter((taint) => !soft.includes(taint)),
    softTaints: soft.length > 0 ? soft : undefined,
    features: status?.declaredFeatures,
    allocatable: takesOf(new Map(allocatable)),
    unusable: !isReady || metadata?.deletionTimestamp ? 'not Ready' : spec?.unschedulable ? 'cordoned' : undefined,
  };
}

/** All that podgate keeps of a pod that it does not manage. */
export interface Outsider {
  readonly node: string;
  readonly takes: Takes;
  readonly namespace?: string | undefined;
  /** Only while a managed pod has a rule between pods. */
  readonly labels?: Labels | undefined;
  /** Its required anti-affinity. */
  readonly podRules?: readonly PodRule[] | undefined;
  /** Its PersistentVolumeClaims. */
  readonly volumes?: readonly string[] | undefined;
  /** The UID of its DaemonSet. */
  readonly daemonSet?: string | undefined;
  /** Its priority is negative. */
  readonly givesWay?: boolean;
}

/** Nothing, unless it holds room on a node, or kube-scheduler is preempting for it there. */
export function outsiderOf(pod: Pod, withLabels = true): Outsider | undefined {
  const { metadata = {}, spec, status } = pod;
  const node = spec?.nodeName ?? status?.nominatedNodeName;
  if (!node || status?.phase === 'Succeeded' || status?.phase === 'Failed') return undefined;
  const needs = needsOf(pod);
  const owner = controllerOf(metadata);
  return {
    node,
    takes: takesOf(effectiveRequests(pod, lenientQuantity), needs?.ports),
    namespace: metadata.namespace,
    labels: withLabels ? (metadata.labels ?? {}) : undefined,
    podRules: needs?.podRules.filter(repels),
    volumes: needs?.volumes,
    daemonSet: owner?.kind === 'DaemonSet' ? owner.uid : undefined,
    givesWay: (spec?.priority ?? 0) < 0,
  };
}

/** A volume that is bound to a claim. */
export interface Volume {
  readonly namespace: string;
  readonly claim: string;
  /** A node must meet one term of each. */
  readonly reach: readonly (readonly NodeSelectorTerm[])[];
  readonly driver: string | undefined;
  /** Only one pod may use it, or it is of a kind whose limit on a node podgate does not know. */
  readonly isUnpinnable: boolean;
}

/** Each label of a place, with the one that took over from it. */
const ZONES = ['zone', 'region'].flatMap((name) => {
  const key = `topology.kubernetes.io/${name}`;
  return [{ key }, { key: `failure-domain.beta.kubernetes.io/${name}`, successor: key }];
});

/** A volume's labels can confine it too, though not on a node that has none of them. */
function zonesOf(labels: Labels = {}): NodeSelectorTerm[][] {
  const lacks = ({ key }: { key: string }): Requirement => ({ key, operator: 'DoesNotExist' });
  return ZONES.flatMap(({ key, successor = key }) => {
    const values = labels[key]?.split('__');
    const is = (label: string): Requirement => ({ key: label, operator: 'In', values });
    const ways = [[is(key)], [lacks({ key }), is(successor)], ZONES.map(lacks)];
    return values ? [ways.map((matchExpressions) => ({ matchExpressions }))] : [];
  });
}

export function volumeOf({ metadata, spec = {}, status }: PersistentVolume): Volume | undefined {
  const { namespace, name: claim } = spec.claimRef ?? {};
  if (!namespace || !claim || status?.phase !== 'Bound') return undefined;
  const terms = spec.nodeAffinity?.required?.nodeSelectorTerms;
  return {
    namespace,
    claim,
    reach: [...(terms ? [terms] : []), ...zonesOf(metadata?.labels)],
    driver: spec.csi?.driver,
    isUnpinnable: spec.accessModes?.includes('ReadWriteOncePod') === true || Object.keys(spec).some(isInTreeDisk),
  };
}

export const volumesOfDriver = (driver: string): string => counterOf(`volumes of ${driver}`);

/** How many volumes of each driver a node can attach. */
export const volumeLimitsOf = ({ spec }: { spec: Partial<CsiNode['spec']> }): Takes =>
  (spec.drivers ?? []).flatMap(({ name, allocatable: { count } = {} }) =>
    count === undefined ? [] : [[volumesOfDriver(name), count] as const],
  );

/** The pod that a DaemonSet puts on each node that suits it. */
export interface Daemon {
  readonly takes: Takes;
  readonly nodeSelector: Labels;
  readonly affinity: readonly NodeSelectorTerm[] | undefined;
  readonly tolerations: readonly Toleration[];
}

/** What the engine is told of nodes. With no record, the object is gone. */
export type NodeChange =
  | { readonly kind: 'node'; readonly name: string; readonly node: NodeRecord | undefined }
  | { readonly kind: 'volumeLimits'; readonly name: string; readonly limits: Takes | undefined }
  | { readonly kind: 'outsider'; readonly uid: string; readonly pod: Outsider | undefined }
  /** For an outsider that was told of without them. */
  | { readonly kind: 'outsiderLabels'; readonly uid: string; readonly namespace: string; readonly labels: Labels }
  /** Whether all outsiders have their labels. While they do not, pods with rules between pods wait. False drops those labels. */
  | { readonly kind: 'labelsKnown'; readonly known: boolean }
  | { readonly kind: 'daemonSet'; readonly uid: string; readonly daemon: Daemon | undefined }
  | { readonly kind: 'volume'; readonly name: string; readonly volume: Volume | undefined }
  /** While this is false nothing is placed. An engine that was never told either way releases on quota alone. */
  | { readonly kind: 'nodesKnown'; readonly known: boolean };
