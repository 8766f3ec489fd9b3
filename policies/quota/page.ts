import { compareAsks, type Ask } from './ask.ts';

// The columns of a row. After them come two for each account: the least amount, and the most, negated.
const PLACE = 0;
const SINCE = 1;
/** The negated priority and the age of the row's head. */
const RANK = 2;
const AGE = 3;
const AMOUNTS = 4;

/** Bounds are doubles, which compare far faster than bigints. They are rounded outward, so they hide no ask. */
function below(amount: bigint): number {
  const near = Number(amount);
  return near > amount ? near - Math.abs(near) * Number.EPSILON : near;
}

/** A place on the Z-order curve, so that asks of about one size are neighbours. Only speed depends on it. */
function placeOf(row: readonly number[]): number {
  const bits = Math.min(20, Math.floor(104 / (row.length - AMOUNTS)));
  const cells: number[] = [];
  for (let i = AMOUNTS; i < row.length; i += 2) cells.push(Math.floor(Math.log2((row[i] ?? 0) + 1) * 2 ** (bits - 7)));
  let place = 0;
  for (let bit = bits - 1; bit >= 0; bit--) for (const cell of cells) place = place * 2 + ((cell >> bit) & 1);
  return place;
}

export function rowOf({ since, priority, age, amounts }: Ask): number[] {
  const row = [0, since, -priority, age];
  for (const amount of amounts) row.push(below(amount), below(-amount));
  row[PLACE] = placeOf(row);
  return row;
}

/**
 * A node of a lane's B-tree: a table with a row for each of its asks, or for each of its child pages. A row bounds
 * what it stands for, and has a head: the ask of those that is first in line. Rows lie side by side in one array,
 * because following a pointer to each made a long backlog several times slower.
 */
export class Page {
  parent: Page | undefined;
  heads: Ask[] = [];
  /** Empty in a page of asks. */
  children: Page[] = [];
  #cells: number[] = [];

  constructor(readonly width: number) {}

  since(row: number): number {
    return this.#cell(row, SINCE);
  }

  least(row: number, account: number): number {
    return this.#cell(row, AMOUNTS + 2 * account);
  }

  most(row: number, account: number): number {
    return -this.#cell(row, AMOUNTS + 2 * account + 1);
  }

  /** Whether a row's head goes before another row's. Most are told apart without a look at the asks themselves. */
  isAhead(row: number, page: Page, other: number): boolean {
    const order = this.#cell(row, RANK) - page.#cell(other, RANK) || this.#cell(row, AGE) - page.#cell(other, AGE);
    if (order !== 0) return order < 0;
    const [ours, theirs] = [this.heads[row], page.heads[other]];
    return ours !== undefined && theirs !== undefined && compareAsks(ours, theirs) < 0;
  }

  /** How many rows belong before this one. */
  indexFor(row: readonly number[]): number {
    let index = this.heads.length;
    while (index > 0 && this.#cell(index - 1, PLACE) > (row[PLACE] ?? 0)) index--;
    return index;
  }

  insert(index: number, row: readonly number[], head: Ask, child?: Page): void {
    this.#cells.splice(index * this.width, 0, ...row);
    this.heads.splice(index, 0, head);
    if (child) this.children.splice(index, 0, child);
    if (child) child.parent = this;
    else head.page = this;
  }

  remove(index: number): void {
    this.#cells.splice(index * this.width, this.width);
    this.heads.splice(index, 1);
    this.children.splice(index, 1);
  }

  /** Moves the second half of the rows to a new page. */
  split(): Page {
    const half = this.heads.length >> 1;
    const next = new Page(this.width);
    next.#cells = this.#cells.splice(half * this.width);
    next.heads = this.heads.splice(half);
    next.children = this.children.splice(half);
    for (const child of next.children) child.parent = next;
    if (next.children.length === 0) for (const ask of next.heads) ask.page = next;
    return next;
  }

  /** Adds a row for a child page. */
  adopt(index: number, child: Page): void {
    const [head] = child.heads;
    if (head) this.insert(index, child.#cells.slice(0, this.width), head, child);
    this.gather(child);
  }

  /** Works a child's row out again, and says whether it changed. */
  gather(child: Page): boolean {
    const { width } = this;
    const [from, to, index] = [child.#cells, this.#cells, this.children.indexOf(child)];
    let first = 0;
    for (let row = 1; row < child.heads.length; row++) if (child.isAhead(row, child, first)) first = row;
    const head = child.heads[first];
    let changed = head !== this.heads[index];
    if (head) this.heads[index] = head;
    for (let column = 0; column < width; column++) {
      let value = child.#cell(first, column);
      if (column !== RANK && column !== AGE) {
        for (let at = column; at < from.length; at += width) if ((from[at] ?? 0) < value) value = from[at] ?? 0;
      }
      changed ||= value !== to[index * width + column];
      to[index * width + column] = value;
    }
    return changed;
  }

  #cell(row: number, column: number): number {
    return this.#cells[row * this.width + column] ?? Infinity;
  }
}
