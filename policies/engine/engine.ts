import type { NamespaceRecord, Policy } from '../config/policy.ts';
import { REPEAT } from '../groups/backoff.ts';
import { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { Roster } from '../groups/roster.ts';
import type { NodeChange } from '../nodes/records.ts';
import { isClaim } from '../order/candidate.ts';
import { History } from '../order/history.ts';
import type { BudgetChange } from '../preempt/budgets.ts';
import type { Queue } from '../quota/queue.ts';
import { Books } from './books.ts';
import { Claims } from './claims.ts';
import type { Decision, Failure } from './decision.ts';
import { Devices, isDeviceChange, type DeviceChange } from './devices.ts';
import { Evictions } from './evictions.ts';
import type { Input } from './input.ts';
import { Placements } from './placements.ts';
import { ProvisioningRequests, type ProvisioningChange } from './provisioning.ts';
import { Releases } from './releases.ts';
import { isSpent, roundOf, STEPS_A_CALL, type Round } from './round.ts';
import { Steps } from './steps.ts';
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
  readonly #placements = new Placements();
  readonly #roster = new Roster(this.#placements.follow);
  readonly #namespaces = new Map<string, NamespaceRecord>();
  readonly #history = new History();
  readonly #requests = new ProvisioningRequests(this.#roster, () => this.#books);
  readonly #devices = new Devices(
    this.#roster,
    this.#placements.devices,
    ({ namespace, queue }) => this.#books.queueFor(this.#namespace(namespace), queue)?.policy.enforce !== false,
  );
  #books: Books = this.#booksFor(undefined);
  readonly #releases: Releases;
  readonly #evictions = new Evictions(this.#roster);
  readonly #claims = new Claims(this.#roster, this.#evictions, () => this.#books);
  readonly #steps: Steps;
  readonly #timeouts = new Timeouts(this.#roster, this.#evictions);
  readonly #upkeep = new Upkeep(this.#roster, this.#devices, this.#timeouts, this.#placements.nodes);
  readonly #workloadWrites = new WorkloadWrites(
    this.#roster,
    ({ namespace, queue, chargedTo }) =>
      this.#books.queueFor(this.#namespace(namespace), queue, chargedTo)?.policy.maxRuntime,
  );
  /** Groups that get their claim back before anything else can take that quota. */
  readonly #resuming = new Set<Group>();
  /** Whether the stamps of an earlier leader's preemptions are still to be read. */
  #newTerm = true;
  #behind = false;
  /** How often the nodes had changed or gained room, or an end had moved, when waiting work last heard of it. */
  #nodeChanges = 0;
  #lastingVersion = 0;

  constructor(mintId: () => string) {
    this.#releases = new Releases(this.#roster, mintId);
    this.#steps = new Steps(this.#releases, this.#claims, this.#requests);
  }

  apply(input: Input, now: number): void {
    const roster = this.#roster;
    if (input.kind === 'pod') {
      const group = roster.groupOf(this.#devices.put(input.pod, now));
      this.#workloadWrites.note(input.pod, now);
      if (group) this.#books.notify(group);
    } else if (input.kind === 'podGone') this.#devices.remove(input.uid, now);
    else if (input.kind === 'namespace') {
      if (input.labels) this.#namespaces.set(input.name, { name: input.name, labels: input.labels });
      else this.#namespaces.delete(input.name);
      roster.touchNamespace(input.name);
    } else if (input.kind === 'workload' || input.kind === 'workloadsFollow') roster.setWorkload(input, now);
    else if (input.kind === 'nodeHealth') roster.downNodes.apply(input);
    else if (input.kind === 'podsListed') this.#upkeep.setListed(input.listed);
    else if (input.kind === 'policy') this.#setPolicy(this.#placements.adopt(input.policy), now);
    else if (input.kind === 'written') this.#written(input.decision, input.failure, now);
    else if (input.kind === 'newTerm') this.#startTerm(now);
    else if (input.kind === 'usage') {
      this.#history.load(input.record, now);
      this.#books.ranks.refreshedAt = -Infinity;
    } else this.#applyToPart(input, now);
  }

  /** Brings the books up to date and decides nothing, as a follower does. Returns when to call again. */
  advance(now: number): number {
    return this.#catchUp(this.#begin(now)) ? this.#roster.timers.next() : now;
  }

  /** `budget` is how many releases the writer can send at once. No more are decided, whole groups apart. */
  decide(now: number, budget: number): Decided {
    const round = this.#begin(now);
    if (!this.#decideAll(round, budget)) return { decisions: round.decisions, wakeAt: now };
    const timers = [
      this.#roster.timers,
      this.#evictions.repeats,
      this.#evictions.patience,
      this.#workloadWrites.timers,
      this.#claims.retries,
      this.#books.holds.reviews,
      this.#placements.pins.checks,
    ];
    return {
      decisions: round.decisions,
      wakeAt: Math.min(this.#books.nextRanking(), ...timers.map((timer) => timer.next())),
    };
  }

  /** As of the last `advance` or `decide`. */
  view(): View {
    return new View(
      this.#books,
      this.#roster,
      this.#namespaces,
      this.#history,
      this.#devices,
      this.#requests,
      this.#evictions,
      this.#timeouts.watched,
      this.#claims.stalled,
      this.#behind || this.#placements.isOutdated,
      this.#placements.awaitsNodes,
    );
  }

  #applyToPart(input: BudgetChange | DeviceChange | ProvisioningChange | NodeChange, now: number): void {
    if (input.kind === 'budget' || input.kind === 'budgetGone' || input.kind === 'budgetsKnown') {
      this.#evictions.budgets.apply(input);
      this.#books.notify('budgets');
    } else if (isDeviceChange(input)) this.#devices.apply(input, now);
    else if (input.kind === 'provisioningRequest' || input.kind === 'provisioningServed') this.#requests.apply(input);
    else this.#placements.apply(input, this.#roster);
  }

  #booksFor(policy: Policy | undefined): Books {
    return new Books(policy, this.#roster, this.#placements.nodes, this.#history, this.#requests.autoscaler);
  }

  #namespace(name: string): NamespaceRecord {
    return this.#namespaces.get(name) ?? { name, labels: {} };
  }

  #begin(now: number): Round {
    this.#devices.recount(now);
    for (const member of this.#roster.downNodes.takeChanged(this.#timeouts.watched)) this.#roster.update(member, now);
    const revised = this.#placements.revised();
    if (revised) this.#setPolicy(revised, now);
    this.#books.timeline.now = now;
    this.#books.rerank();
    return roundOf(this.#books, now);
  }

  #setPolicy(policy: Policy, now: number): void {
    this.#books.holds.dropAll();
    this.#history.clear(now);
    this.#books = this.#booksFor(policy);
    this.#behind = true;
    this.#claims.stalled.clear();
    this.#roster.setPolicy(policy, now);
    this.#devices.setPolicy(policy, now);
  }

  #written(decision: Decision, failure: Failure | undefined, now: number): void {
    if (decision.kind === 'release')
      this.#releases.written(decision, failure, this.#books.policy?.backoff ?? REPEAT, now);
    else if (decision.kind === 'fail' || decision.kind === 'resume')
      this.#workloadWrites.written(decision, failure, now);
    else if (failure) this.#evictions.failed(decision, failure, now);
  }

  #startTerm(now: number): void {
    this.#newTerm = true;
    this.#evictions.forget(now);
    this.#requests.resumeAll();
    this.#books.holds.dropAll();
    for (const member of this.#roster.members.values()) {
      if (member.reservation ?? member.evicted) this.#roster.reserve(member, undefined, now);
    }
    for (const queue of this.#books.queues.values()) {
      this.#books.endRollouts(queue);
      this.#books.wake(queue);
    }
  }

  /** Books what has changed, since no decision may be made on stale books. False if the round's work is used up. */
  #catchUp(round: Round): boolean {
    const { timers, changed } = this.#roster;
    for (let due; !isSpent(round) && (due = timers.takeDue(round.now)); round.steps += 0.25) {
      if (due instanceof Group) changed.add(due);
      else this.#wake(due, round.now);
    }
    for (let groups; !isSpent(round) && (groups = round.books.shapes.nextChanged());) {
      for (const group of groups) changed.add(group);
    }
    for (const group of changed) {
      if (isSpent(round)) break;
      round.steps++;
      changed.delete(group);
      this.#book(group, round.now);
    }
    const { gains, layoutVersion, lastingVersion } = this.#placements.nodes;
    const changes = gains + layoutVersion + this.#roster.ends.version;
    if (this.#nodeChanges !== changes) round.books.notify('nodes');
    if (this.#lastingVersion !== lastingVersion) round.books.reviewPlacing();
    [this.#nodeChanges, this.#lastingVersion] = [changes, lastingVersion];
    this.#behind = changed.size > 0 && (this.#behind || changed.size > STEPS_A_CALL);
    return !isSpent(round) && (timers.next() > round.now || this.#catchUp(round));
  }

  #wake(member: Member, now: number): void {
    if (member.release) this.#releases.repeat(member, now);
    else if (member.reservation) this.#roster.remove(member, now);
    else this.#roster.update(member, now);
  }

  #book(group: Group, now: number): void {
    const [roster, books] = [this.#roster, this.#books];
    const namespace = this.#namespace(group.namespace);
    const queue = books.queueFor(namespace, group.queueName, group.in('running')[0]?.chargedTo)?.policy;
    const upkeepAt = this.#upkeep.follow(group, queue, now);
    this.#devices.follow(group, now);
    this.#requests.follow(group, now);
    books.enter(group, namespace, now);
    const candidates = books.candidatesOf(group);
    // A claim ends once its members could not use it, as when their queue is paused or their group is short of one.
    const claimed = candidates.filter(isClaim).reduce((sum, { parts }) => sum + parts.length, 0);
    if (claimed < group.in('claiming').length) roster.dropClaims(group, now);
    const times = [
      ...[group.backoff, ...(group.unprovisioned?.values() ?? [])].map((backoff) => backoff?.until ?? Infinity),
      ...upkeepAt,
      ...candidates.flatMap(({ head, queue: { policy } }) => [
        policy.backfillFor > 0 ? head.queuedAt + policy.backfillFor : Infinity,
        policy.preemption.after > 0 ? head.queuedAt + policy.preemption.after : Infinity,
      ]),
    ];
    roster.timers.set(
      group,
      times.reduce((next, at) => (at > now ? Math.min(next, at) : next), Infinity),
    );
  }

  /** False if it had to stop with work left over. */
  #decideAll(round: Round, budget: number): boolean {
    const { books, now, decisions } = round;
    if (!this.#catchUp(round)) return false;
    if (!books.policy) return true;
    if (this.#newTerm && !this.#placements.awaitsNodes) this.#readStamps(round);
    if (!this.#placements.awaitsNodes) this.#requests.resume(round, (group) => this.#book(group, now));
    this.#runTimers(round);
    if (!this.#mendClaims(round)) return false;
    const waitingForWriter: Queue[] = [];
    let finished = true;
    // A tree that has decided something goes to the back, so trees take turns.
    for (const root of books.unsettled) {
      books.unsettled.delete(root);
      // Its quotas are not known yet. The policy that has them starts new books.
      if (this.#placements.awaitsNodes && books.treeOf(root).needsNodes) continue;
      const outcome = this.#steps.take(root, round, budget);
      if (outcome === 'decided') books.unsettled.add(root);
      if (outcome === 'waitsForWriter') waitingForWriter.push(root);
      if (!(finished = this.#catchUp(round))) break;
    }
    for (const root of waitingForWriter) books.unsettled.add(root);
    if (finished) this.#evictions.due(now, decisions);
    return finished && this.#roster.changed.size === 0;
  }

  #runTimers(round: Round): void {
    const { books, now, decisions } = round;
    this.#releases.due(decisions);
    this.#timeouts.decide(round);
    this.#workloadWrites.decide(round);
    this.#placements.pins.decide(round, this.#roster, this.#evictions);
    for (let queue; (queue = books.holds.reviews.takeDue(now));) books.wake(queue);
    for (let queue; (queue = this.#claims.retries.takeDue(now));) {
      if (books.queues.get(queue.policy.name) === queue) books.toPreempt.wake(queue);
    }
  }

  /** Takes up an earlier leader's preemptions from the stamps on their victims. */
  #readStamps(round: Round): void {
    const { now, decisions } = round;
    this.#newTerm = false;
    for (const { pod } of this.#roster.members.values()) {
      const claimant = pod.evictedFor === undefined ? undefined : this.#roster.preemptorNamed(pod.evictedFor);
      if (claimant) this.#resuming.add(claimant);
    }
    for (const decision of this.#evictions.finishBegun(now)) decisions.push(decision);
    for (const group of this.#roster.groups.values())
      while (group.kind !== 'lone' && this.#steps.finishPlacing(group, round)) this.#book(group, now);
  }

  /** Drops the claims that no longer fit, and then lets their groups look for victims again. */
  #mendClaims(round: Round): boolean {
    if (!this.#catchUp(round)) return false;
    for (const group of [...round.books.unsettled].flatMap((root) => this.#claims.unfounded(root, round))) {
      this.#roster.dropClaims(group, round.now);
      this.#resuming.add(group);
    }
    if (!this.#catchUp(round)) return false;
    for (const group of this.#resuming) {
      this.#resuming.delete(group);
      this.#claims.resume(group, round);
      if (!this.#catchUp(round)) return false;
    }
    return true;
  }
}
