import { max } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import type { Stepwise } from '../stepwise.ts';

export type Totals = ReadonlyMap<Slot, { readonly quota: bigint; readonly used: bigint }>;

/** Tenants choose what they borrow, so each queue could otherwise gather a row for every slot of its tree. */
export const MOST_IDLE_ROWS = 32;

/**
 * For each queue of a tree, the quota at and below it and what the pods there are charged: in the slots that it names,
 * those that it uses, and the first `MOST_IDLE_ROWS` others that it has used.
 */
export function* totalsIn(root: Queue, usage: Usage): Stepwise<Map<Queue, Totals>> {
  const byQueue = new Map<Queue, Totals>();
  for (const queue of root.subtree()) {
    const totals = new Map<Slot, { quota: bigint; used: bigint }>();
    const add = (slot: Slot, quota: bigint, used: bigint): void => {
      const sum = totals.get(slot);
      if (!slot.isLocal) totals.set(slot, { quota: quota + (sum?.quota ?? 0n), used: used + (sum?.used ?? 0n) });
    };
    for (const [slot, { quota }] of queue.named) add(slot, quota, 0n);
    for (const [slot, used] of usage.of(queue)) add(slot, 0n, used);
    for (const child of queue.children) {
      for (const [slot, { quota, used }] of byQueue.get(child) ?? []) {
        add(slot, quota, used - max(0n, usage.used(child, slot) - child.bounds(slot).keeps));
      }
      yield;
    }
    let idle = 0;
    for (const [slot, { used }] of totals) {
      if (used === 0n && !queue.named.has(slot) && ++idle > MOST_IDLE_ROWS) totals.delete(slot);
    }
    byQueue.set(queue, totals);
    yield;
  }
  return byQueue;
}
