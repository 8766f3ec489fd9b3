import { hasPreemption } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import { compareCandidates, sameMembers, type Candidate } from '../order/candidate.ts';
import { BEFORE_PREEMPTING, check } from '../order/check.ts';
import { anyChange, isBlocked } from '../order/constraint.ts';
import type { Tree } from '../order/state.ts';
import { preemptorsOf } from '../preempt/preemptors.ts';
import { findVictims } from '../preempt/plan.ts';
import { Retry, type SearchInput } from '../preempt/search.ts';
import { podsOf } from '../preempt/victims.ts';
import type { Queue } from '../quota/queue.ts';
import { Timers } from '../timers.ts';
import type { Cache } from './cache.ts';
import type { Evictions } from './evictions.ts';
import type { Round } from './round.ts';
import { reserveFor } from './node-assignment.ts';
import { Rings } from '../preempt/rings.ts';
import type { Parking } from './parking.ts';
import type { Sync } from './sync.ts';

const VICTIMS_A_STEP = 8;

/** A stand-in evicts nobody. It `awaitsPods` that could use the room, and nothing behind it preempts meanwhile. */
type Outcome = 'reserved' | 'awaitsPods' | undefined;

/**
 * Decides who preempts. A preemptor reserves the quota that its victims will free. That needs no timer: it stands for as
 * long as it fits the planned usage, and every pod that is leaving stops being charged in time.
 */
export class Preemptions {
  /** When a victim that is protected now could be taken by a queue's preemptors. */
  readonly retries = new Timers<Queue>();
  /** In each queue, the first group that disruption budgets keep from preempting: they are not known, or forbid it. */
  readonly stalled = new Map<Queue, Group>();
  /** Groups that get their reservation back before anything else can take that quota. */
  readonly #resuming = new Set<Group>();
  readonly #rings = new Rings();

  constructor(
    private readonly groups: Groups,
    private readonly evictions: Evictions,
    private readonly parking: Parking,
    private readonly currentCache: () => Cache,
  ) {}

  /** Lets at most one group of a queue preempt, and says whether it did. With `before`, only for work ahead of that. */
  tryIn(queue: Queue, round: Round, before?: Candidate): boolean {
    const { cache } = round;
    const input = this.evictions.searchInputIn(cache, queue, round.now);
    const retry = new Retry();
    const tried = new Set<string>();
    this.stalled.delete(queue);
    let outcome: Outcome;
    for (const preemptor of preemptorsOf(queue, input, before)) {
      if (tried.has(preemptor.head.uid)) continue;
      tried.add(preemptor.head.uid);
      const choices = cache.candidatesOf(preemptor.group).filter((other) => sameMembers(other, preemptor));
      const inLine = choices.filter(
        (other) =>
          other === preemptor ||
          (other.preemptorPriority > -Infinity && !isBlocked(check(other, input.planned, BEFORE_PREEMPTING))),
      );
      if ((outcome = this.#reserve(inLine, input, retry, round))) break;
      if (retry.metBudget && !this.stalled.has(queue)) this.stalled.set(queue, preemptor.group);
    }
    round.steps += 1 + retry.steps / VICTIMS_A_STEP;
    if (outcome === 'reserved') return true;
    cache.toPreempt.sleep(queue, [...anyChange(input.planned), ...retry.wakeOn]);
    this.retries.set(queue, retry.retryAt);
    return false;
  }

  wakeDue({ cache, now }: Round): void {
    for (const queue of this.retries.due(now))
      if (cache.queues.get(queue.policy.name) === queue) cache.toPreempt.wake(queue);
  }

  /** Finds an earlier leader's preemptors by the stamps on their victims. */
  readStamps(): void {
    for (const { pod } of this.groups.members.values()) {
      const preemptor = pod.evictedFor === undefined ? undefined : this.groups.preemptorNamed(pod.evictedFor);
      if (preemptor) this.#resuming.add(preemptor);
    }
  }

  /** Drops the reservations that no longer fit, and lets their groups look again. False if the round is used up first. */
  mend(round: Round, sync: Sync): boolean {
    const { cache, now } = round;
    if (!sync.changes(round)) return false;
    for (const group of [...cache.unsettled].flatMap((root) => this.#thatNoLongerFit(cache.treeOf(root)))) {
      this.groups.dropReservations(group, now);
      this.#resuming.add(group);
    }
    if (!sync.changes(round)) return false;
    for (const group of this.#resuming) {
      this.#resuming.delete(group);
      this.#resume(group, round);
      if (!sync.changes(round)) return false;
    }
    return true;
  }

  #resume(group: Group, round: Round): void {
    const candidates = round.cache.candidatesOf(group).filter(({ preemptorPriority }) => preemptorPriority > -Infinity);
    const [first] = candidates;
    const retry = new Retry();
    if (first)
      this.#reserve(candidates, this.evictions.searchInputIn(round.cache, first.queue, round.now), retry, round);
    round.steps += 1 + retry.steps / VICTIMS_A_STEP;
  }

  /**
   * The groups whose reservations must go so that the rest of a tree's fit, as when an eviction was refused, a quota
   * lowered or a node lost. They are the last in line.
   */
  #thatNoLongerFit({ reserving, reservedSlots, planned, state }: Tree): Group[] {
    const isDoubted = ({ queue }: Candidate): boolean =>
      queue.policy.placement || [...reservedSlots.keys()].some((slot) => planned.available(queue, slot) < 0n);
    const usage = planned.overlay();
    const lost: Group[] = [];
    for (const candidate of [...reserving].filter(isDoubted).sort((a, b) => compareCandidates(b, a))) {
      usage.add(candidate.queue, candidate.rise, -1);
      if (isBlocked(check(candidate, state.planned.with(usage)))) lost.push(candidate.group);
      else usage.add(candidate.queue, candidate.rise);
    }
    return lost.reverse();
  }

  /** Of the choices of flavors that can be made room for, one that needs no new victim goes before the most preferred. */
  #reserve(choices: readonly Candidate[], input: SearchInput, retry: Retry, { cache, now, decisions }: Round): Outcome {
    // What fits already needs no reservation.
    if (choices.some((choice) => !isBlocked(check(choice, cache.treeOf(choice.queue).state)))) return undefined;
    const plans = choices.flatMap((candidate) => {
      const barredUntil = this.#rings.barredUntil(candidate, input.planned.usage);
      if (barredUntil > now) retry.retryAt = Math.min(retry.retryAt, barredUntil);
      const found = barredUntil > now ? undefined : findVictims(candidate, input, retry);
      return found ? { candidate, ...found } : [];
    });
    const plan =
      plans.find(({ victims }) => victims.every(({ stamped, kind }) => stamped && kind !== 'reservation')) ?? plans[0];
    if (!plan) return undefined;
    const { group, queue } = plan.candidate;
    // Quota that pods give up by themselves goes by the ordinary order.
    if (plan.victims.length === 0 && cache.treeOf(queue).evicted.size === 0) return undefined;
    const running = plan.victims.flatMap((victim) =>
      victim.kind === 'reservation' ? [] : { ...victim, members: podsOf(victim) },
    );
    if (running.length > 0 && !input.budgets.known) {
      if (!this.stalled.has(queue)) this.stalled.set(queue, group);
      retry.wakeOn.add('disruptionBudgets');
      return undefined;
    }
    if (plan.candidate.head.standIn) {
      this.parking.resume(plan.candidate.head, now);
      return 'awaitsPods';
    }
    const context = { groups: this.groups, room: cache.room, now };
    reserveFor(plan.candidate, plan.assigned, { purpose: 'preemption' }, context);
    // A group that loses its reservation keeps its pods, and a timer brings it back.
    for (const victim of plan.victims) if (victim.kind === 'reservation') this.groups.backOff(victim.group, now);
    if (running.length === 0) return 'reserved';
    this.#rings.evicts(plan.candidate, running, now);
    decisions.push(this.evictions.decide(running, plan.candidate.head.uid, now, () => this.#isWanted(group, queue)));
    return 'reserved';
  }

  /** An eviction goes on only while its preemptor waits for it. Any other that counted on those victims looks again. */
  #isWanted(preemptor: Group, { policy: { name } }: Queue): boolean {
    const queue = this.currentCache().queues.get(name);
    return preemptor.in('reserving').length > 0 && queue !== undefined && hasPreemption(queue.policy);
  }
}
