import { hasPercentages } from '../config/percentages.ts';
import type { Group } from '../groups/group.ts';
import { min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { Usage } from '../quota/usage.ts';
import { goesFirst, type Candidate } from './candidate.ts';
import type { Bucket, Line } from './line.ts';
import type { Ranks } from './ranks.ts';
import type { Room } from './room.ts';
import { Services } from './services.ts';
import type { Timeline } from './timeline.ts';
import type { PodRecord } from '../pods/record.ts';

/** What one tree of queues uses, and what waits in it. */
export class Tree {
  readonly present = new Usage();
  readonly planned = new Usage();
  readonly services: Services;
  readonly lines = new Map<Queue, Line>();
  /** The candidates that wait for victims or for the autoscaler, and how many of them take each slot. */
  readonly reserving = new Set<Candidate>();
  readonly reservedSlots = new Map<Slot, number>();
  /** Groups with a member that podgate has evicted, and that has yet to leave. */
  readonly evicted = new Set<Group>();
  /** Queues where a rollout's last old pod has just left. */
  readonly finishing = new Set<Queue>();
  /** Queues that have parked work, and room in their backlog for its pods. */
  readonly short = new Set<Queue>();
  /** Groups that new quotas, nodes, windows or budgets judge otherwise. They delay no other tree. */
  readonly outdated = new Set<Group>();
  /** Replaced at every change. */
  state = new State(this);
  /** Whether its quotas follow the nodes and hold anything back, so that it must wait for those. */
  readonly needsNodes: boolean;

  constructor(
    readonly root: Queue,
    readonly room: Room,
    readonly ranks: Ranks,
    readonly timeline: Timeline,
    isUnderBudget: (pod: PodRecord) => boolean,
  ) {
    const policies = root.subtree().map(({ policy }) => policy);
    this.needsNodes = policies.some(hasPercentages) && policies.some(({ isLeaf, enforce }) => isLeaf && enforce);
    this.services = new Services(room, isUnderBudget);
  }
}

/** The ancestor of `queue`, or itself, that is a sibling of one of `other`'s: the side that competes with `other`. */
export const sideOf = (queue: Queue, other: Queue): Queue =>
  queue.lineage.findLast((node) => !other.lineage.includes(node)) ?? queue;

/** One tree at one moment, as every constraint sees it. It changes nothing, and is good until the tree changes. */
export class State {
  /** The state that a what-if starts from. Who is waiting for what is read there. */
  readonly base: State;
  #planned: State | undefined;

  constructor(
    readonly tree: Tree,
    readonly usage = tree.present,
    base?: State,
  ) {
    this.base = base ?? this;
  }

  get when(): 'present' | 'planned' {
    return this.usage === this.tree.present ? 'present' : 'planned';
  }

  /** The tree once the pods that are leaving have left, and every reservation is taken up. */
  get planned(): State {
    return (this.#planned ??= new State(this.tree, this.tree.planned));
  }

  /** What if this were the usage? Pass an overlay. */
  with(usage: Usage): State {
    return new State(this.tree, usage, this);
  }

  bucketsOf(queue: Queue): readonly Bucket[] {
    return this.tree.lines.get(queue)?.bucketsAt(this.when) ?? [];
  }

  /** How far a rollout may pass what is available. As a preemptor it counts on that only to evict for room. */
  surgeOf({ kind, queue, shape }: Candidate, slot: Slot): bigint {
    return kind === 'surge' && (shape || this.when === 'present') ? queue.surge(slot) : 0n;
  }

  /** What quota leaves for a candidate, less what preemptors wait for. No surge adds to that. */
  quotaFor(candidate: Candidate, slot: Slot): bigint {
    const left = this.usage.available(candidate.queue, slot) + this.surgeOf(candidate, slot);
    const isReserved = this.when === 'present' && this.tree.reservedSlots.has(slot) && !goesFirst(candidate);
    return isReserved ? min(left, this.tree.planned.available(candidate.queue, slot)) : left;
  }

  /** Of two queues that want to borrow, the one whose side has used less of late goes first, or else has the lower share. */
  compareRanks(a: Queue, b: Queue): number {
    const rank = (side: Queue): number => this.tree.ranks.of(side) ?? this.base.usage.share(side);
    return rank(sideOf(a, b)) - rank(sideOf(b, a));
  }
}

/** Makes a function of a state that runs once for each state. */
export function oncePerState<Result extends object>(work: (state: State) => Result): (state: State) => Result {
  const results = new WeakMap<State, Result>();
  return (state) => {
    const result = results.get(state) ?? work(state);
    results.set(state, result);
    return result;
  };
}
