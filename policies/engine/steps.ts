import type { Group } from '../groups/group.ts';
import { goesFirst } from '../order/candidate.ts';
import { check } from '../order/check.ts';
import { anyChange, isBlocked } from '../order/constraint.ts';
import { headOf, inOwnFlavor, nextOf, type Admitted } from '../order/next.ts';
import type { Queue } from '../quota/queue.ts';
import type { Preemptions } from './preemptions.ts';
import type { ProvisioningRequests } from './provisioning.ts';
import type { Releases } from './releases.ts';
import { isSpent, type Round } from './round.ts';
import type { Parking } from './parking.ts';

/** `goesOn` says that the tree needs another step. */
export type Outcome = 'goesOn' | 'waitsForWriter' | 'settled';

/** Chooses the one thing that happens next. The cache must be brought up to date after each. */
export class Steps {
  constructor(
    private readonly releases: Releases,
    private readonly preemptions: Preemptions,
    private readonly requests: ProvisioningRequests,
    private readonly parking: Parking,
  ) {}

  /** Releases one candidate of a tree, or else lets one preempt, or else resumes parked work for a short backlog. */
  take(root: Queue, round: Round, mostWrites: number): Outcome {
    const { cache } = round;
    const canSend = this.releases.canSend(mostWrites);
    if (canSend && !this.#reserveNodes(root, round)) return 'goesOn';
    const next = canSend ? this.#next(root, round) : undefined;
    if (!next && isSpent(round)) return 'goesOn';
    const preempting = cache.toPreempt.awakeIn(root);
    if (next && this.releases.canSend(mostWrites, next.candidate.queue)) {
      const { candidate } = next;
      // Work ahead of it that can preempt goes first, or this would be released only to be evicted.
      const gaveWay =
        !goesFirst(candidate) &&
        preempting.has(candidate.queue) &&
        this.preemptions.tryIn(candidate.queue, round, candidate);
      if (!gaveWay) this.#admit(next, round);
      return 'goesOn';
    }
    if (this.#preempt(root, round) || this.#refill(root, round, mostWrites)) return 'goesOn';
    if (cache.treeOf(root).short.size > 0) return 'waitsForWriter';
    if (next || !canSend || [...cache.toRelease.awakeIn(root)].some(this.releases.isInDoubt)) return 'waitsForWriter';
    for (const queue of cache.treeOf(root).finishing) cache.endRollouts(queue);
    return 'settled';
  }

  #admit(next: Admitted, round: Round): void {
    if (next.candidate.head.standIn) this.parking.admit(next, round);
    else if (next.candidate.capacity?.state === 'toAsk') this.requests.ask(next, round);
    else this.releases.decide(next, round);
  }

  /** False if it has changed a group, which the cache must take in first. */
  #reserveNodes(root: Queue, { cache, now }: Round): boolean {
    const { state } = cache.treeOf(root);
    for (const queue of cache.toRelease.awakeIn(root)) {
      const whole = queue.policy.placement ? cache.nodeReservations.review(queue, state) : undefined;
      if (whole) this.parking.split(whole, now);
      if (whole) return false;
    }
    return true;
  }

  /** True too if the round is used up. */
  #preempt(root: Queue, round: Round): boolean {
    const { cache } = round;
    for (const queue of cache.toPreempt.awakeIn(root)) {
      // Work that waits only for the writer keeps its place, so nothing behind it preempts.
      const head = cache.toRelease.awakeIn(root).has(queue) ? headOf(queue, cache.treeOf(root).state) : [];
      if (this.preemptions.tryIn(queue, round, Array.isArray(head) ? undefined : head?.candidate) || isSpent(round))
        return true;
    }
    return false;
  }

  /** New pods would slow the releases of a large gang down, so they come after those. */
  #refill(root: Queue, { cache, now }: Round, mostWrites: number): boolean {
    const { short, lines } = cache.treeOf(root);
    const queue = [...short].find((one) => this.releases.writing(one) < mostWrites);
    const standIn = queue && lines.get(queue)?.backlog.toResume(queue.policy.maxWaitingPods);
    if (standIn) this.parking.resume(standIn, now);
    return standIn !== undefined;
  }

  #next(root: Queue, round: Round): Admitted | undefined {
    const { cache } = round;
    const { state } = cache.treeOf(root);
    const heads: Admitted[] = [];
    const { searched } = cache.room.nodes;
    for (const queue of cache.toRelease.awakeIn(root)) {
      if (this.releases.isInDoubt(queue)) continue;
      const head = headOf(queue, state, () => isSpent(round) && cache.room.nodes.searched > searched);
      if (!head) return undefined;
      // Reserved nodes are given up as soon as their owner could not use them.
      const spoilers = cache.room.reserved.has(queue) ? [...anyChange(state), state.tree.services] : [];
      if (Array.isArray(head)) cache.toRelease.sleep(queue, [...head, ...spoilers]);
      else heads.push(head);
      round.steps += 0.25;
    }
    const next = nextOf(heads, state, this.releases.writing);
    return next && inOwnFlavor(next, cache.candidatesOf(next.candidate.group), state);
  }

  /** A group whose release was cut short takes its room before any tree can, since all trees share the nodes. */
  finishPlacing(group: Group, round: Round): boolean {
    for (const candidate of round.cache.candidatesOf(group)) {
      if (candidate.kind !== 'cutShort' || !candidate.shape) continue;
      const verdict = check(candidate, round.cache.treeOf(candidate.queue).state);
      if (isBlocked(verdict)) continue;
      this.releases.decide({ candidate, ...verdict }, round);
      return true;
    }
    return false;
  }
}
