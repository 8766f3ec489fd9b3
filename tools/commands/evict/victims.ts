import { membersOf } from '../../../policies/groups/pod-set.ts';
import { Roster } from '../../../policies/groups/roster.ts';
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
  const roster = new Roster();
  for (const record of workloads) roster.setWorkload({ kind: 'workload', ref: record.ref, record }, 0);
  for (const pod of all) roster.put(pod, 0);
  const left = new Set(chosen.flatMap(({ uid, deletedAt }) => (deletedAt === undefined ? uid : [])));
  return chosen.flatMap(({ uid }): Interruption[] => {
    const member = left.has(uid) ? roster.members.get(uid) : undefined;
    const group = member && roster.groupOf(member);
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
