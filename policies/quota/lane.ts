import { compareAsks, type Ask } from './ask.ts';
import type { Account } from './ledger.ts';
import { Page, rowOf } from './page.ts';

const ROWS_A_PAGE = 16;

export interface Search {
  /** Only an ask that needs no more than this of each account. */
  readonly room?: readonly bigint[];
  /** Only an ask ahead of this one. */
  readonly before?: Ask | undefined;
  /** Any other condition. It is asked of bounds first, where false means that no ask within them matches. */
  readonly where?: { mayMatch(page: Page, row: number): boolean; matches(ask: Ask): boolean };
}

export function within(amounts: readonly bigint[], room: readonly bigint[]): boolean {
  for (let i = 0; i < amounts.length; i++) if ((amounts[i] ?? 0n) > (room[i] ?? 0n)) return false;
  return true;
}

/** One search on its way through a lane's pages. */
class Walk {
  looks = 0;
  /** The row whose head is the best match so far. */
  page: Page | undefined;
  row = 0;
  readonly #limits: number[] = [];

  constructor(private readonly search: Search) {
    for (const amount of search.room ?? []) this.#limits.push(Number(amount));
  }

  through(page: Page): void {
    const { before, where } = this.search;
    this.looks += page.heads.length;
    for (let row = 0; row < page.heads.length; row++) {
      if (!this.#mayFit(page, row) || (this.page && !page.isAhead(row, this.page, this.row))) continue;
      const head = page.heads[row];
      if (!head || (before && compareAsks(head, before) >= 0) || (where && !where.mayMatch(page, row))) continue;
      const child = page.children.at(row);
      const fits = this.#allFit(page, row) || (!child && within(head.amounts, this.search.room ?? []));
      if (fits && (!where || where.matches(head))) {
        this.page = page;
        this.row = row;
      } else if (child) this.through(child);
    }
  }

  #mayFit(page: Page, row: number): boolean {
    for (let i = 0; i < this.#limits.length; i++) if (page.least(row, i) > (this.#limits[i] ?? 0)) return false;
    return true;
  }

  #allFit(page: Page, row: number): boolean {
    for (let i = 0; i < this.#limits.length; i++) {
      const [most, limit] = [page.most(row, i), this.#limits[i] ?? 0];
      // A limit may have been rounded up, so a tie is settled exactly.
      if (most > limit || (most === limit && most > (this.search.room?.[i] ?? 0n))) return false;
    }
    return true;
  }
}

/**
 * The asks of one queue that draw on the same accounts. They are sorted by size, in a B-tree whose rows know the bounds
 * and the earliest of the asks below them. So "the first that fits" skips what is too large and what is too late,
 * instead of walking the backlog. Sorted-set libraries keep no such bounds, and spatial ones know no order.
 */
export class Lane {
  /** How many rows its searches have looked at. */
  looks = 0;
  /** Its one row stands for the whole lane. */
  #top = new Page(0);

  constructor(
    readonly kind: Ask['kind'],
    readonly might: number,
    readonly turf: string,
    readonly accounts: readonly Account[],
  ) {}

  /** The ask that is first in line, unless the lane is empty. */
  get head(): Ask | undefined {
    return this.#top.heads[0];
  }

  /** Since when its longest-waiting ask has waited. */
  get since(): number {
    return this.#top.since(0);
  }

  first(search: Search): Ask | undefined {
    const walk = new Walk(search);
    walk.through(this.#top);
    this.looks += walk.looks;
    return walk.page?.heads[walk.row];
  }

  add(ask: Ask): void {
    const row = rowOf(ask);
    if (!this.head) this.#top = new Page(row.length);
    let page = this.#top.children[0] ?? new Page(row.length);
    for (let child; (child = page.children[Math.max(0, page.indexFor(row) - 1)]);) page = child;
    page.insert(page.indexFor(row), row, ask);
    if (!page.parent) this.#top.adopt(0, page);
    for (; page.parent; page = page.parent) {
      const full = page.heads.length > ROWS_A_PAGE;
      if (full) page.parent.adopt(page.parent.children.indexOf(page) + 1, page.split());
      if (!page.parent.gather(page) && !full) return;
    }
    if (page.heads.length > 1) (this.#top = new Page(row.length)).adopt(0, page);
  }

  /** Pages are dropped when empty and never merged, which keeps the depth within the log of the most asks ever held. */
  delete(ask: Ask): void {
    let { page } = ask;
    ask.page = undefined;
    page?.remove(page.heads.indexOf(ask));
    for (; page?.parent; page = page.parent) {
      if (page.heads.length === 0) page.parent.remove(page.parent.children.indexOf(page));
      else if (!page.parent.gather(page)) return;
    }
  }
}
