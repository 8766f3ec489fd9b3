import { addTo, NOTHING } from '../pods/amounts.ts';
import type { Books } from './books.ts';
import type { Cohort, Group } from './group.ts';
import type { Cost } from './ledger.ts';
import type { Queue } from './queue.ts';
import type { Tree } from './tree.ts';
import type { Victim } from './victims.ts';

const sum = (a: Cost, b: Cost): Cost => (b.size === 0 ? a : addTo(new Map(a), b));

/**
 * The books as they will be once the pods that are leaving have left, and some victims too. It edits the real
 * accounts, so that the one piece of arithmetic serves here as well, and `end` puts them back.
 */
export class Trial {
  /** In the order of taking. */
  readonly taken = new Set<Victim>();

  readonly #groups = new Map<Group, { queue: Queue; booked: Cost; victims: readonly Victim[] }>();

  constructor(
    private readonly books: Books,
    tree: Tree,
    private readonly now: number,
  ) {
    for (const group of tree.leaving) if (group.queue) this.#rebook(group, group.queue, []);
  }

  take(victim: Victim): void {
    const { group, queue } = victim;
    this.taken.add(victim);
    this.#rebook(group, queue, [...(this.#groups.get(group)?.victims ?? []), victim]);
  }

  spare(victim: Victim): void {
    const { group, queue } = victim;
    this.taken.delete(victim);
    this.#rebook(group, queue, this.#groups.get(group)?.victims.filter((other) => other !== victim) ?? []);
  }

  end(): void {
    for (const [group, { queue, booked }] of this.#groups) queue.rebook(booked, sum(group.charge, group.claimed));
  }

  #rebook(group: Group, queue: Queue, victims: readonly Victim[]): void {
    const claimed = victims.some(({ kind }) => kind === 'claim') ? NOTHING : group.claimed;
    const booked = sum(this.#chargeWithout(victims, group, queue), claimed);
    queue.rebook(this.#groups.get(group)?.booked ?? sum(group.charge, group.claimed), booked);
    this.#groups.set(group, { queue, booked, victims });
  }

  #chargeWithout(victims: readonly Victim[], group: Group, queue: Queue): Cost {
    if (victims.some(({ kind }) => kind === 'whole')) return NOTHING;
    if (!queue.tree.leaving.has(group) && victims.every(({ kind }) => kind === 'claim')) return group.charge;
    const gone = new Map<Cohort | undefined, number>();
    for (const { members } of victims) for (const { cohort } of members) gone.set(cohort, (gone.get(cohort) ?? 0) + 1);
    return this.books
      .standingOf(group, queue, this.now)
      .chargeFor((cohort) => (cohort.state === 'leaving' ? 0 : cohort.members.length - (gone.get(cohort) ?? 0)));
  }
}
