import type { Pod } from '../kubernetes.ts';

export interface RunLimit {
  /** `spec.activeDeadlineSeconds`, which the kubelet counts from the pod's start. */
  readonly deadline: number | undefined;
  /** The annotation `max-runtime`. It binds only once the release has made it a deadline. */
  readonly maxRuntime: number | undefined;
  /** At its limit it is interrupted, and not failed. */
  readonly requeues?: boolean;
}

/** A pod that requeues has its deadline this much after its limit, or as much again, so that podgate gets there first. */
const LEAD_SECONDS = 60;

/** The seconds that a pod runs under this deadline. */
export const secondsBefore = (deadline: number, { requeues }: RunLimit): number =>
  requeues ? deadline - Math.min(LEAD_SECONDS, deadline / 2) : deadline;

/** When a released pod's limit is up. Until its kubelet has started it, that is counted from its release. */
export function endOf(
  pod: RunLimit & {
    readonly startedAt: number | undefined;
    readonly admittedAt: number | undefined;
    readonly queuedAt: number;
  },
): number {
  const { deadline = Infinity, startedAt, admittedAt, queuedAt } = pod;
  return (startedAt ?? admittedAt ?? queuedAt) + 1000 * secondsBefore(deadline, pod);
}

/** The limit that podgate sets, in seconds: the lesser of the pod's `max-runtime` and its queue's. */
export const secondsAllowed = ({ maxRuntime = Infinity }: RunLimit, ofQueue = Infinity): number =>
  Math.floor(Math.min(maxRuntime, ofQueue) / 1000);

/** The least of a pod's own limits and its queue's, in milliseconds. `Infinity` is none. */
export const limitOf = (pod: RunLimit, ofQueue?: number): number =>
  1000 * Math.min(secondsBefore(pod.deadline ?? Infinity, pod), secondsAllowed(pod, ofQueue));

/** The `activeDeadlineSeconds` that holds a pod to that limit. */
export function deadlineFor(pod: RunLimit, ofQueue?: number): number | undefined {
  const allowed = secondsAllowed(pod, ofQueue);
  const deadline = Math.min(pod.deadline ?? Infinity, allowed + (pod.requeues ? Math.min(LEAD_SECONDS, allowed) : 0));
  return deadline < Infinity ? deadline : undefined;
}

/** Whether the kubelet has ended the pod at its deadline. It says so too of one that was being deleted by then. */
export function ranOutOfTime({ metadata = {}, spec, status }: Pod): boolean {
  if (status?.phase !== 'Failed' || status.reason !== 'DeadlineExceeded') return false;
  const deletedAt = Date.parse(metadata.deletionTimestamp ?? '') - 1000 * (metadata.deletionGracePeriodSeconds ?? 0);
  return !(deletedAt < Date.parse(status.startTime ?? '') + 1000 * (spec?.activeDeadlineSeconds ?? 0));
}
