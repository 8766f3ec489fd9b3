import { quorumOf, type Ask } from './ask.ts';
import { byAge, compareText, type Group } from './group.ts';
import type { Member } from './member.ts';
import type { Queue } from './queue.ts';

/** Something that a preemptor could take. */
export interface Victim {
  readonly group: Group;
  readonly queue: Queue;
  /** A gated group's claim, one member beyond its group's size, or all that run. */
  readonly kind: 'claim' | 'extra' | 'whole';
  readonly members: readonly Member[];
  readonly priority: number;
  readonly specPriority: number;
  readonly releasedAt: number;
}

const CONFIRM_MS = 1000;
const KINDS = { claim: 0, extra: 1, whole: 2 };

export function runningIn({ cohorts }: Group): Member[] {
  const running: Member[] = [];
  for (const { state, members } of cohorts) if (state === 'running') for (const member of members) running.push(member);
  return running;
}

const most = (members: readonly Member[], read: (member: Member) => number): number =>
  members.reduce((largest, member) => Math.max(largest, read(member)), -Infinity);

/** What could be taken of one group. It is kept until the group is booked anew, so it copies only what cohorts compare. */
export function victimsIn(group: Group, queue: Queue): Victim[] {
  const victim = (kind: Victim['kind'], members: readonly Member[], timed = members): Victim => ({
    group,
    queue,
    kind,
    members: kind === 'claim' ? [] : members,
    priority: most(members, ({ pod }) => pod.priority),
    specPriority: most(members, ({ pod }) => pod.specPriority),
    releasedAt: most(timed, ({ admittedAt, pod }) => admittedAt ?? pod.queuedAt),
  });
  const preemptible = (members: readonly Member[]): boolean =>
    members.length > 0 && members.every(({ pod }) => pod.preemptible);
  const victims: Victim[] = [];
  const claimants = group.claim?.ask.parts.flatMap(({ cohort }) => cohort.members.slice(0, 1)) ?? [];
  if (preemptible(claimants)) victims.push(victim('claim', claimants));
  // Non-preemptible members fill the size first, so that they shield no more than they must.
  const running = runningIn(group).sort((a, b) => Number(a.pod.preemptible) - Number(b.pod.preemptible) || byAge(a, b));
  const quorum = quorumOf(group.census());
  for (const member of running.slice(quorum)) if (member.pod.preemptible) victims.push(victim('extra', [member]));
  // Newcomers do not renew a group's protection, or one that keeps growing would never lose it.
  if (preemptible(running)) victims.push(victim('whole', running, running.slice(0, quorum)));
  return victims;
}

/** Until then `minRuntime`, the larger of the two queues', a refused eviction or an unconfirmed release protects it. */
export function safeUntil(
  { kind, group, queue, members, releasedAt }: Victim,
  minRuntime: number,
  now: number,
): number {
  if (kind === 'claim') return 0;
  const runtime = Math.max(minRuntime, queue.policy.preemption.minRuntime);
  const unconfirmed = members.some(({ write }) => write) ? now + CONFIRM_MS : 0;
  return Math.max(runtime && releasedAt + runtime, group.sparedUntil, unconfirmed);
}

/** What costs least to take comes first. Pods that an earlier leader stamped are taken before any others. */
export function byCheapness(own: Queue): (a: Victim, b: Victim) => number {
  const stamped = ({ members }: Victim): number => Number(members.every(({ pod }) => pod.evictedFor !== undefined));

  const bare = ({ members }: Victim): number => Number(members.some(({ pod }) => pod.owner === undefined));
  return (a, b) =>
    stamped(b) - stamped(a) ||
    Number(a.queue === own) - Number(b.queue === own) ||
    a.priority - b.priority ||
    KINDS[a.kind] - KINDS[b.kind] ||
    bare(a) - bare(b) ||
    b.releasedAt - a.releasedAt ||
    (a.members[0] && b.members[0] ? byAge(b.members[0], a.members[0]) : compareText(a.group.key, b.group.key));
}

/**
 * Across namespaces only `spec.priority` counts, since anyone can write the annotation. Where namespaces share a
 * queue, the annotation cannot outrank it within one either, or three pods could evict each other in a ring.
 */
export function outranks(ask: Ask, { group, queue, priority, specPriority }: Victim): boolean {
  if (group.namespace !== ask.group.namespace) return specPriority < ask.might;
  return priority < ask.priority && (specPriority <= ask.might || queue.namespaces.size === 1);
}
