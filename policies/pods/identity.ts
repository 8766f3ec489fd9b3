import { createHash } from 'node:crypto';
import { GROUP, GROUP_BY, GROUP_SIZE, QUEUE, RESERVE } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { valueOf } from './selector.ts';

export type GroupKind = 'named' | 'owned' | 'lone';

/** Pods with the same `key` are one group, whichever ids they carry. */
export interface GroupIdentity {
  readonly kind: GroupKind;
  readonly key: string;
}

export function controllerOf(meta: ObjectMeta): NonNullable<ObjectMeta['ownerReferences']>[number] | undefined {
  return meta.ownerReferences?.find((owner) => owner.controller);
}

export function loneGroup(namespace: string, queue: string, uid: string): GroupIdentity {
  // A template would keep each piece as a string of its own, for each pod.
  return { kind: 'lone', key: [namespace, queue, 'pod', uid].join('/') };
}

/** The label keys whose values name a pod's group. */
export function groupByKeys({ annotations }: ObjectMeta): string[] {
  return (
    annotations?.[GROUP_BY]?.split(',')
      .map((key) => key.trim())
      .filter(Boolean) ?? []
  );
}

/** The Deployment and ReplicaSet that a pod belongs to. A ReplicaSet is named for its Deployment and template. */
export interface Revision {
  readonly deployment: string;
  readonly replicaSet: string;
}

export function revisionOf(meta: ObjectMeta): Revision | undefined {
  const owner = controllerOf(meta);
  const hash = meta.labels?.['pod-template-hash'];
  if (owner?.kind !== 'ReplicaSet' || !hash || !owner.name.endsWith(`-${hash}`)) return undefined;
  const deployment = `${meta.namespace ?? ''}/${meta.labels?.[QUEUE] ?? ''}/${owner.name.slice(0, -hash.length - 1)}`;
  return { deployment, replicaSet: owner.uid };
}

export function identify(meta: ObjectMeta): GroupIdentity {
  const { labels = {}, annotations = {} } = meta;
  const scope = `${meta.namespace ?? ''}/${labels[QUEUE] ?? ''}`;
  const values = groupByKeys(meta).map((key) => valueOf(labels, key));
  const name = labels[GROUP] ?? (values.every(Boolean) ? values.join() : undefined);
  if (name) return { kind: 'named', key: `${scope}/group/${name}` };
  const owner = (annotations[GROUP_SIZE] ?? annotations[RESERVE]) === undefined ? undefined : controllerOf(meta);
  if (owner) return { kind: 'owned', key: `${scope}/owner/${owner.uid}` };
  return loneGroup(meta.namespace ?? '', labels[QUEUE] ?? '', meta.uid ?? '');
}

/** An owned group's id, shaped like a UUID as every other id is. All replicas derive the same one. */
export function derivedId(key: string): string {
  const hex = createHash('sha256').update(key).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}
