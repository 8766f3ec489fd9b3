import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import type { Round } from './round.ts';

/** How often such a pod's node is looked at, and its removal repeated. */
const CHECK_MS = 10_000;

/** A service may count on there being one pod of a name, so only work that runs to completion is meant. */
function terminatingIn(group: Group): Member[] {
  const isMeant = ({ pod }: Member): boolean =>
    pod.deletedAt !== undefined &&
    !pod.outcome &&
    (pod.interruptedBy ?? group.place) !== undefined &&
    group.workloadOf(pod.workloadRef)?.batch !== undefined;
  return membersOf(group.in('leaving', 'ended').filter(({ evicted }) => evicted || group.place)).filter(isMeant);
}

/**
 * A pod on a dead node stays Terminating, and many controllers make no new pod until it is gone. So once podgate has
 * interrupted a workload, it removes such a pod at the end of its grace period.
 */
export class StuckPods {
  /** The groups with a pod that is past its grace period, each with when it is looked at next. */
  readonly overdue = new Map<Group, number>();

  constructor(private readonly groups: Groups) {}

  /** Returns when to follow the group again. */
  follow(group: Group, now: number): number {
    const first = terminatingIn(group).reduce((at, { pod }) => Math.min(at, pod.deletedAt ?? at), Infinity);
    if (first > now) this.overdue.delete(group);
    else if (!this.overdue.has(group)) this.overdue.set(group, now);
    return first > now ? first : now + CHECK_MS;
  }

  decide({ now, decisions }: Round): void {
    for (const [group, at] of this.overdue) {
      if (now < at) continue;
      this.overdue.set(group, now + CHECK_MS);
      for (const member of terminatingIn(group)) {
        const { pod } = member;
        if ((pod.deletedAt ?? now) <= now && this.groups.downNodes.has(member)) decisions.push({ kind: 'remove', pod });
      }
    }
  }
}
