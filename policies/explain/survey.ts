import type { View } from '../engine/view.ts';
import type { Group } from '../groups/group.ts';
import { STATES } from '../groups/member.ts';
import { alike, type PodSet } from '../groups/pod-set.ts';
import type { Candidate } from '../order/candidate.ts';
import type { State } from '../order/state.ts';
import type { Queue } from '../quota/queue.ts';
import { explainGroup } from './reasons.ts';
import type { Wait } from '../published/reasons.ts';

/** A group that has gated members. */
export interface Waiting {
  readonly group: Group;
  readonly queue: Queue | undefined;
  /** The members that it would release next, if it is in its queue's line. */
  readonly candidate: Candidate | undefined;
  /** Those with no `wait` are about to be released. */
  readonly parts: readonly { readonly podSet: PodSet; readonly wait: Wait | undefined }[];
}

/** The pod set of a lone pod, if only its size and its queue's usage decide whether it lacks quota. */
function plainSetOf(group: Group, queue: Queue, { stalled }: View): PodSet | undefined {
  const [podSet] = group.podSets;
  const isPlain = group.kind === 'lone' && !(group.revision ?? group.backoff ?? group.unprovisioned);
  const isTimeless = queue.policy.preemption.after === 0 && stalled.get(queue) !== group;
  return isPlain && isTimeless && podSet?.state === 'waiting' ? podSet : undefined;
}

/** Explains groups one by one. Most of a backlog is like pods that lack quota, and those are explained once. */
function groupExplainer(view: View, now: number): (group: Group, queue: Queue | undefined) => Map<PodSet, Wait> {
  const latest = new Map<Queue, { state: State; namespace: string; podSet: PodSet; wait: Wait }>();
  return (group, queue) => {
    const podSet = queue && plainSetOf(group, queue, view);
    if (!queue || !podSet) return explainGroup(view, group, now);
    const { state } = view.cache.treeOf(queue);
    const { namespace } = group;
    const last = latest.get(queue);
    if (last?.state === state && last.namespace === namespace && alike(last.podSet, podSet))
      return new Map([[podSet, last.wait]]);
    const waits = explainGroup(view, group, now);
    const wait = waits.get(podSet);
    if (wait?.reason === 'QuotaFull') latest.set(queue, { state, namespace, podSet, wait });
    return waits;
  };
}

/** A resumed workload's own pods speak for it. */
export const isResumed = ({ sample }: PodSet): boolean => sample.standIn?.isParked === false;

/** Every group that waits. The engine may go on between two results. */
export function* survey(view: View, now: number): Generator<Waiting> {
  const explain = groupExplainer(view, now);
  for (const group of view.groups.byKey.values()) {
    const gated = group.podSets.filter(({ state, members }) => STATES[state].alive && members.first?.pod.gated);
    if (gated.every(isResumed)) continue;
    const queue = view.queueOf(group);
    const waits = explain(group, queue);
    const parts = gated.map((podSet) => ({ podSet, wait: waits.get(podSet) }));
    yield { group, queue, candidate: view.cache.candidatesOf(group)[0], parts };
  }
}
