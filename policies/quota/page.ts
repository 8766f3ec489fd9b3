import { compareAsks, type Ask } from './ask.ts';

// The columns of a row. Three more follow for each account.
const PLACE = 0;
const SINCE = 1;
/** The negated priority and the age of the row's head. */
const RANK = 2;
const AGE = 3;
const ACCOUNTS = 4;
// The head's amount, the least amount, and the most, negated.
const OWN = 0;
const LEAST = 1;
const MOST = 2;

/** Bounds are doubles, which compare far faster than bigints. They are rounded outward, so they hide no ask. */
function below(amount: bigint): number {
  const near = Number(amount);
  return near > amount ? near - Math.abs(near) * Number.EPSILON : near;
}

/** A place on the Z-order curve, so that asks of about one size are neighbours. Only speed depends on it. */
function placeOf(amounts: readonly number[]): number {
  const bits = Math.min(24, Math.floor(52 / amounts.length));
  const cells = amounts.map((amount) => (Math.log2(amount + 1) * (1 << bits)) >> 7);
  let place = 0;
  for (let bit = bits - 1; bit >= 0; bit--) for (const cell of cells) place = place * 2 + ((cell >> bit) & 1);
  return place;
}

export function rowOf({ since, priority, age, amounts }: Ask): number[] {
  const row = [placeOf(amounts.map(Number)), since, -priority, age];
  for (const amount of amounts) row.push(Number(amount), below(amount), below(-amount));
  return row;
}

/**
 * A node of a lane's B-tree: a table with a row for each of its asks, or for each of its child pages. A row bounds
 * what it stands for, and has a head: the ask of those that is first in line. Rows lie side by side in one array,
 * because following a pointer to each made a long backlog several times slower.
 */
export class Page {
  parent: Page | undefined;
  rows = 0;
  heads: Ask[] = [];
  /** Unset in a page of asks. */
  children: Page[] | undefined;
  #cells: number[] = [];

  constructor(readonly width: number) {}

  /** Its row in its parent. */
  get index(): number {
    return this.parent?.children?.indexOf(this) ?? 0;
  }

  since(row: number): number {
    return this.#cell(row, SINCE);
  }

  least(row: number, account: number): number {
    return this.#cell(row, ACCOUNTS + 3 * account + LEAST);
  }

  most(row: number, account: number): number {
    return -this.#cell(row, ACCOUNTS + 3 * account + MOST);
  }

  /** False only if no ask of the row is within the limits. */
  mayFit(row: number, limits: readonly number[]): boolean {
    return this.#excess(row, LEAST, limits) <= 0;
  }

  /** By how much the row's head is over the limits at worst. At 0 only its exact amounts can tell. */
  excess(row: number, limits: readonly number[]): number {
    return this.#excess(row, OWN, limits);
  }

  /** Whether a row's head goes before another row's. Most are told apart without a look at the asks themselves. */
  isAhead(row: number, page: Page, other: number): boolean {
    const order = this.#cell(row, RANK) - page.#cell(other, RANK) || this.#cell(row, AGE) - page.#cell(other, AGE);
    if (order !== 0) return order < 0;
    const ours = this.heads[row];
    const theirs = page.heads[other];
    return ours !== theirs && ours !== undefined && theirs !== undefined && compareAsks(ours, theirs) < 0;
  }

  /** How many rows belong before this one. */
  indexFor(row: readonly number[]): number {
    let index = this.rows;
    while (index > 0 && this.#cell(index - 1, PLACE) > (row[PLACE] ?? 0)) index--;
    return index;
  }

  insert(index: number, row: readonly number[], head: Ask): void {
    this.rows++;
    this.#cells.splice(index * this.width, 0, ...row);
    this.heads.splice(index, 0, head);
  }

  /** Inserts a row for a child page. */
  adopt(index: number, child: Page): void {
    const head = child.heads[0];
    if (!head) return;
    this.insert(index, child.#cells.slice(0, this.width), head);
    (this.children ??= []).splice(index, 0, child);
    child.parent = this;
    this.gather(child);
  }

  remove(index: number): void {
    this.rows--;
    this.#cells.splice(index * this.width, this.width);
    this.heads.splice(index, 1);
    this.children?.splice(index, 1);
  }

  /** Moves the second half of the rows to a new page. */
  split(): Page {
    const next = new Page(this.width);
    next.rows = this.rows >> 1;
    this.rows -= next.rows;
    next.#cells = this.#cells.splice(this.rows * this.width);
    next.heads = this.heads.splice(this.rows);
    next.children = this.children?.splice(this.rows);
    if (next.children) for (const child of next.children) child.parent = next;
    else for (const ask of next.heads) ask.page = next;
    return next;
  }

  /** Works a child's row out again, and says whether it changed. */
  gather(child: Page): boolean {
    const { width } = this;
    const { index, rows } = child;
    let first = 0;
    for (let row = 1; row < rows; row++) if (child.isAhead(row, child, first)) first = row;
    const head = child.heads[first];
    let changed = head !== this.heads[index];
    if (head !== undefined) this.heads[index] = head;
    for (let column = 0; column < width; column++) {
      let value = child.#cell(first, column);
      const isBound = column < RANK || (column >= ACCOUNTS && (column - ACCOUNTS) % 3 !== OWN);
      for (let row = 0; isBound && row < rows; row++)
        if (child.#cell(row, column) < value) value = child.#cell(row, column);
      changed ||= value !== this.#cell(index, column);
      this.#cells[index * width + column] = value;
    }
    return changed;
  }

  #excess(row: number, column: number, limits: readonly number[]): number {
    let worst = -1;
    for (let i = 0; i < limits.length && worst <= 0; i++) {
      const excess = this.#cell(row, ACCOUNTS + 3 * i + column) - (limits[i] ?? 0);
      if (excess > worst) worst = excess;
    }
    return worst;
  }

  #cell(row: number, column: number): number {
    return this.#cells[row * this.width + column] ?? Infinity;
  }
}
