import { GROUP, QUEUE } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf, derivedId, identify, type GroupIdentity } from '../pods/identity.ts';
import type { PodRecord } from '../pods/record.ts';
import type { WorkloadName } from '../pods/workload.ts';
import { kindNamed, KINDS } from './kinds.ts';
import { refTo, refToController } from './record.ts';

type Membership = Pick<PodRecord, 'group' | 'workload' | 'workloadRef' | 'replica' | 'revision'>;

const NAMED_ON_PODS = KINDS.filter((kind) => kind.nameOnPod);

function refIn(pod: ObjectMeta): PodRecord['workloadRef'] {
  for (const kind of NAMED_ON_PODS) {
    const name = kind.nameOnPod?.(pod);
    if (name) return refTo(kind, pod.namespace ?? '', name, undefined);
  }
  return refToController(pod);
}

/** From the pod alone, so that it needs no right to read an owner. A pod that stands for itself has none. */
export function workloadIn(pod: ObjectMeta, ref = refIn(pod)): WorkloadName | undefined {
  const named = ref ?? controllerOf(pod);
  const group = pod.labels?.[GROUP];
  return named ? { kind: named.kind, name: named.name } : group ? { kind: 'Group', name: group } : undefined;
}

/** A lone pod whose replacement gets its name is one group with that. A gang of another size is another group. */
function groupOf(pod: ObjectMeta, scope: string, replica: Membership['replica']): GroupIdentity {
  const group = identify(pod);
  if (!replica) return group;
  if (group.kind === 'lone') return pod.name ? { kind: 'named', key: `${scope}/replica/${pod.name}` } : group;
  const isFrameworks = group.kind === 'named' && pod.labels?.[GROUP] === undefined;
  return isFrameworks && replica.size !== undefined ? { ...group, key: `${group.key}/${replica.size}` } : group;
}

/** Which workload and group a pod belongs to. */
export function membershipOf(pod: ObjectMeta): Membership {
  const workloadRef = refIn(pod);
  const kind = workloadRef && kindNamed(workloadRef.kind);
  const scope = `${pod.namespace ?? ''}/${pod.labels?.[QUEUE] ?? ''}`;
  const ordinal = kind?.ordinalOnPod?.(pod);
  const template = kind?.revisionOnPod?.(pod);
  const replica = ordinal === undefined ? undefined : { ordinal, size: Number(kind?.sizeOnPod?.(pod)) || undefined };
  const group = groupOf(pod, scope, replica);
  // A group that people name can span revisions.
  const rolls = template !== undefined && (group.kind !== 'named' || replica !== undefined);
  const revision = rolls ? { workload: `${scope}/${workloadRef?.kind}/${workloadRef?.name}`, template } : undefined;
  return { group, workload: workloadIn(pod, workloadRef), workloadRef, replica, revision };
}

/**
 * An id for a group that a framework names, which any replica derives again after an interruption. It differs for a
 * workload that is created again. A JobSet's key has its UID already, and its Jobs get new ones at each restart.
 */
export function lastingIdOf(pod: ObjectMeta): string | undefined {
  const { group, workloadRef } = membershipOf(pod);
  const owner = controllerOf(pod);
  if (!workloadRef || !owner || pod.labels?.[GROUP] !== undefined) return undefined;
  return derivedId(`${group.key} ${owner.kind === workloadRef.kind || owner.kind !== 'Job' ? owner.uid : ''}`);
}
