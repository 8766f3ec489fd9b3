import { parseQuantity, UNIT } from '../../policies/pods/quantity.ts';
import type { QueueStatus, Status } from '../../policies/quota/status.ts';
import type { QueueRow } from './page/view.ts';

const amount = (quantity: string): number => Number(parseQuantity(quantity)) / Number(UNIT);

function rowOf({ name, paused, resources, running, waiting, oldestSince }: QueueStatus, depth: number): QueueRow {
  const usage = resources.map(({ resource, flavor, used, quota, borrowed }) => ({
    name: flavor === undefined ? resource : `${resource} (${flavor})`,
    used: amount(used),
    quota: amount(quota),
    borrowed: amount(borrowed),
  }));
  return { name, depth, paused, usage, running, waiting, oldest: oldestSince ? Date.parse(oldestSince) : undefined };
}

/** Each queue followed by its descendants. */
export function treeOf({ queues }: Status): QueueRow[] {
  const children = new Map<string | undefined, QueueStatus[]>();
  for (const queue of queues) children.set(queue.parent, [...(children.get(queue.parent) ?? []), queue]);
  const rows: QueueRow[] = [];
  const visit = (queue: QueueStatus, depth: number): QueueRow => {
    const row = rowOf(queue, depth);
    rows.push(row);
    for (const child of children.get(queue.name) ?? []) {
      const { running, waiting, oldest } = visit(child, depth + 1);
      row.running += running;
      row.waiting += waiting;
      if (oldest !== undefined) row.oldest = Math.min(oldest, row.oldest ?? oldest);
    }
    return row;
  };
  for (const root of children.get(undefined) ?? []) visit(root, 0);
  return rows;
}

export function subtreeOf(rows: readonly QueueRow[], name: string): Set<string> {
  const names = new Set([name]);
  const start = rows.findIndex((row) => row.name === name);
  for (const row of rows.slice(start + 1)) {
    if (row.depth <= (rows[start]?.depth ?? Infinity)) break;
    names.add(row.name);
  }
  return names;
}
