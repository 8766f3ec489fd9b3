import { drain } from '../collections.ts';
import type { Backoff } from '../config/policy.ts';
import { delay, lengthened, REPEAT } from '../groups/backoff.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Roster } from '../groups/roster.ts';
import { allows, Budgets, NO_DISRUPTIONS, type Disruptions } from '../preempt/budgets.ts';
import type { Scene } from '../preempt/search.ts';
import { Timers } from '../timers.ts';
import type { Decision, Eviction, Failure } from './decision.ts';
import type { TreeBooks } from './tree-books.ts';

/** How long a group is no victim after the API refused to evict one of its members. */
const SPARED: Backoff = { base: 10_000, max: 300_000 };

interface PendingEviction {
  /** By group. */
  readonly victims: readonly (readonly Member[])[];
  readonly members: readonly Member[];
  /** Whether anyone still waits for these victims. */
  readonly wanted: () => boolean;
  tries: number;
}

/** The evictions that are decided and that the watch has not confirmed. Their victims already count as leaving. */
export class Evictions {
  readonly budgets = new Budgets();
  readonly repeats = new Timers<Decision>();
  readonly #pending = new Map<Eviction, PendingEviction>();

  constructor(private readonly roster: Roster) {}

  /** What they will take of the disruption budgets. */
  get underWay(): Disruptions {
    if (this.#pending.size === 0 || !this.budgets.any) return NO_DISRUPTIONS;
    const members = [...this.#pending.values()].flatMap((pending) => pending.members);
    return this.budgets.disruptionsOf(members.filter(({ beingEvicted }) => beingEvicted));
  }

  sceneIn({ state, victims = new Map() }: TreeBooks, now: number): Scene {
    return { planned: state.planned, victims, budgets: this.budgets, underWay: this.underWay, now };
  }

  allow(members: readonly Member[]): boolean {
    return this.budgets.known && allows(this.underWay, this.budgets.disruptionsOf(members));
  }

  decide(
    victims: readonly { members: readonly Member[]; rule: Eviction['victims'][number]['rule'] }[],
    evictedFor: string,
    now: number,
    wanted = (): boolean => true,
  ): Eviction {
    const eviction: Eviction = {
      kind: 'evict',
      victims: victims.map(({ members, rule }) => ({ pods: members.map(({ pod }) => pod), rule })),
      evictedFor,
    };
    const members = victims.flatMap((victim) => victim.members);
    this.#pending.set(eviction, { victims: victims.map((victim) => victim.members), members, wanted, tries: 0 });
    for (const member of members) {
      member.beingEvicted = true;
      this.roster.update(member, now);
    }
    return eviction;
  }

  /** A group that is partly evicted cannot run, so that is finished even if nobody waits for it any more. */
  stands(eviction: Eviction): boolean {
    const pending = this.#pending.get(eviction);
    const isBegun = (members: readonly Member[]): boolean =>
      members.some(({ beingEvicted }) => beingEvicted) &&
      members.some(({ pod }) => pod.evictedFor && pod.deletedAt !== undefined);
    return pending !== undefined && (pending.wanted() || pending.victims.some(isBegun));
  }

  failed(decision: Decision, failure: Failure, now: number): void {
    if (decision.kind === 'reprieve') this.repeats.set(decision, now + REPEAT.max);
    const pending = decision.kind === 'evict' ? this.#pending.get(decision) : undefined;
    if (decision.kind !== 'evict' || !pending) return;
    if (failure.kind !== 'refused' && this.stands(decision)) {
      this.repeats.set(decision, now + Math.max(failure.retryAfter ?? 0, delay(REPEAT, ++pending.tries)));
      return;
    }
    const refused = pending.members.find(({ pod }) => failure.kind === 'refused' && pod.uid === failure.uid);
    const group = refused && this.roster.groupOf(refused);
    if (group) group.spared = lengthened(group.spared, SPARED, now);
    this.#cancel(decision, now);
  }

  forget(now: number): void {
    for (const eviction of this.#pending.keys()) this.#cancel(eviction, now);
  }

  /** A gang that an earlier leader left partly evicted cannot run, so it is finished. */
  finishBroken(now: number): Decision[] {
    const groups = new Set([...this.roster.stamped].flatMap((member) => this.roster.groupOf(member) ?? []));
    return [...groups].flatMap((group) => {
      const members = membersOf(group.in('running'));
      const evictedFor = members[0]?.pod.evictedFor;
      const broken =
        members.length < group.census().quorum && members.every(({ pod }) => pod.evictedFor === evictedFor);
      return evictedFor !== undefined && broken ? this.decide([{ members, rule: 'interrupted' }], evictedFor, now) : [];
    });
  }

  /** Adds the writes that are due again, and a reprieve for each pod that is stamped and no longer a victim. */
  due(now: number, decisions: Decision[]): void {
    for (const [eviction, { members }] of this.#pending) {
      if (!members.some(({ beingEvicted }) => beingEvicted)) this.#pending.delete(eviction);
    }
    for (const { pod } of drain(this.roster.stamped)) decisions.push({ kind: 'reprieve', pod });
    for (let decision; (decision = this.repeats.takeDue(now));) decisions.push(decision);
  }

  #cancel(eviction: Eviction, now: number): void {
    for (const member of this.#pending.get(eviction)?.members ?? []) {
      if (!member.beingEvicted) continue;
      member.beingEvicted = false;
      this.roster.update(member, now);
    }
    this.#pending.delete(eviction);
  }
}
