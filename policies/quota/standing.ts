import { addTo, max } from '../pods/amounts.ts';
import type { Group } from './group.ts';
import type { Account, Cost } from './ledger.ts';
import { isCharged } from './member.ts';
import type { Queue } from './queue.ts';

/** What a group is charged now, and how much more members would add. */
export class Standing {
  readonly charge: Cost;
  /** When the first held share expires. */
  readonly changesAt: number = Infinity;
  readonly #held = new Map<Account, bigint>();

  constructor(group: Group, queue: Queue, now: number) {
    const released = new Map<Account, bigint>();
    for (const { state, sample, members } of group.cohorts) {
      if (isCharged(state)) queue.addCost(released, sample.requests, members.length);
    }
    for (const { amounts, until = Infinity } of group.holds?.inForce(now) ?? []) {
      queue.addCost(this.#held, amounts, 1);
      this.changesAt = Math.min(this.changesAt, until);
    }
    this.charge = addTo(released, this.#held);
  }

  /** An account that a held share covers is listed with 0, so that an overdrawn queue starts no replacement. */
  riseFor(cost: Cost): { accounts: Account[]; amounts: bigint[] } {
    const accounts = [...cost.keys()];
    const amounts = accounts.map((account) => max(0n, (cost.get(account) ?? 0n) - (this.#held.get(account) ?? 0n)));
    return { accounts, amounts };
  }
}
