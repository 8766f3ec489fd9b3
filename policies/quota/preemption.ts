import type { Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Decision } from './decision.ts';
import type { Evictions } from './evictions.ts';
import type { Group } from './group.ts';
import { preemptorsOf } from './preemptors.ts';
import type { Queue } from './queue.ts';
import type { Roster } from './roster.ts';
import { Search } from './search.ts';
import type { Tree } from './tree.ts';

/** A claim lasts `terminatingGrace`, by when its victims are charged no more, and this much for their own grace. */
const CLAIM_MARGIN_MS = 60_000;

/** Decides who preempts, and keeps their claims. */
export class Preemption {
  /** How many searches for victims have run. */
  searches = 0;
  /** Counts the changes to budgets and protections, which could help any preemptor. */
  #relaxed = 0;
  /** How things stood in each queue when its preemptors last had their turn. */
  readonly #soughtAt = new WeakMap<Queue, number>();

  constructor(
    private readonly roster: Roster,
    private readonly evictions: Evictions,
  ) {}

  relax(books: Books): void {
    this.#relaxed++;
    for (const tree of books.trees) books.unsettled.add(tree);
  }

  /** Makes at most one claim in a tree that has nothing to release, and says whether it did. */
  seek(books: Books, tree: Tree, now: number, decisions: Decision[]): boolean {
    const everything = tree.slots.reduce((sum, { loosened }) => sum + loosened, this.#relaxed);
    for (const queue of tree.preempting) {
      if (this.#soughtAt.get(queue) === everything + queue.changes) continue;
      for (const ask of preemptorsOf(queue, now)) {
        // A share depends on every resource. Otherwise only what the ask takes can help it.
        const state = queue.policy.preemption.fairShare
          ? everything
          : ask.accounts.reduce((sum, { slot }) => sum + slot.loosened, this.#relaxed);
        if (ask.searchedAt === state) continue;
        ask.searchedAt = state;
        if (this.#claim(books, ask, queue, now, decisions)) return true;
      }
      this.#soughtAt.set(queue, everything + queue.changes);
    }
    return false;
  }

  /** Gives a group back the claim that the stamps on its victims show. */
  resume(books: Books, group: Group, now: number, decisions: Decision[]): void {
    const { queue, asks } = group;
    if (queue && !group.claim) asks.some((ask) => this.#claim(books, ask, queue, now, decisions, true));
  }

  /** A group that loses its claim keeps its pods, and a timer brings it back. */
  lose(group: Group, now: number): void {
    group.claim = undefined;
    this.roster.backOff(group, now);
  }

  #claim(books: Books, ask: Ask, queue: Queue, now: number, decisions: Decision[], resumed = false): boolean {
    const { group } = ask;
    this.searches++;
    const { victims, retryAt } = new Search(ask, queue, {
      books,
      now,
      mayEvict: (members) => this.evictions.allow(members),
    }).run();
    if (!victims) {
      this.roster.wake(group, retryAt);
      return false;
    }
    // Quota that pods give up by themselves goes by the ordinary order.
    if (victims.length === 0 && !resumed && ![...queue.tree.leaving].some((other) => other.evicted)) return false;
    group.claim = { ask, until: now + (books.policy?.terminatingGrace ?? 0) + CLAIM_MARGIN_MS };
    this.roster.changed.add(group);
    for (const victim of victims) if (victim.kind === 'claim') this.lose(victim.group, now);
    const running = victims.filter(({ members }) => members.length > 0);
    if (running.length > 0) decisions.push(this.evictions.decide(running, group.key, group, now));
    return true;
  }
}
