import { hasPreemption } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Roster } from '../groups/roster.ts';
import { compareCandidates, sameMembers, type Candidate } from '../order/candidate.ts';
import { BEFORE_PREEMPTING, check } from '../order/check.ts';
import { anyChange, isBlocked } from '../order/constraint.ts';
import { preemptorsOf } from '../preempt/preemptors.ts';
import { findVictims } from '../preempt/plan.ts';
import type { Retry, Scene } from '../preempt/search.ts';
import { podsOf } from '../preempt/victims.ts';
import type { Queue } from '../quota/queue.ts';
import { Timers } from '../timers.ts';
import type { Books } from './books.ts';
import type { Evictions } from './evictions.ts';
import type { Round } from './round.ts';
import { claimFor } from './seating.ts';

const VICTIMS_A_STEP = 8;

/**
 * Decides who preempts. A preemptor claims the quota that its victims will free. The claim needs no timer: it stands for
 * as long as it fits the planned usage, and every pod that is leaving stops being charged in time.
 */
export class Claims {
  /** When a victim that is protected now could be taken by a queue's preemptors. */
  readonly retries = new Timers<Queue>();
  /** In each queue, the group that would preempt if the disruption budgets were known. */
  readonly stalled = new Map<Queue, Group>();

  constructor(
    private readonly roster: Roster,
    private readonly evictions: Evictions,
    private readonly currentBooks: () => Books,
  ) {}

  /** Makes at most one claim in a queue, and says whether it did. With `before`, only for work ahead of that. */
  tryToClaim(queue: Queue, round: Round, before?: Candidate): boolean {
    const { books } = round;
    const scene = this.evictions.sceneIn(books.treeOf(queue), round.now);
    const retry: Retry = { wakeOn: new Set(anyChange(scene.planned)), retryAt: Infinity, steps: 0 };
    const tried = new Set<string>();
    this.stalled.delete(queue);
    let claimed = false;
    for (const preemptor of preemptorsOf(queue, scene, before)) {
      if (tried.has(preemptor.head.uid)) continue;
      tried.add(preemptor.head.uid);
      const choices = books.candidatesOf(preemptor.group).filter((other) => sameMembers(other, preemptor));
      const inLine = choices.filter(
        (other) => other === preemptor || !isBlocked(check(other, scene.planned, BEFORE_PREEMPTING)),
      );
      if ((claimed = this.#claim(inLine, scene, retry, round))) break;
    }
    round.steps += 1 + retry.steps / VICTIMS_A_STEP;
    if (claimed) return true;
    books.toPreempt.sleep(queue, retry.wakeOn);
    this.retries.set(queue, retry.retryAt);
    return false;
  }

  /** Gives a group back a claim that it had, as after a failover, before other work can take that quota. */
  resume(group: Group, round: Round): void {
    const candidates = round.books.candidatesOf(group).filter(({ preemptorPriority }) => preemptorPriority > -Infinity);
    const retry: Retry = { wakeOn: new Set(), retryAt: Infinity, steps: 0 };
    const tree = candidates[0] && round.books.treeOf(candidates[0].queue);
    if (tree) this.#claim(candidates, this.evictions.sceneIn(tree, round.now), retry, round);
    round.steps += 1 + retry.steps / VICTIMS_A_STEP;
  }

  /**
   * The groups whose claims must go so that the rest of a tree's fit, as when an eviction was refused, a quota lowered or a node lost.
   * They are the last in line.
   */
  unfounded(root: Queue, { books }: Round): Group[] {
    const { claims, claimed, planned, state } = books.treeOf(root);
    const overdrawn = [...claims].filter(
      ([queue]) => queue.policy.placement || [...claimed.keys()].some((slot) => planned.available(queue, slot) < 0n),
    );
    const usage = planned.overlay();
    const lost: Group[] = [];
    for (const claim of overdrawn.flatMap(([, own]) => [...own]).sort((a, b) => compareCandidates(b, a))) {
      usage.add(claim.queue, claim.rise, -1);
      if (isBlocked(check(claim, state.planned.with(usage)))) lost.push(claim.group);
      else usage.add(claim.queue, claim.rise);
    }
    return lost.reverse();
  }

  /** Of the choices of flavors that can be made room for, one that needs no new victim goes before the most preferred. */
  #claim(choices: readonly Candidate[], scene: Scene, retry: Retry, { books, now, decisions }: Round): boolean {
    // What fits already needs no claim.
    if (choices.some((choice) => !isBlocked(check(choice, books.treeOf(choice.queue).state)))) return false;
    const plans = choices.flatMap((candidate) => {
      const found = findVictims(candidate, scene, retry);
      return found ? { candidate, ...found } : [];
    });
    const plan =
      plans.find(({ victims }) => victims.every(({ stamped, kind }) => stamped && kind !== 'claim')) ?? plans[0];
    if (!plan) return false;
    const { group, queue } = plan.candidate;
    // Quota that pods give up by themselves goes by the ordinary order.
    if (plan.victims.length === 0 && books.treeOf(queue).evicted.size === 0) return false;
    const running = plan.victims.flatMap((victim) =>
      victim.kind === 'claim' ? [] : { ...victim, members: podsOf(victim) },
    );
    if (running.length > 0 && !scene.budgets.known) {
      if (!this.stalled.has(queue)) this.stalled.set(queue, group);
      retry.wakeOn.add('budgets');
      return false;
    }
    claimFor(plan.candidate, plan.seats, { roster: this.roster, shapes: books.room.shapes, now });
    // A group that loses its claim keeps its pods, and a timer brings it back.
    for (const victim of plan.victims) if (victim.kind === 'claim') this.roster.backOff(victim.group, now);
    if (running.length > 0)
      decisions.push(this.evictions.decide(running, plan.candidate.head.uid, now, () => this.#isWanted(group, queue)));
    return true;
  }

  /** If another claim has come to count on those victims, it is unfounded without them, and takes them itself. */
  #isWanted(claimant: Group, { policy: { name } }: Queue): boolean {
    const queue = this.currentBooks().queues.get(name);
    return claimant.in('claiming').length > 0 && queue !== undefined && hasPreemption(queue.policy);
  }
}
