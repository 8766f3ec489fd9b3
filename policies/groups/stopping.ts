import type { PodRecord } from '../pods/record.ts';
import type { WorkloadRecord } from '../workloads/record.ts';
import { kindNamed } from '../workloads/kinds.ts';
import type { Group } from './group.ts';
import { STATES, type Member } from './member.ts';
import { membersOf } from './pod-set.ts';
import type { KnownWorkload } from './workloads.ts';

/** Members that are interrupted together. */
export interface Stopping {
  readonly members: readonly Member[];
  /** By a pod's UID, the workload that is suspended in place of its eviction. */
  readonly suspends: ReadonlyMap<string, WorkloadRecord>;
}

const NONE: Stopping['suspends'] = new Map();

/** The pods of a workload, and of all that it has made. */
export function podsOfWorkload({ ref, groups, children }: KnownWorkload<Group>): Member[] {
  const members = [...groups].flatMap((group) => membersOf(group.podSets));
  const own = members.filter(
    ({ pod, reservation }) => pod.workloadRef?.key === ref.key && reservation?.purpose !== 'replacement',
  );
  return [...own, ...[...children].flatMap(podsOfWorkload)];
}

/** The outermost workload that cannot lose this member alone. */
const needing = (
  group: Group,
  { labels, workloadRef }: PodRecord,
  started: boolean,
): KnownWorkload<Group> | undefined =>
  group
    .workloadOf(workloadRef)
    ?.run.findLast(
      ({ record, ref }) => record && record.state !== 'over' && kindNamed(ref.kind)?.needs?.({ labels, started }),
    );

/** A failed pod keeps its name from its replacement, unless a Job made it. */
const isInTheWay = ({ pod }: Member): boolean =>
  pod.outcome === 'failed' && pod.deletedAt === undefined && pod.owner?.kind !== 'Job';

const runs = ({ pod, release }: Member): boolean => (!pod.gated || !!release) && !pod.outcome && !pod.deletedAt;

/** These members of a group, and the rest of each workload that needs one of them. */
export function stoppedWith(group: Group, members: readonly Member[], started = true): Stopping {
  const wholes = new Set(
    group.workloads.length === 0 ? [] : members.flatMap(({ pod }) => needing(group, pod, started) ?? []),
  );
  if (wholes.size === 0) return { members, suspends: NONE };
  const all = new Set(members);
  const suspends = new Map<string, WorkloadRecord>();
  for (const workload of wholes) {
    const { record } = workload;
    for (const member of podsOfWorkload(workload)) {
      if (runs(member) || (!record?.suspends && isInTheWay(member))) all.add(member);
      if (record?.suspends) suspends.set(member.pod.uid, record);
    }
  }
  return { members: [...all], suspends };
}

/** Whether podgate may stop it, and it would then come back whole. */
export const isInterruptible = (group: Group): boolean =>
  !isIrreplaceable(group) &&
  group.podSets.every(({ state, sample }) => !STATES[state].alive || (sample.preemptible && sample.owner));

/** Whether its workload would take the end of its pods for its own, so that an interruption would lose their work. */
export const isIrreplaceable = ({ workloads }: Group): boolean =>
  workloads.some(({ record }) => record?.endsWithItsPods === true);
