export interface SortedNode<Item, Summary> {
  readonly item: Item;
  readonly weight: number;
  left: SortedNode<Item, Summary> | undefined;
  right: SortedNode<Item, Summary> | undefined;
  /** Of this item and all below it. */
  summary: Summary | undefined;
}

type Branch<Item, Summary> = SortedNode<Item, Summary> | undefined;

/**
 * A treap. It is written by hand because sorted-set libraries keep no summary of a subtree, which is what lets a search
 * skip most of a backlog. No two items may compare equal, and an item must not change its place while it is in the set.
 */
export class SortedSet<Item, Summary = never> {
  root: Branch<Item, Summary>;
  size = 0;
  #weight = 1;

  constructor(
    private readonly compare: (a: Item, b: Item) => number,
    private readonly summarise?: (item: Item, left: Summary | undefined, right: Summary | undefined) => Summary,
  ) {}

  get first(): Item | undefined {
    let node = this.root;
    while (node?.left) node = node.left;
    return node?.item;
  }

  get last(): Item | undefined {
    let node = this.root;
    while (node?.right) node = node.right;
    return node?.item;
  }

  add(item: Item): void {
    // Without `| 0`, V8 keeps each weight as a float, in an object of its own.
    this.#weight = ((this.#weight * 48271) % 0x3fffffdd) | 0;
    const node = { item, weight: this.#weight, left: undefined, right: undefined, summary: undefined };
    this.root = this.#insert(this.root, node);
    this.size++;
  }

  /** The item must be in the set. */
  delete(item: Item): void {
    this.root = this.#remove(this.root, item);
    this.size--;
  }

  [Symbol.iterator](): Generator<Item, undefined> {
    return this.from('left', 'right');
  }

  /** From the right, the last item comes first. */
  *from(start: 'left' | 'right', end: 'left' | 'right'): Generator<Item, undefined> {
    const above: SortedNode<Item, Summary>[] = [];
    for (let node = this.root; ; node = node[end]) {
      for (; node; node = node[start]) above.push(node);
      if (!(node = above.pop())) return;
      yield node.item;
    }
  }

  /** Adds its first items to a list, until that has `count`. */
  take(count: number, items: Item[] = [], node = this.root): Item[] {
    if (node?.left) this.take(count, items, node.left);
    if (node && items.length < count) items.push(node.item);
    return node?.right && items.length < count ? this.take(count, items, node.right) : items;
  }

  #link(node: SortedNode<Item, Summary>, left: Branch<Item, Summary>, right: Branch<Item, Summary>): typeof node {
    node.left = left;
    node.right = right;
    node.summary = this.summarise?.(node.item, left?.summary, right?.summary);
    return node;
  }

  #insert(node: Branch<Item, Summary>, added: SortedNode<Item, Summary>): typeof added {
    if (!node) return this.#link(added, undefined, undefined);
    if (this.compare(added.item, node.item) < 0) {
      const left = this.#insert(node.left, added);
      if (left.weight <= node.weight) return this.#link(node, left, node.right);
      return this.#link(left, left.left, this.#link(node, left.right, node.right));
    }
    const right = this.#insert(node.right, added);
    if (right.weight <= node.weight) return this.#link(node, node.left, right);
    return this.#link(right, this.#link(node, node.left, right.left), right.right);
  }

  #remove(node: Branch<Item, Summary>, item: Item): Branch<Item, Summary> {
    if (!node) throw new Error('The item is not in the set.');
    if (node.item === item) return this.#join(node.left, node.right);
    return this.compare(item, node.item) < 0
      ? this.#link(node, this.#remove(node.left, item), node.right)
      : this.#link(node, node.left, this.#remove(node.right, item));
  }

  #join(left: Branch<Item, Summary>, right: Branch<Item, Summary>): Branch<Item, Summary> {
    if (!left || !right) return left ?? right;
    return left.weight > right.weight
      ? this.#link(left, left.left, this.#join(left.right, right))
      : this.#link(right, this.#join(left, right.left), right.right);
  }
}
