import type { NamespaceRecord, Policy } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Release } from '../pods/release.ts';
import type { Labels } from '../pods/selector.ts';
import type { Ask } from './ask.ts';
import { Books } from './books.ts';
import { Group } from './group.ts';
import { delay, type Member } from './member.ts';
import { Roster } from './roster.ts';

export type Decision = { readonly kind: 'release' } & Release;

/**
 * How a write ended, if it did not succeed. After a `conflict` or an `unknown` outcome the reservation stays: either
 * the watch shows that the pod changed, or the same write is repeated.
 */
export type Failure =
  | { readonly kind: 'conflict' | 'unknown'; readonly retryAfter?: number | undefined }
  | { readonly kind: 'refused'; readonly message: string };

export interface Ready {
  readonly decisions: Decision[];
  /** When to call again if nothing else happens. `now` means that work is left over. */
  readonly wakeAt: number;
}

/** The most groups that one call works on, so that a policy edit over a long backlog does not stall the caller. */
const STEPS_A_CALL = 500;
const REPEAT = { base: 500, max: 10_000 };

/**
 * The quota engine. Pods, namespaces, the policy, failed writes and the time go in; decisions come out of `decide`.
 * A decided release is charged at once, and stays so until the watch confirms it or shows that it cannot happen.
 */
export class Engine {
  readonly roster = new Roster();
  books = new Books(undefined);
  readonly #namespaces = new Map<string, NamespaceRecord>();
  readonly #repeats = new Set<Member>();

  constructor(private readonly mintId: () => string) {}

  get policy(): Policy | undefined {
    return this.books.policy;
  }

  setPolicy(policy: Policy, now: number): void {
    this.books = new Books(policy);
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

  /** Whether a decision still stands. One that waited its turn may have been overtaken. */
  stands(decision: Decision): boolean {
    return this.roster.members.get(decision.pod.uid)?.write?.release === decision;
  }

  failed(decision: Decision, failure: Failure, now: number): void {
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

  /** Drops every unconfirmed decision. A new leader does this once it has listed afresh. */
  forgetWrites(now: number): void {
    for (const member of this.roster.members.values()) {
      if (!member.write) continue;
      member.write = undefined;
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
    let steps = 0;
    for (const group of roster.changed) {
      if (steps++ === STEPS_A_CALL) return now;
      this.#refresh(group, now);
    }
    return roster.timers.next();
  }

  decide(now: number): Ready {
    const decisions: Decision[] = [];
    if (this.advance(now) <= now) return { decisions, wakeAt: now };
    for (const { write } of this.#repeats) if (write) decisions.push(write.release);
    this.#repeats.clear();
    for (const queue of this.books.unsettled) {
      for (let ask; (ask = queue.line.next(now));) {
        if (decisions.length >= STEPS_A_CALL) return { decisions, wakeAt: now };
        this.#release(ask, now, decisions);
      }
      this.books.unsettled.delete(queue);
    }
    return { decisions, wakeAt: this.roster.timers.next() };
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
    roster.changed.delete(group);
    roster.retire(group, now);
    const namespace = this.#namespaces.get(group.namespace) ?? { name: group.namespace, labels: {} };
    const changesAt = this.books.enter(group, namespace, now);
    roster.timers.set(group, Math.min(changesAt, group.id === undefined ? Infinity : roster.lastsUntil(group)));
  }

  #release({ group, parts }: Ask, now: number, decisions: Decision[]): void {
    group.settleId();
    const groupId = (group.id ??= this.mintId());
    for (const member of parts.flatMap(({ cohort, count }) => cohort.members.slice(0, count))) {
      const release: Decision = { kind: 'release', pod: member.pod, groupId, at: now };
      member.write = { release, tries: 0, repeatAt: Infinity };
      this.roster.update(member, now);
      decisions.push(release);
    }
    this.#refresh(group, now);
  }
}
