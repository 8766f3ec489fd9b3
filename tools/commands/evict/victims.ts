import { membersOf } from '../../../policies/groups/pod-set.ts';
import { Groups } from '../../../policies/groups/groups.ts';
import { stoppedWith } from '../../../policies/groups/stopping.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { WorkloadRecord } from '../../../policies/workloads/record.ts';
import type { Interruption } from '../../../policies/engine/decision.ts';

/** The interruptions that stop the `chosen` pods for an operator: each gang together, and other pods one by one. */
export function interruptionsOf(
  chosen: readonly PodRecord[],
  all: readonly PodRecord[],
  workloads: readonly WorkloadRecord[],
): Interruption[] {
  const groups = new Groups();
  for (const record of workloads) groups.setWorkload({ kind: 'workload', ref: record.ref, record }, 0);
  for (const pod of all) groups.put(pod, 0);
  const left = new Set(chosen.flatMap(({ uid, deletedAt }) => (deletedAt === undefined ? uid : [])));
  return chosen.flatMap(({ uid }): Interruption[] => {
    const member = left.has(uid) ? groups.members.get(uid) : undefined;
    const group = member && groups.groupOf(member);
    if (!group) return [];
    const together = group.census().size > 1 ? membersOf(group.in('running')) : [member];
    const { members, suspends } = stoppedWith(
      group,
      together.filter(({ pod }) => left.has(pod.uid)),
    );
    for (const { pod } of members) left.delete(pod.uid);
    return [{ pods: members.map(({ pod }) => pod), rule: 'operator', suspends }];
  });
}
