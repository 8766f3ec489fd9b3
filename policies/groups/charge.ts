import { addTo, max, NOTHING, raiseTo, type Amounts } from '../pods/amounts.ts';
import { STATES } from './member.ts';
import type { PodSet } from './pod-set.ts';

/** What a pod's requests come to in its queue. */
export type Price<Key> = (
  requests: Amounts,
  flavor: string | undefined,
  preemptible: boolean,
  user: string,
) => Amounts<Key>;

/** The oldest `count` members of a pod set, in a flavor. */
export interface Part {
  readonly podSet: PodSet;
  readonly count: number;
  readonly flavor: string | undefined;
}

export const wholeOf = (podSet: PodSet): Part => ({ podSet, count: podSet.members.size, flavor: podSet.flavor });

export interface Demand<Key> {
  readonly requests: Amounts<Key>;
  readonly reserve: Amounts<Key>;
  /** The larger of the two. */
  readonly cost: Amounts<Key>;
}

/** Requests add up. A shared device claim counts once. Of reserves, the largest counts. */
export function demandOf<Key>(parts: readonly Part[], price: Price<Key>): Demand<Key> {
  const [only] = parts;
  if (!only) return { requests: NOTHING, reserve: NOTHING, cost: NOTHING };
  const pod = only.podSet.sample;
  if (parts.length === 1 && only.count === 1 && pod.reserve.size === 0 && !pod.devices) {
    // Most groups are one pod, and keep no copy of its price.
    const cost = price(pod.requests, only.flavor, pod.preemptible, pod.user);
    return { requests: cost, reserve: NOTHING, cost };
  }
  const requests = new Map<Key, bigint>();
  let reserve: Amounts<Key> = NOTHING;
  let counted: Set<string> | undefined;
  for (const { podSet, count, flavor } of parts) {
    const { sample } = podSet;
    addTo(requests, price(sample.requests, flavor, sample.preemptible, sample.user), BigInt(count));
    for (const [claim, cost] of sample.devices?.shared ?? []) {
      if (!counted?.has(claim)) addTo(requests, price(cost, flavor, sample.preemptible, sample.user));
      (counted ??= new Set()).add(claim);
    }
    if (sample.reserve.size > 0)
      reserve = raiseTo(new Map(reserve), price(sample.reserve, flavor, sample.preemptible, sample.user));
  }
  return { requests, reserve, cost: reserve.size === 0 ? requests : raiseTo(new Map(requests), reserve) };
}

/**
 * What a group is charged in one queue, at present or as planned: its released members, and its placeholders or the
 * reservations that will use those up. If a member's `reserve` is more, it is charged that.
 */
export class GroupCharge<Key> {
  readonly total: Amounts<Key>;
  readonly released: Demand<Key>;
  readonly #reserving: Demand<Key>;
  readonly #placeholders: Amounts<Key>;

  constructor(podSets: readonly PodSet[], price: Price<Key>, when: 'present' | 'planned') {
    const counted = podSets.filter(({ state }) => STATES[state][when]);
    const sum = (...states: string[]): Demand<Key> =>
      demandOf(counted.filter(({ state }) => states.includes(state)).map(wholeOf), price);
    this.released = sum('running', 'leaving');
    this.#reserving = sum('reserving');
    this.#placeholders = sum('vacating', 'vacant').requests;
    const keys = [...this.#placeholders.keys(), ...this.#reserving.cost.keys()];
    const more = new Map(keys.map((key) => [key, this.#with(key, 0n, 0n)]));
    this.total = keys.length === 0 ? this.released.cost : raiseTo(more, this.released.cost);
  }

  /**
   * What more members would add. What a placeholder covers is listed with 0, so that an overdrawn queue starts no
   * replacement. What the reserve covers is left out, since holding back such a member could deadlock its driver.
   */
  riseFor({ requests, reserve, cost }: Demand<Key>): Amounts<Key> {
    if (this.total.size === 0) return cost;
    const rise = new Map<Key, bigint>();
    for (const key of cost.keys()) {
      const asked = requests.get(key) ?? 0n;
      const reserved = reserve.get(key) ?? 0n;
      const needed = max((this.released.requests.get(key) ?? 0n) + asked, reserved);
      if (needed <= (this.released.reserve.get(key) ?? 0n)) continue;
      rise.set(key, this.#with(key, asked, reserved) - (this.total.get(key) ?? 0n));
    }
    return rise;
  }

  #with(key: Key, requests: bigint, reserve: bigint): bigint {
    const of = (amounts: Amounts<Key>): bigint => amounts.get(key) ?? 0n;
    const pods = of(this.released.requests) + max(of(this.#placeholders), of(this.#reserving.requests) + requests);
    return [of(this.released.reserve), of(this.#reserving.reserve), reserve].reduce(max, pods);
  }
}
