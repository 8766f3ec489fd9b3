import { drain } from '../collections.ts';
import type { Backoff } from '../config/policy.ts';
import { delay, lengthened, REPEAT } from '../groups/backoff.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import { stoppedWith } from '../groups/stopping.ts';
import { isPreemption, type Cause } from '../pods/causes.ts';
import { allows, DisruptionBudgets, NO_DISRUPTIONS, type Disruptions } from '../preempt/disruption-budgets.ts';
import type { SearchInput } from '../preempt/search.ts';
import type { Queue } from '../quota/queue.ts';
import { Timers } from '../timers.ts';
import type { Cache } from './cache.ts';
import type { Decision, Eviction, Failure } from './decision.ts';

/** How long a group is no victim after the API refused to evict one of its members. */
const SPARED: Backoff = { base: 10_000, max: 300_000 };

/** `podgate evict` does its own writes. What it has not finished by then, it never will. */
const OPERATOR_MS = 30_000;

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
  readonly budgets = new DisruptionBudgets();
  readonly repeats = new Timers<Decision>();
  /** When each member that `podgate evict` has stamped is taken over. */
  readonly patience = new Timers<Member>();
  readonly #pending = new Map<Eviction, PendingEviction>();

  constructor(private readonly groups: Groups) {}

  /** What they will take of the disruption budgets. */
  get underWay(): Disruptions {
    if (this.#pending.size === 0 || !this.budgets.any) return NO_DISRUPTIONS;
    const members = [...this.#pending.values()].flatMap((pending) => pending.members);
    return this.budgets.disruptionsOf(members.filter(({ beingEvicted }) => beingEvicted));
  }

  searchInputIn(cache: Pick<Cache, 'treeOf' | 'victimsIn'>, queue: Queue, now: number): SearchInput {
    const { planned } = cache.treeOf(queue).state;
    const victims = cache.victimsIn(queue) ?? new Map();
    return { planned, victims, budgets: this.budgets, underWay: this.underWay, now };
  }

  allow(members: readonly Member[]): boolean {
    return this.budgets.known && allows(this.underWay, this.budgets.disruptionsOf(members));
  }

  decide(
    chosen: readonly { group: Group; members: readonly Member[]; rule: Cause }[],
    evictedFor: string,
    now: number,
    wanted = (): boolean => true,
  ): Eviction {
    const taken = new Set<Member>();
    const victims = chosen.flatMap(({ group, members, rule }) => {
      const whole = stoppedWith(group, members, rule !== 'pinLost');
      const own = whole.members.filter((member) => !taken.has(member) && taken.add(member));
      return own.length > 0 ? { ...whole, members: own, rule } : [];
    });
    const eviction: Eviction = {
      kind: 'evict',
      victims: victims.map(({ members, ...rest }) => ({ ...rest, pods: members.map(({ pod }) => pod) })),
      evictedFor,
    };
    this.#pending.set(eviction, {
      victims: victims.map(({ members }) => members),
      members: [...taken],
      wanted,
      tries: 0,
    });
    for (const { members, rule } of victims) {
      for (const member of members) {
        member.beingEvicted = rule;
        this.groups.update(member, now);
      }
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
    const group = refused && this.groups.groupOf(refused);
    if (group) group.spared = lengthened(group.spared, SPARED, now);
    this.#cancel(decision, now);
  }

  forget(now: number): void {
    for (const eviction of this.#pending.keys()) this.#cancel(eviction, now);
  }

  /** Finishes the interruptions that an earlier leader had begun. Those that it had only prepared are undone by `due`. */
  finishBegun(now: number): Decision[] {
    return this.#finish(
      [...this.groups.stamped].filter(({ cause }) => cause !== 'operator'),
      now,
    );
  }

  /** Adds the writes that are due again, and a reprieve for each pod that is stamped and no longer a victim. */
  due(now: number, decisions: Decision[]): void {
    for (const [eviction, { members }] of this.#pending) {
      if (!members.some(({ beingEvicted }) => beingEvicted)) this.#pending.delete(eviction);
    }
    for (const member of drain(this.groups.stamped)) {
      if (member.cause !== 'operator') decisions.push({ kind: 'reprieve', pod: member.pod });
      else this.patience.set(member, Math.min(this.patience.get(member), now + OPERATOR_MS));
    }
    const abandoned: Member[] = [];
    for (const member of this.patience.due(now))
      if (member.isLeftStamped && this.groups.podSetOf(member)) abandoned.push(member);
    for (const decision of this.#finish(abandoned, now)) decisions.push(decision);
    for (const { isLeftStamped, pod } of abandoned) if (isLeftStamped) decisions.push({ kind: 'reprieve', pod });
    for (const decision of this.repeats.due(now)) decisions.push(decision);
  }

  /** A gang that is partly evicted cannot run, and a workload that is suspended loses its pods anyway. */
  #finish(stamped: readonly Member[], now: number): Decision[] {
    return [...new Set(stamped.flatMap((member) => this.groups.groupOf(member) ?? []))].flatMap((group) => {
      const members = membersOf(group.in('running', 'succeeded', 'ended')).filter((one) => one.isLeftStamped);
      const { running, succeeded, size, quorum } = group.census();
      const isShort = running < quorum && running + succeeded < size;
      const isSuspended = group.workloads.some(({ run }) => run.some(({ record }) => record?.interruptedBy));
      const { pod, cause = 'interrupted' } = members[0] ?? {};
      if (!pod || !(isShort || isSuspended) || members.filter((one) => !one.pod.outcome).length < running) return [];
      const rule = isPreemption(cause) ? 'interrupted' : cause;
      return this.decide([{ group, members, rule }], pod.evictedFor ?? rule, now);
    });
  }

  #cancel(eviction: Eviction, now: number): void {
    for (const member of this.#pending.get(eviction)?.members ?? []) {
      if (!member.beingEvicted) continue;
      member.beingEvicted = undefined;
      this.groups.update(member, now);
    }
    this.#pending.delete(eviction);
  }
}
