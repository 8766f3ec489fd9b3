import type { NamespaceRecord, Policy } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Labels } from '../pods/selector.ts';
import type { Ask } from './ask.ts';
import { Books } from './books.ts';
import type { Budget } from './budgets.ts';
import { drain } from './collections.ts';
import type { Decision, Failure, ReleaseDecision } from './decision.ts';
import { Evictions } from './evictions.ts';
import { Group } from './group.ts';
import { delay, REPEAT, type Member } from './member.ts';
import { Preemption } from './preemption.ts';
import { Roster } from './roster.ts';
import { Starts } from './starts.ts';
import type { Tree } from './tree.ts';

export interface Ready {
  readonly decisions: Decision[];
  /** When to call again if nothing else happens. `now` means that work is left over. */
  readonly wakeAt: number;
}

/** The most groups that one call works on, so that a policy edit over a long backlog does not stall the caller. */
const STEPS_A_CALL = 500;

/**
 * The quota engine. Pods, namespaces, budgets, the policy, failed writes and the time go in; decisions come out of
 * `decide`. A decided release is charged at once, and stays so until the watch confirms it or shows that it cannot be.
 */
export class Engine {
  readonly roster = new Roster();
  books = new Books(undefined);
  readonly #evictions = new Evictions(this.roster);
  readonly preemption = new Preemption(this.roster, this.#evictions);
  readonly #starts = new Starts(this.roster, this.#evictions);
  readonly #namespaces = new Map<string, NamespaceRecord>();
  readonly #repeats = new Set<Member>();
  /** Whether the stamps of an earlier leader's preemptions are still to be read. */
  #resuming = true;
  #behind = false;
  /** Groups that get their claim back before anything else can take that quota. */
  readonly #reclaiming = new Set<Group>();

  constructor(private readonly mintId: () => string) {}

  get policy(): Policy | undefined {
    return this.books.policy;
  }

  /** Whether so much has changed, as after a policy edit, that the books are far from up to date. */
  get behind(): boolean {
    return this.#behind;
  }

  setPolicy(policy: Policy, now: number): void {
    this.books = new Books(policy);
    this.#behind = true;
    this.roster.policy = policy;
    for (const member of this.roster.members.values()) {
      if (member.pod.deletedAt !== undefined || member.pod.gates.length > 1) this.roster.update(member, now);
    }
    for (const group of this.roster.groups.values()) this.roster.changed.add(group);
  }

  setNamespace(name: string, labels: Labels | undefined): void {
    if (labels) this.#namespaces.set(name, { name, labels });
    else this.#namespaces.delete(name);
    this.roster.touchNamespace(name);
  }

  namespace(name: string): NamespaceRecord | undefined {
    return this.#namespaces.get(name);
  }

  setPod(pod: PodRecord, now: number): void {
    this.roster.put(pod, now);
  }

  removePod(uid: string, now: number): void {
    this.roster.remove(uid, now);
  }

  /** `Infinity` forgets the Job. */
  setCompletionsLeft(jobUid: string, left: number): void {
    this.roster.setCompletionsLeft(jobUid, left);
  }

  setBudget(budget: Budget): void {
    if (this.#evictions.budgets.set(budget)) this.preemption.relax(this.books);
  }

  removeBudget(namespace: string, uid: string): void {
    this.#evictions.budgets.delete(namespace, uid);
    this.preemption.relax(this.books);
  }

  /** Whether a decision still stands. One that waited its turn may have been overtaken. */
  stands(decision: Decision): boolean {
    if (decision.kind === 'evict') return this.#evictions.stands(decision);
    const member = this.roster.members.get(decision.pod.uid);
    if (decision.kind === 'release') return member?.write?.release === decision;
    return member?.cohort?.state === 'running' && (decision.kind !== 'reprieve' || member.pod.evictedFor !== undefined);
  }

  failed(decision: Decision, failure: Failure, now: number): void {
    if (decision.kind === 'release') this.#releaseFailed(decision, failure, now);
    else if (this.#evictions.failed(decision, failure, now)) {
      // Any claim may have counted on those victims, so each is made again.
      for (const group of this.books.trees.flatMap(({ claimants }) => [...claimants])) {
        group.claim = undefined;
        this.roster.changed.add(group);
        this.#reclaiming.add(group);
      }
      this.preemption.relax(this.books);
    }
  }

  /** Drops every unconfirmed decision. A new leader does this once it has listed afresh. */
  forgetWrites(now: number): void {
    this.#resuming = true;
    this.#evictions.forget(now);
    for (const member of this.roster.members.values()) {
      if (!member.write && !member.group.claim && member.pod.evictedFor === undefined) continue;
      member.write = member.group.claim = undefined;
      this.roster.changed.add(member.group);
      this.roster.update(member, now);
    }
  }

  /** Brings the books up to date and decides nothing, as a follower does. Returns when to call again. */
  advance(now: number): number {
    const { roster } = this;
    for (let due; (due = roster.timers.takeDue(now));) {
      if (due instanceof Group) roster.changed.add(due);
      else this.#wake(due, now);
    }
    for (let steps = 0, group; steps < STEPS_A_CALL && (group = roster.changed.take()); steps++)
      this.#refresh(group, now);
    this.#behind = roster.changed.size > 0;
    return this.#behind ? now : roster.timers.next();
  }

  decide(now: number): Ready {
    const decisions: Decision[] = [];
    if (!this.#decideAll(now, decisions)) return { decisions, wakeAt: now };
    const wakeAt = Math.min(this.roster.timers.next(), this.#evictions.next(), Math.max(now, this.preemption.wakeAt));
    return { decisions, wakeAt };
  }

  /** False if it had to stop with work left over. */
  #decideAll(now: number, decisions: Decision[]): boolean {
    if (!this.#mayGoOn(now, decisions)) return false;
    if (!this.policy) return true;
    if (this.#resuming) this.#resume(now, decisions);
    for (const group of this.#reclaiming) {
      if (!this.#mayGoOn(now, decisions)) return false;
      this.#reclaiming.delete(group);
      this.preemption.resume(this.books, group, now, decisions);
    }
    for (const { write } of drain(this.#repeats)) if (write) decisions.push(write.release);
    this.#starts.decide(now, decisions);
    if (!this.#mayGoOn(now, decisions)) return false;
    this.preemption.wake(this.books, now);
    for (const tree of this.books.unsettled) {
      while (this.#step(tree, now, decisions)) if (!this.#mayGoOn(now, decisions)) return false;
      this.books.unsettled.delete(tree);
    }
    this.#evictions.due(now, decisions);
    return true;
  }

  /** Books what has changed, since no decision may be made on stale books. */
  #mayGoOn(now: number, decisions: readonly Decision[]): boolean {
    return this.advance(now) > now && decisions.length < STEPS_A_CALL;
  }

  /** Takes up an earlier leader's preemptions from the stamps on their victims. */
  #resume(now: number, decisions: Decision[]): void {
    this.#resuming = false;
    for (const { pod } of this.roster.members.values()) {
      const claimant = this.roster.groups.get(pod.evictedFor ?? '');
      if (claimant) this.#reclaiming.add(claimant);
    }
    decisions.push(...this.#evictions.finishBroken(now));
  }

  /** Releases one ask or makes one claim, and says whether there was one. */
  #step(tree: Tree, now: number, decisions: Decision[]): boolean {
    const ask = tree.next(now);
    if (!ask) return this.preemption.seek(this.books, tree, now, decisions);
    const { queue, claim } = ask.group;
    const passes = queue && !claim && ask.kind !== 'owed';
    if (!passes || !this.preemption.seekIn(this.books, queue, now, decisions, ask)) this.#release(ask, now, decisions);
    return true;
  }

  #releaseFailed(decision: ReleaseDecision, failure: Failure, now: number): void {
    const member = this.roster.members.get(decision.pod.uid);
    if (member?.write?.release !== decision) return;
    if (failure.kind === 'refused') {
      const { since = now, tries = 0 } = member.refusal ?? {};
      const until = now + delay(this.policy?.backoff ?? REPEAT, tries + 1);
      member.refusal = { message: failure.message, since, tries: tries + 1, until };
      member.write = undefined;
    } else {
      member.write.repeatAt = now + Math.max(failure.retryAfter ?? 0, delay(REPEAT, ++member.write.tries));
    }
    this.roster.update(member, now);
  }

  #wake(member: Member, now: number): void {
    if (member.write) {
      member.write.repeatAt = Infinity;
      this.#repeats.add(member);
    }
    this.roster.update(member, now);
  }

  #refresh(group: Group, now: number): void {
    const { roster } = this;
    if (group.claim && group.claim.until <= now) this.preemption.lose(group, now);

    roster.retire(group, now);
    const namespace = this.#namespaces.get(group.namespace) ?? { name: group.namespace, labels: {} };
    const changesAt = this.books.enter(group, namespace, now);
    const endsAt = group.id === undefined ? Infinity : roster.lastsUntil(group);
    roster.timers.set(
      group,
      Math.min(changesAt, endsAt, group.claim?.until ?? Infinity, this.#starts.check(group, now)),
    );
  }

  #release({ group, parts, flavors }: Ask, now: number, decisions: Decision[]): void {
    group.settleId();
    const groupId = (group.id ??= this.mintId());
    const chosen = parts.map(({ cohort, count }) => cohort.members.slice(0, count));
    chosen.forEach((members, part) => {
      for (const member of members) {
        // A pod that only reserves a flavor is stamped with it, and may run on any node.
        const given = flavors[part];
        const steered = !given || group.queue?.needsFlavor(member.pod.requests);
        const flavor = steered ? given : { name: given.name, nodeLabels: {}, tolerations: [] };
        const release: ReleaseDecision = { kind: 'release', pod: member.pod, groupId, flavor, at: now };
        member.write = { release, tries: 0, repeatAt: Infinity };
        this.roster.update(member, now);
        decisions.push(release);
      }
    });
  }
}
