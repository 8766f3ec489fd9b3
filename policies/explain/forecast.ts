import { hasPreemption, type NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { Group } from '../groups/group.ts';
import { compareCandidates, type Candidate } from '../order/candidate.ts';
import { BEFORE_PREEMPTING, check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { type PodRecord, alone } from '../pods/record.ts';
import { findVictims } from '../preempt/plan.ts';
import { Retry } from '../preempt/search.ts';
import { explainGroup } from './reasons.ts';
import { impossible } from './refusals.ts';
import { withWindows } from './calendar.ts';
import { wouldWait } from '../order/observing.ts';
import { wait, type Wait } from '../published/reasons.ts';

// A pod that does not exist yet is tried, gated, in a copy of its group.

function groupWith(view: View, pod: PodRecord, others: readonly PodRecord[] = []): Group {
  const known = view.groups.byKey.get(pod.group.key) ?? new Group(pod);
  const trials = [...others, pod].map((one) => view.devices.charged({ ...one, gated: true }));
  return trials.reduce((copy, one) => copy.with(one, view.placements.reachOf(one)), known);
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
  const input = view.searchInputOf(candidate.queue, now);
  const isBehind = input.planned.bucketsOf(candidate.queue).some(({ head }) => compareCandidates(head, candidate) < 0);
  if (isBehind || candidate.preemptorPriority === -Infinity || !input.budgets.known) return false;
  if (isBlocked(check(candidate, input.planned, BEFORE_PREEMPTING))) return false;
  return Boolean(findVictims(candidate, input, new Retry())?.victims.length);
}

/** As `forecast`, for a pod that has a gate and so can wait for its victims. */
export function forecastGated(view: View, pod: PodRecord, namespace: NamespaceRecord, now: number): Wait | undefined {
  const found = forecast(view, pod, namespace, now);
  const queue = view.cache.queueFor(namespace, pod.queue);
  if (!queue || !hasPreemption(queue.policy) || (found?.reason !== 'QuotaFull' && found?.reason !== 'NoRoom'))
    return found;
  const charged = view.cache.split(groupWith(view, pod), namespace).find((part) => part.queue === queue);
  const choices = charged ? view.cache.candidatesFor(charged, now).next() : [];
  return choices.some((choice) => findsVictims(view, choice, now)) ? PREEMPTING : found;
}

/** Why not even empty nodes could hold so many of each of these pods, which are all of one group that is not known yet. */
export function forecastNodes(
  view: View,
  pods: readonly { pod: PodRecord; count: number }[],
  namespace: NamespaceRecord,
  now: number,
): Wait | undefined {
  const [last, ...others] = pods.map(({ pod }) => pod).toReversed();
  const [charged] = last ? view.cache.split(groupWith(view, last, others.toReversed()), namespace) : [];
  if (!charged?.queue.policy.enforce) return undefined;
  const parts = charged.podSets.map((podSet, i) => ({ podSet, count: pods[i]?.count ?? 1, flavor: undefined }));
  const choices = view.cache.candidatesFor(charged, now).for(parts);
  const found = withWindows(impossible(choices, charged.queue, view.cache.treeOf(charged.queue).state), choices, view);
  return found?.reason === 'NoSuchNodes' ? found : undefined;
}

/** The stamp for a new pod of a queue that only observes, where no release will follow to carry it. */
export function wouldWaitNow(view: View, pod: PodRecord, namespace: NamespaceRecord, now: number): string | undefined {
  const { cache } = view;
  if (cache.queueFor(namespace, pod.queue)?.policy.enforce !== false) return undefined;
  const trial = { ...alone(pod), gated: true, chargedTo: undefined };
  const [charged] = cache.split(new Group(trial).with(trial), namespace);
  const choices = charged ? cache.candidatesFor(charged, now).next() : [];
  const [first] = choices;
  return first && wouldWait(first, choices, cache.treeOf(first.queue).state);
}
