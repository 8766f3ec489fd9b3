import type { Policy } from '../config/policy.ts';
import { Accounts, advancedRows, type UsageRow } from './accounts.ts';
import { Spending, type BudgetRow } from './spending.ts';

export interface UsageRecord {
  /** Milliseconds since 1970. */
  readonly at: number;
  readonly rows: readonly UsageRow[];
  /** The same use, split in two other ways. Here a row's `user` is its namespace, or its flavor. */
  readonly namespaces?: readonly UsageRow[];
  readonly flavors?: readonly UsageRow[];
  readonly budgets?: readonly BudgetRow[];
  /** When the record before this one was found to be lost. */
  readonly lostAt?: number | undefined;
}

/** A record as it would be at a later time, if no use had changed. */
export const advanced = ({ at, rows, namespaces = [], flavors = [] }: UsageRecord, now: number): UsageRecord => ({
  at: Math.max(at, now),
  rows: advancedRows(rows, at, now),
  namespaces: advancedRows(namespaces, at, now),
  flavors: advancedRows(flavors, at, now),
});

/** Who has used what. It orders work and counts budgets, so losing it takes no queue past its quota. */
export class History {
  readonly users = new Accounts();
  readonly namespaces = new Accounts();
  readonly flavors = new Accounts();
  readonly spending = new Spending(this.users);
  lostAt: number | undefined;

  /** Counts the changes of use. */
  get version(): number {
    return this.users.version + this.namespaces.version + this.flavors.version;
  }

  /** Ends all use, before it is recorded again under this policy. */
  setPolicy(policy: Policy, now: number): void {
    for (const accounts of [this.users, this.namespaces, this.flavors]) accounts.clear(now);
    this.spending.setPolicy(policy, now);
  }

  /** Takes its past from a record, or with none forgets it. What is held now stays. */
  load(record: UsageRecord | undefined, now: number): void {
    const { at = now, rows = [], namespaces = [], flavors = [], budgets = [] } = record ?? {};
    this.users.load(rows, at, now);
    this.namespaces.load(namespaces, at, now);
    this.flavors.load(flavors, at, now);
    this.spending.load(budgets, Math.min(at, now), now);
    this.lostAt = record?.lostAt;
  }

  recordAt(now: number): UsageRecord {
    return {
      at: now,
      rows: this.users.rowsAt(now),
      namespaces: this.namespaces.rowsAt(now),
      flavors: this.flavors.rowsAt(now),
      budgets: this.spending.rowsAt(now),
      lostAt: this.lostAt,
    };
  }
}
