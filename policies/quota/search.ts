import { NOTHING } from '../pods/amounts.ts';
import { hasRoom, isWithinQuota, riseOf, roomFor, type Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Account, Slot } from './ledger.ts';
import type { Member } from './member.ts';
import type { Queue } from './queue.ts';
import { Trial } from './trial.ts';
import { byCheapness, outranks, victimsIn, type Victim } from './victims.ts';

export type Rule = 'lowerPriority' | 'reclaim' | 'fairShare';

const MOST_ATTEMPTS = 8;

export interface Finding {
  /** Empty if pods that are already leaving make room enough, and unset if nothing would. */
  readonly victims?: readonly (Victim & { readonly rule: Rule })[];
  /** When a victim that is protected now could be taken. */
  readonly retryAt: number;
}

/** Where two queues part: the ancestor of each, or itself, that is a child of the lowest parent that they share. */
function sides(a: Queue, b: Queue): [Queue, Queue] {
  const below = (queue: Queue, other: Queue): Queue =>
    queue.lineage().findLast((node) => !other.lineage().includes(node)) ?? queue;
  return [below(a, b), below(b, a)];
}

/** Reads something with the ask charged, as if it had been released. */
export function afterRelease<T>(queue: Queue, ask: Pick<Ask, 'accounts' | 'amounts'>, read: () => T): T {
  const rise = riseOf(ask);
  queue.rebook(NOTHING, rise);
  const value = read();
  queue.rebook(rise, NOTHING);
  return value;
}

/** One search for the victims of one ask: take the cheapest until it fits, then spare all that can be spared. */
export class Search {
  /** How many queues and victims it has weighed. */
  steps = 0;
  #retryAt = Infinity;

  constructor(
    private readonly ask: Ask,
    private readonly queue: Queue,
    private readonly world: { books: Books; now: number; mayEvict(members: () => Iterable<Member>): boolean },
  ) {}

  run(): Finding {
    const { reclaim, fairShare } = this.queue.policy.preemption;
    const rules: Rule[] = [
      ...(reclaim ? (['reclaim'] as const) : []),
      ...(fairShare ? (['fairShare'] as const) : []),
      'lowerPriority',
    ];
    for (const rule of rules) {
      const taken = this.#takenUnder(rule);
      if (!taken) continue;
      const victims = taken.map((victim) => ({
        ...victim,
        rule: victim.queue === this.queue ? 'lowerPriority' : rule,
      }));
      return { victims, retryAt: Infinity };
    }
    return { retryAt: this.#retryAt };
  }

  /** A cheap victim can spend the budget that a needed one is under, so each that a budget kept out gets a turn to go first. */
  #takenUnder(rule: Rule): Victim[] | undefined {
    const candidates = this.#candidates(rule);
    const keptOut = new Set<Victim | undefined>([undefined]);
    let tries = 0;
    for (const first of keptOut) {
      const trial = new Trial(this.world.books, this.queue.tree, this.world.now);
      const found = this.#attempt(trial, rule, first ? new Set([first, ...candidates]) : candidates, keptOut);
      trial.end();
      this.steps += candidates.length + this.queue.tree.queues.length / 4;
      if (found) return candidates.filter((victim) => trial.taken.has(victim));
      if (++tries === MOST_ATTEMPTS) break;
    }
    return undefined;
  }

  #attempt(trial: Trial, rule: Rule, candidates: Iterable<Victim>, keptOut: Set<Victim | undefined>): boolean {
    const succeeds = (): boolean => hasRoom(this.ask) && [...trial.taken].every((victim) => this.#isJust(victim, rule));
    if (succeeds()) return true;
    for (const victim of candidates) {
      if (!this.#helps(victim, rule)) continue;
      trial.take(victim);
      const evictable = this.world.mayEvict(() => [...trial.taken].flatMap(({ members }) => members));
      if (!evictable && this.world.mayEvict(() => victim.members)) keptOut.add(victim);
      if (!evictable || (rule === 'fairShare' && !this.#isJust(victim, rule))) trial.spare(victim);
      else if (succeeds()) break;
    }
    if (!succeeds()) return false;
    // Sparing one victim can make another needless, as when it was the only reason to stay within quota.
    for (let before = Infinity; trial.taken.size < before;) {
      before = trial.taken.size;
      for (const victim of [...trial.taken].reverse()) {
        trial.spare(victim);
        if (!succeeds()) trial.take(victim);
      }
    }
    return true;
  }

  #candidates(rule: Rule): Victim[] {
    const { ask, queue } = this;
    const { lowerPriority, minRuntime } = queue.policy.preemption;
    const slots = ask.accounts.map(({ slot }) => slot);
    const inOwn = lowerPriority && queue.ranks.hasBelow(ask);
    // With no victim of its own and nobody leaving, the preemptor's side is settled, which rules most queues out at once.
    const settled = !inOwn && queue.tree.leaving.size === 0;
    if (settled && rule === 'reclaim' && !isWithinQuota(ask)) return [];
    const mayYield = (other: Queue): boolean => !settled || rule !== 'fairShare' || this.#isPoorerThan(other);
    const queues = queue.tree.queues.filter((other) =>
      other === queue ? inOwn : rule !== 'lowerPriority' && this.#borrows(other, slots) && mayYield(other),
    );
    const victims = queues
      .flatMap((other) =>
        [...other.occupants].flatMap((group) =>
          group === ask.group ? [] : victimsIn(group, other, minRuntime, this.world.now),
        ),
      )
      .filter((victim) => victim.queue !== queue || outranks(ask, victim));
    for (const { safeUntil } of victims)
      if (safeUntil > this.world.now) this.#retryAt = Math.min(this.#retryAt, safeUntil);
    return victims.filter(({ safeUntil }) => safeUntil <= this.world.now).sort(byCheapness(queue));
  }

  /** Whether the victim holds something that the ask still lacks, and in another queue has borrowed it. */
  #helps({ queue, group }: Victim, rule: Rule): boolean {
    const own = queue === this.queue;
    const lacks = (account: Account, i: number): boolean => {
      const amount = this.ask.amounts[i] ?? 0n;
      return amount > roomFor(this.ask, account) || (own && rule === 'reclaim' && amount > account.unused());
    };
    const held = [...group.charge.keys(), ...group.claimed.keys()].map(({ slot }) => slot);
    const slots = this.ask.accounts
      .filter(lacks)
      .map(({ slot }) => slot)
      .filter((slot) => held.includes(slot));
    if (own) return slots.length > 0 || rule === 'fairShare';
    if (!this.#borrows(queue, slots)) return false;
    return rule !== 'fairShare' || this.#isPoorerThan(queue);
  }

  /** Without this, two queues whose shares hang on other resources could take one from each other for ever. */
  #isPoorerThan(queue: Queue): boolean {
    const [ours, theirs] = sides(this.queue, queue);
    return afterRelease(this.queue, this.ask, () => ours.share() < theirs.share());
  }

  /** A queue that borrows only within its own branch of the tree owes nothing to another branch. */
  #borrows(other: Queue, slots: readonly Slot[]): boolean {
    const branch = other.lineage().filter((node) => !this.queue.lineage().includes(node));
    return slots.some((slot) => {
      const index = other.tree.slots.indexOf(slot);
      return branch.length > 0 && branch.every(({ ledger }) => (ledger[index]?.borrowed() ?? 0n) > 0n);
    });
  }

  #isJust({ queue }: Victim, rule: Rule): boolean {
    if (queue === this.queue) return true;
    if (rule === 'reclaim') return isWithinQuota(this.ask);
    const [ours, theirs] = sides(this.queue, queue);
    return afterRelease(this.queue, this.ask, () => ours.share() <= theirs.share());
  }
}
