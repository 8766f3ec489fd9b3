import { hasRoom, isWithinQuota, roomFor, type Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Account } from './ledger.ts';
import type { Member } from './member.ts';
import type { Queue } from './queue.ts';
import { Trial } from './trial.ts';
import { byCheapness, outranks, safeUntil, victimsIn, type Victim } from './victims.ts';

export type Rule = 'lowerPriority' | 'reclaim' | 'fairShare';

const MOST_ATTEMPTS = 8;

interface Finding {
  /** Empty if pods that are already leaving make room enough, and unset if nothing would. */
  readonly victims?: readonly (Victim & { readonly rule: Rule })[];
  /** When a victim that is protected now could be taken. */
  readonly retryAt: number;
}

/** The part of a queue's lineage that it does not share with `other`. The last of it is what competes with `other`. */
function branchOf(queue: Queue, other: Queue): readonly Queue[] {
  return queue.lineage().filter((node) => !other.lineage().includes(node));
}

/** A queue that borrows only within its own branch of the tree owes nothing to another branch. */
function borrows(branch: readonly Queue[], { slot }: Account): boolean {
  return branch.length > 0 && branch.every((node) => (node.accountOf(slot)?.borrowed() ?? 0n) > 0n);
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
    const { preemption } = this.queue.policy;
    for (const rule of ['reclaim', 'fairShare', 'lowerPriority'] as const) {
      // Even with no rule to take by, pods that are leaving may make room.
      const taken = (preemption[rule] || rule === 'lowerPriority') && this.#takenUnder(rule);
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
    const { now } = this.world;
    const { lowerPriority, minRuntime } = queue.policy.preemption;
    const inOwn = lowerPriority && queue.ranks.hasBelow(ask);
    // With no victim of its own and nobody leaving, the preemptor's side is settled, which rules most queues out at once.
    const settled = !inOwn && queue.tree.leaving.size === 0;
    if (settled && rule === 'reclaim' && !isWithinQuota(ask)) return [];
    const mayYield = (other: Queue): boolean => {
      if (other === queue) return inOwn;
      const branch = branchOf(other, queue);
      const owes = ask.accounts.some((account) => borrows(branch, account));
      return owes && (!settled || rule !== 'fairShare' || this.#leadOf(other) > 0);
    };
    const victims: Victim[] = [];
    for (const other of rule === 'lowerPriority' ? [queue] : queue.tree.queues) {
      if (other.occupants.size === 0 || !mayYield(other)) continue;

      for (const group of other.occupants) {
        for (const victim of (group.victims ??= victimsIn(group, other))) {
          if (group === ask.group || (other === queue && !outranks(ask, victim))) continue;
          const until = safeUntil(victim, minRuntime, now);
          if (until > now) this.#retryAt = Math.min(this.#retryAt, until);
          else victims.push(victim);
        }
      }
    }
    return victims.sort(byCheapness(queue));
  }

  /** Whether the victim holds something that the ask still lacks, and in another queue has borrowed it. */
  #helps({ queue, group }: Victim, rule: Rule): boolean {
    const { ask } = this;
    const own = queue === this.queue;
    if (rule === 'fairShare' && (own || this.#leadOf(queue) <= 0)) return own;
    const branch = branchOf(queue, this.queue);
    return ask.accounts.some((account, i) => {
      const amount = ask.amounts[i] ?? 0n;
      const theirs = own ? account : queue.accountOf(account.slot);
      if (!theirs || !(group.charge.has(theirs) || group.claimed.has(theirs))) return false;
      if (!own) return amount > roomFor(ask)(account) && borrows(branch, account);
      return amount > roomFor(ask)(account) || (rule === 'reclaim' && amount > account.unused());
    });
  }

  #isJust({ queue }: Victim, rule: Rule): boolean {
    return queue === this.queue || (rule === 'reclaim' ? isWithinQuota(this.ask) : this.#leadOf(queue) >= 0);
  }

  /**
   * By how much another queue's side has a larger share than the preemptor's would after its release. It must lead
   * before a victim is taken, or two queues whose shares hang on other resources could take from each other for ever.
   */
  #leadOf(other: Queue): number {
    const ours = branchOf(this.queue, other).at(-1) ?? this.queue;
    const theirs = branchOf(other, this.queue).at(-1) ?? other;
    return theirs.share() - ours.shareWith(this.ask);
  }
}
