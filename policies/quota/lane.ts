import type { Ask } from './ask.ts';
import { compareAsks } from './ask.ts';
import type { Account } from './ledger.ts';

/** What holds for every ask in a part of a lane. The arrays follow the lane's `accounts`. */
export interface Bounds {
  readonly least: readonly bigint[];
  readonly most: readonly bigint[];
  readonly since: number;
}

class Node implements Bounds {
  left: Node | undefined;
  right: Node | undefined;
  readonly least: bigint[];
  readonly most: bigint[];
  since: number;

  constructor(
    readonly ask: Ask,
    readonly height: number,
  ) {
    this.least = [...ask.amounts];
    this.most = [...ask.amounts];
    this.since = ask.since;
  }

  gather(): this {
    const { left, right, ask } = this;
    for (let i = 0; i < ask.amounts.length; i++) {
      const own = ask.amounts[i] ?? 0n;
      this.least[i] = lesser(lesser(own, left?.least[i]), right?.least[i]);
      this.most[i] = greater(greater(own, left?.most[i]), right?.most[i]);
    }
    this.since = Math.min(ask.since, left?.since ?? Infinity, right?.since ?? Infinity);
    return this;
  }
}

const lesser = (a: bigint, b: bigint | undefined): bigint => (b !== undefined && b < a ? b : a);
const greater = (a: bigint, b: bigint | undefined): bigint => (b !== undefined && b > a ? b : a);

function insert(root: Node | undefined, node: Node): Node {
  if (!root) return node;
  const [near, far] = compareAsks(node.ask, root.ask) < 0 ? LEFT : RIGHT;
  const child = insert(root[near], node);
  root[near] = child;
  if (child.height <= root.height) return root.gather();
  root[near] = child[far];
  child[far] = root.gather();
  return child.gather();
}

const LEFT = ['left', 'right'] as const;
const RIGHT = ['right', 'left'] as const;

function join(left: Node | undefined, right: Node | undefined): Node | undefined {
  if (!left || !right) return left ?? right;
  if (left.height > right.height) {
    left.right = join(left.right, right);
    return left.gather();
  }
  right.left = join(left, right.left);
  return right.gather();
}

function remove(root: Node | undefined, ask: Ask): Node | undefined {
  if (!root) return undefined;
  if (root.ask === ask) return join(root.left, root.right);
  if (compareAsks(ask, root.ask) < 0) root.left = remove(root.left, ask);
  else root.right = remove(root.right, ask);
  return root.gather();
}

export interface Search {
  /** False only if no ask within these bounds matches. */
  mayMatch(bounds: Bounds): boolean;
  matches(ask: Ask): boolean;
  /** Look only at asks ahead of this one. */
  readonly before?: Ask | undefined;
}

function first(node: Node | undefined, search: Search): Ask | undefined {
  if (!node || !search.mayMatch(node)) return undefined;
  const earlier = first(node.left, search);
  if (earlier || (search.before && compareAsks(node.ask, search.before) >= 0)) return earlier;
  return search.matches(node.ask) ? node.ask : first(node.right, search);
}

/**
 * The asks of one queue that draw on the same accounts, in order. It is a treap whose nodes know the bounds of their
 * subtree, so a search skips what cannot fit instead of walking the backlog. Sorted-set libraries keep no such bounds.
 */
export class Lane {
  #root: Node | undefined;
  #seed = 1;

  constructor(
    readonly kind: Ask['kind'],
    readonly might: number,
    readonly turf: string,
    readonly accounts: readonly Account[],
  ) {}

  get empty(): boolean {
    return this.#root === undefined;
  }

  get head(): Ask | undefined {
    let node = this.#root;
    while (node?.left) node = node.left;
    return node?.ask;
  }

  /** Since when its longest-waiting ask has waited. */
  get since(): number {
    return this.#root?.since ?? Infinity;
  }

  add(ask: Ask): void {
    this.#seed = (this.#seed * 48271) % 2147483647;
    this.#root = insert(this.#root, new Node(ask, this.#seed));
  }

  delete(ask: Ask): void {
    this.#root = remove(this.#root, ask);
  }

  first(search: Search): Ask | undefined {
    return first(this.#root, search);
  }
}
