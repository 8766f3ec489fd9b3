import type { Operation } from 'fast-json-patch';
import type { QueuePolicy } from '../config/policy.ts';
import { QUEUE, USER } from '../keys.ts';
import type { ObjectMeta, Pod } from '../kubernetes.ts';
import { controllerOf } from '../pods/identity.ts';
import { podKeysOf, type Surroundings } from './surroundings.ts';
import { namesQueue } from './mutate.ts';
import type { UserInfo } from './review.ts';
import { templatesOf } from '../workloads/kinds.ts';
import type { Workload } from '../workloads/fields.ts';
import { editMap } from '../json-patch.ts';

// A workload's stamp is on its own metadata and never in a template, so no change to it can start a rollout. Whatever
// a controller makes takes the stamp of its owner. What a new object says of its own user is never read.

export type Owner = NonNullable<ObjectMeta['ownerReferences']>[number];

const POD_UID = 'authentication.kubernetes.io/pod-uid';
/** The stamp is repeated on every pod and in the record of use. */
const LONGEST_NAME = 256;

export const nameOf = ({ username }: UserInfo): string | undefined => username?.slice(0, LONGEST_NAME);

export const stampOf = (metadata: ObjectMeta | undefined): string | undefined => metadata?.annotations?.[USER];

/** Only a claim: anyone may write any `ownerReferences`. */
export const claimedOwner = (metadata: ObjectMeta = {}): Owner | undefined =>
  controllerOf(metadata) ?? metadata.ownerReferences?.[0];

/** Whether the request came from inside the pod. A token that is bound to no pod speaks for all of its account's. */
export function speaksFor({ username, extra }: UserInfo, { metadata = {}, spec }: Pod): boolean {
  const account = `system:serviceaccount:${metadata.namespace ?? ''}:${spec?.serviceAccountName ?? 'default'}`;
  return username === account && (extra?.[POD_UID]?.[0] ?? metadata.uid) === metadata.uid;
}

/** A name from `users.label` is whatever the pod's author wrote, so only a queue that reads the same label takes it. */
export const stampCarriesOver = (from: QueuePolicy | undefined, to: QueuePolicy | undefined): boolean =>
  from?.users.label === undefined || from.users.label === to?.users.label;

/** The queue that a workload's pods will name, if they will be managed. */
export function queueOfPods(workload: Workload, surroundings: Surroundings): string | undefined {
  const templates = templatesOf(workload).map(({ value }) => value);
  const own = templates.length === 0 || namesQueue(workload.metadata, surroundings.kueueLabels) ? [workload] : [];
  return [...own, ...templates]
    .map((source) => podKeysOf(source, surroundings)?.labels?.[QUEUE])
    .find((queue) => queue !== undefined);
}

/** Whether this request decides the workload's user. Every other one leaves the stamp as it was, or absent. */
export function takesNewStamp(workload: Workload, old: Workload | undefined, surroundings: Surroundings): boolean {
  const isQueued = (one: Workload): boolean => queueOfPods(one, surroundings) !== undefined;
  if (!old) return stampOf(workload.metadata) !== undefined || isQueued(workload);
  return stampOf(old.metadata) === undefined && isQueued(workload) && !isQueued(old);
}

export const stampPatch = ({ metadata }: Workload, user: string | undefined): Operation[] =>
  editMap('/metadata/annotations', metadata?.annotations, new Map([[USER, user]]));
