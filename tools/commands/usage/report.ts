import { compareText, ensure } from '../../../policies/collections.ts';
import { DAY_MS, KEPT_DAYS, resourceIn, type UsageRow } from '../../../policies/order/accounts.ts';
import { advanced, type UsageRecord } from '../../../policies/order/history.ts';
import { sum } from '../../../policies/published/usage.ts';

export type By = 'queue' | 'user' | 'flavor' | 'namespace';

/** It has the one of `user`, `flavor` and `namespace` that the hours are split by. That is empty where they have none. */
export interface HoursRow extends Partial<Record<By, string>> {
  readonly queue: string;
  /** Core-hours, byte-hours and device-hours. */
  readonly hours: Readonly<Record<string, number>>;
  /** The part of `hours` by pods that would have waited, had their queue been enforced. */
  readonly wouldHaveWaited?: Readonly<Record<string, number>>;
}

export interface UsageReport {
  /** The midnights in UTC between which it counts, in RFC 3339. With no `until`, it counts up to now. */
  readonly from: string;
  readonly until?: string | undefined;
  readonly rows: readonly HoursRow[];
}

function split(all: ReadonlyMap<string, number>): Pick<HoursRow, 'hours' | 'wouldHaveWaited'> {
  const sorted = [...all].sort(([a], [b]) => compareText(a, b));
  const marked = sorted.flatMap(([name, hours]) =>
    name === resourceIn(name) ? [] : [[resourceIn(name), hours] as const],
  );
  return {
    hours: Object.fromEntries(sorted.filter(([name]) => name === resourceIn(name))),
    ...(marked.length > 0 && { wouldHaveWaited: Object.fromEntries(marked) }),
  };
}

interface Total {
  readonly queue: string;
  readonly label: string;
  readonly hours: Map<string, number>;
}

function totalsOf(
  rows: readonly UsageRow[],
  labelOf: (row: UsageRow) => string,
  hoursOf: (daily: readonly number[]) => number,
): Map<string, Total> {
  const totals = new Map<string, Total>();
  for (const row of rows) {
    const { queue } = row;
    const label = labelOf(row);
    const { hours } = ensure(totals, `${queue} ${label}`, () => ({ queue, label, hours: new Map<string, number>() }));
    for (const [resource, daily] of Object.entries(row.hours))
      if (hoursOf(daily) > 0) hours.set(resource, (hours.get(resource) ?? 0) + hoursOf(daily));
  }
  return totals;
}

/** The record rounds to seven digits, so a smaller part of a queue's hours is no remainder. */
const ROUNDING = 1e-5;

/** Totals are kept by day, so the whole of each day that the span touches counts. */
export function usageReport(
  stored: UsageRecord,
  now: number,
  asked: { since: number; until?: number; by: By },
): UsageReport {
  const { at, rows, flavors = [], namespaces = [] } = advanced(stored, now);
  const { since, until = Infinity, by } = asked;
  const today = Math.floor(at / DAY_MS);
  const first = Math.min(today, Math.max(today - KEPT_DAYS + 1, Math.floor(since / DAY_MS)));
  const end = Math.max(first, Math.min(today + 1, Math.ceil(until / DAY_MS)));
  const hoursOf = (daily: readonly number[]): number => sum(daily.slice(today + 1 - end, today + 1 - first));
  const labelled = { queue: [], user: rows, flavor: flavors, namespace: namespaces }[by].filter(({ user }) => user);
  const [whole, named] = [rows, labelled].map((some) => totalsOf(some, () => '', hoursOf));
  // What no user, flavor or namespace accounts for is the row that has none.
  for (const [key, { hours }] of whole ?? []) {
    for (const [resource, all] of hours) {
      const rest = all - (named?.get(key)?.hours.get(resource) ?? 0);
      if (rest > all * ROUNDING) hours.set(resource, rest);
      else hours.delete(resource);
    }
  }
  const totals = new Map([...(whole ?? []), ...totalsOf(labelled, ({ user = '' }) => user, hoursOf)]);
  const midnight = (day: number): string => new Date(day * DAY_MS).toISOString();
  return {
    from: midnight(first),
    until: until < Infinity ? midnight(Math.max(first, Math.ceil(until / DAY_MS))) : undefined,
    rows: [...totals.values()]
      .filter(({ hours }) => hours.size > 0)
      .sort((a, b) => compareText(a.queue, b.queue) || compareText(a.label, b.label))
      .map(({ queue, label, hours }) => ({ queue, ...(by !== 'queue' && { [by]: label }), ...split(hours) })),
  };
}
