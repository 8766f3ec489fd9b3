import { max, min, type Amounts } from '../pods/amounts.ts';

/** One thing that a tree limits: a resource, or a resource in one flavor. */
export interface Slot {
  readonly resource: string;
  readonly flavor: string | undefined;
  /** Work that fits its own quota lacks this, so nobody newly borrows it. */
  recalled: boolean;
  /** Counts the changes that could help a preemptor that lacks this. */
  loosened: number;
}

export interface Bounds {
  readonly quota: bigint;
  readonly borrowLimit?: bigint | undefined;
  readonly lendLimit?: bigint | undefined;
  readonly surge?: bigint | undefined;
}

/**
 * One queue's books for one slot. A parent's account works as a leaf's does: it owns its pool and what its children
 * lend, and it is charged what they use beyond what they keep.
 */
export class Account {
  parent: Account | undefined;
  readonly owns: bigint;
  /** The part of `owns` that is never lent. */
  readonly keeps: bigint;
  readonly #most: bigint | undefined;
  used = 0n;
  /** The same slot, for non-preemptible pods only. It has no parent, so they never borrow. */
  pinned: Account | undefined;

  constructor(
    readonly slot: Slot,
    readonly bounds: Bounds,
    children: readonly Account[] = [],
  ) {
    this.owns = children.reduce((sum, { owns, keeps }) => sum + owns - keeps, bounds.quota);
    this.keeps = bounds.lendLimit === undefined ? 0n : max(0n, this.owns - bounds.lendLimit);
    this.#most = bounds.borrowLimit === undefined ? undefined : this.owns + bounds.borrowLimit;
    for (const child of children) child.parent = this;
  }

  get resource(): string {
    return this.slot.resource;
  }

  /** How much more may be charged. It is negative once a quota was lowered below what runs. */
  available(): bigint {
    if (!this.parent) return this.owns - this.used;
    const above = this.parent.available();
    const spare = this.keeps > this.used ? this.keeps - this.used + max(0n, above) : above;
    return this.#most === undefined ? spare : min(spare, this.#most - this.used);
  }

  /** What new work may take of that. */
  room(): bigint {
    return this.slot.recalled ? min(this.available(), this.unused()) : this.available();
  }

  /** What a rollout may take. */
  surgeRoom(): bigint {
    const room = this.slot.recalled ? min(this.available(), this.owns - this.used) : this.available();
    return room + (this.bounds.surge ?? 0n);
  }

  unused(): bigint {
    return this.owns > this.used ? this.owns - this.used : 0n;
  }

  borrowed(): bigint {
    return this.used > this.owns ? this.used - this.owns : 0n;
  }

  /** What would be available if nothing ran anywhere. */
  ceiling(): bigint {
    if (!this.parent) return this.owns;
    const spare = this.keeps + this.parent.ceiling();
    return this.#most === undefined ? spare : min(spare, this.#most);
  }

  /** What would be available if this queue's own work ended. */
  reach(): bigint {
    const { used } = this;
    this.charge(-used);
    const reach = this.available();
    this.charge(used);
    return reach;
  }

  charge(amount: bigint): void {
    const before = this.used;
    this.used += amount;
    this.parent?.charge(this.keeps === 0n ? amount : max(this.used, this.keeps) - max(before, this.keeps));
  }
}

/** How much of an account an ask may take. */
export type Room = (account: Account) => bigint;

export const available: Room = (account) => account.available();
export const unused: Room = (account) => account.unused();

export type Cost = Amounts<Account>;

export function book(cost: Cost): void {
  cost.forEach((amount, account) => account.charge(amount));
}

export function refund(cost: Cost): void {
  cost.forEach((amount, account) => account.charge(-amount));
}
