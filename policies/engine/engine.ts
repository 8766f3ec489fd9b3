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
import type { DisruptionBudgetChange } from '../preempt/disruption-budgets.ts';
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
import { roundOf, type Round } from './round.ts';
import { Steps } from './steps.ts';
import { Sync } from './sync.ts';
import { Timeouts } from './timeouts.ts';
import { Upkeep } from './upkeep.ts';
import { View } from './view.ts';
import { WorkloadWrites } from './workload-writes.ts';
import { InForce } from './in-force.ts';
import { Loop } from './loop.ts';
import { DEFAULT_QUEUE } from '../keys.ts';
import type { WorkloadRecord } from '../workloads/record.ts';

export interface Decided {
  readonly decisions: Decision[];
  /** When to call again if nothing else happens. `now` means that work is left over. */
  readonly wakeAt: number;
}

/** The quota engine: inputs and the time go in, and decisions come out. */
export class Engine {
  readonly #placements: Placements = new Placements((name) => this.#namespace(name).labels);
  readonly #groups: Groups = new Groups(this.#placements, (pod, giver) => this.#priorityCap(pod, giver));
  readonly #namespaces = new Map<string, NamespaceRecord>();
  readonly #history = new History();
  readonly #inForce = new InForce(this.#placements.nodes, this.#placements.closures);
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
  readonly #loop: Loop;
  readonly #timeouts = new Timeouts(this.#groups, this.#evictions, this.#placements.closures);
  readonly #upkeep = new Upkeep(this.#groups, this.#devices, this.#timeouts, this.#placements.nodes);
  readonly #workloadWrites = new WorkloadWrites(
    this.#groups,
    this.#parking,
    (pod) => this.#queueOf(pod, pod)?.maxRuntime,
  );
  readonly #sync = new Sync(this.#groups, this.#placements.nodes, {
    group: (group, now) => this.#follow(group, now),
    member: (member, now) => this.#wake(member, now),
  });

  constructor(mintId: () => string) {
    this.#releases = new Releases(this.#groups, mintId, (name) => this.#namespace(name));
    this.#loop = new Loop({
      groups: this.#groups,
      sync: this.#sync,
      placements: this.#placements,
      inForce: this.#inForce,
      releases: this.#releases,
      preemptions: this.#preemptions,
      evictions: this.#evictions,
      requests: this.#requests,
      timeouts: this.#timeouts,
      steps: new Steps(this.#releases, this.#preemptions, this.#requests, this.#parking),
      follow: (group, now) => this.#follow(group, now),
    });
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
    else if (input.kind === 'policy') this.#setPolicy(this.#inForce.adopt(input.policy, now), now);
    else if (input.kind === 'written') this.#written(input.decision, input.failure, now);
    else if (input.kind === 'newTerm') this.#startTerm(now);
    else if (input.kind === 'usage') {
      this.#history.load(input.record, now);
      this.#cache.ranks.refreshedAt = -Infinity;
    } else this.#applyToPart(input, now);
  }

  /** Brings the cache up to date and decides nothing, as a follower does. Returns when to call again. */
  advance(now: number): number {
    return this.#sync.all(this.#begin(now)) ? this.#outdatedAt : now;
  }

  /** `mostWrites` is how many releases the writer can send at once. No more are decided, whole groups apart. */
  decide(now: number, mostWrites: number): Decided {
    const round = this.#begin(now);
    const isDone = this.#loop.run(round, mostWrites);
    if (round.cache.policy) this.#workloadWrites.decide(round);
    if (!isDone) return { decisions: round.decisions, wakeAt: now };
    const timers = [
      this.#evictions.repeats,
      this.#evictions.patience,
      this.#workloadWrites.timers,
      this.#preemptions.retries,
      this.#cache.nodeReservations.reviews,
      ...this.#placements.timers,
    ];
    return {
      decisions: round.decisions,
      wakeAt: Math.min(this.#outdatedAt, this.#cache.nextRanking(), ...timers.map((timer) => timer.next())),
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
      this.#sync.isBehind || this.#inForce.isOutdated,
      this.#inForce.awaitsNodes,
      this.#inForce.calendar,
    );
  }

  /** When time alone next changes the cache. */
  get #outdatedAt(): number {
    const timers = [this.#groups.timers, this.#parking.timers, this.#cache.budgeted.timers];
    return Math.min(this.#inForce.calendar?.changesAt ?? Infinity, ...timers.map((timer) => timer.next()));
  }

  #applyToPart(input: DisruptionBudgetChange | DeviceChange | ProvisioningChange | NodeChange, now: number): void {
    if (
      input.kind === 'disruptionBudget' ||
      input.kind === 'disruptionBudgetGone' ||
      input.kind === 'disruptionBudgetsKnown'
    ) {
      if (this.#evictions.budgets.apply(input)) this.#cache.reviewServices();
      this.#cache.notify('disruptionBudgets');
    } else if (isDeviceChange(input)) this.#devices.apply(input, now);
    else if (input.kind === 'provisioningRequest' || input.kind === 'provisioningServed') this.#requests.apply(input);
    else this.#placements.apply(input, this.#groups, now);
  }

  #cacheFor(policy: Policy | undefined): Cache {
    return new Cache(
      policy,
      this.#groups,
      this.#placements,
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

  /** The webhook has held a workload to the `maxPriority` of the queue that it names. In any other, the engine does. */
  #priorityCap(pod: PodRecord, giver: WorkloadRecord): number | undefined {
    const named = giver.queue ?? this.#namespace(pod.namespace).labels[DEFAULT_QUEUE] ?? '';
    const queue = this.#queueOf(pod);
    return queue === this.#queueOf({ ...pod, queue: named }) ? undefined : queue?.maxPriority;
  }

  #namespace(name: string): NamespaceRecord {
    return this.#namespaces.get(name) ?? { name, labels: {} };
  }

  #begin(now: number): Round {
    this.#parking.expire(now);
    this.#devices.recount(now);
    this.#placements.catchUp(this.#groups, now);
    for (const member of this.#groups.downNodes.takeChanged(this.#timeouts.watched)) this.#groups.update(member, now);
    const { policy, changed } = this.#inForce.revise(now) ?? {};
    if (policy && !changed) this.#setPolicy(policy, now);
    this.#cache.timeline.now = now;
    if (policy && changed) this.#cache.revise(policy, changed);
    if (this.#placements.closures.takeChanged()) this.#sync.outdateAll();
    this.#cache.rerank();
    return roundOf(this.#cache, now);
  }

  #setPolicy(policy: Policy, now: number): void {
    this.#cache.nodeReservations.dropAll();
    this.#placements.setPolicy(policy);
    this.#history.setPolicy(policy, now);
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
    this.#loop.isNewTerm = true;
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
    const groups = this.#groups;
    const cache = this.#cache;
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
}
