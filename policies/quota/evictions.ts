import type { Backoff } from '../config/policy.ts';
import { quorumOf } from './ask.ts';
import { Budgets } from './budgets.ts';
import { drain } from './collections.ts';
import type { Decision, Eviction, Failure } from './decision.ts';
import type { Group } from './group.ts';
import { delay, REPEAT, type Member } from './member.ts';
import type { Roster } from './roster.ts';
import { Timers } from './timers.ts';
import { runningIn } from './victims.ts';

/** How long a group is no victim after the API refused to evict one of its members. It doubles each time. */
const SPARED: Backoff = { base: 10_000, max: 300_000 };

interface Sentence {
  readonly members: readonly Member[];
  readonly claimant: Group | undefined;
  tries: number;
}

/** The evictions that are decided and that the watch has not confirmed. Their victims already count as leaving. */
export class Evictions {
  readonly budgets = new Budgets();
  readonly #open = new Map<Eviction, Sentence>();
  readonly #repeats = new Timers<Decision>();

  constructor(private readonly roster: Roster) {}

  /** Whether the disruption budgets allow these, on top of those that are under way. */
  allow(members: () => Iterable<Member>): boolean {
    return this.budgets.allow(() => {
      const underWay = [...this.#open.values()].flatMap((sentence) => sentence.members.filter(({ doomed }) => doomed));
      return [...new Set([...underWay, ...members()])].map(({ pod }) => pod);
    });
  }

  decide(
    victims: readonly { members: readonly Member[]; rule: Eviction['victims'][number]['rule'] }[],
    evictedFor: string,
    claimant: Group | undefined,
    now: number,
  ): Eviction {
    const eviction: Eviction = {
      kind: 'evict',
      victims: victims.map(({ members, rule }) => ({ pods: members.map(({ pod }) => pod), rule })),
      evictedFor,
    };
    const members = victims.flatMap((victim) => victim.members);
    this.#open.set(eviction, { members, claimant, tries: 0 });
    for (const member of members) {
      member.doomed = true;
      this.roster.update(member, now);
    }
    return eviction;
  }

  /** Victims that were chosen for one claim may by now be counted on by another, so any claim in the tree will do. */
  stands(eviction: Eviction): boolean {
    const sentence = this.#open.get(eviction);
    if (!sentence) return false;
    return !sentence.claimant || sentence.members.some(({ group }) => (group.queue?.tree.claimants.size ?? 0) > 0);
  }

  /** Says whether that called an eviction off. */
  failed(decision: Decision, failure: Failure, now: number): boolean {
    if (decision.kind === 'reprieve') this.#repeats.set(decision, now + REPEAT.max);
    const sentence = decision.kind === 'evict' ? this.#open.get(decision) : undefined;
    if (decision.kind !== 'evict' || !sentence) return false;
    if (failure.kind === 'refused') {
      const group = sentence.members.find(({ pod }) => pod.uid === failure.uid)?.group;
      if (group) group.sparedUntil = now + delay(SPARED, ++group.refusals);
    } else if (this.stands(decision)) {
      this.#repeats.set(decision, now + Math.max(failure.retryAfter ?? 0, delay(REPEAT, ++sentence.tries)));
      return false;
    }
    this.#cancel(decision, now);
    return true;
  }

  forget(now: number): void {
    for (const eviction of this.#open.keys()) this.#cancel(eviction, now);
  }

  /** A gang that an earlier leader left partly evicted cannot run, so it is finished. */
  finishBroken(now: number): Decision[] {
    const groups = new Set([...this.roster.stamped].map(({ group }) => group));
    return [...groups].flatMap((group) => {
      const members = runningIn(group);
      const evictedFor = members[0]?.pod.evictedFor;
      const broken =
        members.length < quorumOf(group.census()) && members.every(({ pod }) => pod.evictedFor === evictedFor);
      return evictedFor !== undefined && broken
        ? this.decide([{ members, rule: 'interrupted' }], evictedFor, undefined, now)
        : [];
    });
  }

  /** Adds the writes that are due again, and a reprieve for each pod that is stamped and no longer a victim. */
  due(now: number, decisions: Decision[]): void {
    for (const [eviction, { members }] of this.#open)
      if (!members.some(({ doomed }) => doomed)) this.#open.delete(eviction);
    for (const { pod } of drain(this.roster.stamped)) decisions.push({ kind: 'reprieve', pod });
    for (let decision; (decision = this.#repeats.takeDue(now));) decisions.push(decision);
  }

  next(): number {
    return this.#repeats.next();
  }

  #cancel(eviction: Eviction, now: number): void {
    for (const member of this.#open.get(eviction)?.members ?? []) {
      if (!member.doomed) continue;
      member.doomed = false;
      this.roster.update(member, now);
    }
    this.#open.delete(eviction);
  }
}
