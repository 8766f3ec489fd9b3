import type { QueuePolicy } from '../config/policy.ts';
import type { Amounts } from '../pods/amounts.ts';
import type { Ask } from './ask.ts';
import { Account, type Cost } from './ledger.ts';
import { Line } from './line.ts';

export class Queue {
  readonly accounts: readonly Account[];
  readonly line: Line;

  constructor(
    readonly policy: QueuePolicy,
    readonly replacementGrace: number,
  ) {
    this.accounts = [...policy.quota].map(([resource, quota]) => new Account(resource, quota));
    this.line = new Line(policy.backfillFor);
  }

  /** Adds what `count` pods with these requests cost. A resource without an account is unlimited. */
  addCost(cost: Map<Account, bigint>, requests: Amounts, count: number): Cost {
    for (const account of this.accounts) {
      const amount = requests.get(account.resource);
      if (amount) cost.set(account, (cost.get(account) ?? 0n) + amount * BigInt(count));
    }
    return cost;
  }
}

export function everFits({ cost }: Pick<Ask, 'cost'>): boolean {
  for (const [account, amount] of cost) if (amount > account.quota) return false;
  return true;
}
