import { createHash } from 'node:crypto';
import { GROUP, GROUP_SIZE, QUEUE } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';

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
  return { kind: 'lone', key: `${namespace}/${queue}/pod/${uid}` };
}

export function identify(meta: ObjectMeta): GroupIdentity {
  const { labels = {}, annotations = {} } = meta;
  const scope = `${meta.namespace ?? ''}/${labels[QUEUE] ?? ''}`;
  const name = labels[GROUP];
  if (name) return { kind: 'named', key: `${scope}/group/${name}` };
  const owner = annotations[GROUP_SIZE] === undefined ? undefined : controllerOf(meta);
  if (owner) return { kind: 'owned', key: `${scope}/owner/${owner.uid}` };
  return loneGroup(meta.namespace ?? '', labels[QUEUE] ?? '', meta.uid ?? '');
}

/** An owned group's id, shaped like a UUID as every other id is. All replicas derive the same one. */
export function derivedId(key: string): string {
  const hex = createHash('sha256').update(key).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}
