import { drain, ensure } from '../collections.ts';
import type { Group } from '../groups/group.ts';
import { HOUR_MS } from '../order/accounts.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Meter } from '../order/meter.ts';
import type { Spending } from '../order/spending.ts';
import { Timers } from '../timers.ts';
import type { Entry } from './entry.ts';
import { hoursFor, lackOfHours } from '../order/limits.ts';

/** The candidates that one budget has judged, each with whether it was covered. */
class Judged {
  readonly candidates = new Map<Candidate, boolean>();
  /** By resource: no verdict changes while what is free stays from `least` to below `most`. */
  readonly bounds = new Map<string, { least: number; most: number }>();

  constructor(private readonly meter: Meter) {}

  judge(candidate: Candidate, now: number): boolean {
    const { meter } = this;
    const lack = lackOfHours(candidate, meter, now);
    for (const [resource, hours] of lack ? [lack] : hoursFor(candidate, meter)) {
      const bounds = ensure(this.bounds, resource, () => ({ least: -Infinity, most: Infinity }));
      if (lack) bounds.most = Math.min(bounds.most, hours);
      else bounds.least = Math.max(bounds.least, hours);
    }
    this.candidates.set(candidate, !lack);
    return !lack;
  }

  /** The candidates whose verdict has changed. */
  review(now: number): Candidate[] {
    const stands = [...this.bounds].every(([resource, { least, most }]) => {
      const free = this.meter.freeAt(resource, now);
      return least <= free && free < most;
    });
    if (stands) return [];
    this.bounds.clear();
    return [...this.candidates].flatMap(([one, wasCovered]) => (this.judge(one, now) === wasCovered ? [] : one));
  }

  /** When the work that runs will have spent so much that some candidate is covered no more. */
  runsShortAt(now: number): number {
    const times = [...this.bounds].map(([resource, { least }]) => {
      const rate = this.meter.rateOf(resource, now);
      return rate > 0 ? now + Math.floor(((this.meter.freeAt(resource, now) - least) / rate) * HOUR_MS) + 1 : Infinity;
    });
    return Math.min(...times);
  }
}

/** The waiting groups by budget, so that each leaves its line as soon as the hours for it run out, and comes back with them. */
export class BudgetIndex {
  readonly timers = new Timers<Meter>();
  readonly #judged = new Map<Meter, Judged>();

  constructor(private readonly spending: Spending) {}

  /** Replaces a group's entry, while the meters are still as they were when its candidates were checked. */
  replace(before: Entry, after: Entry, now: number): void {
    for (const meter of this.spending.metersOf(after.queue)) {
      const judged = ensure(this.#judged, meter, () => new Judged(meter));
      for (const candidate of before.all) judged.candidates.delete(candidate);
      for (const candidate of after.all) judged.judge(candidate, now);
      if (before.commitment) meter.commit(before.commitment, -1n);
      if (after.commitment) meter.commit(after.commitment, 1n);
      this.spending.changed.add(meter);
    }
  }

  /** The groups that a budget now judges otherwise. */
  review(now: number): Group[] {
    const { changed } = this.spending;
    for (const meter of this.timers.due(now)) changed.add(meter);
    return drain(changed).flatMap((meter) => {
      if (now >= meter.period.until) meter.advance(now);
      const judged = this.#judged.get(meter);
      const candidates = judged?.review(now) ?? [];
      this.timers.set(meter, Math.min(meter.period.until, judged?.runsShortAt(now) ?? Infinity));
      return candidates.map(({ group }) => group);
    });
  }
}
