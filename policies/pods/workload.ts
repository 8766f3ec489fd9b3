import { GROUP } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf, revisionOf } from './identity.ts';

/** What a person submitted, and knows the pod by. */
export interface WorkloadName {
  readonly kind: string;
  readonly name: string;
}

export interface Owner extends WorkloadName {
  readonly apiVersion: string;
  readonly uid: string;
}

export function ownerOf(meta: ObjectMeta): Owner | undefined {
  const owner = controllerOf(meta);
  return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
}

/** Kinds that make their pods through other objects, with the label that carries their name. The outermost is first. */
const NAMED_BY_LABEL = [
  ['AppWrapper', 'workload.codeflare.dev/appwrapper'],
  ['JobSet', 'jobset.sigs.k8s.io/jobset-name'],
  ['LeaderWorkerSet', 'leaderworkerset.sigs.k8s.io/name'],
] as const;

/** From the pod alone, so that it needs no right to read an owner. A pod that stands for itself has none. */
export function workloadIn(meta: ObjectMeta): WorkloadName | undefined {
  const { labels = {} } = meta;
  const owner = controllerOf(meta);
  if (!owner) return labels[GROUP] ? { kind: 'Group', name: labels[GROUP] } : undefined;
  for (const [kind, label] of NAMED_BY_LABEL) if (labels[label]) return { kind, name: labels[label] };
  const launched = owner.kind === 'Job' ? labels['training.kubeflow.org/job-name'] : undefined;
  if (launched) return { kind: 'MPIJob', name: launched };
  const deployment = revisionOf(meta)?.deployment.split('/').at(-1);
  return deployment ? { kind: 'Deployment', name: deployment } : { kind: owner.kind, name: owner.name };
}

export const workloadOf = (pod: { name: string; workload: WorkloadName | undefined }): WorkloadName =>
  pod.workload ?? { kind: 'Pod', name: pod.name };

/** As kubectl and podgate's commands take it: `job/train`. */
export const formatWorkload = ({ kind, name }: WorkloadName): string => `${kind.toLowerCase()}/${name}`;
