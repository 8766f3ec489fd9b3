import TinyQueue from 'tinyqueue';
import { ensure, largest } from '../collections.ts';
import type { Member } from '../groups/member.ts';
import type { Candidate } from '../order/candidate.ts';
import { BEFORE_PLACING, check } from '../order/check.ts';
import { isBlocked, type Topic } from '../order/constraint.ts';
import { sideOf } from '../order/fairness.ts';
import { isWithinQuota } from '../order/next.ts';
import type { State } from '../order/state.ts';
import { max } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { allows, type Budgets, type Disruptions } from './budgets.ts';
import type { Clearing } from './clearing.ts';
import { borrowersIn, sidesBelow } from './rivals.ts';
import { Selection } from './selection.ts';
import { byCheapness, podsOf, protectedSince, type Victim, type Victims } from './victims.ts';

export type Rule = 'lowerPriority' | 'reclaim' | 'fairShare';

/** What the searches in one tree read. */
export interface Scene {
  readonly planned: State;
  readonly victims: ReadonlyMap<Queue, Victims>;
  readonly budgets: Budgets;
  /** What the evictions that the watch has not confirmed will take of the budgets. */
  readonly underWay: Disruptions;
  readonly now: number;
}

/** What could make a failed search succeed, besides a change in the tree's usage or lines. Searches add to it. */
export interface Retry {
  readonly wakeOn: Set<Topic>;
  retryAt: number;
  /** How many victims were weighed. */
  steps: number;
}

export const hasOwnVictims = (candidate: Candidate, { victims }: Scene): boolean =>
  candidate.queue.policy.preemption.lowerPriority && victims.get(candidate.queue)?.anyBelow(candidate) === true;

/** One search under one rule: take the cheapest victims until the candidate fits, then spare all that can be spared. */
export class Search {
  readonly selection: Selection;
  /** Victims that a budget would have allowed, had cheaper ones not spent it. */
  readonly keptOut: Victim[] = [];
  /** The slots that the candidate still lacks. */
  #lacking: readonly Slot[] = [];

  constructor(
    private readonly candidate: Candidate,
    private readonly rule: Rule,
    private readonly scene: Scene,
    private readonly retry: Retry,
    private readonly clearing?: Clearing,
  ) {
    this.selection = new Selection(candidate, scene.planned, scene.underWay, clearing);
  }

  /** All that the rule lets it take for room on a node, each judged by itself. */
  eligible(): Victim[] {
    this.#lacking = [...this.candidate.rise.keys()];
    return [...this.#cheapestFirst(true)].filter((victim) => !this.#isProtected(victim, podsOf(victim)));
  }

  /** Of `occupants`, it takes those that are in the way on the chosen nodes. Then it takes any others for quota. */
  run(first: Victim | undefined, occupants: readonly Victim[] = []): boolean {
    const { selection } = this;
    if (!this.#clear(occupants)) return false;
    let done =
      this.#succeeds() || (first !== undefined && !selection.taken.has(first) && this.#take(first) && this.#succeeds());
    for (const victim of done ? [] : this.#cheapestFirst()) {
      if ((done = !selection.taken.has(victim) && this.#take(victim) && this.#succeeds())) break;
    }
    if (!done) return false;
    // Sparing one victim can make another needless, as when it was the only reason to stay within quota.
    for (let before = Infinity; selection.taken.size < before;) {
      before = selection.taken.size;
      for (const [victim, margin] of [...selection.taken].reverse()) {
        if (selection.covers(victim)) continue;
        selection.spare(victim);
        if (!this.#succeeds()) selection.take(victim, margin);
      }
    }
    return ![...selection.queues.keys()].some((other) => this.#borrowsFrom(other));
  }

  #clear(occupants: readonly Victim[]): boolean {
    const { clearing, candidate } = this;
    this.#lacking = [...candidate.rise.keys()];
    for (const victim of occupants) {
      if (clearing?.helps(victim) && (victim.queue === candidate.queue || this.#wantedFrom(victim.queue).length > 0))
        this.#take(victim);
    }
    return !clearing?.short.size;
  }

  #succeeds(): boolean {
    const { candidate, rule, selection } = this;
    if (this.clearing?.short.size) return false;
    const { state } = selection;
    const verdict = check(candidate, state, BEFORE_PLACING);
    if (isBlocked(verdict)) {
      this.#lacking = verdict.shortfalls.map(({ slot }) => slot);
      return false;
    }
    this.#lacking = [];
    const isAllowed = (other: Queue): boolean =>
      rule === 'reclaim' ? isWithinQuota(candidate, state) : selection.leadOf(other) >= 0;
    return [...selection.queues.keys()].every((other) => other === candidate.queue || isAllowed(other));
  }

  /** The slots in which taking from this queue would help. Another queue must have borrowed them. */
  #wantedFrom(other: Queue): readonly Slot[] {
    const { queue, rise } = this.candidate;
    const { usage } = this.selection;
    if (other === queue) {
      const beyond = (slot: Slot): boolean =>
        this.rule === 'reclaim' && (rise.get(slot) ?? 0n) > usage.unused(queue, slot);
      return [...rise.keys()].filter((slot) => this.#lacking.includes(slot) || beyond(slot));
    }
    const branch = other.lineage.filter((node) => !queue.lineage.includes(node));
    const owed = this.#lacking.filter((slot) => branch.every((node) => usage.borrowed(node, slot) > 0n));
    // It must lead beforehand, or two queues whose shares hang on other resources could take from each other for ever.
    return owed.length > 0 && this.rule === 'fairShare' && this.selection.leadOf(other) <= 0 ? [] : owed;
  }

  /** The victims that would help, from all queues that may yield. Other queues' come before the preemptor's own. */
  *#cheapestFirst(forRoom = false): Generator<Victim> {
    const { candidate, scene } = this;
    const { queue } = candidate;
    const heap = new TinyQueue<{ victim: Victim; rest?: Iterator<Victim, undefined> }>(
      [],
      ({ victim: a }, { victim: b }) =>
        Number(b.stamped) - Number(a.stamped) ||
        Number(a.queue === queue) - Number(b.queue === queue) ||
        byCheapness(a, b),
    );
    const advance = (rest: Iterator<Victim, undefined> | undefined): void => {
      const victim = rest?.next().value;
      if (victim) heap.push({ victim, rest });
    };
    const own = scene.victims.get(queue);
    for (const other of this.#yielding()) advance(scene.victims.get(other)?.sorted[Symbol.iterator]());
    const wanted = new Map<Queue, readonly Slot[]>();
    for (let entry, taken = 0; (entry = heap.pop()); this.retry.steps++) {
      const { victim, rest } = entry;
      if (taken !== this.selection.taken.size) wanted.clear();
      taken = this.selection.taken.size;
      const slots = ensure(wanted, victim.queue, () => this.#wantedFrom(victim.queue));
      // Any pod of its own queue may be in the way on a node, whatever quota it holds.
      const isOwn = forRoom && victim.queue === queue;
      if (slots.length === 0 && !isOwn) continue;
      advance(rest);
      if (victim.group === candidate.group || (victim.queue === queue && !own?.outranks(candidate, victim))) continue;
      if (!isOwn && !slots.some((slot) => victim.frees.get(slot))) continue;
      if (victim.expand) advance(victim.expand());
      else yield victim;
    }
  }

  /** The queues that may have a victim. */
  #yielding(): Queue[] {
    const { candidate, rule, scene, selection } = this;
    const queues = hasOwnVictims(candidate, scene) ? [candidate.queue] : [];
    for (const node of rule === 'lowerPriority' ? [] : candidate.queue.lineage) {
      for (const { queue, afterLoss } of node.parent ? sidesBelow(node.parent, scene.planned, scene.victims) : []) {
        if (rule === 'fairShare' && afterLoss < selection.ownShare(node)) break;
        if (queue !== node) borrowersIn(queue, this.#lacking, scene.planned.usage, queues);
      }
    }
    return queues;
  }

  #isProtected(victim: Victim, members: readonly Member[]): boolean {
    if (members.some(({ pod }) => !pod.preemptible)) return true;
    const { candidate, scene, retry } = this;
    const minRuntime = Math.max(
      candidate.queue.policy.preemption.minRuntime,
      victim.queue.policy.preemption.minRuntime,
    );
    // One that outstays its limit by as long, as on a lost node, is a victim again.
    const { after } = candidate.queue.policy.preemption;
    const endsAt = after && largest(members, (member) => member.endsAt);
    const safeUntil = Math.max(
      endsAt - after <= scene.now ? endsAt + after : 0,
      minRuntime && protectedSince(victim, members) + minRuntime,
      victim.group.spared?.until ?? 0,
    );
    if (members.length === 0 || safeUntil <= scene.now) return false;
    retry.retryAt = Math.min(retry.retryAt, safeUntil);
    return true;
  }

  #take(victim: Victim): boolean {
    const { candidate, selection, scene, retry } = this;
    if (selection.covers(victim)) return false;
    const members = podsOf(victim);
    if (this.#isProtected(victim, members)) return false;
    const disruptions = scene.budgets.disruptionsOf(members);
    const margin = selection.marginOf(victim, disruptions);
    const unconfirmed = members.some(({ release }) => release);
    if (unconfirmed || disruptions.size > 0) retry.wakeOn.add(victim.group).add('budgets');
    if (unconfirmed) return false;
    if (!allows(selection.spent, margin.disruptions)) {
      if (allows(scene.underWay, disruptions)) this.keptOut.push(victim);
      return false;
    }
    selection.take(victim, margin);
    if (this.rule !== 'fairShare' || victim.queue === candidate.queue || this.selection.leadOf(victim.queue) >= 0)
      return true;
    selection.spare(victim);
    return false;
  }

  /** Whether the preemptor would borrow this queue's own quota. The victims' replacements could then take it straight back. */
  #borrowsFrom(other: Queue): boolean {
    const { queue, rise } = this.candidate;
    const { after } = this.selection;
    const side = sideOf(queue, other);
    const takesOwn = (slot: Slot): boolean => after.unused(other, slot) > max(0n, after.available(other, slot));
    return other !== queue && [...rise.keys()].some((slot) => after.borrowed(side, slot) > 0n && takesOwn(slot));
  }
}
