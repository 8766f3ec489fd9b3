import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import type { Queue } from '../quota/queue.ts';
import type { Evictions } from './evictions.ts';
import type { InForce } from './in-force.ts';
import type { Placements } from './placements.ts';
import type { Preemptions } from './preemptions.ts';
import type { ProvisioningRequests } from './provisioning.ts';
import type { Releases } from './releases.ts';
import { STEPS_A_TURN, type Round } from './round.ts';
import type { Outcome, Steps } from './steps.ts';
import type { Sync } from './sync.ts';
import type { Timeouts } from './timeouts.ts';

interface Parts {
  readonly groups: Groups;
  readonly sync: Sync;
  readonly placements: Placements;
  readonly inForce: InForce;
  readonly releases: Releases;
  readonly preemptions: Preemptions;
  readonly evictions: Evictions;
  readonly requests: ProvisioningRequests;
  readonly timeouts: Timeouts;
  readonly steps: Steps;
  /** Takes in a group that has changed. */
  readonly follow: (group: Group, now: number) => void;
}

/** The decision loop. */
export class Loop {
  /** Whether the stamps of an earlier leader's preemptions are still to be read. */
  isNewTerm = true;

  constructor(private readonly parts: Parts) {}

  /**
   * Returns false if it had to stop with work left over, and the next call goes on from there.
   *
   * 1. Take in what has changed, since no decision may be made on a stale cache.
   * 2. In a new term, take up what the last leader had begun.
   * 3. Do what timers ask for: repeats, timeouts, run limits and lost pins.
   * 4. Drop the reservations that no longer fit, and let their groups look for victims again.
   * 5. Let the trees take turns. A step is one release or preemption, after which what it changed is taken in.
   * 6. Give back the pods that are stamped as victims and are none any more.
   */
  run(round: Round, mostWrites: number): boolean {
    const { evictions, follow, groups, inForce, preemptions, requests, sync, timeouts } = this.parts;
    const { cache, now, decisions } = round;
    if (!(this.isNewTerm ? sync.all(round) : sync.changes(round))) return false;
    if (!cache.policy) return true;
    if (this.isNewTerm && !inForce.awaitsNodes) this.#readStamps(round);
    if (!inForce.awaitsNodes) requests.resume(round, (group) => follow(group, now));
    this.#runTimers(round);
    if (!preemptions.mend(round, sync) || !this.#takeSteps(round, mostWrites)) return false;
    evictions.due(now, decisions);
    return groups.changed.size === 0 && !timeouts.areDue;
  }

  #takeSteps(round: Round, mostWrites: number): boolean {
    const { inForce, steps, sync } = this.parts;
    const { cache } = round;
    const waitingForWriter: Queue[] = [];
    let finished = true;
    // A tree that goes on is put at the back, so trees take turns.
    for (const root of cache.unsettled) {
      const tree = cache.treeOf(root);
      cache.unsettled.delete(root);
      // It is woken when its quotas are known.
      if (inForce.awaitsNodes && tree.needsNodes) continue;
      let outcome: Outcome = 'goesOn';
      for (const end = round.steps + STEPS_A_TURN; finished && outcome === 'goesOn' && round.steps < end;) {
        outcome = sync.someOf(tree) ? 'goesOn' : steps.take(root, round, mostWrites);
        finished = sync.changes(round);
      }
      if (outcome === 'goesOn') cache.unsettled.add(root);
      if (outcome === 'waitsForWriter') waitingForWriter.push(root);
      if (!finished) break;
    }
    for (const root of waitingForWriter) cache.unsettled.add(root);
    return finished;
  }

  #runTimers(round: Round): void {
    const { evictions, groups, placements, preemptions, releases, timeouts } = this.parts;
    const { cache, now } = round;
    releases.due(round);
    timeouts.decide(round);
    placements.pins.decide(round, groups, evictions);
    placements.catchUp(groups, now);
    for (const queue of cache.nodeReservations.reviews.due(now)) cache.wake(queue);
    preemptions.wakeDue(round);
  }

  /** Takes up an earlier leader's preemptions from the stamps on their victims. */
  #readStamps(round: Round): void {
    const { evictions, follow, groups, preemptions, steps } = this.parts;
    const { now, decisions } = round;
    this.isNewTerm = false;
    preemptions.readStamps();
    for (const decision of evictions.finishBegun(now)) decisions.push(decision);
    for (const group of groups.byKey.values())
      while (group.kind !== 'lone' && steps.finishPlacing(group, round)) follow(group, now);
  }
}
