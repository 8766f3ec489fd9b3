import { randomUUID } from 'node:crypto';
import { ensure } from '../../../policies/collections.ts';
import { addTo, max } from '../../../policies/pods/amounts.ts';
import type { Queue } from '../../../policies/quota/queue.ts';
import type { Slot } from '../../../policies/quota/slots.ts';
import { parseQuantity } from '../../../policies/pods/quantity.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { Engine } from '../../../policies/engine/engine.ts';
import type { View } from '../../../policies/engine/view.ts';
import type { Status } from '../../../policies/explain/status.ts';
import { totalsIn, type Totals } from '../../../policies/explain/totals.ts';
import { atOnce } from '../../../policies/stepwise.ts';
import { inputsOf, type Sight } from '../cluster/sight.ts';

/** The leader's books, rebuilt as far as the caller's rights reach. */
export interface LocalBooks {
  view: View;
  /** Whether it holds every namespace's pods. */
  whole: boolean;
  isExcerpt: boolean;
}

/** Charges each queue what the status says that its own pods use beyond those in sight. */
function chargeUnseen(engine: Engine, status: Status, now: number): void {
  const { books } = engine.view();
  const trees = new Map<Queue, Map<Queue, Totals>>();
  const unseen = new Map<Queue | undefined, Map<Slot, bigint>>();
  for (const { name, resources } of status.queues) {
    const queue = books.queues.get(name);
    if (!queue) continue;
    const seen = ensure(trees, queue.root, () => atOnce(totalsIn(queue.root, books.treeOf(queue).present))).get(queue);
    for (const { resource, flavor, used } of resources) {
      const slot = queue.slots.get(resource, flavor);
      if (!slot) continue;
      const cost = new Map([[slot, max(0n, parseQuantity(used) - (seen?.get(slot)?.used ?? 0n))]]);
      // A parent's figure includes its children's.
      addTo(
        ensure(unseen, queue, () => new Map<Slot, bigint>()),
        cost,
      );
      addTo(
        ensure(unseen, queue.parent, () => new Map<Slot, bigint>()),
        cost,
        -1n,
      );
    }
  }
  for (const [queue, amounts] of unseen) {
    const cost = new Map([...amounts].filter(([, amount]) => amount > 0n));
    if (queue) engine.apply({ kind: 'unseenUsage', queue: queue.policy.name, cost }, now);
  }
}

/** `asked` counts too where the caller may get those pods but not list them. */
export function rebuildBooks(sight: Sight, asked: readonly PodRecord[], now: number): LocalBooks {
  const engine = new Engine(randomUUID);
  const listed = new Set(sight.pods.map(({ uid }) => uid));
  const pods = [...sight.pods, ...asked.filter(({ uid }) => !listed.has(uid))];
  for (const input of inputsOf(sight, pods)) engine.apply(input, now);
  while (engine.advance(now) <= now);
  const whole = sight.listed === 'all';
  if (!whole) chargeUnseen(engine, sight.status, now);
  return { view: engine.view(), whole, isExcerpt: sight.isExcerpt === true };
}
