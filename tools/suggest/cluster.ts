import type * as k8s from '@kubernetes/client-node';
import type { NamespaceRecord } from '../../policies/config/policy.ts';
import type { LabelSelector, Pod, Wire } from '../../policies/kubernetes.ts';
import type { NodeRecord } from '../../policies/nodes/records.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import type { Toleration } from '../../policies/pods/flavor.ts';
import { placementOf, type Placement } from '../../policies/pods/placement.ts';
import { lenientQuantity } from '../../policies/pods/record.ts';
import { effectiveRequests } from '../../policies/pods/requests.ts';

export type KubeDaemonSet = Wire<k8s.V1DaemonSet>;
export type ResourceQuota = Wire<k8s.V1ResourceQuota>;

/** All that a suggestion needs of a live pod. */
export interface LivePod {
  readonly namespace: string;
  readonly labels: Readonly<Record<string, string>>;
  /** The name of the DaemonSet that controls it. */
  readonly daemonSet: string | undefined;
  readonly node: string | undefined;
  readonly requests: Amounts;
  readonly placement: Placement | undefined;
  readonly tolerations: readonly Toleration[];
  readonly hasClaims: boolean;
}

export interface DaemonSet {
  readonly namespace: string;
  readonly name: string;
  readonly selector: LabelSelector;
}

/** A list that the caller may not read is absent. */
export interface Cluster {
  readonly namespaces?: readonly NamespaceRecord[] | undefined;
  readonly pods?: readonly LivePod[] | undefined;
  readonly quotas?: readonly ResourceQuota[] | undefined;
  readonly nodes?: readonly NodeRecord[] | undefined;
  readonly daemonSets?: readonly DaemonSet[] | undefined;
}

export const daemonSetOf = ({ metadata, spec }: KubeDaemonSet): DaemonSet => ({
  namespace: metadata?.namespace ?? '',
  name: metadata?.name ?? '',
  selector: spec?.selector ?? {},
});

const daemonSetIn = ({ metadata }: Pod): string | undefined =>
  metadata?.ownerReferences?.find(({ kind }) => kind === 'DaemonSet')?.name;

export function livePodOf(pod: Pod): LivePod | undefined {
  const { metadata, spec, status } = pod;
  const isMirror = metadata?.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  if (isMirror || metadata?.deletionTimestamp || ['Succeeded', 'Failed'].includes(status?.phase ?? ''))
    return undefined;
  return {
    namespace: metadata?.namespace ?? '',
    labels: metadata?.labels ?? {},
    daemonSet: daemonSetIn(pod),
    node: spec?.nodeName,
    requests: effectiveRequests(pod, lenientQuantity),
    placement: placementOf(spec),
    tolerations: spec?.tolerations ?? [],
    hasClaims: Boolean(spec?.resourceClaims?.length),
  };
}
