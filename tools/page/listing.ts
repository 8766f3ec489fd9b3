import { needsPerson } from '../../policies/published/reasons.ts';
import { waitsForOtherWork } from '../../policies/explain/estimable.ts';
import type { Listing, WaitRow } from './browser/view.ts';
import { pageOf } from './paging.ts';

const PAGE_ROWS = 50;
const SHOWN_PODS = 3;

export interface Filter {
  search: string;
  queues: ReadonlySet<string> | undefined;
  reason: string;
  page: number;
}

/** One page of the rows that hold every word of the search, in any case. */
export function listingOf(all: readonly WaitRow[], { search, queues, reason, page }: Filter): Listing {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (row: WaitRow): boolean => {
    if (words.length === 0) return true;
    const names = [row.name, ...row.podNames].map((name) => `${row.namespace}/${name}`);
    const text = [...names, row.queue, row.reason, row.figures].join(' ').toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const found = all.filter((row) => (queues?.has(row.queue) ?? true) && matches(row));
  const reasons = new Map<string, number>(reason ? [[reason, 0]] : []);
  for (const row of found) reasons.set(row.reason, (reasons.get(row.reason) ?? 0) + row.pods);
  const chosen = reason ? found.filter((row) => row.reason === reason) : found;
  const shown = pageOf(chosen, page, PAGE_ROWS);
  const rows = shown.rows.map((row) => ({
    ...row,
    podNames: row.podNames.slice(0, SHOWN_PODS),
    needsPerson: needsPerson(row.reason),
    estimable: waitsForOtherWork(row.reason),
  }));
  return { ...shown, rows, reasons: [...reasons].sort((a, b) => b[1] - a[1]) };
}
