import { compareText, ensure } from '../../../policies/collections.ts';
import { advanced, DAY_MS, KEPT_DAYS, resourceIn, type UsageRecord } from '../../../policies/order/history.ts';
import { sum } from '../../../policies/published/usage.ts';

export interface HoursRow {
  readonly queue: string;
  readonly user?: string | undefined;
  /** Core-hours, byte-hours and device-hours. */
  readonly hours: Readonly<Record<string, number>>;
  /** The part of `hours` by pods that would have waited, had their queue been enforced. */
  readonly wouldHaveWaited?: Readonly<Record<string, number>>;
}

export interface UsageReport {
  /** The midnight in UTC from which it counts, in RFC 3339. */
  readonly from: string;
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

/** Resource-hours up to `now`. Totals are kept by day, so the whole of the day in which `since` began counts. */
export function usageReport(stored: UsageRecord, now: number, since: number, by: 'queue' | 'user'): UsageReport {
  const { at, rows } = advanced(stored, now);
  const today = Math.floor(at / DAY_MS);
  const days = Math.min(KEPT_DAYS, today - Math.floor((at - since) / DAY_MS) + 1);
  const totals = new Map<string, { queue: string; user: string | undefined; hours: Map<string, number> }>();
  for (const { queue, hours, ...row } of rows) {
    const user = by === 'user' ? (row.user ?? '') : undefined;
    for (const [resource, daily] of Object.entries(hours)) {
      const used = sum(daily.slice(0, days));
      if (used === 0) continue;
      const total = ensure(totals, `${queue} ${user}`, () => ({ queue, user, hours: new Map<string, number>() }));
      total.hours.set(resource, (total.hours.get(resource) ?? 0) + used);
    }
  }
  return {
    from: new Date((today - days + 1) * DAY_MS).toISOString(),
    rows: [...totals.values()]
      .sort((a, b) => compareText(a.queue, b.queue) || compareText(a.user ?? '', b.user ?? ''))
      .map((row) => ({ ...row, ...split(row.hours) })),
  };
}
