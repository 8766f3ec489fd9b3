import { ensure, tally } from '../collections.ts';
import type { View } from '../engine/view.ts';
import { STATES } from '../groups/member.ts';
import { countIn, type PodSet } from '../groups/pod-set.ts';
import type { Stepwise } from '../stepwise.ts';
import { isResumed } from './survey.ts';

interface QueueCounts {
  running: number;
  waiting: number;
  unbound: number;
  onDownNodes: number;
  /** The UIDs of workloads. */
  readonly parked: Set<string | undefined>;
  /** Running pods, by the reason for which they would have waited. */
  readonly wouldWait: Map<string, number>;
}

export interface PodCounts {
  readonly byQueue: Map<string, QueueCounts>;
  stray: number;
  uncharged: number;
}

/** So in a small cluster, the counts are of one moment. */
const GROUPS_A_STEP = 1000;

const none = (): QueueCounts => ({
  running: 0,
  waiting: 0,
  unbound: 0,
  onDownNodes: 0,
  parked: new Set(),
  wouldWait: new Map(),
});

function countReleased(counts: QueueCounts, { members, sample }: PodSet, { groups: { downNodes } }: View): void {
  counts.running += members.size;
  if (!sample.scheduled) counts.unbound += members.size;
  for (const member of downNodes.any ? members : []) counts.onDownNodes += Number(downNodes.has(member));
}

export function* countPods(view: View): Stepwise<PodCounts> {
  const counts: PodCounts = { byQueue: new Map(), stray: 0, uncharged: 0 };
  let counted = 0;
  for (const group of view.groups.byKey.values()) {
    for (const podSet of group.podSets) {
      const { state, retried, members, sample } = podSet;
      const released = state === 'running' || state === 'leaving';
      if ((!released && !STATES[state].alive) || isResumed(podSet)) continue;
      const name = view.queueOf(group, podSet)?.policy.name;
      if (name === undefined) {
        if (released) counts.uncharged += members.size;
        if (STATES[state].alive) counts.stray += countIn(podSet);
        continue;
      }
      const own = ensure(counts.byQueue, name, none);
      // A pod whose release has to be sent again is charged, and still waits.
      if (released && !retried) countReleased(own, podSet, view);
      else own.waiting += countIn(podSet);
      if (sample.standIn) own.parked.add(sample.owner?.uid);
      if (released && sample.wouldWait) tally(own.wouldWait, sample.wouldWait, members.size);
    }
    if (++counted % GROUPS_A_STEP === 0) yield;
  }
  return counts;
}
