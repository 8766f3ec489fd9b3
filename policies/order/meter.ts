import type { HoursBudget } from '../config/policy.ts';
import { addTo, type Amounts } from '../pods/amounts.ts';
import { inUnits } from '../pods/quantity.ts';
import { DAY_MS, HOUR_MS } from './accounts.ts';

/** What work with a run limit holds, and until when at the latest. */
export interface Commitment {
  readonly amounts: Amounts;
  readonly until: number;
}

/** The calendar month, or the week from Monday, that a time is in. Both are in UTC. */
export function periodAt(per: HoursBudget['per'], time: number): { from: number; until: number } {
  const date = new Date(time);
  const year = date.getUTCFullYear();
  const month = date.getUTCMonth();
  if (per === 'month') return { from: Date.UTC(year, month), until: Date.UTC(year, month + 1) };
  const from = Date.UTC(year, month, date.getUTCDate() - ((date.getUTCDay() + 6) % 7));
  return { from, until: from + 7 * DAY_MS };
}

/** What one queue and its descendants have spent of its budget. */
export class Meter {
  period: { from: number; until: number };
  /** The resource-hours of this period, up to `at`. */
  spent = new Map<string, number>();
  readonly using = new Map<string, bigint>();
  /** What the commitments hold together, and the sum of each one's amount times its end. */
  readonly #committed = new Map<string, bigint>();
  readonly #committedUntil = new Map<string, bigint>();

  constructor(
    readonly budget: HoursBudget,
    public at: number,
    private readonly changed: (meter: Meter) => void,
  ) {
    this.period = periodAt(budget.per, at);
  }

  spentAt(resource: string, now: number): number {
    const isOver = now >= this.period.until;
    const [before, since] = isOver ? [0, periodAt(this.budget.per, now).from] : [this.spent.get(resource), this.at];
    return (before ?? 0) + (inUnits(this.using.get(resource)) * Math.max(0, now - since)) / HOUR_MS;
  }

  /** What work that has started may still use before its run limits end it. */
  committedAt(resource: string, now: number): number {
    const amount = this.#committed.get(resource) ?? 0n;
    const until = this.#committedUntil.get(resource) ?? 0n;
    return Math.max(0, inUnits(until - amount * BigInt(Math.round(now))) / HOUR_MS);
  }

  /** What new work can count on. It is rounded, so that what fits exactly does. */
  freeAt(resource: string, now: number): number {
    const left = (this.budget.hours.get(resource) ?? Infinity) - this.spentAt(resource, now);
    return Math.round((left - this.committedAt(resource, now)) * 1e7) / 1e7;
  }

  /** By how many hours an hour that falls. Work with a run limit spends only what it has committed. */
  rateOf(resource: string, now: number): number {
    const committed = this.committedAt(resource, now) > 0 ? this.#committed.get(resource) : 0n;
    return inUnits((this.using.get(resource) ?? 0n) - (committed ?? 0n));
  }

  advance(now: number): void {
    if (now <= this.at) return;
    this.spent = new Map([...this.budget.hours.keys()].map((resource) => [resource, this.spentAt(resource, now)]));
    if (now >= this.period.until) this.period = periodAt(this.budget.per, now);
    this.at = now;
  }

  use(amounts: Amounts, by: bigint, now: number): void {
    this.advance(now);
    addTo(this.using, this.#budgeted(amounts), by);
    this.changed(this);
  }

  commit({ amounts, until }: Commitment, by: bigint): void {
    addTo(this.#committed, this.#budgeted(amounts), by);
    addTo(this.#committedUntil, this.#budgeted(amounts), by * BigInt(Math.round(until)));
    this.changed(this);
  }

  #budgeted(amounts: Amounts): Amounts {
    return new Map([...this.budget.hours.keys()].map((resource) => [resource, amounts.get(resource) ?? 0n]));
  }
}
