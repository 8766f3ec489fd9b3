import type { Amounts } from '../pods/amounts.ts';

/** One queue's books for one limited resource. */
export class Account {
  used = 0n;

  constructor(
    readonly resource: string,
    readonly quota: bigint,
  ) {}

  /** How much more may be charged. It is negative once a quota was lowered below what runs. */
  available(): bigint {
    return this.quota - this.used;
  }

  charge(amount: bigint): void {
    this.used += amount;
  }
}

export type Cost = Amounts<Account>;

export function book(cost: Cost): void {
  for (const [account, amount] of cost) account.charge(amount);
}

export function refund(cost: Cost): void {
  for (const [account, amount] of cost) account.charge(-amount);
}
