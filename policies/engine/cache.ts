import { ensure, include, tally } from '../collections.ts';
import {
  hasPreemption,
  mayUse,
  queueAt,
  queueFor,
  type Charged,
  type NamespaceRecord,
  type Policy,
} from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import { STATES, type Member } from '../groups/member.ts';
import type { PodSet } from '../groups/pod-set.ts';
import { isReserving, type Candidate } from '../order/candidate.ts';
import type { Autoscaler } from '../order/capacity.ts';
import type { Topic } from '../order/constraint.ts';
import { Candidates, GroupInQueue } from '../order/group-in-queue.ts';
import type { History } from '../order/history.ts';
import { podsIn, Ranks } from '../order/ranks.ts';
import { Room } from '../order/room.ts';
import { Line } from '../order/line.ts';
import { State, Tree } from '../order/state.ts';
import type { Timeline } from '../order/timeline.ts';
import { allOf, sameAmounts } from '../pods/amounts.ts';
import { requestsWithShared } from '../pods/devices.ts';
import { sameVictims, Victims } from '../preempt/victims.ts';
import { queuesOf, type Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import { Usage } from '../quota/usage.ts';
import { emptyIn, entryOf, NONE, type Entry } from './entry.ts';
import { NodeReservations } from './node-reservations.ts';
import { QueuesToVisit } from './queues-to-visit.ts';
import { ShapeIndex } from './shape-index.ts';
import type { DisruptionBudgets } from '../preempt/disruption-budgets.ts';
import { BudgetIndex } from './budget-index.ts';

const RANKING = { goodFor: 100, atLeastEvery: 60_000 };

/** The queues of one policy, with every group's charge in their usage and its candidates in line. An edit starts a new one. */
export class Cache {
  readonly queues: ReadonlyMap<string, Queue>;
  /** The roots of the trees that may have something to decide. */
  readonly unsettled = new Set<Queue>();
  readonly toRelease = new QueuesToVisit(this.unsettled);
  readonly toPreempt = new QueuesToVisit(this.unsettled);
  readonly timeline: Timeline;
  readonly ranks: Ranks;
  readonly room: Room;
  readonly nodeReservations: NodeReservations;
  readonly shapes: ShapeIndex;
  readonly budgeted: BudgetIndex;
  readonly #trees = new Map<Queue, Tree>();
  readonly #placing = new Set<Tree>();
  /** By their roots, for the trees in which some queue preempts. */
  readonly #victims = new Map<Queue, Map<Queue, Victims>>();
  readonly #entries = new Map<Group, readonly Entry[]>();

  constructor(
    public policy: Policy | undefined,
    private readonly groups: Groups,
    { nodes, closures }: Pick<Room, 'nodes' | 'closures'>,
    history: History,
    private readonly autoscaler: Autoscaler,
    private readonly budgets: DisruptionBudgets,
  ) {
    this.timeline = {
      now: 0,
      ends: groups.ends,
      spending: history.spending,
      chargeOf: (member) => this.chargeOf(member),
    };
    this.room = new Room(nodes, closures, policy?.topology ?? [], this.timeline);
    this.nodeReservations = new NodeReservations(groups, this.room, this.timeline);
    this.shapes = new ShapeIndex(this.room);
    this.budgeted = new BudgetIndex(history.spending);
    this.queues = policy ? queuesOf(policy) : new Map();
    this.ranks = new Ranks(history, this.queues.values());
    for (const queue of this.queues.values()) {
      if (queue.policy.placement) this.#placing.add(this.treeOf(queue));
      if (hasPreemption(queue.policy)) ensure(this.#victims, queue.root, () => new Map<Queue, Victims>());
    }
  }

  treeOf({ root }: Queue): Tree {
    return ensure(this.#trees, root, () => new Tree(root, this.room, this.ranks, this.timeline, this.budgets.cover));
  }

  victimsIn({ root }: Queue): ReadonlyMap<Queue, Victims> | undefined {
    return this.#victims.get(root);
  }

  entriesOf(group: Group): readonly Entry[] {
    return this.#entries.get(group) ?? NONE;
  }

  /** Those that are in line. */
  candidatesOf(group: Group): readonly Candidate[] {
    return this.entriesOf(group).find(({ candidates }) => candidates.length > 0)?.candidates ?? NONE;
  }

  /** Where a pod with this label waits. A released pod is charged where its stamp says, if it has one. */
  queueFor(namespace: NamespaceRecord, name: string, charged?: Charged): Queue | undefined {
    const { policy } = this;
    const queue =
      policy &&
      (charged?.chargedTo === undefined
        ? queueFor(policy, namespace, name)
        : queueAt(policy, charged.chargedTo, namespace, charged.requests));
    return queue && this.queues.get(queue.name);
  }

  /** The group's members that wait or are charged, by their queue. */
  split(group: Group, namespace: NamespaceRecord): GroupInQueue[] {
    const byQueue = new Map<Queue, PodSet[]>();
    for (const podSet of group.podSets) {
      const { alive, present, planned } = STATES[podSet.state];
      const queue = (alive || present || planned) && this.queueFor(namespace, group.queueName, podSet);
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

  /** Replaces a group's entries. Returns when time alone lets it join a line. */
  enter(group: Group, namespace: NamespaceRecord, now: number): number {
    this.nodeReservations.follow(group);
    const entries = this.split(group, namespace).map((charged) => {
      const { queue, podSets } = charged;
      const waits = podSets.some(({ state }) => state === 'waiting' || state === 'reserving');
      const asks = waits && queue.policy.isLeaf && mayUse(namespace, queue.policy);
      const candidates = asks ? this.candidatesFor(charged, now).next() : NONE;
      return entryOf(charged, candidates, this.treeOf(queue).state, this.#victims.has(queue.root));
    });
    const all = entries.flatMap(({ candidates, tooLarge }) => [...candidates, ...tooLarge]);
    this.shapes.enter(group, all);
    const old = this.entriesOf(group);
    if (entries.length > 0) this.#entries.set(group, entries);
    else this.#entries.delete(group);
    const at = (queue: Queue, among: readonly Entry[]): Entry | undefined =>
      among.find((entry) => entry.queue === queue);
    for (const before of old) if (!at(before.queue, entries)) this.#replace(group, before, emptyIn(before));
    for (const after of entries) this.#replace(group, at(after.queue, old) ?? emptyIn(after), after);
    this.notify(group);
    return Math.min(...entries.map(({ retryAt }) => retryAt));
  }

  /** Takes the quotas, limits, weights and pauses of the queues that are named. Lines, clocks and reservations stay. */
  revise(policy: Policy, changed: ReadonlySet<string>): void {
    this.policy = policy;
    const toggles = (queue: Queue): boolean => queue.policy.paused !== policy.queues.get(queue.policy.name)?.paused;
    for (const root of new Set([...changed].flatMap((name) => this.queues.get(name)?.root ?? []))) {
      const tree = this.treeOf(root);
      const toggled = new Set(root.subtree().filter(toggles));
      Usage.across([tree.present, tree.planned, tree.services.usage], root, () => root.setQuotas(policy));
      for (const [group, entries] of toggled.size > 0 ? this.#entries : [])
        if (entries.some(({ queue }) => toggled.has(queue))) tree.outdated.add(group);
      for (const [queue, line] of tree.lines) {
        for (const { group } of line.misjudged()) tree.outdated.add(group);
        this.wake(queue);
      }
      this.#reconsider(tree);
    }
    this.ranks.rescale();
  }

  /** Says that a group must be judged again, though it has not changed. */
  outdate(group: Group): void {
    for (const { queue } of this.entriesOf(group)) {
      this.treeOf(queue).outdated.add(group);
      this.unsettled.add(queue.root);
    }
  }

  /** Forgets the users who have no pod left. */
  keepUsers(users: ReadonlySet<string>): void {
    this.ranks.keepUsers(users);
    for (const queue of this.queues.values()) {
      if (queue.policy.users.limit.size > 0) queue.forgetCosts();
      for (const slot of queue.parent ? [] : queue.slots.keepUsers(users)) this.notify(slot);
    }
  }

  /** A rollout's precedence ends once the quota of its last old pods has been handed out. */
  endRollouts(queue: Queue): void {
    const tree = this.treeOf(queue);
    tree.finishing.delete(queue);
    const finishing = tree.lines.get(queue)?.rollouts.finishing;
    for (const group of finishing ?? []) this.groups.changed.add(group);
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
    const matters = lines.some(({ overdue }) => overdue > 0);
    return matters ? this.ranks.refreshedAt + RANKING.atLeastEvery : Infinity;
  }

  wake(queue: Queue): void {
    this.toRelease.wake(queue);
    if (hasPreemption(queue.policy)) this.toPreempt.wake(queue);
  }

  /** Says that what will not end on the nodes has changed. */
  reviewPlacing(): void {
    for (const tree of this.#placing) this.#reconsider(tree);
  }

  /** Says that the disruption budgets cover other pods. */
  reviewServices(): void {
    for (const root of this.#victims.keys()) this.#reconsider(this.treeOf(root));
  }

  notify(topic: Topic): void {
    this.toRelease.notify(topic);
    this.toPreempt.notify(topic);
  }

  chargeOf(member: Member): { queue: Queue; cost: Cost } | undefined {
    const { preemptible, user } = member.pod;
    const { chargedTo, flavor } = member.reservation ?? member.pod;
    const group = this.groups.groupOf(member);
    const entries = group ? this.entriesOf(group) : NONE;
    const { queue } = entries.find((entry) => entry.queue.path === chargedTo) ?? entries[0] ?? {};
    return queue && { queue, cost: queue.costOf(requestsWithShared(member.pod), flavor, preemptible, user) };
  }

  /** After a change in what work could ever fit: who has a reservation, and what a preemptor can count on. */
  #reconsider(tree: Tree): void {
    tree.services.changed();
    for (const line of tree.lines.values()) line.wanted = {};
    tree.state = new State(tree);
    for (const topic of [tree.services, tree.lines]) this.notify(topic);
    if (tree.reserving.size > 0) this.unsettled.add(tree.root);
  }

  #replace(group: Group, before: Entry, after: Entry): void {
    const { queue } = after;
    const tree = this.treeOf(queue);
    const line = ensure(tree.lines, queue, () => new Line());
    this.budgeted.replace(before, after, this.timeline.now);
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
      this.groups.changed.add(other);
    include(tree.short, queue, line.backlog.toResume(queue.policy.maxWaitingPods) !== undefined);
    include(tree.finishing, queue, line.rollouts.finishing.size > 0);
    include(
      tree.evicted,
      group,
      after.members && group.podSets.some(({ state, evicted }) => evicted && state === 'leaving'),
    );
    line.wanted = {};
    tree.state = new State(tree);
    if (before.service ?? after.service) this.#reconsider(tree);

    if (!sameVictims(before.victims, after.victims)) this.notify(tree.present);
    // Other queues give way only to work that is overdue or could use its own quota.
    const counts = ({ overdue, rise }: Candidate): boolean =>
      overdue || !allOf(rise, (slot) => tree.present.unused(queue, slot) + tree.planned.unused(queue, slot) === 0n);
    if (before.candidates.some(counts) || after.candidates.some(counts)) this.notify(tree.lines);
    this.wake(queue);
  }

  #list(group: Group, { queue, candidates, tooLarge, victims, service, backlog }: Entry, line: Line, by: 1 | -1): void {
    const tree = this.treeOf(queue);
    const allVictims = this.#victims.get(queue.root);
    if (allVictims) ensure(allVictims, queue, () => new Victims()).enter(group, victims, by);
    line.backlog.enter(backlog, candidates.length === 0 && tooLarge.length > 0, by);
    if (service) tree.services.enter(service, by);
    for (const candidate of tooLarge) include(line.tooLarge, candidate, by > 0);
    for (const candidate of candidates) {
      if (candidate.capacity?.state !== 'asked') line.enter(candidate, by);
      if (!isReserving(candidate)) continue;
      include(tree.reserving, candidate, by > 0);
      for (const slot of candidate.rise.keys()) {
        tally(tree.reservedSlots, slot, by);
        if (by < 0) this.notify(slot);
      }
    }
  }
}
