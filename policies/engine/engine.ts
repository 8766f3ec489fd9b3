import type { Charged, NamespaceRecord, Policy, QueuePolicy } from '../config/policy.ts';
import { REPEAT } from '../groups/backoff.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { Groups } from '../groups/groups.ts';
import type { NodeChange } from '../nodes/records.ts';
import { isReserving } from '../order/candidate.ts';
import { changesAt } from '../order/group-in-queue.ts';
import { History } from '../order/history.ts';
import type { PodRecord } from '../pods/record.ts';
import type { BudgetChange } from '../preempt/budgets.ts';
import type { Queue } from '../quota/queue.ts';
import { Cache } from './cache.ts';
import { Preemptions } from './preemptions.ts';
import { isWorkloadWrite, type Decision, type Failure } from './decision.ts';
import { Devices, isDeviceChange, type DeviceChange } from './devices.ts';
import { Evictions } from './evictions.ts';
import type { Input } from './input.ts';
import { Parking } from './parking.ts';
import { Placements } from './placements.ts';
import { ProvisioningRequests, type ProvisioningChange } from './provisioning.ts';
import { Releases } from './releases.ts';
import { roundOf, STEPS_A_TURN, type Round } from './round.ts';
import { Steps, type Outcome } from './steps.ts';
import { Sync } from './sync.ts';
import { Timeouts } from './timeouts.ts';
import { Upkeep } from './upkeep.ts';
import { View } from './view.ts';
import { WorkloadWrites } from './workload-writes.ts';

export interface Decided {
  readonly decisions: Decision[];
  /** When to call again if nothing else happens. `now` means that work is left over. */
  readonly wakeAt: number;
}

/** The quota engine: inputs and the time go in, and decisions come out. */
export class Engine {
  readonly #placements: Placements = new Placements((name) => this.#namespace(name).labels);
  readonly #groups: Groups = new Groups(this.#placements, (pod, giver) =>
    this.#cache.priorityCap(this.#namespace(pod.namespace), pod, giver),
  );
  readonly #namespaces = new Map<string, NamespaceRecord>();
  readonly #history = new History();
  readonly #requests = new ProvisioningRequests(this.#groups, () => this.#cache);
  readonly #devices = new Devices(
    this.#groups,
    this.#placements.devices,
    (pod) => this.#queueOf(pod)?.enforce !== false,
  );
  readonly #parking = new Parking(
    this.#groups,
    this.#devices,
    (name) => this.#namespace(name),
    (pod) => this.#queueOf(pod),
  );
  readonly #evictions = new Evictions(this.#groups);
  #cache: Cache = this.#cacheFor(undefined);
  readonly #releases: Releases;
  readonly #preemptions = new Preemptions(this.#groups, this.#evictions, this.#parking, () => this.#cache);
  readonly #steps: Steps;
  readonly #timeouts = new Timeouts(this.#groups, this.#evictions);
  readonly #upkeep = new Upkeep(this.#groups, this.#devices, this.#timeouts, this.#placements.nodes);
  readonly #workloadWrites = new WorkloadWrites(
    this.#groups,
    this.#parking,
    (pod) => this.#queueOf(pod, pod)?.maxRuntime,
  );
  /** Whether the stamps of an earlier leader's preemptions are still to be read. */
  #newTerm = true;
  readonly #sync = new Sync(this.#groups, this.#placements.nodes, {
    group: (group, now) => this.#follow(group, now),
    member: (member, now) => this.#wake(member, now),
  });

  constructor(mintId: () => string) {
    this.#releases = new Releases(this.#groups, mintId, (name) => this.#namespace(name));
    this.#steps = new Steps(this.#releases, this.#preemptions, this.#requests, this.#parking);
  }

  apply(input: Input, now: number): void {
    const groups = this.#groups;
    if (input.kind === 'pod') {
      const group = groups.groupOf(this.#devices.put(input.pod, now));
      this.#workloadWrites.note(input.pod, now);
      if (group) this.#cache.notify(group);
    } else if (input.kind === 'podGone') this.#devices.remove(input.uid, now);
    else if (input.kind === 'namespace') this.#setNamespace(input.name, input.labels, now);
    else if (input.kind === 'workload' || input.kind === 'workloadsFollow' || input.kind === 'workloadsListed') {
      groups.setWorkload(input, now);
      if (input.kind === 'workload') this.#parking.setWorkload(input.ref, input.record, now);
    } else if (input.kind === 'priorityClasses') this.#parking.setPriorities(input.priorities, now);
    else if (input.kind === 'nodeHealth') groups.downNodes.apply(input);
    else if (input.kind === 'podsListed') this.#upkeep.setListed(input.listed);
    else if (input.kind === 'policy') this.#setPolicy(this.#placements.adopt(input.policy), now);
    else if (input.kind === 'written') this.#written(input.decision, input.failure, now);
    else if (input.kind === 'newTerm') this.#startTerm(now);
    else if (input.kind === 'usage') {
      this.#history.load(input.record, now);
      this.#cache.ranks.refreshedAt = -Infinity;
    } else this.#applyToPart(input, now);
  }

  /** Brings the cache up to date and decides nothing, as a follower does. Returns when to call again. */
  advance(now: number): number {
    return this.#sync.all(this.#begin(now)) ? Math.min(this.#groups.timers.next(), this.#parking.timers.next()) : now;
  }

  /** `budget` is how many releases the writer can send at once. No more are decided, whole groups apart. */
  decide(now: number, budget: number): Decided {
    const round = this.#begin(now);
    const isDone = this.#decideAll(round, budget);
    if (round.cache.policy) this.#workloadWrites.decide(round);
    if (!isDone) return { decisions: round.decisions, wakeAt: now };
    const timers = [
      this.#groups.timers,
      this.#evictions.repeats,
      this.#evictions.patience,
      this.#workloadWrites.timers,
      this.#parking.timers,
      this.#preemptions.retries,
      this.#cache.nodeReservations.reviews,
      ...this.#placements.timers,
    ];
    return {
      decisions: round.decisions,
      wakeAt: Math.min(this.#cache.nextRanking(), ...timers.map((timer) => timer.next())),
    };
  }

  /** As of the last `advance` or `decide`. */
  view(): View {
    return new View(
      this.#cache,
      this.#groups,
      this.#namespaces,
      this.#history,
      this.#devices,
      this.#placements,
      this.#requests,
      this.#parking,
      this.#evictions,
      this.#timeouts.watched,
      this.#preemptions.stalled,
      this.#sync.isBehind || this.#placements.isOutdated,
      this.#placements.awaitsNodes,
    );
  }

  #applyToPart(input: BudgetChange | DeviceChange | ProvisioningChange | NodeChange, now: number): void {
    if (input.kind === 'budget' || input.kind === 'budgetGone' || input.kind === 'budgetsKnown') {
      if (this.#evictions.budgets.apply(input)) this.#cache.reviewServices();
      this.#cache.notify('budgets');
    } else if (isDeviceChange(input)) this.#devices.apply(input, now);
    else if (input.kind === 'provisioningRequest' || input.kind === 'provisioningServed') this.#requests.apply(input);
    else this.#placements.apply(input, this.#groups, now);
  }

  #cacheFor(policy: Policy | undefined): Cache {
    return new Cache(
      policy,
      this.#groups,
      this.#placements.nodes,
      this.#history,
      this.#requests.autoscaler,
      this.#evictions.budgets,
    );
  }

  #setNamespace(name: string, labels: NamespaceRecord['labels'] | undefined, now: number): void {
    const old = this.#namespace(name);
    if (labels) this.#namespaces.set(name, { name, labels });
    else this.#namespaces.delete(name);
    this.#groups.touchNamespace(name, now);
    this.#placements.namespaceChanged();
    this.#parking.namespaceChanged(old, now);
  }

  #queueOf({ namespace, queue }: PodRecord, charged?: Charged): QueuePolicy | undefined {
    return this.#cache.queueFor(this.#namespace(namespace), queue, charged)?.policy;
  }

  #namespace(name: string): NamespaceRecord {
    return this.#namespaces.get(name) ?? { name, labels: {} };
  }

  #begin(now: number): Round {
    this.#parking.expire(now);
    this.#devices.recount(now);
    this.#placements.catchUp(this.#groups, now);
    for (const member of this.#groups.downNodes.takeChanged(this.#timeouts.watched)) this.#groups.update(member, now);
    const revised = this.#placements.revised();
    this.#cache.timeline.now = now;
    if (revised) this.#cache.setQuotas(revised);
    this.#cache.rerank();
    return roundOf(this.#cache, now);
  }

  #setPolicy(policy: Policy, now: number): void {
    this.#cache.nodeReservations.dropAll();
    this.#history.clear(now);
    this.#cache = this.#cacheFor(policy);
    this.#sync.isBehind = true;
    this.#preemptions.stalled.clear();
    this.#groups.setPolicy(policy, now);
    this.#devices.setPolicy(policy, now);
  }

  #written(decision: Decision, failure: Failure | undefined, now: number): void {
    if (decision.kind === 'release')
      this.#releases.written(decision, failure, this.#cache.policy?.backoff ?? REPEAT, now);
    else if (decision.kind === 'readBack') this.#releases.readBack(decision, failure, now);
    else if (isWorkloadWrite(decision)) this.#workloadWrites.written(decision, failure, now);
    else if (failure && decision.kind !== 'missingPods') this.#evictions.failed(decision, failure, now);
  }

  #startTerm(now: number): void {
    this.#newTerm = true;
    this.#parking.givenUp.clear();
    this.#evictions.forget(now);
    this.#requests.resumeAll();
    this.#cache.nodeReservations.dropAll();
    for (const member of this.#groups.members.values()) {
      if (member.reservation ?? member.evicted) this.#groups.reserve(member, undefined, now);
    }
    for (const queue of this.#cache.queues.values()) {
      this.#cache.endRollouts(queue);
      this.#cache.wake(queue);
    }
  }

  #wake(member: Member, now: number): void {
    if (member.release) this.#releases.repeat(member, now);
    else if (member.reservation) this.#groups.remove(member, now);
    else this.#groups.update(member, now);
  }

  /** Takes in a group that has changed. */
  #follow(group: Group, now: number): void {
    const [groups, cache] = [this.#groups, this.#cache];
    const namespace = this.#namespace(group.namespace);
    const queue = cache.queueFor(namespace, group.queueName, group.in('running')[0])?.policy;
    this.#parking.follow(group, now);
    const times = this.#upkeep.follow(group, queue, now);
    this.#devices.follow(group, now);
    times.push(this.#requests.follow(group, queue, now));
    times.push(cache.enter(group, namespace, now));
    const candidates = cache.candidatesOf(group);
    // A reservation ends once its members could not use it, as when their queue is paused or their group is short of one.
    const usable = candidates.filter(isReserving).reduce((sum, { parts }) => sum + parts.length, 0);
    if (usable < group.in('reserving').length) groups.dropReservations(group, now);
    times.push(changesAt(group, candidates, now));
    groups.timers.set(group, Math.min(...times.filter((at) => at > now)));
  }

  /**
   * The decision loop. It returns false if it had to stop with work left over, and the next call goes on from there.
   *
   * 1. Take in what has changed, since no decision may be made on a stale cache.
   * 2. In a new term, take up what the last leader had begun.
   * 3. Do what timers ask for: repeats, timeouts, run limits and lost pins.
   * 4. Drop the reservations that no longer fit, and let their groups look for victims again.
   * 5. Let the trees take turns. A step is one release or preemption, after which what it changed is taken in.
   * 6. Give back the pods that are stamped as victims and are none any more.
   */
  #decideAll(round: Round, budget: number): boolean {
    const { cache, now, decisions } = round;
    if (!(this.#newTerm ? this.#sync.all(round) : this.#sync.changes(round))) return false;
    if (!cache.policy) return true;
    if (this.#newTerm && !this.#placements.awaitsNodes) this.#readStamps(round);
    if (!this.#placements.awaitsNodes) this.#requests.resume(round, (group) => this.#follow(group, now));
    this.#runTimers(round);
    if (!this.#preemptions.mend(round, this.#sync) || !this.#takeSteps(round, budget)) return false;
    this.#evictions.due(now, decisions);
    return this.#groups.changed.size === 0;
  }

  #takeSteps(round: Round, budget: number): boolean {
    const { cache } = round;
    const waitingForWriter: Queue[] = [];
    let finished = true;
    // A tree that goes on is put at the back, so trees take turns.
    for (const root of cache.unsettled) {
      const tree = cache.treeOf(root);
      cache.unsettled.delete(root);
      // It is woken when its quotas are known.
      if (this.#placements.awaitsNodes && tree.needsNodes) continue;
      let outcome: Outcome = 'goesOn';
      for (const end = round.steps + STEPS_A_TURN; finished && outcome === 'goesOn' && round.steps < end;) {
        outcome = this.#sync.someOf(tree) ? 'goesOn' : this.#steps.take(root, round, budget);
        finished = this.#sync.changes(round);
      }
      if (outcome === 'goesOn') cache.unsettled.add(root);
      if (outcome === 'waitsForWriter') waitingForWriter.push(root);
      if (!finished) break;
    }
    for (const root of waitingForWriter) cache.unsettled.add(root);
    return finished;
  }

  #runTimers(round: Round): void {
    const { cache, now } = round;
    this.#releases.due(round);
    this.#timeouts.decide(round);
    this.#placements.pins.decide(round, this.#groups, this.#evictions);
    this.#placements.catchUp(this.#groups, now);
    for (let queue; (queue = cache.nodeReservations.reviews.takeDue(now));) cache.wake(queue);
    this.#preemptions.wakeDue(round);
  }

  /** Takes up an earlier leader's preemptions from the stamps on their victims. */
  #readStamps(round: Round): void {
    const { now, decisions } = round;
    this.#newTerm = false;
    this.#preemptions.readStamps();
    for (const decision of this.#evictions.finishBegun(now)) decisions.push(decision);
    for (const group of this.#groups.byKey.values())
      while (group.kind !== 'lone' && this.#steps.finishPlacing(group, round)) this.#follow(group, now);
  }
}
