import { ensure, tally } from '../collections.ts';
import type { View } from '../engine/view.ts';
import { STATES } from '../groups/member.ts';
import type { Stepwise } from '../stepwise.ts';

interface QueueCounts {
  running: number;
  waiting: number;
  unbound: number;
  onDownNodes: number;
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

const none = (): QueueCounts => ({ running: 0, waiting: 0, unbound: 0, onDownNodes: 0, wouldWait: new Map() });

export function* countPods(view: View): Stepwise<PodCounts> {
  const counts: PodCounts = { byQueue: new Map(), stray: 0, uncharged: 0 };
  const { downNodes } = view.roster;
  let groups = 0;
  for (const group of view.roster.groups.values()) {
    for (const { state, chargedTo, retried, members, sample } of group.podSets) {
      const released = state === 'running' || state === 'leaving';
      if (!released && !STATES[state].alive) continue;
      const name = view.queueOf(group, chargedTo)?.policy.name;
      if (name === undefined) {
        if (released) counts.uncharged += members.size;
        if (STATES[state].alive) counts.stray += members.size;
        continue;
      }
      const own = ensure(counts.byQueue, name, none);
      // A pod whose release has to be sent again is charged, and still waits.
      own[released && !retried ? 'running' : 'waiting'] += members.size;
      if (released && !retried && !sample.scheduled) own.unbound += members.size;
      for (const member of released && downNodes.any ? members : []) own.onDownNodes += Number(downNodes.has(member));
      if (released && sample.wouldWait) tally(own.wouldWait, sample.wouldWait, members.size);
    }
    if (++groups % GROUPS_A_STEP === 0) yield;
  }
  return counts;
}
