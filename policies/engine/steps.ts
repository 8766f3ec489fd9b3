import type { Group } from '../groups/group.ts';
import { isOwed } from '../order/candidate.ts';
import { check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { headOf, inOwnFlavor, nextOf, type Admitted } from '../order/next.ts';
import type { Queue } from '../quota/queue.ts';
import type { Claims } from './claims.ts';
import type { ProvisioningRequests } from './provisioning.ts';
import type { Releases } from './releases.ts';
import { isSpent, type Round } from './round.ts';

/** Chooses the one thing that happens next. The books must be brought up to date after each. */
export class Steps {
  constructor(
    private readonly releases: Releases,
    private readonly claims: Claims,
    private readonly requests: ProvisioningRequests,
  ) {}

  /** Releases one candidate of a tree, or else makes one claim there. */
  take(root: Queue, round: Round, budget: number): 'decided' | 'waitsForWriter' | 'settled' {
    const { books } = round;
    const hasRoom = this.releases.hasRoom(budget);
    const next = hasRoom ? this.#next(root, round) : undefined;
    const preempting = books.toPreempt.awakeIn(root);
    if (next && this.releases.hasRoom(budget, next.candidate.queue)) {
      const { candidate } = next;
      // Work ahead of it that can preempt goes first, or this would be released only to be evicted.
      const gaveWay =
        !isOwed(candidate) &&
        preempting.has(candidate.queue) &&
        this.claims.tryToClaim(candidate.queue, round, candidate);
      if (!gaveWay) this.#admit(next, round);
      return 'decided';
    }
    for (const queue of preempting) {
      // Work that waits only for the writer keeps its place, so nothing behind it preempts.
      const head = books.toRelease.awakeIn(root).has(queue) ? headOf(queue, books.treeOf(root).state) : [];
      if (this.claims.tryToClaim(queue, round, Array.isArray(head) ? undefined : head.candidate) || isSpent(round))
        return 'decided';
    }
    if (next || !hasRoom || [...books.toRelease.awakeIn(root)].some(this.releases.isInDoubt)) return 'waitsForWriter';
    for (const queue of books.treeOf(root).finishing) books.endRollouts(queue);
    return 'settled';
  }

  #admit(next: Admitted, round: Round): void {
    if (next.candidate.capacity?.state === 'toAsk') this.requests.ask(next, round);
    else this.releases.decide(next, round);
  }

  #next(root: Queue, round: Round): Admitted | undefined {
    const { books } = round;
    const { state } = books.treeOf(root);
    const heads: Admitted[] = [];
    for (const queue of books.toRelease.awakeIn(root)) if (queue.policy.placement) books.holds.review(queue, state);
    for (const queue of books.toRelease.awakeIn(root)) {
      if (this.releases.isInDoubt(queue)) continue;
      const head = headOf(queue, state);
      if (Array.isArray(head)) books.toRelease.sleep(queue, head);
      else heads.push(head);
      round.steps += 0.25;
    }
    const next = nextOf(heads, state, this.releases.writing);
    return next && inOwnFlavor(next, books.candidatesOf(next.candidate.group), state);
  }

  /** A group whose release was cut short takes its room before any tree can, since all trees share the nodes. */
  finishPlacing(group: Group, round: Round): boolean {
    for (const candidate of round.books.candidatesOf(group)) {
      if (candidate.kind !== 'cutShort' || !candidate.shape) continue;
      const verdict = check(candidate, round.books.treeOf(candidate.queue).state);
      if (isBlocked(verdict)) continue;
      this.releases.decide({ candidate, ...verdict }, round);
      return true;
    }
    return false;
  }
}
