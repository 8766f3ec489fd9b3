import type { Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Decision } from './decision.ts';
import type { Evictions } from './evictions.ts';
import type { Group } from './group.ts';
import type { Slot } from './ledger.ts';
import type { Member } from './member.ts';
import { Pace } from './pace.ts';
import { preemptorsOf } from './preemptors.ts';
import { everFits, type Queue } from './queue.ts';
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
  readonly #pace = new Pace();
  /** Trees whose look was put off, in the order of their turns, with the queue that each goes on from. */
  readonly #deferred = new Map<Tree, number>();

  constructor(
    private readonly roster: Roster,
    private readonly evictions: Evictions,
  ) {}

  relax(books: Books): void {
    this.#relaxed++;
    for (const tree of books.trees) books.unsettled.add(tree);
  }

  /** When a tree whose look was put off gets its turn. */
  get wakeAt(): number {
    return this.#deferred.size > 0 ? this.#pace.nextAt : Infinity;
  }

  /** Gives that turn, if it is due. */
  wake(books: Books, now: number): void {
    if (this.wakeAt > now) return;
    for (const tree of this.#deferred.keys()) {
      if (books.trees.includes(tree)) return void books.unsettled.add(tree);
      this.#deferred.delete(tree);
    }
  }

  /** Makes at most one claim in a tree that has nothing to release, and says whether it did. */
  seek(books: Books, tree: Tree, now: number, decisions: Decision[]): boolean {
    if (tree.preempting.length === 0) return false;
    const from = this.#deferred.get(tree) ?? 0;
    this.#deferred.set(tree, from);
    if (!this.#pace.allows(now) || this.#deferred.keys().next().value !== tree) return false;
    const everything = this.#stateOf(tree.slots);
    for (const [i, queue] of tree.preempting.entries()) {
      if (i < from || queue.line.lanes.length === 0 || this.#soughtAt.get(queue) === everything + queue.changes)
        continue;
      if (!this.#pace.allows(now)) {
        this.#deferred.delete(tree);
        this.#deferred.set(tree, i);
        return false;
      }
      this.#pace.spend(5 + (queue.parent?.children.length ?? 0) / 100, now);
      if (this.seekIn(books, queue, now, decisions)) return true;
      this.#soughtAt.set(queue, everything + queue.changes);
    }
    this.#deferred.delete(tree);
    // Things may have changed for the queues that had their turn before the pause.
    return from > 0 && this.seek(books, tree, now, decisions);
  }

  /** The same in one queue. With `before`, only for work ahead of that ask, which would be released only to be evicted. */
  seekIn(books: Books, queue: Queue, now: number, decisions: Decision[], before?: Ask): boolean {
    if (queue.tree.preempting.length === 0 || (before && this.#deferred.size > 0)) return false;
    for (const ask of preemptorsOf(queue, now, before)) {
      // A share depends on every resource. Otherwise only what the ask takes can help it.
      const stateFor = ({ accounts }: Ask): number =>
        this.#stateOf(queue.policy.preemption.fairShare ? queue.tree.slots : accounts.map(({ slot }) => slot));
      if (ask.searchedAt === stateFor(ask)) continue;
      const choices = ask.group.asks.filter((other) => other.key === ask.key && !queue.line.blockerOf(other, now));
      for (const choice of choices) choice.searchedAt = stateFor(choice);
      if (this.#claim(books, choices, queue, now, decisions)) return true;
    }
    return false;
  }

  /** Gives a group back a claim that it had, as after a failover. */
  resume(books: Books, group: Group, now: number, decisions: Decision[]): void {
    if (group.queue && !group.claim) this.#claim(books, group.asks, group.queue, now, decisions, true);
  }

  /** A group that loses its claim keeps its pods, and a timer brings it back. */
  lose(group: Group, now: number): void {
    group.claim = undefined;
    this.roster.backOff(group, now);
  }

  #stateOf(slots: readonly Slot[]): number {
    return slots.reduce((sum, { loosened }) => sum + loosened, this.#relaxed);
  }

  /** Of the choices that can be made room for, one that needs no new victim goes before the most preferred. */
  #claim(
    books: Books,
    choices: readonly Ask[],
    queue: Queue,
    now: number,
    decisions: Decision[],
    resumed = false,
  ): boolean {
    const world = { books, now, mayEvict: (members: () => Iterable<Member>) => this.evictions.allow(members) };
    const plans = choices
      .filter(({ cost }) => everFits(cost))
      .flatMap((ask) => {
        this.searches++;
        const search = new Search(ask, queue, world);
        const { victims, retryAt } = search.run();
        this.#pace.spend(search.steps, now);
        this.roster.wake(ask.group, retryAt);
        return victims ? { ask, victims } : [];
      });
    const plan =
      plans.find(({ victims }) =>
        victims.every(({ members }) => members.length > 0 && members.every(({ evicted }) => evicted)),
      ) ?? plans[0];
    if (!plan) return false;
    const { ask, victims } = plan;
    const { group } = ask;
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
