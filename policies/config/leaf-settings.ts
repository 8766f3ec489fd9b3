import type { QueuePolicy } from './policy.ts';
import { policySchema } from './schema.ts';
import { parseDuration } from '../pods/time.ts';

/** The settings that only a leaf reads, and that `queue` has changed from their defaults. */
export function leafSettingsOf({
  backfillFor,
  borrowBeforeNextFlavor,
  preemption,
  startTimeout,
  recovery,
  rolloutSurge,
  placement,
  maxRuntime,
  maxPriority,
  maxWaitingPods,
  users,
}: QueuePolicy): string[] {
  const defaults = policySchema.properties.queues.additionalProperties.properties;
  const changed = {
    backfillFor: backfillFor !== parseDuration(defaults.backfillFor.default),
    borrowBeforeNextFlavor,
    placement,
    maxRuntime: maxRuntime < Infinity,
    maxPriority: maxPriority < Infinity,
    maxWaitingPods: maxWaitingPods !== defaults.maxWaitingPods.default,
    users: users.limit.size > 0 || users.fair || users.label !== undefined,
    preemption: Object.values(preemption).some(Boolean),
    rolloutSurge: rolloutSurge.size > 0,
    startTimeout:
      startTimeout.evict || startTimeout.after !== parseDuration(defaults.startTimeout.properties.after.default),
    recovery: !recovery.evict || recovery.after !== parseDuration(defaults.recovery.properties.after.default),
  };
  return Object.entries(changed).flatMap(([key, isChanged]) => (isChanged ? key : []));
}

/** The queue without what would evict a pod or end it. */
export const observing = (queue: QueuePolicy): QueuePolicy => ({
  ...queue,
  preemption: {
    ...queue.preemption,
    lowerPriority: false,
    reclaim: false,
    fairShare: false,
    lowerPriorityBorrowers: false,
  },
  startTimeout: { ...queue.startTimeout, evict: false },
  recovery: { ...queue.recovery, evict: false },
  maxRuntime: Infinity,
});
