import { ensure } from '../collections.ts';
import { max } from '../pods/amounts.ts';
import { parseQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import type { Stepwise } from '../stepwise.ts';

const UNITS = ['1Gi', '1Mi', '1', '1m'].map((unit) => parseQuantity(unit));

/** Splits `total` in proportion to `weights`, in the largest unit that they are all made of, so that no GPU is halved. */
function split(total: bigint, weights: ReadonlyMap<Queue, bigint>, sum: bigint): Map<Queue, bigint> {
  const amounts = [total, ...weights.values()];
  const unit = UNITS.find((one) => amounts.every((amount) => amount % one === 0n)) ?? 1n;
  const parts = new Map<Queue, bigint>();
  let passed = 0n;
  let given = 0n;
  for (const [queue, weight] of weights) {
    passed += weight;
    const part = ((total * passed) / (sum * unit)) * unit - given;
    parts.set(queue, part);
    given += part;
  }
  return parts;
}

/**
 * For each queue of a tree, how much of its idle quota is in use outside its subtree. Usage names no lender. So what
 * is borrowed counts first against the parent's pool, and then against each sibling in proportion to what it offers.
 */
export function* lentIn(root: Queue, usage: Usage): Stepwise<Map<Queue, Map<Slot, bigint>>> {
  const lent = new Map<Queue, Map<Slot, bigint>>();
  for (const parent of root.subtree().reverse()) {
    const offers = new Map<Slot, Map<Queue, bigint>>();
    for (const child of parent.children) {
      for (const [slot, { owns, keeps }] of child.named) {
        const offer = owns - max(keeps, usage.used(child, slot));
        if (offer > 0n) ensure(offers, slot, () => new Map<Queue, bigint>()).set(child, offer);
      }
      yield;
    }
    for (const [slot, byChild] of offers) {
      yield;
      const offered = [...byChild.values()].reduce((sum, offer) => sum + offer, 0n);
      const stillIdle = usage.unused(parent, slot) - (lent.get(parent)?.get(slot) ?? 0n);
      if (offered <= stillIdle) continue;
      for (const [child, part] of split(offered - stillIdle, byChild, offered))
        if (part > 0n) ensure(lent, child, () => new Map<Slot, bigint>()).set(slot, part);
    }
  }
  return lent;
}
