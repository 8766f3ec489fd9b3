import { createHash } from 'node:crypto';
import { GROUP, GROUP_BY, GROUP_SIZE, QUEUE, RESERVE, STAGE } from '../keys.ts';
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

/** The workload that a pod belongs to, within its queue, and which of that workload's templates it was made from. */
export interface Revision {
  readonly workload: string;
  readonly template: string;
}

/** What names a pod's group within its namespace and queue. A lone pod has nothing. */
function nameOf(meta: ObjectMeta): string | undefined {
  const { labels = {}, annotations = {} } = meta;
  const values = groupByKeys(meta).map((key) => valueOf(labels, key));
  const name = labels[GROUP] ?? (values.every(Boolean) ? values.join() : undefined);
  const stage = annotations[STAGE] === undefined ? '' : `/${annotations[STAGE]}`;
  if (name) return `group/${name}${stage}`;
  const owner = (annotations[GROUP_SIZE] ?? annotations[RESERVE]) === undefined ? undefined : controllerOf(meta);
  return owner && `owner/${owner.uid}${stage}`;
}

export function identify(meta: ObjectMeta): GroupIdentity {
  const { namespace = '', uid = '' } = meta;
  const queue = meta.labels?.[QUEUE] ?? '';
  const name = nameOf(meta);
  if (name === undefined) return loneGroup(namespace, queue, uid);
  return { kind: name.startsWith('group/') ? 'named' : 'owned', key: `${namespace}/${queue}/${name}` };
}

/** A group's key without its queue, which a template need not name. */
export function gangNameOf(meta: ObjectMeta): string | undefined {
  const name = meta.annotations?.[GROUP_SIZE] === undefined ? undefined : nameOf(meta);
  return name && `${meta.namespace ?? ''}/${name}`;
}

export const gangNameIn = (key: string): string => key.replace(/\/[^/]*/, '');

/** An owned group's id, shaped like a UUID as every other id is. All replicas derive the same one. */
export function derivedId(key: string): string {
  const hex = createHash('sha256').update(key).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}
