import { ensure } from '../../../policies/collections.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { VirtualCluster } from '../../../policies/engine/virtual-cluster.ts';
import type { Group } from '../../../policies/groups/group.ts';
import { membersOf } from '../../../policies/groups/pod-set.ts';
import { isInterruptible } from '../../../policies/groups/stopping.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { selects } from '../../../policies/pods/selector.ts';
import { timeOf } from '../../../policies/pods/time.ts';
import { formatWorkload, workloadOf } from '../../../policies/pods/workload.ts';
import { allows, DisruptionBudgets, NO_DISRUPTIONS } from '../../../policies/preempt/disruption-budgets.ts';
import type { Snapshot } from './preview.ts';

/** What becomes of one workload's pods on a window's nodes. */
export interface OnWindow {
  readonly effect: 'interrupt' | 'leave';
  readonly namespace: string;
  readonly workload: string;
  /** Why they are left. */
  readonly because: string | undefined;
  pods: number;
}

export interface WindowEffects {
  readonly name: string;
  readonly from: string;
  readonly until: string;
  readonly nodes: number;
  readonly work: readonly OnWindow[];
}

/** What each window on nodes would find there at its next start, of the work that runs now. */
export function nextWindows(snapshot: Snapshot, policy: Policy, unmanaged: readonly PodRecord[]): WindowEffects[] {
  const cluster = new VirtualCluster(snapshot.now).apply({ kind: 'policy', policy });
  const budgets = new DisruptionBudgets();
  for (const namespace of snapshot.namespaces) cluster.apply({ kind: 'namespace', ...namespace });
  for (const record of snapshot.workloads) cluster.apply({ kind: 'workload', ref: record.ref, record });
  for (const pod of snapshot.pods) if (!pod.gated) cluster.apply({ kind: 'pod', pod });
  for (const budget of snapshot.budgets) budgets.apply({ kind: 'disruptionBudget', budget });
  const view = cluster.engine.view();
  const protectionOf = (group: Group): string | undefined => {
    const running = group.in('running');
    if (view.queueOf(group, running[0])?.policy.enforce !== true) return 'its queue is not enforced';
    if (running.some(({ sample }) => !sample.preemptible)) return 'it is not preemptible';
    if (!isInterruptible(group)) return 'nothing would make it again';
    return allows(NO_DISRUPTIONS, budgets.disruptionsOf(membersOf(running)))
      ? undefined
      : 'a disruption budget protects it';
  };
  const records = (snapshot.nodes ?? []).flatMap((change) => (change.kind === 'node' && change.node) || []);
  const spans = (view.calendar?.spans ?? []).filter(({ window }) => window.nodes).sort((a, b) => a.from - b.from);
  return spans.map(({ window, from, until }) => {
    const nodes = new Set(
      records.flatMap(({ name, labels }) => (selects({ matchLabels: window.nodes }, labels) ? name : [])),
    );
    const work = new Map<string, OnWindow>();
    const note = (pod: PodRecord, because: string | undefined): void => {
      const row = { effect: because ? 'leave' : 'interrupt', namespace: pod.namespace, because } as const;
      const workload = formatWorkload(workloadOf(pod));
      ensure(work, JSON.stringify([row, workload]), () => ({ ...row, workload, pods: 0 })).pods++;
    };
    for (const group of view.groupsByKey.values()) {
      const there = membersOf(group.in('running')).filter(
        ({ node = '', endsAt, pod }) => nodes.has(node) && endsAt + pod.grace > from,
      );
      const because = there.length > 0 ? protectionOf(group) : undefined;
      for (const { pod } of there) note(pod, because);
    }
    for (const pod of unmanaged) if (nodes.has(pod.node ?? '')) note(pod, 'podgate does not manage it');
    return { name: window.name, from: timeOf(from), until: timeOf(until), nodes: nodes.size, work: [...work.values()] };
  });
}
