import type { Flavor } from '../config/policy.ts';
import { addTo, max, NOTHING, raiseTo } from '../pods/amounts.ts';
import type { Ask, Part } from './ask.ts';
import type { Census, Cohort, Group } from './group.ts';
import type { Hold } from './holds.ts';
import type { Account, Cost } from './ledger.ts';
import { isAlive, isCharged } from './member.ts';
import type { Queue } from './queue.ts';

const NO_HOLDS: readonly Hold[] = [];
const everyone = ({ members }: Cohort): number => members.length;

/** What a group is charged now: its released members and held shares, or its reserve if that is more. And how much more members would add. */
export class Standing {
  readonly census: Census;
  readonly age: number;
  readonly charge: Cost;
  /** When the first held share expires. */
  readonly changesAt: number = Infinity;
  readonly #released: Cost;
  readonly #reserved: Cost;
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
    for (const { amounts, flavor, until = Infinity } of group.holds?.inForce(now) ?? NO_HOLDS) {
      this.#held = queue.addCost(new Map(this.#held), amounts, 1, { flavor, pinned: this.#pinned });
      this.changesAt = Math.min(this.changesAt, until);
    }
    this.#released = this.#sum(everyone, 'requests');
    this.#reserved = this.#sum(everyone, 'reserve');
    const plain = this.#held.size + this.#reserved.size === 0;
    this.charge = plain ? this.#released : raiseTo(addTo(new Map(this.#released), this.#held), this.#reserved);
  }

  /** The charge, without held shares, if only so many of each cohort stayed. */
  chargeFor(staying: (cohort: Cohort) => number): Map<Account, bigint> {
    return raiseTo(new Map(this.#sum(staying, 'requests')), this.#sum(staying, 'reserve'));
  }

  /**
   * An account that a held share covers is listed with 0, so that an overdrawn queue starts no replacement. One that
   * the reserve covers is left out, since holding back such a member could deadlock its driver.
   */
  riseFor(
    parts: readonly Part[],
    flavors: readonly (Flavor | undefined)[],
  ): Pick<Ask, 'cost' | 'accounts' | 'amounts'> {
    let requests: Cost = NOTHING;
    let reserve: Cost = NOTHING;
    for (const [i, { cohort, count }] of parts.entries()) {
      requests = this.#with(requests, cohort, count, flavors[i]?.name, 'requests');
      reserve = this.#with(reserve, cohort, count, flavors[i]?.name, 'reserve');
    }
    const cost = reserve.size === 0 ? requests : raiseTo(new Map(requests), reserve);
    if (this.charge.size === 0) return { cost, accounts: [...cost.keys()], amounts: [...cost.values()] };
    const accounts: Account[] = [];
    const amounts: bigint[] = [];
    for (const account of cost.keys()) {
      const of = (amounts: Cost): bigint => amounts.get(account) ?? 0n;
      if (max(of(this.#released) + of(requests), of(reserve)) <= of(this.#reserved)) continue;
      const after = max(of(this.#released) + max(of(requests), of(this.#held)), of(reserve));
      accounts.push(account);
      amounts.push(max(0n, after - of(this.charge)));
    }
    return { cost, accounts, amounts };
  }

  #sum(staying: (cohort: Cohort) => number, of: 'requests' | 'reserve'): Cost {
    let sum: Cost = NOTHING;
    for (const cohort of this.group.cohorts) {
      if (isCharged(cohort.state)) sum = this.#with(sum, cohort, staying(cohort), cohort.flavor, of);
    }
    return sum;
  }

  /** Requests add up. Of reserves, the largest counts. */
  #with(sum: Cost, { sample }: Cohort, count: number, flavor: string | undefined, of: 'requests' | 'reserve'): Cost {
    if (count === 0 || sample[of].size === 0) return sum;
    const placing = { flavor, pinned: this.#pinned || !sample.preemptible };
    const cost = new Map<Account, bigint>();
    this.queue.addCost(cost, sample[of], of === 'requests' ? count : 1, placing);
    if (sum.size === 0) return cost;
    return of === 'requests' ? addTo(cost, sum) : raiseTo(cost, sum);
  }
}
