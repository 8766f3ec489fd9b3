import { ensure, includeUnder, tally } from '../collections.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import type { Candidate } from '../order/candidate.ts';
import type { State } from '../order/state.ts';
import { addTo, allOf } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import type { DisruptionBudget, Disruptions } from './disruption-budgets.ts';
import type { Clearing } from './clearing.ts';
import type { Victim } from './victims.ts';

interface Taken {
  readonly frees: Cost;
  readonly disruptions: Disruptions;
}

/** Some victims, and the tree as it would be without them. That is an overlay, so the tree stays as it is. */
export class Selection {
  /** In the order of taking. */
  readonly taken = new Map<Victim, Taken>();
  readonly spent: Map<DisruptionBudget, number>;
  readonly usage: Usage;
  /** The same usage once the preemptor runs as well. */
  readonly after: Usage;
  /** The same with its own queue's victims, whose replacements come back wherever there is room. */
  readonly later: Usage;
  readonly #byGroup = new Map<Group, Map<Member | Victim['kind'], Victim>>();
  readonly #alike = new Map<string, Set<Victim>>();

  constructor(
    private readonly candidate: Candidate,
    private readonly planned: State,
    underWay: Disruptions,
    private readonly clearing?: Clearing,
  ) {
    this.usage = planned.usage.overlay();
    this.after = planned.usage.overlay().add(candidate.queue, candidate.rise);
    this.later = planned.usage.overlay().add(candidate.queue, candidate.rise);
    this.spent = new Map(underWay);
  }

  get state(): State {
    return this.planned.with(this.usage);
  }

  /** Whether the preemptor would be within the quota of its queue, or of an ancestor no higher than `side`. */
  fitsBelow(side: Queue): boolean {
    const { candidate, after } = this;
    const { queue, rise } = candidate;
    const lineage = queue.lineage.slice(0, queue.lineage.indexOf(side) + 1);
    return allOf(rise, (slot, amount) => {
      const surge = this.planned.surgeOf(candidate, slot);
      const isWithin = (node: Queue): boolean => after.used(node, slot) <= node.bounds(slot).owns + surge;
      return amount === 0n || slot.isLocal === true || lineage.some(isWithin);
    });
  }

  /** Whether it goes anyway, with the rest of its group. */
  covers(victim: Victim): boolean {
    return victim.kind === 'extra' && this.#ofGroup(victim).has('whole');
  }

  has(victim: Victim): boolean {
    return this.#ofGroup(victim).has(victim.member ?? victim.kind);
  }

  /** One victim for each that the rules can tell apart. */
  distinct(): Victim[] {
    return [...this.#alike.values()].flatMap(([first]) => first ?? []);
  }

  /** What taking it would add. A whole group includes the parts of it that are taken already. */
  marginOf(victim: Victim, disruptions: Disruptions): Taken {
    const parts = victim.kind === 'whole' ? [...this.#ofGroup(victim).values()].filter(({ member }) => member) : [];
    if (parts.length === 0) return { frees: victim.frees, disruptions };
    const margin = { frees: new Map(victim.frees), disruptions: new Map(disruptions) };
    for (const part of parts) {
      if (part.queue === victim.queue) addTo(margin.frees, part.frees, -1n);
      for (const [budget, count] of this.taken.get(part)?.disruptions ?? []) tally(margin.disruptions, budget, -count);
    }
    return margin;
  }

  take(victim: Victim, margin: Taken): void {
    this.taken.set(victim, margin);
    this.#ofGroup(victim).set(victim.member ?? victim.kind, victim);
    this.#count(victim, margin, 1);
  }

  spare(victim: Victim): void {
    const margin = this.taken.get(victim);
    if (!margin) return;
    this.taken.delete(victim);
    this.#ofGroup(victim).delete(victim.member ?? victim.kind);
    this.#count(victim, margin, -1);
  }

  /** An extra member is a new `Victim` in each search, so it goes by its member. */
  #ofGroup({ group }: Victim): Map<Member | Victim['kind'], Victim> {
    return ensure(this.#byGroup, group, () => new Map<Member | Victim['kind'], Victim>());
  }

  #count(victim: Victim, { frees, disruptions }: Taken, by: 1 | -1): void {
    const { queue, specPriority } = victim;
    this.clearing?.count(victim, by);
    for (const usage of [this.usage, this.after]) usage.add(queue, frees, by === 1 ? -1 : 1);
    for (const [budget, count] of disruptions) tally(this.spent, budget, by * count);
    if (queue === this.candidate.queue) return;
    this.later.add(queue, frees, by === 1 ? -1 : 1);
    const key = `${queue.path} ${specPriority} ${[...frees].map(([{ id }, amount]) => `${id}:${amount}`).join()}`;
    includeUnder(this.#alike, key, victim, by > 0);
  }
}
