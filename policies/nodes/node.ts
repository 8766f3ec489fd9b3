import { ensure } from '../collections.ts';
import { isPort } from '../pods/needs.ts';
import { isCounter, type NodeRecord, type Takes } from './records.ts';

/** One resource of one node. *Present* and *planned* mean what they do for quota. */
export interface Row {
  total: number;
  present: number;
  planned: number;
  /** The part of those that will not end by itself: unmanaged pods, a service's, and those that hang in Terminating. */
  fixed: number;
  /** What is reserved for overdue groups. */
  reserved: number;
}

export type Column = Exclude<keyof Row, 'total'>;

/** The columns of what runs and will not end. */
export const FIXED: readonly Column[] = ['present', 'planned', 'fixed'];

const rowOf = (total: number): Row => ({ total, present: 0, planned: 0, fixed: 0, reserved: 0 });
const PLENTY = 2 ** 30;
const NONE = rowOf(0);
const ONE = rowOf(1);
const UNLIMITED = rowOf(PLENTY);

/** How many pods a counter has on a node, in some view. */
export const countOn = (node: Node, counter: string, free: Free): number => PLENTY - free(node, counter);

const unused = (resource: string): Readonly<Row> => (isCounter(resource) ? UNLIMITED : isPort(resource) ? ONE : NONE);

/** What is allocated on one node. Pods can be known before their node is, or after it has gone. */
export class Node {
  record: NodeRecord | undefined;
  readonly rows = new Map<string, Row>();
  /** A small number that stands for its present record. */
  index = -1;

  constructor(readonly name: string) {}

  get usable(): boolean {
    return this.record !== undefined && !this.record.unusable;
  }

  row(resource: string): Readonly<Row> {
    return this.rows.get(resource) ?? unused(resource);
  }

  describe(record: NodeRecord | undefined): void {
    this.record = record;
    this.#edit(
      [...this.rows].map(([resource]) => [resource, 0]),
      (row, _, resource) => (row.total = unused(resource).total),
    );
    this.#edit(record?.allocatable ?? [], (row, amount) => (row.total = amount));
  }

  allocate(takes: Takes, columns: readonly Column[], by: 1 | -1): void {
    this.#edit(takes, (row, amount) => {
      for (const column of columns) row[column] += by * amount;
    });
  }

  #edit(takes: Takes, edit: (row: Row, amount: number, resource: string) => void): void {
    for (const [resource, amount] of takes) {
      const unallocated = unused(resource).total;
      const row = ensure(this.rows, resource, () => rowOf(unallocated));
      edit(row, amount, resource);
      if (row.total === unallocated && row.present + row.planned + row.reserved === 0) this.rows.delete(resource);
    }
  }
}

/** How much of a resource a node has left, in some view of the cluster. */
export type Free = (node: Node, resource: string) => number;

/** Amounts by node and resource. */
export class OnNodes {
  readonly amounts = new Map<Node, Map<string, number>>();

  get(node: Node, resource: string): number {
    return this.amounts.get(node)?.get(resource) ?? 0;
  }

  add(node: Node, takes: Takes, times = 1): this {
    const amounts = ensure(this.amounts, node, () => new Map<string, number>());
    for (const [resource, amount] of takes) amounts.set(resource, (amounts.get(resource) ?? 0) + times * amount);
    return this;
  }

  addAll({ amounts }: OnNodes): this {
    for (const [node, takes] of amounts) this.add(node, [...takes]);
    return this;
  }

  /** The view in which these amounts are free as well, or with -1 are taken. */
  upon(free: Free, times: 1 | -1 = 1): Free {
    return this.amounts.size === 0 ? free : (node, resource) => free(node, resource) + times * this.get(node, resource);
  }
}

/** How many pods that take this would fit. */
export function fitOn(node: Node, takes: Takes, free: Free): number {
  let most = Infinity;
  for (const [resource, amount] of takes) {
    most = Math.min(most, Math.floor(free(node, resource) / amount));
    if (most <= 0) return 0;
  }
  return most;
}
