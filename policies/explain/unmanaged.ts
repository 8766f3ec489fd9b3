import { places } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { unitOf } from '../nodes/records.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Unmanaged } from '../published/status.ts';

/** It keeps the status small, whatever the policy limits. */
const MOST_ROWS = 64;

/** A row for each resource that a queue limits. Only `placement` makes podgate watch those pods. */
export function unmanagedIn({ policy, cache }: View): { unmanaged?: Unmanaged[] } {
  const { known, unmanaged } = cache.room.nodes;
  if (!policy || !known || !places(policy)) return {};
  const limited = new Set<string>();
  for (const queue of cache.queues.values()) {
    for (const { resource } of queue.parent ? [] : queue.named.keys()) limited.add(resource);
    for (const resource of queue.policy.users.limit.keys()) limited.add(resource);
  }
  return {
    unmanaged: [...limited].slice(0, MOST_ROWS).map((resource) => ({
      resource,
      held: formatQuantity((unmanaged.get(resource) ?? 0n) * unitOf(resource), resource),
    })),
  };
}
