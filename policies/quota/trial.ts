import { addTo, NOTHING } from '../pods/amounts.ts';
import type { Books } from './books.ts';
import type { Cohort, Group } from './group.ts';
import type { Cost } from './ledger.ts';
import type { Queue } from './queue.ts';
import type { Tree } from './tree.ts';
import type { Victim } from './victims.ts';

/**
 * The books as they will be once the pods that are leaving have left, and some victims too. It edits the real
 * accounts, so that the one piece of arithmetic serves here as well, and `end` puts them back.
 */
export class Trial {
  /** In the order of taking. */
  readonly taken = new Set<Victim>();
  readonly #groups = new Map<Group, { queue: Queue; booked: Cost; victims: Set<Victim> }>();

  constructor(
    private readonly books: Books,
    tree: Tree,
    private readonly now: number,
  ) {
    for (const group of tree.leaving) if (group.queue) this.#rebook(group, group.queue, () => undefined);
  }

  take(victim: Victim): void {
    this.taken.add(victim);
    this.#rebook(victim.group, victim.queue, (victims) => victims.add(victim));
  }

  spare(victim: Victim): void {
    this.taken.delete(victim);
    this.#rebook(victim.group, victim.queue, (victims) => victims.delete(victim));
  }

  end(): void {
    for (const [group, { queue, booked }] of this.#groups)
      queue.rebook(booked, addTo(new Map(group.charge), group.claimed));
  }

  #rebook(group: Group, queue: Queue, edit: (victims: Set<Victim>) => unknown): void {
    const entry = this.#groups.get(group) ?? {
      queue,
      booked: addTo(new Map(group.charge), group.claimed),
      victims: new Set<Victim>(),
    };
    this.#groups.set(group, entry);
    edit(entry.victims);
    const victims = [...entry.victims];
    const gone = new Map<Cohort | undefined, number>();
    for (const { cohort } of new Set(victims.flatMap(({ members }) => members)))
      gone.set(cohort, (gone.get(cohort) ?? 0) + 1);
    const staying = (cohort: Cohort): number =>
      cohort.state === 'leaving' ? 0 : cohort.members.length - (gone.get(cohort) ?? 0);
    const next =
      gone.size > 0 || queue.tree.leaving.has(group)
        ? this.books.standingOf(group, queue, this.now).chargeFor(staying)
        : new Map(group.charge);
    addTo(next, victims.some(({ kind }) => kind === 'claim') ? NOTHING : group.claimed);
    queue.rebook(entry.booked, next);
    entry.booked = next;
  }
}
