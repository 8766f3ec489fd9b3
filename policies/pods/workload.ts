import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf } from './identity.ts';

/** What a person submitted, and knows the pod by. */
export interface WorkloadName {
  readonly kind: string;
  readonly name: string;
}

export interface Owner extends WorkloadName {
  readonly apiVersion: string;
  readonly uid: string;
}

/** How many owners are followed upward. Tenants write owner references, so a chain can be a ring. */
export const LONGEST_CHAIN = 5;

export function ownerOf(meta: ObjectMeta): Owner | undefined {
  const owner = controllerOf(meta);
  return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
}

/** A workload of a kind that podgate knows. */
export interface WorkloadRef extends WorkloadName {
  /** The same for whoever refers to it. */
  readonly key: string;
  readonly namespace: string;
  /** Only for a kind that controls its pods itself. */
  readonly uid: string | undefined;
}

export const workloadOf = (pod: { name: string; workload: WorkloadName | undefined }): WorkloadName =>
  pod.workload ?? { kind: 'Pod', name: pod.name };

/** As kubectl and podgate's commands take it: `job/train`. */
export const formatWorkload = ({ kind, name }: WorkloadName): string => `${kind.toLowerCase()}/${name}`;
