import type { Flavor } from '../config/policy.ts';
import { addTo, max, NOTHING } from '../pods/amounts.ts';
import type { Ask, Part } from './ask.ts';
import type { Census, Cohort, Group } from './group.ts';
import type { Account, Cost } from './ledger.ts';
import { isAlive, isCharged } from './member.ts';
import type { Queue } from './queue.ts';

/** What a group is charged now, and how much more members would add. */
export class Standing {
  readonly census: Census;
  readonly age: number;
  readonly charge: Cost;
  /** When the first held share expires. */
  readonly changesAt: number = Infinity;
  readonly #held: Cost = NOTHING;
  /** A gang is evicted whole or not at all, so one non-preemptible member makes all of it so. */
  readonly #pinned: boolean;

  constructor(
    readonly group: Group,
    readonly queue: Queue,
    grace: number,
    now: number,
  ) {
    this.census = group.census();
    this.age = this.census.waiting > 0 ? group.ageAcross(grace, this.census) : this.census.age;
    this.#pinned =
      this.census.size > 1 && group.cohorts.some(({ state, sample }) => isAlive(state) && !sample.preemptible);
    for (const { amounts, flavor, until = Infinity } of group.holds?.inForce(now) ?? []) {
      this.#held = queue.addCost(new Map(this.#held), amounts, 1, { flavor, pinned: this.#pinned });
      this.changesAt = Math.min(this.changesAt, until);
    }
    this.charge = addTo(
      this.chargeFor(({ members }) => members.length),
      this.#held,
    );
  }

  /** The charge, without held shares, if only so many of each cohort stayed. */
  chargeFor(staying: (cohort: Cohort) => number): Map<Account, bigint> {
    const released = new Map<Account, bigint>();
    for (const cohort of this.group.cohorts) {
      const count = isCharged(cohort.state) ? staying(cohort) : 0;
      if (count > 0) this.#add(released, cohort, count, cohort.flavor);
    }
    return released;
  }

  /** An account that a held share covers is listed with 0, so that an overdrawn queue starts no replacement. */
  riseFor(
    parts: readonly Part[],
    flavors: readonly (Flavor | undefined)[],
  ): Pick<Ask, 'cost' | 'accounts' | 'amounts'> {
    const cost = new Map<Account, bigint>();
    parts.forEach(({ cohort, count }, i) => this.#add(cost, cohort, count, flavors[i]?.name));
    const accounts = [...cost.keys()];
    const amounts = accounts.map((account) => max(0n, (cost.get(account) ?? 0n) - (this.#held.get(account) ?? 0n)));
    return { cost, accounts, amounts };
  }

  #add(cost: Map<Account, bigint>, { sample }: Cohort, count: number, flavor: string | undefined): void {
    this.queue.addCost(cost, sample.requests, count, { flavor, pinned: this.#pinned || !sample.preemptible });
  }
}
