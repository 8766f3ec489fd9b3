import type { Operation } from 'fast-json-patch';
import { EVICTED_FOR, INTERRUPTED_BY, INTERRUPTION_ID, UNTRACKED } from '../keys.ts';
import type { Pod } from '../kubernetes.ts';
import type { Cause } from './causes.ts';
import type { PodRecord } from './record.ts';
import { pointer } from '../json-patch.ts';

/** The Job controller counts only the pods that have this finalizer, whether they fail or succeed. */
export const JOB_TRACKING = 'batch.kubernetes.io/job-tracking';

const annotation = (key: string): string => pointer('/metadata/annotations', key);

export const hasEvictionCondition = ({ status }: Pod): boolean =>
  status?.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI') === true;

/**
 * Stamps a victim, and hides it from its Job in the same write. That must not happen to a pod that has just finished:
 * its Job may have counted it, and would count it again after a reprieve.
 */
export function victimPatch(pod: PodRecord, cause: Cause, id: string, evictedFor?: string): Operation[] {
  const patch: Operation[] = [{ op: 'test', path: '/metadata/uid', value: pod.uid }];
  const stamp = (key: string, value: string): number => patch.push({ op: 'add', path: annotation(key), value });
  if (!pod.annotated) {
    patch.push(
      { op: 'test', path: '/metadata/annotations', value: null },
      { op: 'add', path: '/metadata/annotations', value: {} },
    );
  }
  // An interruption that someone else has begun stays the one that it was.
  if (!pod.interruptedBy) stamp(INTERRUPTION_ID, id);
  if (!pod.interruptedBy || cause !== 'interrupted') stamp(INTERRUPTED_BY, cause);
  if (evictedFor !== undefined) stamp(EVICTED_FOR, evictedFor);
  if (pod.trackingIndex < 0 || pod.outcome) return patch;
  const finalizer = `/metadata/finalizers/${pod.trackingIndex}`;
  stamp(UNTRACKED, 'true');
  return [
    ...patch,
    { op: 'test', path: '/status/phase', value: pod.started ? 'Running' : 'Pending' },
    { op: 'test', path: finalizer, value: JOB_TRACKING },
    { op: 'remove', path: finalizer },
  ];
}

/**
 * Undoes `victimPatch` on the pod as it was just read, or gives nothing if there is nothing to undo. An eviction writes
 * its condition first and deletes the pod second. One that was cut off in between leaves `evicted-for` to explain that.
 */
export function reprievePatch(pod: Pod): Operation[] | undefined {
  const { annotations = {}, finalizers = [], deletionTimestamp, resourceVersion } = pod.metadata ?? {};
  const stamps = [
    INTERRUPTED_BY,
    INTERRUPTION_ID,
    UNTRACKED,
    ...(hasEvictionCondition(pod) ? [] : [EVICTED_FOR]),
  ].filter((key) => key in annotations);
  if (deletionTimestamp ?? stamps.length === 0) return undefined;
  const patch: Operation[] = [
    { op: 'test', path: '/metadata/resourceVersion', value: resourceVersion },
    ...stamps.map((key): Operation => ({ op: 'remove', path: annotation(key) })),
  ];
  if (stamps.includes(UNTRACKED) && !finalizers.includes(JOB_TRACKING))
    patch.push({ op: 'add', path: '/metadata/finalizers', value: [...finalizers, JOB_TRACKING] });
  return patch;
}
