import type { Paged } from './browser/view.ts';

/** A page past the end is the last, since a list may shrink while it is read. */
export function pageOf<Row>(all: readonly Row[], wanted: number, size: number): Paged<Row> {
  const pages = Math.max(1, Math.ceil(all.length / size));
  const page = Math.min(wanted, pages);
  return { rows: all.slice((page - 1) * size, page * size), total: all.length, page, pages };
}
