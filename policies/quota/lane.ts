import { compareAsks, fits, type Ask } from './ask.ts';
import type { Account, Room } from './ledger.ts';
import { Page, rowOf } from './page.ts';

const ROWS_A_PAGE = 12;

/** A condition on an ask. It is tried on a row's bounds first, where false means that no ask within them matches. */
export interface Condition {
  mayMatch(page: Page, row: number): boolean;
  matches(ask: Ask): boolean;
}

/** One search on its way through a lane's pages. */
class Walk {
  looks = 0;
  /** The row whose head is the best match so far. */
  page: Page | undefined;
  row = 0;

  constructor(
    private readonly limits: readonly number[],
    private readonly room: Room,
    private readonly before: Ask | undefined,
    private readonly condition: Condition | undefined,
  ) {}

  /** Heads are tried before any page below them, since an early match rules most of those out. */
  through(page: Page): void {
    const { rows } = page;
    this.looks += rows;
    let open = 0;
    for (let row = 0; row < rows; row++) {
      if (!page.mayFit(row, this.limits) || !this.#isAhead(page, row) || !this.#mayMatch(page, row)) continue;
      open |= 1 << row;
      if (!this.#matches(page, row)) continue;
      this.page = page;
      this.row = row;
    }
    for (let row = 0; page.children && row < rows; row++) {
      const child = open & (1 << row) && this.#isAhead(page, row) ? page.children[row] : undefined;
      if (child) this.through(child);
    }
  }

  #isAhead(page: Page, row: number): boolean {
    return this.page === undefined || page.isAhead(row, this.page, this.row);
  }

  #mayMatch(page: Page, row: number): boolean {
    const { before, condition } = this;
    if (before && compareAsks(page.heads[row] ?? before, before) >= 0) return false;
    return !condition || condition.mayMatch(page, row);
  }

  #matches(page: Page, row: number): boolean {
    const excess = page.excess(row, this.limits);
    if (excess > 0 || (excess < 0 && !this.condition)) return excess < 0;
    const head = page.heads[row];
    return head !== undefined && (excess < 0 || fits(head, this.room)) && (this.condition?.matches(head) ?? true);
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
  /** The room of the search under way. */
  readonly #limits: number[];

  constructor(
    readonly kind: Ask['kind'],
    readonly might: number,
    readonly turf: string,
    readonly accounts: readonly Account[],
  ) {
    this.#limits = accounts.map(() => Infinity);
  }

  /** The ask that is first in line, unless the lane is empty. */
  get head(): Ask | undefined {
    return this.#top.heads[0];
  }

  /** Since when its longest-waiting ask has waited. */
  get since(): number {
    return this.head ? this.#top.since(0) : Infinity;
  }

  /** The first ask in line that fits the room, meets the condition and is ahead of `before`. */
  first(room: Room, before?: Ask, condition?: Condition): Ask | undefined {
    let i = 0;
    this.looks++;
    for (const account of this.accounts) {
      const limit = (this.#limits[i] = Number(room(account)));
      if (this.#top.least(0, i++) > limit) return undefined;
    }
    const walk = new Walk(this.#limits, room, before, condition);
    walk.through(this.#top);
    this.looks += walk.looks;
    return walk.page?.heads[walk.row];
  }

  add(ask: Ask): void {
    const row = rowOf(ask);
    if (!this.head) this.#top = new Page(row.length);
    let page = this.#top.children?.[0] ?? new Page(row.length);
    while (page.children) page = page.children[Math.max(0, page.indexFor(row) - 1)] ?? page;
    page.insert(page.indexFor(row), row, ask);
    ask.page = page;
    if (!page.parent) this.#top.adopt(0, page);
    for (; page.parent; page = page.parent) {
      const full = page.rows > ROWS_A_PAGE;
      if (full) page.parent.adopt(page.index + 1, page.split());
      if (!page.parent.gather(page) && !full) return;
    }
    if (page.rows > 1) (this.#top = new Page(row.length)).adopt(0, page);
  }

  /** Pages are dropped when empty and never merged, which keeps the depth within the log of all asks ever added. */
  delete(ask: Ask): void {
    let { page } = ask;
    ask.page = undefined;
    page?.remove(page.heads.indexOf(ask));
    for (; page?.parent; page = page.parent) {
      if (page.rows === 0) page.parent.remove(page.index);
      else if (!page.parent.gather(page)) return;
    }
  }
}
