import type { NamespaceRecord, Policy } from '../../../policies/config/policy.ts';
import type { Decision } from '../../../policies/engine/decision.ts';
import type { DeviceChange } from '../../../policies/engine/devices.ts';
import { capacityOf } from '../../../policies/explain/capacity.ts';
import { changesOf, type Change, type Fate } from './diff.ts';
import { explainer } from '../../../policies/explain/reasons.ts';
import type { NodeChange } from '../../../policies/nodes/records.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { DisruptionBudget } from '../../../policies/preempt/disruption-budgets.ts';
import { VirtualCluster } from '../../../policies/engine/virtual-cluster.ts';
import type { WorkloadRecord } from '../../../policies/workloads/record.ts';
import { ensure, tally } from '../../../policies/collections.ts';
import type { View } from '../../../policies/engine/view.ts';
import { listOf, quote } from '../../../policies/errors.ts';
import { sizeOf } from '../../../policies/groups/pod-set.ts';
import { formatQuantity } from '../../../policies/pods/quantity.ts';
import type { Queue } from '../../../policies/quota/queue.ts';
import { atOnce } from '../../../policies/stepwise.ts';
import { totalsIn, type Totals } from '../../../policies/explain/totals.ts';
import { describeExcess, labelOf } from '../../../policies/published/status.ts';

function pinnedPods(view: View): Map<Queue | undefined, number> {
  const counts = new Map<Queue | undefined, number>();
  for (const group of view.groupsByKey.values()) {
    for (const podSet of group.in('running').filter(({ sample }) => sample.wouldWait === 'PinnedNode'))
      tally(counts, view.queueOf(group, podSet), sizeOf([podSet]));
  }
  return counts;
}

/** Enforcing disturbs no running pod, so a list of the pods that fare differently would not show what it does to the next. */
function enforcingWarnings(view: View, before: Policy): string[] {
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

/** What the engine would know of a cluster at one moment. */
export interface Snapshot {
  readonly pods: readonly PodRecord[];
  readonly namespaces: readonly NamespaceRecord[];
  readonly workloads: readonly WorkloadRecord[];
  readonly budgets: readonly DisruptionBudget[];
  /** Absent if neither policy looks at nodes. */
  readonly nodes?: readonly NodeChange[] | undefined;
  readonly claims?: readonly DeviceChange[] | undefined;
  readonly now: number;
}

/** Runs the engine until it rests, with the clock stopped. */
function play(snapshot: Snapshot, policy: Policy | undefined): (pod: PodRecord) => Fate {
  const flavors = new Map<string, string | undefined>();
  const evicted = new Map<string, string>();
  const cluster = new VirtualCluster(snapshot.now, (decision: Decision) => {
    if (decision.kind === 'release') flavors.set(decision.pod.uid, decision.flavor?.name);
    for (const { pods, rule } of decision.kind === 'evict' ? decision.victims : []) {
      for (const { uid } of pods) evicted.set(uid, rule);
    }
  });
  cluster.withNodes(snapshot.nodes);
  if (policy) cluster.apply({ kind: 'policy', policy });
  for (const namespace of snapshot.namespaces) cluster.apply({ kind: 'namespace', ...namespace });
  for (const record of snapshot.workloads) cluster.apply({ kind: 'workload', ref: record.ref, record });
  for (const budget of snapshot.budgets) cluster.apply({ kind: 'disruptionBudget', budget });
  for (const change of snapshot.claims ?? []) cluster.apply(change);
  for (const pod of snapshot.pods) cluster.apply({ kind: 'pod', pod });
  const explain = explainer(cluster.settle().engine.view(), snapshot.now);
  return ({ uid }) => ({
    released: flavors.has(uid),
    flavor: flavors.get(uid),
    evictedBy: evicted.get(uid),
    wait: explain(uid),
  });
}

export const diffPolicies = (snapshot: Snapshot, current: Policy | undefined, next: Policy): Change[] =>
  changesOf(snapshot.pods, play(snapshot, current), play(snapshot, next));

/** What the queues that only observe today should know before they are enforced. */
export function onEnforcing(snapshot: Snapshot, current: Policy | undefined, next: Policy): string[] {
  if (!current || [...current.queues.values()].every(({ enforce }) => enforce)) return [];
  const cluster = new VirtualCluster(snapshot.now).withNodes(snapshot.nodes).apply({ kind: 'policy', policy: next });
  for (const namespace of snapshot.namespaces) cluster.apply({ kind: 'namespace', ...namespace });
  for (const pod of snapshot.pods) if (!pod.gated) cluster.apply({ kind: 'pod', pod });
  return enforcingWarnings(cluster.settle().engine.view(), current);
}

/** A sentence for each tree's quota that exceeds what these nodes offer. */
export function excessUnder(policy: Policy, nodes: readonly NodeChange[] | undefined): string[] {
  if (!nodes) return [];
  const cluster = new VirtualCluster(0).withNodes(nodes.filter(({ kind }) => kind === 'node'));
  const { excessQuotas = [] } = capacityOf(cluster.apply({ kind: 'policy', policy }).settle().engine.view());
  return excessQuotas.map(describeExcess);
}
