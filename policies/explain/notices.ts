import type { Pod } from '../kubernetes.ts';
import { ranOutOfTime } from '../pods/run-limit.ts';
import { formatDuration } from '../pods/duration.ts';
import type { PodRecord } from '../pods/record.ts';
import { formatWorkload, ownerOf, workloadOf, type Owner, type WorkloadName } from '../pods/workload.ts';
import type { Eviction, StartTimeout } from '../engine/decision.ts';
import type { View } from '../engine/view.ts';
import { isReason, needsPerson, type Reason } from './reason-traits.ts';
import type { Wait } from './wait.ts';

/** What an Event tells the owner of a pod. */
export interface Notice {
  readonly pod: PodRecord;
  readonly type: 'Normal' | 'Warning';
  readonly reason: Reason | 'Preempted' | 'StartTimeout' | 'PinLost';
  readonly message: string;
}

/** What an Event on the workload of a pod tells its submitter. */
export interface WorkloadNotice {
  readonly namespace: string;
  /** The pod's controller, which is the workload or belongs to it. */
  readonly owner: Owner;
  readonly workload: WorkloadName;
  readonly type: 'Normal' | 'Warning';
  readonly reason: 'Waiting' | 'Preempted' | 'RunLimitReached';
  readonly message: string;
  /** Notices of one workload with the same reason and occasion make one Event. */
  readonly occasion: string;
}

/** For a Job's pod that was ended at its deadline, with the time of that if it is known. */
export function overrunOf(pod: Pod): { notice: WorkloadNotice; at: number | undefined } | undefined {
  const { metadata = {}, spec, status } = pod;
  const owner = ranOutOfTime(pod) ? ownerOf(metadata) : undefined;
  if (owner?.kind !== 'Job' || owner.apiVersion !== 'batch/v1' || !spec?.activeDeadlineSeconds) return undefined;
  const limit = 1000 * spec.activeDeadlineSeconds;
  const job = { namespace: metadata.namespace ?? '', owner, workload: owner, occasion: '' };
  const message =
    `Pod ${metadata.name} was ended at its run limit of ${formatDuration(limit)}. That counts toward backoffLimit, ` +
    'and until then the Job reruns it with the same limit. If the work needs longer, delete the Job and submit it ' +
    'with a higher podgate.dev/max-runtime, to a queue whose maxRuntime allows that.';
  const at = status?.startTime ? Date.parse(status.startTime) + limit : undefined;
  return { notice: { ...job, type: 'Warning', reason: 'RunLimitReached', message }, at };
}

/** It is written once, so it points to where the present reason is. */
export function waitingNotice(pod: PodRecord, { reason, figures }: Wait): WorkloadNotice | undefined {
  const { namespace, owner, queue } = pod;
  const workload = workloadOf(pod);
  const message =
    `It began to wait in queue ${queue}, as ${reason}: ${figures}. ` +
    `For the present reason, run: kubectl podgate why ${formatWorkload(workload)} -n ${namespace}`;
  const type = needsPerson(reason) ? 'Warning' : 'Normal';
  return owner && { namespace, owner, workload, type, reason: 'Waiting', message, occasion: '' };
}

export function waitNotice(pod: PodRecord, { reason, figures, remedy }: Wait): Notice {
  return { pod, type: needsPerson(reason) ? 'Warning' : 'Normal', reason, message: `${figures}. ${remedy}` };
}

/** Reads a `waitNotice` back from its Event. The remedy starts at the message's first sentence break. */
export function waitInEvent({ reason = '', message = '' }: { reason?: string; message?: string }): Wait | undefined {
  const [figures = '', ...remedy] = message.split('. ');
  return isReason(reason) ? { reason, figures, remedy: remedy.join('. ') } : undefined;
}

export function lateNotice({ pod, after, lost }: StartTimeout): Notice {
  if (lost !== undefined) {
    const message = `Its node ${pod.node} ${lost}. A pin cannot be undone: delete the pod, so that another is made.`;
    return { pod, type: 'Warning', reason: 'PinLost', message };
  }
  const message = `Released ${formatDuration(after)} ago and still not scheduled, so its quota is idle. See the scheduler's Events.`;
  return { pod, type: 'Warning', reason: 'StartTimeout', message };
}

/** A victim learns the name of work in its own namespace only. */
function preemptorOf(victim: PodRecord, { evictedFor }: Eviction, { roster }: View): string {
  const pod = roster.groups.get(evictedFor)?.podSets[0]?.members.first?.pod;
  if (!pod) return 'other work';
  return `${pod.namespace === victim.namespace ? formatWorkload(workloadOf(pod)) : 'work'} in queue ${pod.queue}`;
}

/** For the pod, and after a preemption for its workload too, since the pod will soon be gone. */
export function victimNotices(
  pod: PodRecord,
  rule: string,
  eviction: Eviction,
  view: View,
): (Notice | WorkloadNotice)[] {
  const type = 'Warning';
  if (rule === 'startTimeout') {
    const message = 'Evicted under the rule startTimeout: a member of its group was not scheduled in time.';
    return [{ pod, type, reason: 'StartTimeout', message }];
  }
  if (rule === 'pinLost')
    return [{ pod, type, reason: 'PinLost', message: `Evicted, since its node ${pod.node} cannot take it.` }];
  const why = rule === 'interrupted' ? 'with the rest of its group' : `under the rule ${rule}`;
  const message = `Evicted ${why}, to make room for ${preemptorOf(pod, eviction, view)}.`;
  const told = { type, reason: 'Preempted', message } as const;
  const { namespace, owner } = pod;
  const occasion = `${eviction.evictedFor} ${eviction.victims[0]?.pods[0]?.uid ?? ''}`;
  return [{ pod, ...told }, ...(owner ? [{ namespace, owner, workload: workloadOf(pod), occasion, ...told }] : [])];
}
