import type { View } from '../engine/view.ts';
import type { Group } from '../groups/group.ts';
import { byAge, STATES } from '../groups/member.ts';
import { alike, type PodSet } from '../groups/pod-set.ts';
import { compareCandidates, type Candidate } from '../order/candidate.ts';
import type { State } from '../order/state.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Queue } from '../quota/queue.ts';
import { isInLine } from './reason-traits.ts';
import { explainGroup } from './reasons.ts';
import { wait, type Wait } from './wait.ts';

/** Gated members of one group that wait for one reason. */
export interface Waiting {
  readonly group: Group;
  readonly queue: Queue | undefined;
  readonly podSet: PodSet;
  /** What gives them their place, if they are in line. */
  readonly candidate: Candidate | undefined;
  readonly wait: Wait;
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
    const [{ state }, { namespace }, last] = [view.books.treeOf(queue), group, latest.get(queue)];
    if (last?.state === state && last.namespace === namespace && alike(last.podSet, podSet))
      return new Map([[podSet, last.wait]]);
    const waits = explainGroup(view, group, now);
    const wait = waits.get(podSet);
    if (wait?.reason === 'QuotaFull') latest.set(queue, { state, namespace, podSet, wait });
    return waits;
  };
}

/**
 * Every wait. The engine may go on between two results. `otherwise` explains a gated pod that this engine would release,
 * as one that does not lead may.
 */
export function* waitsOf(
  view: View,
  now: number,
  otherwise?: (pod: PodRecord) => Wait | undefined,
): Generator<Waiting> {
  const explain = groupExplainer(view, now);
  for (const group of view.roster.groups.values()) {
    const gated = group.podSets.filter(({ state, members }) => STATES[state].alive && members.first?.pod.gated);
    if (gated.length === 0) continue;
    const queue = view.queueOf(group);
    const waits = explain(group, queue);
    const candidates = new Map<PodSet, Candidate>();
    for (const one of view.books.candidatesOf(group).toReversed())
      for (const { podSet } of one.parts) candidates.set(podSet, one);
    for (const podSet of gated) {
      const pod = podSet.members.first?.pod;
      const wait = pod && (waits.get(podSet) ?? otherwise?.(pod));
      if (wait) yield { group, queue, podSet, candidate: candidates.get(podSet), wait };
    }
  }
}

export const ROOM_UNREPORTED = wait(
  'NoRoom',
  'it has quota, and podgate has not said yet whether the nodes have room',
  'Ask again once the pod has an Event.',
);

/** For an engine that knows no nodes: in a queue with placement, a pod that has its quota may still wait. */
export function unreportedRoom(view: View, { namespace, queue }: PodRecord): Wait | undefined {
  return view.books.queueFor(view.namespace(namespace), queue)?.policy.placement ? ROOM_UNREPORTED : undefined;
}

/** The order in a queue's line. What cannot ask for quota yet, such as an incomplete group, comes last. */
export function compareWaiting(a: Waiting, b: Waiting): number {
  const [one, other] = [a, b].map(({ candidate, wait }) => (isInLine(wait.reason) ? candidate : undefined));
  const order = one && other ? compareCandidates(one, other) : Number(!one) - Number(!other);
  const [first, second] = [a.podSet.members.first, b.podSet.members.first];
  return order || (first && second ? byAge(first, second) : 0);
}
