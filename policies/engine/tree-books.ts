import { hasPercentages } from '../config/percentages.ts';
import { hasPreemption } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Line } from '../order/line.ts';
import type { Ranks } from '../order/ranks.ts';
import type { Room } from '../order/room.ts';
import { State, type Ledger } from '../order/state.ts';
import type { Timeline } from '../order/timeline.ts';
import type { Victims } from '../preempt/victims.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { Usage } from '../quota/usage.ts';

/** The books of one tree. */
export class TreeBooks implements Ledger {
  readonly present = new Usage();
  readonly planned = new Usage();
  readonly lines = new Map<Queue, Line>();
  readonly claimed = new Map<Slot, number>();
  readonly claims = new Map<Queue, Set<Candidate>>();
  /** Groups with a member that podgate has evicted, and that has yet to leave. */
  readonly evicted = new Set<Group>();
  /** Queues where a rollout's last old pod has just left. */
  readonly finishing = new Set<Queue>();
  /** Kept only if some queue of the tree preempts. */
  readonly victims: Map<Queue, Victims> | undefined;
  /** Replaced at every change. */
  state = new State(this);

  /** Whether its quotas follow the nodes and hold anything back, so that it must wait for those. */
  readonly needsNodes: boolean;

  constructor(
    root: Queue,
    readonly room: Room,
    readonly ranks: Ranks,
    readonly timeline: Timeline,
  ) {
    const policies = root.subtree().map(({ policy }) => policy);
    this.needsNodes = policies.some(hasPercentages) && policies.some(({ isLeaf, enforce }) => isLeaf && enforce);
    this.victims = root.subtree().some(({ policy }) => hasPreemption(policy)) ? new Map() : undefined;
  }
}
