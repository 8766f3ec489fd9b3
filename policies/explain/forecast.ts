import { hasPreemption, type NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { Group } from '../groups/group.ts';
import { compareCandidates, type Candidate } from '../order/candidate.ts';
import { BEFORE_PREEMPTING, check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import type { PodRecord } from '../pods/record.ts';
import { findVictims } from '../preempt/plan.ts';
import { explainGroup } from './reasons.ts';
import { wait, type Wait } from '../published/wait.ts';

// A pod that does not exist yet is tried, gated, in a copy of its group.

function groupWith(view: View, pod: PodRecord, others: readonly PodRecord[] = []): Group {
  const known = view.roster.groups.get(pod.group.key) ?? new Group(pod);
  return [...others, pod].reduce((copy, one) => copy.with(view.devices.charged({ ...one, gated: true })), known);
}

/** Why the pod would wait beside any `others`, if it would. */
export function forecast(
  view: View,
  pod: PodRecord,
  namespace: NamespaceRecord,
  now: number,
  others: readonly PodRecord[] = [],
): Wait | undefined {
  const group = groupWith(view, pod, others);
  const podSet = group.podSets.at(-1);
  return podSet && explainGroup(view, group, now, namespace).get(podSet);
}

const PREEMPTING = wait('AwaitingVictims', 'it is about to preempt other work', 'It starts when that has ended.');

/** Only the head of a line searches, or every review in a burst would. */
function findsVictims(view: View, candidate: Candidate, now: number): boolean {
  const scene = view.sceneOf(candidate.queue, now);
  const isBehind = scene.planned.bucketsOf(candidate.queue).some(({ head }) => compareCandidates(head, candidate) < 0);
  if (isBehind || candidate.preemptorPriority === -Infinity || !scene.budgets.known) return false;
  if (isBlocked(check(candidate, scene.planned, BEFORE_PREEMPTING))) return false;
  return Boolean(findVictims(candidate, scene, { wakeOn: new Set(), retryAt: Infinity, steps: 0 })?.victims.length);
}

/** As `forecast`, for a pod that has a gate and so can wait for its victims. */
export function forecastGated(view: View, pod: PodRecord, namespace: NamespaceRecord, now: number): Wait | undefined {
  const found = forecast(view, pod, namespace, now);
  const queue = view.books.queueFor(namespace, pod.queue);
  if (!queue || !hasPreemption(queue.policy) || (found?.reason !== 'QuotaFull' && found?.reason !== 'NoRoom'))
    return found;
  const charged = view.books.split(groupWith(view, pod), namespace).find((part) => part.queue === queue);
  const choices = charged ? view.books.candidatesFor(charged, now).next() : [];
  return choices.some((choice) => findsVictims(view, choice, now)) ? PREEMPTING : found;
}
