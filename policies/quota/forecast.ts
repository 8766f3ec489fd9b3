import type { NamespaceRecord } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Engine } from './engine.ts';
import { Group } from './group.ts';
import { Member } from './member.ts';
import { obstacleOf, openQueue, type Wait } from './reasons.ts';

/** Why a pod that does not exist yet would wait, if it would. It is tried in its group and taken out again. */
export function forecast(engine: Engine, pod: PodRecord, namespace: NamespaceRecord, now: number): Wait | undefined {
  const queue = openQueue(engine.books, pod, namespace);
  if ('reason' in queue) return queue;
  const group = engine.roster.groups.get(pod.group.key) ?? new Group(pod);
  if (engine.roster.rollouts.replaces(group)) group.rollout ??= 'surging';
  const member = new Member(pod, group);
  group.add(member, 'waiting');
  try {
    return obstacleOf(member, queue, engine.books, now);
  } finally {
    group.remove(member);
  }
}
