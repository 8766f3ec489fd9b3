import { ensure } from '../collections.ts';
import { lineageOf, type Policy } from '../config/policy.ts';
import type { Queue } from '../quota/queue.ts';
import { HOUR_MS, type Accounts } from './accounts.ts';
import { Meter, periodAt } from './meter.ts';
import { inUnits } from '../pods/quantity.ts';

/** One meter, as it is stored. For each resource, it has the hours that are spent and the amount that is in use. */
export interface BudgetRow {
  readonly queue: string;
  readonly per: string;
  readonly spent: Readonly<Record<string, readonly number[]>>;
}

const NO_METERS: readonly Meter[] = [];

/** The meters of the queues that have a budget. */
export class Spending {
  /** By the queue's name. */
  meters: ReadonlyMap<string, Meter> = new Map();
  /** Those that may now cover more or less than they did. */
  readonly changed = new Set<Meter>();
  #policy: Policy | undefined;

  constructor(private readonly accounts: Accounts) {}

  /** The queue's own, and its ancestors'. */
  metersOf({ lineage }: Queue): readonly Meter[] {
    return this.meters.size === 0 ? NO_METERS : lineage.flatMap(({ policy }) => this.meters.get(policy.name) ?? []);
  }

  /** Nothing is in use after this, until it is recorded again. */
  setPolicy(policy: Policy, now: number): void {
    const rows = this.rowsAt(now);
    const meters = new Map<string, Meter>();
    for (const { name, budget } of policy.queues.values())
      if (budget) meters.set(name, new Meter(budget, now, (meter) => this.changed.add(meter)));
    this.#policy = policy;
    this.meters = meters;
    this.changed.clear();
    this.load(rows, now, now);
  }

  /** A budget that the rows lack is new, and begins with what the accounts have for its period. */
  load(rows: readonly BudgetRow[], at: number, now: number): void {
    const stored = new Map(rows.map((row) => [row.queue, row]));
    const used = new Map<number, Map<string, Map<string, number>>>();
    for (const [name, meter] of this.meters) {
      const { per, hours } = meter.budget;
      const row = stored.get(name);
      const { from } = (meter.period = periodAt(per, now));
      const spentOf = (resource: string): number => {
        const [spent, using = 0] =
          (row?.per === per && Object.hasOwn(row.spent, resource) && row.spent[resource]) || [];
        if (spent !== undefined) return (at < from ? 0 : spent) + (using * (now - Math.max(at, from))) / HOUR_MS;
        return (
          ensure(used, from, () => this.#subtreeHours(from, now))
            .get(name)
            ?.get(resource) ?? 0
        );
      };
      meter.at = now;
      meter.spent = new Map([...hours.keys()].map((resource) => [resource, spentOf(resource)]));
      this.changed.add(meter);
    }
  }

  rowsAt(now: number): BudgetRow[] {
    return [...this.meters].map(([queue, meter]) => ({
      queue,
      per: meter.budget.per,
      spent: Object.fromEntries(
        [...meter.budget.hours.keys()].map((name) => [
          name,
          [meter.spentAt(name, now), inUnits(meter.using.get(name))],
        ]),
      ),
    }));
  }

  /** A queue that was renamed keeps its past, by its alias. */
  #subtreeHours(from: number, now: number): Map<string, Map<string, number>> {
    const totals = new Map<string, Map<string, number>>();
    for (const [name, hours] of this.accounts.hoursSince(from, now)) {
      const queue = this.#policy?.queues.get(name) ?? this.#policy?.aliases.get(name)?.[0];
      for (const above of queue ? lineageOf(queue) : []) {
        const sums = ensure(totals, above.name, () => new Map<string, number>());
        for (const [resource, amount] of hours) sums.set(resource, (sums.get(resource) ?? 0) + amount);
      }
    }
    return totals;
  }
}
