import TinyQueue from 'tinyqueue';
import { ensure, largest } from '../collections.ts';
import type { Candidate } from '../order/candidate.ts';
import { BEFORE_PLACING, check } from '../order/check.ts';
import { isBlocked, type Topic } from '../order/constraint.ts';
import { sideOf, type State } from '../order/state.ts';
import { max } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { allows, type DisruptionBudgets, type Disruptions } from './disruption-budgets.ts';
import type { Clearing } from './clearing.ts';
import { Offers, withSlack, workLost, type Offer } from './offers.ts';
import { borrowersIn, isSoughtBy, sidesBeside } from './rivals.ts';
import { Selection } from './selection.ts';
import { byRank, podsOf, protectedSince, type Victim, type Victims } from './victims.ts';

export type Rule = 'lowerPriority' | 'reclaim' | 'lowerPriorityBorrowers' | 'fairShare';

/** What the searches in one tree read. */
export interface SearchInput {
  readonly planned: State;
  readonly victims: ReadonlyMap<Queue, Victims>;
  readonly budgets: DisruptionBudgets;
  /** What the evictions that the watch has not confirmed will take of the budgets. */
  readonly underWay: Disruptions;
  readonly now: number;
}

/** What could make a failed search succeed, besides a change in the tree's usage or lines. Searches add to it. */
export class Retry {
  readonly wakeOn = new Set<Topic>();
  retryAt = Infinity;
  /** Whether a disruption budget ruled a victim out. */
  metBudget = false;
  /** How many victims were weighed. */
  steps = 0;
}

export interface Preemptor {
  readonly candidate: Candidate;
  /** Those of its queue's rules that apply at present. */
  readonly rules: Readonly<Record<Rule, boolean>>;
  readonly input: SearchInput;
  readonly retry: Retry;
}

/**
 * One search for victims.
 *
 * 1. If nodes were chosen, take the victims that are in the way on them.
 * 2. While the preemptor lacks quota, take the best offer of the queues that a rule lets it take from.
 * 3. Spare every victim that it can do without.
 *
 * A victim is taken only if a rule then allows every victim so far. So one search mixes the rules: taking work of its own
 * queue can bring a preemptor within its quota, and then it may reclaim.
 */
export class Search {
  readonly selection: Selection;
  /** Victims that a budget would have allowed, had cheaper ones not spent it. */
  readonly keptOut: Victim[] = [];
  readonly #offers = new Map<Queue, Offers>();

  constructor(
    private readonly preemptor: Preemptor,
    private readonly clearing?: Clearing,
  ) {
    const { candidate, input } = preemptor;
    this.selection = new Selection(candidate, input.planned, input.underWay, clearing);
  }

  /** All that it may take for room on a node, each judged by itself, and each with its rank. The cheapest is first. */
  eligible(): Map<Victim, number> {
    const { candidate, input } = this.preemptor;
    const queues = [...this.#sources(candidate.rise).keys()];
    const all = [...this.selection.taken.keys(), ...queues.flatMap((queue) => this.#offersOf(queue).all())];
    const work = new Map(all.map((victim) => [victim, workLost(victim, input.now)]));
    const sorted = [...work.keys()].sort((a, b) => this.#compare(a, b) || (work.get(a) ?? 0) - (work.get(b) ?? 0));
    let rank = 0;
    return new Map(sorted.map((one, i) => [one, (rank += Number(this.#compare(sorted[i - 1] ?? one, one) !== 0))]));
  }

  /** Takes work of its own queue until it may reclaim. */
  getWithinQuota(): this {
    const { queue } = this.preemptor.candidate;
    for (let offer; (offer = this.#offersOf(queue).best(this.#beyondQuota()));) this.#accept(offer.victim);
    return this;
  }

  /** `first` is taken before any other for quota. */
  run(first: Victim | undefined, occupants: Iterable<Victim> = []): boolean {
    const { selection, clearing } = this;
    for (const victim of occupants) if (clearing?.helps(victim) && this.#mayClear(victim)) this.#take(victim);
    if (clearing?.short.size) return false;
    if (first && this.#lacking()) this.#take(first);
    for (let lacking; (lacking = this.#lacking());) {
      const offer = this.#bestOffer(lacking);
      if (!offer) return false;
      this.#accept(offer.victim);
    }
    // Sparing one victim can make another needless, as when it was the only reason to stay within quota.
    for (let before = Infinity; selection.taken.size < before;) {
      before = selection.taken.size;
      for (const [victim, margin] of [...selection.taken].reverse()) {
        if (selection.covers(victim)) continue;
        selection.spare(victim);
        if (clearing?.short.size || this.#lacking() || !this.#isAllowed()) selection.take(victim, margin);
      }
    }
    return ![...selection.taken.keys()].some(({ queue }) => this.#borrowsFrom(queue));
  }

  /** The rule that allows a victim that is taken. */
  ruleFor(victim: Victim): Rule | undefined {
    const { candidate, rules } = this.preemptor;
    const { selection } = this;
    const { queue, specPriority } = victim;
    if (queue === candidate.queue) return 'lowerPriority';
    const ours = sideOf(candidate.queue, queue);
    const theirs = sideOf(queue, candidate.queue);
    if (rules.reclaim && selection.fitsBelow(ours)) return 'reclaim';
    if (rules.lowerPriorityBorrowers && specPriority < candidate.preemptorPriority) return 'lowerPriorityBorrowers';
    const outranks = queue.policy.preemption.lowerPriorityBorrowers && specPriority > candidate.preemptorPriority;
    if (!rules.fairShare || outranks) return undefined;
    // With this victim alone its side must have the larger share, or its replacement could evict in turn.
    const withIt = selection.usage.overlay().add(queue, selection.taken.get(victim)?.frees ?? victim.frees);
    return withIt.share(theirs) > selection.later.share(ours) ? 'fairShare' : undefined;
  }

  #isAllowed(): boolean {
    return this.selection.distinct().every((victim) => this.ruleFor(victim));
  }

  /** How much it lacks of each slot. Nothing, once it passes. */
  #lacking(): Cost | undefined {
    const { candidate } = this.preemptor;
    const verdict = check(candidate, this.selection.state, BEFORE_PLACING);
    if (!isBlocked(verdict)) return undefined;
    return new Map(verdict.shortfalls.map(({ slot, left }) => [slot, (candidate.rise.get(slot) ?? 0n) - left]));
  }

  #beyondQuota(): Map<Slot, bigint> {
    const { queue, rise } = this.preemptor.candidate;
    const beyond = (slot: Slot): bigint => max(0n, this.selection.after.used(queue, slot) - queue.bounds(slot).owns);
    return new Map([...rise.keys()].map((slot) => [slot, beyond(slot)]));
  }

  /** The queues that a rule may let it take from now, each with what is wanted of it. Another must have borrowed that. */
  #sources(lacking: Cost): Map<Queue, Cost> {
    const { candidate, rules, input } = this.preemptor;
    const { selection } = this;
    const sources = new Map<Queue, Cost>();
    for (const ours of candidate.queue.lineage) {
      const reclaims = rules.reclaim && selection.fitsBelow(ours);
      const share = rules.fairShare ? selection.later.share(ours) : Infinity;
      for (const side of sidesBeside(ours, input.planned)) {
        if (!reclaims && !rules.lowerPriorityBorrowers && input.planned.usage.share(side) <= share) break;
        const yieldsAny = reclaims || selection.usage.share(side) > share;
        for (const [queue, slots] of side === ours ? [] : borrowersIn(side, [...lacking.keys()], selection.usage)) {
          const isLower = input.victims.get(queue)?.hasSpecPriorityBelow(candidate.preemptorPriority);
          const wanted = (slot: Slot): bigint =>
            reclaims ? withSlack(lacking, slot, queue) : (lacking.get(slot) ?? 0n);
          if (yieldsAny || (rules.lowerPriorityBorrowers && isLower))
            sources.set(queue, new Map(slots.map((slot) => [slot, wanted(slot)])));
        }
      }
    }
    if (rules.lowerPriority) sources.set(candidate.queue, lacking);
    return sources;
  }

  #mayClear({ queue }: Victim): boolean {
    const { candidate } = this.preemptor;
    const side = sideOf(queue, candidate.queue);
    const borrowers = borrowersIn(side, [...candidate.rise.keys()], this.selection.usage);
    return queue === candidate.queue || [...borrowers].some(([borrower]) => borrower === queue);
  }

  /**
   * Other queues' work goes before the preemptor's own, and then the lowest rank. Where a victim's replacement could evict
   * again by `fairShare`, the largest share is next.
   */
  #compare(a: Victim, b: Victim): number {
    const { queue } = this.preemptor.candidate;
    return (
      Number(b.stamped) - Number(a.stamped) ||
      Number(a.queue === queue) - Number(b.queue === queue) ||
      byRank(a, b) ||
      (a.queue.policy.preemption.fairShare || b.queue.policy.preemption.fairShare ? this.#byShare(a, b) : 0)
    );
  }

  #byShare({ queue: a }: Victim, { queue: b }: Victim): number {
    return this.selection.usage.share(sideOf(b, a)) - this.selection.usage.share(sideOf(a, b));
  }

  /** Of the first in that order, the one with the lowest price. */
  #bestOffer(lacking: Cost): Offer | undefined {
    const { candidate, rules, input } = this.preemptor;
    const compare = this.#compare.bind(this);
    // No offer of a queue goes before its first victim, so most queues need not be asked.
    const sources = [...this.#sources(lacking)].flatMap(([queue, wanted]) => {
      const first = input.victims.get(queue)?.sorted.first;
      return first ? { first, wanted } : [];
    });
    let best: Offer | undefined;
    for (const next = new TinyQueue(sources, (a, b) => compare(a.first, b.first)); next.length > 0;) {
      const source = next.pop();
      if (!source || (best && compare(best.victim, source.first) < 0)) break;
      const offer = this.#offersOf(source.first.queue).best(source.wanted);
      if (offer && (!best || (compare(offer.victim, best.victim) || offer.price - best.price) < 0)) best = offer;
    }
    const mayReclaimLater = rules.reclaim && rules.lowerPriority && lacking.size > 0;
    return best ?? (mayReclaimLater ? this.#offersOf(candidate.queue).best(this.#beyondQuota()) : undefined);
  }

  #offersOf(queue: Queue): Offers {
    return ensure(this.#offers, queue, () => new Offers(this.#available(queue), this.preemptor.input.now));
  }

  /** A queue's victims that are not out of the question whatever else is taken. */
  *#available(queue: Queue): Generator<Victim, undefined> {
    const { candidate, input, retry } = this.preemptor;
    const victims = input.victims.get(queue);
    for (const victim of victims?.inOrder() ?? []) {
      retry.steps++;
      if (victim.group === candidate.group || (queue === candidate.queue && !victims?.outranks(candidate, victim)))
        continue;
      const members = podsOf(victim);
      if (members.some((member) => !member.pod.preemptible || isSoughtBy(candidate, member, input.planned))) continue;
      const safeUntil = members.length > 0 ? this.#safeUntil(victim, members) : 0;
      if (safeUntil > input.now) {
        retry.retryAt = Math.min(retry.retryAt, safeUntil);
        continue;
      }
      const disruptions = input.budgets.disruptionsOf(members);
      const isUnconfirmed = members.some((one) => one.release);
      if (isUnconfirmed || disruptions.size > 0) retry.wakeOn.add(victim.group).add('disruptionBudgets');
      if (!allows(input.underWay, disruptions)) retry.metBudget = true;
      else if (!isUnconfirmed) yield victim;
    }
  }

  #safeUntil(victim: Victim, members: ReturnType<typeof podsOf>): number {
    const { after, minRuntime: own } = this.preemptor.candidate.queue.policy.preemption;
    const minRuntime = Math.max(own, victim.queue.policy.preemption.minRuntime);
    // One that outstays its limit by as long, as on a lost node, is a victim again.
    const endsAt = after && largest(members, (member) => member.endsAt);
    return Math.max(
      endsAt - after <= this.preemptor.input.now ? endsAt + after : 0,
      minRuntime && protectedSince(victim, members) + minRuntime,
      victim.group.spared?.until ?? 0,
    );
  }

  #accept(victim: Victim): void {
    this.#offersOf(victim.queue).withdraw(victim);
    this.#take(victim);
  }

  #take(victim: Victim): void {
    const { selection } = this;
    if (selection.has(victim) || selection.covers(victim)) return;
    const margin = selection.marginOf(victim, this.preemptor.input.budgets.disruptionsOf(podsOf(victim)));
    if (!allows(selection.spent, margin.disruptions)) {
      this.keptOut.push(victim);
      this.preemptor.retry.metBudget = true;
      return;
    }
    selection.take(victim, margin);
    if (!this.#isAllowed()) selection.spare(victim);
  }

  /** Whether the preemptor would borrow this queue's own quota. The victims' replacements could then take it straight back. */
  #borrowsFrom(other: Queue): boolean {
    const { queue, rise } = this.preemptor.candidate;
    const { after } = this.selection;
    const side = sideOf(queue, other);
    const takesOwn = (slot: Slot): boolean => after.unused(other, slot) > max(0n, after.available(other, slot));
    return other !== queue && [...rise.keys()].some((slot) => after.borrowed(side, slot) > 0n && takesOwn(slot));
  }
}
