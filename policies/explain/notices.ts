import type { Pod } from '../kubernetes.ts';
import { INTERRUPTION_ID } from '../keys.ts';
import { isPreemption, type Cause } from '../pods/causes.ts';
import { hasEvictionCondition } from '../pods/interruption.ts';
import type { Ending } from '../workloads/kind.ts';
import { describeBroken } from './recovery.ts';
import { secondsBefore } from '../pods/run-limit.ts';
import type { PodRecord } from '../pods/record.ts';
import { formatWorkload, workloadOf, type Owner, type WorkloadName } from '../pods/workload.ts';
import type { BrokenGang, InTheWay, Report, StartTimeout } from '../engine/decision.ts';
import type { View } from '../engine/view.ts';
import { needsPerson, type Reason, type Wait, EVENT_REASONS, type InterruptionReason } from '../published/reasons.ts';
import { timeOf, formatDuration } from '../pods/time.ts';

/** What an Event tells the owner of a pod. */
export interface Notice {
  readonly pod: PodRecord;
  readonly type: 'Normal' | 'Warning';
  readonly reason: Reason | InterruptionReason;
  readonly message: string;
}

/** What an Event on the workload of a pod tells its submitter. */
export interface WorkloadNotice {
  readonly namespace: string;
  /** The pod's controller, which is the workload or belongs to it. */
  readonly owner: Owner;
  readonly workload: WorkloadName;
  readonly type: 'Normal' | 'Warning';
  readonly reason: 'Waiting' | 'Parked' | 'NoPods' | InterruptionReason;
  readonly message: string;
  /** Notices of one workload with the same reason and occasion make one Event. */
  readonly occasion: string;
}

function describeOverrun(pod: PodRecord): string {
  const limit = formatDuration(1000 * secondsBefore(pod.deadline ?? 0, pod));
  if (pod.requeues)
    return `Pod ${pod.name} was ended past its run limit of ${limit}. podgate could not requeue it, as when a disruption budget forbids that.`;
  return (
    `Pod ${pod.name} was ended at its run limit of ${limit}. If the work needs longer, submit it with a higher ` +
    'podgate.dev/max-runtime, to a queue whose maxRuntime allows that. If it saves checkpoints, annotate it with ' +
    'podgate.dev/at-limit: requeue.'
  );
}

/** The condition with which a workload fails, once this pod has reached its run limit. */
export const endingOf = (pod: PodRecord, now: number): Ending => ({
  reason: 'RunLimitReached',
  message: describeOverrun(pod),
  lastTransitionTime: timeOf(now),
});

/** What a pod shows of an interruption or an overrun, for its workload, with the time of that if it is known. */
export function newsIn(
  whole: Pod,
  pod: PodRecord,
  view: View,
): { notice: WorkloadNotice; at?: number | undefined } | undefined {
  const { namespace, owner, interruptedBy, evictedFor, deletedAt, startedAt, deadline } = pod;
  if (!owner || !(interruptedBy ?? pod.outcome === 'outOfTime')) return undefined;
  const about = { namespace, owner, workload: workloadOf(pod), type: 'Warning' } as const;
  if (interruptedBy && (deletedAt !== undefined || hasEvictionCondition(whole))) {
    const { reason, message } = victimNotice(pod, interruptedBy, evictedFor, view);
    const occasion = whole.metadata?.annotations?.[INTERRUPTION_ID] ?? '';
    return { notice: { ...about, reason, message, occasion }, at: deletedAt };
  }
  if (pod.outcome !== 'outOfTime' || !deadline) return undefined;
  const notice = { ...about, reason: 'RunLimitReached', message: describeOverrun(pod), occasion: '' } as const;
  return { notice, at: startedAt && startedAt + 1000 * deadline };
}

/** It is written once, or for parked work once for each reason, so it points to where the present reason is. */
export function waitingNotice(pod: PodRecord, { reason, figures }: Wait): WorkloadNotice | undefined {
  const { namespace, owner, queue, standIn } = pod;
  const workload = workloadOf(pod);
  const message =
    `${standIn ? 'It is suspended until its turn' : 'It began to wait'} in queue ${queue}, as ${reason}: ${figures}. ` +
    `For the present reason, run: kubectl podgate why ${formatWorkload(workload)} -n ${namespace}`;
  const type = needsPerson(reason) ? 'Warning' : 'Normal';
  const told = standIn
    ? ({ reason: 'Parked', occasion: reason } as const)
    : ({ reason: 'Waiting', occasion: '' } as const);
  return owner && { namespace, owner, workload, type, message, ...told };
}

function missingPodsNotice({ namespace, owner, ...pod }: PodRecord): WorkloadNotice | undefined {
  const message = 'Its turn came, but not all of its pods did, so podgate keeps no quota for it any more.';
  return (
    owner && { namespace, owner, workload: workloadOf(pod), type: 'Warning', reason: 'NoPods', message, occasion: '' }
  );
}

export function waitNotice(pod: PodRecord, { reason, figures, remedy }: Wait): Notice {
  return { pod, type: needsPerson(reason) ? 'Warning' : 'Normal', reason, message: `${figures}. ${remedy}` };
}

function lateNotice({ pod, after, lost }: StartTimeout): Notice {
  if (lost !== undefined) {
    const next = pod.owner ? 'podgate has it made again' : 'delete the pod, and create it again';
    const message = `Its node ${pod.node} ${lost}. A pin cannot be undone, so ${next}.`;
    return { pod, type: 'Warning', reason: 'PinLost', message };
  }
  const message = `Released ${formatDuration(after)} ago and still not scheduled, so its quota is idle. See the scheduler's Events.`;
  return { pod, type: 'Warning', reason: 'StartTimeout', message };
}

/** For its workload, or else for one of its pods. */
function brokenNotice({ pod, broken }: BrokenGang): Notice | WorkloadNotice {
  const { namespace, owner, groupId } = pod;
  const { figures, remedy } = describeBroken(broken);
  const told = { type: 'Warning', reason: 'Recovering', message: `${figures}. ${remedy}` } as const;
  const occasion = `${groupId} ${pod.admittedAt}`;
  return owner ? { namespace, owner, workload: workloadOf(pod), occasion, ...told } : { pod, ...told };
}

function inTheWayNotice({ pod, span }: InTheWay): Notice {
  const message =
    `Its node ${pod.node ?? pod.expectedOn} is to be free from ${timeOf(span.from)}, for window ${span.window.name}. podgate does not ` +
    'interrupt it: it is not preemptible, nothing would make it again, or a disruption budget forbids it. Stop it yourself.';
  return { pod, type: 'Warning', reason: 'Window', message };
}

export function noticeOf(report: Report): Notice | WorkloadNotice | undefined {
  if (report.kind === 'missingPods') return missingPodsNotice(report.pod);
  if (report.kind === 'inTheWay') return inTheWayNotice(report);
  return report.kind === 'broken' ? brokenNotice(report) : lateNotice(report);
}

/** A victim learns the name of work in its own namespace only. */
function preemptorOf(victim: PodRecord, evictedFor: string | undefined, { groups }: View): string {
  const pod = groups.preemptorNamed(evictedFor ?? '')?.podSets[0]?.members.first?.pod;
  if (!pod) return 'other work';
  return `${pod.namespace === victim.namespace ? formatWorkload(workloadOf(pod)) : 'work'} in queue ${pod.queue}`;
}

export function victimNotice(
  pod: PodRecord,
  rule: Cause,
  evictedFor: string | undefined,
  view: View,
): Notice & { reason: InterruptionReason } {
  const type = 'Warning';
  if (isPreemption(rule)) {
    const why = rule === 'interrupted' ? 'with the rest of its group' : `under the rule ${rule}`;
    const message = `Evicted ${why}, to make room for ${preemptorOf(pod, evictedFor, view)}.`;
    return { pod, type, reason: 'Preempted', message };
  }
  const messages = {
    startTimeout: 'Evicted under the rule startTimeout: a member of its group was not scheduled in time.',
    pinLost: `Evicted under the rule pinLost: ${pod.node ? `its node ${pod.node} cannot take it` : 'it has no node, and was kept off those of a window that is over'}.`,
    recovery: 'Evicted under the rule recovery: its gang lost a member and did not become whole again in time.',
    runLimit: 'Evicted under the rule runLimit: it reached its run limit, and at-limit is requeue.',
    window: 'Evicted under the rule window: its group is on a node that a window keeps free.',
    operator: 'Evicted by an operator, with podgate evict.',
  };
  return { pod, type, reason: EVENT_REASONS[rule], message: messages[rule] };
}
