import { ensure, tally } from '../../../policies/collections.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import type { View } from '../../../policies/engine/view.ts';
import { listOf, quote } from '../../../policies/errors.ts';
import { sizeOf } from '../../../policies/groups/pod-set.ts';
import { formatQuantity } from '../../../policies/pods/quantity.ts';
import type { Queue } from '../../../policies/quota/queue.ts';
import { labelOf } from '../../../policies/published/status-reading.ts';
import { atOnce } from '../../../policies/stepwise.ts';
import { totalsIn, type Totals } from '../../../policies/explain/totals.ts';

function pinnedPods(view: View): Map<Queue | undefined, number> {
  const counts = new Map<Queue | undefined, number>();
  for (const group of view.groupsByKey.values()) {
    for (const podSet of group.in('running').filter(({ sample }) => sample.wouldWait === 'PinnedNode'))
      tally(counts, view.queueOf(group, podSet), sizeOf([podSet]));
  }
  return counts;
}

/** Enforcing disturbs no running pod, so a list of the pods that fare differently would not show what it does to the next. */
export function enforcingWarnings(view: View, before: Policy): string[] {
  const trees = new Map<Queue, Map<Queue, Totals>>();
  const pinned = pinnedPods(view);
  return [...view.queues].flatMap(([name, queue]) => {
    if (!queue.policy.enforce || before.queues.get(name)?.enforce !== false) return [];
    const totals = ensure(trees, queue.root, () => atOnce(totalsIn(queue.root, view.usageOf(queue.root))));
    const over = [...(totals.get(queue) ?? [])].flatMap(([slot, { quota, used }]) => {
      const most = queue.parent ? queue.ceiling(slot) : quota;
      if (used <= most || (queue.parent && !queue.policy.isLeaf)) return [];
      return `${formatQuantity(used, slot.resource)} of ${formatQuantity(most, slot.resource)} ${labelOf(slot)}`;
    });
    const warnings = [
      over.length > 0 &&
        `queue ${quote(name)} becomes enforced while it holds ${listOf(over, 5)}. Its pods keep running, but new ones ` +
          'and replacements wait until it is within its quota. Raise the quota if that is not meant.',
      pinned.has(queue) &&
        `queue ${quote(name)} becomes enforced, and ${pinned.get(queue) ?? 0} of its pods were made with spec.nodeName. ` +
          'Their replacements will be refused. Give them a nodeSelector, or list them under exempt.',
    ];
    return warnings.filter((warning) => warning !== false);
  });
}
