import { ensure } from '../collections.ts';
import type { Flavor } from '../pods/flavor.ts';
import { selects } from '../pods/selector.ts';
import { Layout } from './layout.ts';
import { Node, type Column } from './node.ts';
import { isCounter, spareOf, unitOf, type NodeRecord, type Takes } from './records.ts';
import { Suitability } from './suits.ts';

/** Room that something takes on a node. */
export interface Allocation {
  readonly node: Node;
  readonly takes: Takes;
  readonly columns: readonly Column[];
}

/** How many of the latest gains of room are remembered, and how many distinct sizes of pod are shared. */
const MOST_GAINS = 1024;
const MOST_SIZES = 10_000;

/** The cluster's nodes, and what is allocated on each. */
export class Nodes {
  /** Unset if nothing tells the engine of nodes. */
  known: boolean | undefined;
  /** Whether the labels of unmanaged pods are known. */
  labelsKnown = true;
  /** The counters of the pods that a required affinity is for. With those, even empty nodes can gain or lose room. */
  readonly attracting = new Set<string>();
  /** Counts every change. */
  version = 0;
  /** Counts the changes to nodes themselves. */
  layoutVersion = 0;
  /** Counts the changes to nodes, and to what will not end on them. */
  lastingVersion = 0;
  /** How many nodes all searches have looked at, as a measure of work. */
  searched = 0;
  readonly byName = new Map<string, Node>();
  readonly suitability = new Suitability();
  /** What unmanaged pods take on all nodes, in the units of `Takes`. */
  readonly unmanaged = new Map<string, bigint>();
  readonly #allocations = new Map<object | string, Allocation>();
  readonly #sizes = new Map<string, Takes>();
  /** The nodes that last gained room, in order, and how many came before them. */
  #gains: Node[] = [];
  #earlierGains = 0;
  #layout: Layout | undefined;

  get layout(): Layout {
    return (this.#layout ??= new Layout([...this.byName.values()], this.suitability.for, (resource) =>
      this.unmanaged.has(spareOf(resource)),
    ));
  }

  /** How often any node has gained room. */
  get gains(): number {
    return this.#earlierGains + this.#gains.length;
  }

  /** Nothing, if that is too long ago. */
  gainedSince(gains: number): Node[] | undefined {
    return gains < this.#earlierGains ? undefined : this.#gains.slice(gains - this.#earlierGains);
  }

  offered(resource: string, flavor: Flavor | undefined): bigint {
    return this.of(flavor).reduce((sum, node) => sum + BigInt(node.row(resource).total), 0n) * unitOf(resource);
  }

  /** The usable nodes of a flavor, or else all. */
  of(flavor: Flavor | undefined): Node[] {
    const selector = { matchLabels: flavor?.nodeLabels };
    return this.layout.usable.filter(({ record }) => selects(selector, record?.labels ?? {}));
  }

  setKnown(known: boolean): void {
    if (known !== this.known) this.#layoutChanged();
    this.known = known;
  }

  setLabelsKnown(known: boolean): void {
    if (known === this.labelsKnown) return;
    this.labelsKnown = known;
    this.version++;
    this.#layoutChanged();
  }

  /** Whether all is known that a shape's place depends on. */
  knowAllFor({ needsLabels }: { needsLabels: boolean }): boolean {
    return this.known === true && (this.labelsKnown || !needsLabels);
  }

  describe(name: string, record: NodeRecord | undefined): void {
    if (JSON.stringify(this.byName.get(name)?.record) === JSON.stringify(record)) return;
    const node = ensure(this.byName, name, () => new Node(name));
    node.describe(record);
    this.suitability.renumber(node, this.byName);
    this.#layout = undefined;
    this.#layoutChanged();
    this.#changed(node, true);
  }

  allocationOf(key: object | string): Allocation | undefined {
    return this.#allocations.get(key);
  }

  /** What each unmanaged pod takes, by its UID. */
  *outsiders(): Generator<[string, Allocation]> {
    for (const [key, allocation] of this.#allocations) if (typeof key === 'string') yield [key, allocation];
  }

  /** Replaces what is allocated under a key. With no node, nothing is. */
  allocate(key: object | string, name?: string, takes: Takes = [], columns: readonly Column[] = []): void {
    const old = this.#allocations.get(key);
    if (!old && name === undefined) return;
    if (this.#sizes.size > MOST_SIZES) this.#sizes.clear();
    takes = ensure(this.#sizes, takes.join(), () => takes);
    const stays = old?.node.name === name && old?.takes === takes;
    if (stays && old.columns === columns) return;
    this.#countChange(old, takes, columns);
    old?.node.allocate(old.takes, old.columns, -1);
    if (name === undefined) this.#allocations.delete(key);
    else {
      const node = ensure(this.byName, name, () => new Node(name));
      node.allocate(takes, columns, 1);
      this.#allocations.set(key, { node, takes, columns });
      // One more pod in a domain can make room in another, under a spread constraint.
      this.#changed(node, !stays && takes.some(([resource]) => isCounter(resource)));
    }
    if (old) this.#changed(old.node, !stays || old.columns.some((column) => !columns.includes(column)));
  }

  #countChange(old: Allocation | undefined, takes: Takes, columns: readonly Column[]): void {
    if (columns.includes('fixed') || old?.columns.includes('fixed')) this.lastingVersion++;
    if (this.attracting.size === 0) return;
    if ([...takes, ...(old?.takes ?? [])].some(([resource]) => this.attracting.has(resource))) this.#layoutChanged();
  }

  #layoutChanged(): void {
    this.layoutVersion++;
    this.lastingVersion++;
  }

  #changed(node: Node, gained: boolean): void {
    this.version++;
    if (!node.record && node.rows.size === 0) this.byName.delete(node.name);
    if (!gained || this.#gains.push(node) < 2 * MOST_GAINS) return;
    this.#gains = this.#gains.slice(MOST_GAINS);
    this.#earlierGains += MOST_GAINS;
  }
}
