import { ensure, include, tally } from '../collections.ts';
import { hasPreemption, mayUse, queueAt, queueFor, type NamespaceRecord, type Policy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import { STATES, type Member } from '../groups/member.ts';
import type { Roster } from '../groups/roster.ts';
import type { PodSet } from '../groups/pod-set.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { Shape } from '../nodes/shape.ts';
import { canGo, isClaim, type Candidate } from '../order/candidate.ts';
import type { Autoscaler } from '../order/capacity.ts';
import type { Topic } from '../order/constraint.ts';
import { Candidates, GroupInQueue } from '../order/group-in-queue.ts';
import type { History } from '../order/history.ts';
import { podsIn, Ranks, type Use } from '../order/ranks.ts';
import type { Timeline } from '../order/timeline.ts';
import { Room } from '../order/room.ts';
import { Line } from '../order/line.ts';
import { State } from '../order/state.ts';
import { allOf, NOTHING, sameAmounts } from '../pods/amounts.ts';
import { requestsWithShared } from '../pods/devices.ts';
import { sameVictims, Victims, victimsIn, type Victim } from '../preempt/victims.ts';
import { queuesOf, type Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import { Agenda } from './agenda.ts';
import { Holds } from './holds.ts';
import { ShapeIndex } from './shape-index.ts';
import { TreeBooks } from './tree-books.ts';

/** What is booked for a group in one queue. */
export interface Entry {
  readonly queue: Queue;
  /** False if the group has none there. */
  readonly members: boolean;
  readonly present: Cost;
  readonly planned: Cost;
  readonly use: Use | undefined;
  /** Those in line. */
  readonly candidates: readonly Candidate[];
  readonly victims: readonly Victim[];
}

const RANKING = { goodFor: 100, atLeastEvery: 60_000 };
const NONE: readonly never[] = [];

const emptyIn = ({ queue }: Entry): Entry => ({
  queue,
  members: false,
  present: NOTHING,
  planned: NOTHING,
  use: undefined,
  candidates: NONE,
  victims: NONE,
});

/** The queues of one policy, with every group's charge booked and its candidates in line. A new policy starts new books. */
export class Books {
  readonly queues: ReadonlyMap<string, Queue>;
  /** The roots of the trees that may have something to decide. */
  readonly unsettled = new Set<Queue>();
  readonly toRelease = new Agenda(this.unsettled);
  readonly toPreempt = new Agenda(this.unsettled);
  readonly timeline: Timeline;
  readonly ranks: Ranks;
  readonly room: Room;
  readonly holds: Holds;
  readonly shapes: ShapeIndex;
  readonly #trees = new Map<Queue, TreeBooks>();
  /** The roots of the trees that have `placement`. */
  readonly #placing = new Set<Queue>();
  readonly #entries = new Map<Group, readonly Entry[]>();

  constructor(
    readonly policy: Policy | undefined,
    private readonly roster: Pick<Roster, 'changed' | 'ends' | 'groupOf'>,
    nodes: Nodes,
    history: History,
    private readonly autoscaler: Autoscaler,
  ) {
    this.timeline = { now: 0, ends: roster.ends, chargeOf: (member) => this.#chargeOf(member) };
    this.room = new Room(nodes, policy?.topology ?? [], this.timeline);
    this.holds = new Holds(this.room, this.timeline);
    this.shapes = new ShapeIndex(this.room);
    this.queues = policy ? queuesOf(policy) : new Map();
    this.ranks = new Ranks(history, this.queues.values());
    for (const queue of this.queues.values()) if (!queue.parent) this.#trees.set(queue, this.treeOf(queue));
    for (const { policy, root } of this.queues.values()) if (policy.placement) this.#placing.add(root);
  }

  treeOf({ root }: Queue): TreeBooks {
    return this.#trees.get(root) ?? new TreeBooks(root, this.room, this.ranks, this.timeline);
  }

  entriesOf(group: Group): readonly Entry[] {
    return this.#entries.get(group) ?? NONE;
  }

  candidatesOf(group: Group): readonly Candidate[] {
    return this.entriesOf(group).find(({ candidates }) => candidates.length > 0)?.candidates ?? NONE;
  }

  /** Where a pod with this label waits. A released pod is charged where its stamp says, if it has one. */
  queueFor(namespace: NamespaceRecord, name: string, chargedTo?: string): Queue | undefined {
    const { policy } = this;
    const queue =
      policy &&
      (chargedTo === undefined ? queueFor(policy, namespace, name) : queueAt(policy, chargedTo, namespace.name));
    return queue && this.queues.get(queue.name);
  }

  /** The group's members that wait or are charged, by their queue. */
  split(group: Group, namespace: NamespaceRecord): GroupInQueue[] {
    const byQueue = new Map<Queue, PodSet[]>();
    for (const podSet of group.podSets) {
      const { alive, present, planned } = STATES[podSet.state];
      const queue = (alive || present || planned) && this.queueFor(namespace, group.queueName, podSet.chargedTo);
      if (queue) ensure(byQueue, queue, () => []).push(podSet);
    }
    const census = group.census();
    return [...byQueue].map(([queue, podSets]) => new GroupInQueue(group, census, queue, podSets));
  }

  candidatesFor(charged: GroupInQueue, now: number): Candidates {
    const rollout = this.treeOf(charged.queue).lines.get(charged.queue)?.rollouts.kindOf(charged.group);
    return new Candidates(
      charged,
      rollout,
      this.room,
      this.autoscaler,
      this.ranks.turnOf(charged.queue, charged.user),
      this.policy?.replacementGrace ?? 0,
      now,
    );
  }

  /** Replaces what was booked for a group. */
  enter(group: Group, namespace: NamespaceRecord, now: number): void {
    const shapes: Shape[] = [];
    const entries = this.split(group, namespace).map((charged): Entry => {
      const { queue, podSets } = charged;
      const { isLeaf, enforce, paused } = queue.policy;
      const open = isLeaf && (!enforce || (!paused && now >= (group.backoff?.until ?? 0)));
      const waits = podSets.some(({ state }) => state === 'waiting' || state === 'claiming');
      const candidates =
        open && waits && mayUse(namespace, queue.policy) ? this.candidatesFor(charged, now).next() : NONE;
      for (const { shape } of candidates) if (shape) shapes.push(shape);
      const victims = enforce && this.treeOf(queue).victims ? victimsIn(charged) : NONE;
      return {
        queue,
        members: true,
        // A group that waits for the autoscaler holds its quota, and does not just wait for it.
        present: (candidates[0]?.capacity?.state === 'asked' ? charged.planned : charged.present).total,
        planned: charged.planned.total,
        use: charged.use,
        // An array that was built by adding to it keeps room for 17. Its copy does not.
        candidates: candidates.length > 0 ? candidates.filter(canGo).slice() : NONE,
        victims: victims.length > 0 ? victims : NONE,
      };
    });
    this.shapes.enter(group, shapes);
    const old = this.entriesOf(group);
    if (entries.length > 0) this.#entries.set(group, entries);
    else this.#entries.delete(group);
    const at = (queue: Queue, among: readonly Entry[]): Entry | undefined =>
      among.find((entry) => entry.queue === queue);
    for (const before of old) if (!at(before.queue, entries)) this.#replace(group, before, emptyIn(before));
    for (const after of entries) this.#replace(group, at(after.queue, old) ?? emptyIn(after), after);
    this.notify(group);
  }

  /** A rollout's precedence ends once the quota of its last old pods has been handed out. */
  endRollouts(queue: Queue): void {
    const tree = this.treeOf(queue);
    tree.finishing.delete(queue);
    const finishing = tree.lines.get(queue)?.rollouts.finishing;
    for (const group of finishing ?? []) this.roster.changed.add(group);
    finishing?.clear();
  }

  /** Ranks by the history as it is now. */
  rerank(): void {
    if (this.timeline.now < this.ranks.refreshedAt + RANKING.goodFor) return;
    this.ranks.refresh(this.timeline.now);
    for (const queue of this.ranks.timed) {
      const tree = this.treeOf(queue);
      tree.state = new State(tree);
      this.notify(tree.lines);
      if (queue.policy.users.fair) this.wake(queue);
    }
  }

  /** Ranks change with time alone, which matters only where overdue work holds other work back. */
  nextRanking(): number {
    const roots = new Set(this.ranks.timed.map(({ root }) => root));
    const lines = [...roots].flatMap((root) => [...this.treeOf(root).lines.values()]);
    const matters = lines.some(({ buckets }) => buckets.some(({ sample }) => sample.overdue));
    return matters ? this.ranks.refreshedAt + RANKING.atLeastEvery : Infinity;
  }

  wake(queue: Queue): void {
    this.toRelease.wake(queue);
    if (hasPreemption(queue.policy)) this.toPreempt.wake(queue);
  }

  /** What will not end on the nodes has changed. So has whom others give way to, and what a claim can count on. */
  reviewPlacing(): void {
    for (const root of this.#placing) {
      const tree = this.treeOf(root);
      tree.state = new State(tree);
      this.notify(tree.lines);
      if (tree.claims.size > 0) this.unsettled.add(root);
    }
  }

  notify(topic: Topic): void {
    this.toRelease.notify(topic);
    this.toPreempt.notify(topic);
  }

  #chargeOf(member: Member): { queue: Queue; cost: Cost } | undefined {
    const { preemptible, user } = member.pod;
    const { chargedTo, flavor } = member.reservation ?? member.pod;
    const group = this.roster.groupOf(member);
    const entries = group ? this.entriesOf(group) : NONE;
    const { queue } = entries.find((entry) => entry.queue.path === chargedTo) ?? entries[0] ?? {};
    return queue && { queue, cost: queue.costOf(requestsWithShared(member.pod), flavor, preemptible, user) };
  }

  #replace(group: Group, before: Entry, after: Entry): void {
    const { queue } = after;
    const tree = this.treeOf(queue);
    const line = ensure(tree.lines, queue, () => new Line());
    if (before.members) this.#list(group, before, line, -1);
    if (after.members) this.#list(group, after, line, 1);
    for (const when of ['present', 'planned'] as const) {
      if (sameAmounts(before[when], after[when])) continue;
      tree[when].add(queue, before[when], -1).add(queue, after[when]);
      this.notify(tree.present);
      for (const [slot, amount] of before[when]) if (amount > (after[when].get(slot) ?? 0n)) this.notify(slot);
    }
    if (podsIn(after.use) < podsIn(before.use) && !tree.evicted.has(group)) line.yieldedAt = this.timeline.now;
    this.ranks.replace(queue, before.use, after.use, line, this.timeline.now);
    const waits = after.candidates.length > 0;
    for (const other of line.rollouts.update(group, before.present, after.present, waits))
      this.roster.changed.add(other);
    include(tree.finishing, queue, line.rollouts.finishing.size > 0);
    include(
      tree.evicted,
      group,
      after.members && group.podSets.some(({ state, evicted }) => evicted && state === 'leaving'),
    );
    line.changed();
    tree.state = new State(tree);

    if (!sameVictims(before.victims, after.victims)) this.notify(tree.present);
    // Other queues give way only to work that is overdue or could use its own quota.
    const counts = ({ overdue, rise }: Candidate): boolean =>
      overdue || !allOf(rise, (slot) => tree.present.unused(queue, slot) + tree.planned.unused(queue, slot) === 0n);
    if (before.candidates.some(counts) || after.candidates.some(counts)) this.notify(tree.lines);
    this.wake(queue);
  }

  #list(group: Group, { queue, candidates, victims }: Entry, line: Line, by: 1 | -1): void {
    const tree = this.treeOf(queue);
    if (tree.victims) ensure(tree.victims, queue, () => new Victims()).enter(group, victims, by);
    for (const candidate of candidates) {
      if (candidate.capacity?.state !== 'asked') line.enter(candidate, by);
      if (!isClaim(candidate)) continue;
      const claims = ensure(tree.claims, queue, () => new Set<Candidate>());
      include(claims, candidate, by > 0);
      if (claims.size === 0) tree.claims.delete(queue);
      for (const slot of candidate.rise.keys()) {
        tally(tree.claimed, slot, by);
        if (by < 0) this.notify(slot);
      }
    }
  }
}
