import type { Policy, QueuePolicy } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { traitsOf } from '../explain/reason-traits.ts';
import { statusOf, type Status } from '../explain/status.ts';
import type { PodRecord } from '../pods/record.ts';
import { limitOf } from '../pods/run-limit.ts';
import type { Queue } from '../quota/queue.ts';

/** These end when the leader tries again, which no list of pods foretells. */
const RETRIES = ['Backoff', 'ReleaseRefused', 'Releasing', 'AwaitingWorkload', 'Recovering'];

/** Whether the end of other work can end this wait. */
export function waitsForOtherWork(reason: string): boolean {
  const traits = traitsOf(reason);
  return (
    traits?.knownFrom !== 'group' && traits?.endedBy !== 'person' && ![...RETRIES, 'AwaitingClaim'].includes(reason)
  );
}

export const hasLimits = (policy: Policy | undefined, pods: readonly PodRecord[]): boolean =>
  [...(policy?.queues.values() ?? [])].some(({ maxRuntime }) => maxRuntime < Infinity) ||
  pods.some((pod) => !pod.outcome && limitOf(pod) < Infinity);

/** The root of the tree in which a pod waits or is charged. */
export function rootOf(view: View, { uid, gated, chargedTo }: PodRecord): Queue | undefined {
  const member = view.roster.members.get(uid);
  const group = member && view.roster.groupOf(member);
  return group && view.queueOf(group, gated ? undefined : chargedTo)?.root;
}

export const queuesUnder = (view: View, root: Queue): QueuePolicy[] =>
  [...view.books.queues.values()].filter((queue) => queue.root === root).map(({ policy }) => policy);

/** Those of the queues in which the leader counts more pods than a view of these namespaces holds. */
export function withUnseenPods(
  queues: readonly QueuePolicy[],
  view: View,
  listed: readonly string[],
  status: Status,
): string[] {
  const byName = ({ queues }: Status): Map<string, Status['queues'][number]> =>
    new Map(queues.map((queue) => [queue.name, queue]));
  const [all, inSight] = [byName(status), byName(statusOf(view))];
  const hidesPods = ({ name, namespaces, namespaceSelector }: QueuePolicy): boolean => {
    const [told, seen] = [all.get(name), inSight.get(name)];
    if (!told || !seen || told.running > seen.running) return true;
    // The status lags. Where nobody else may wait, a longer line in it is only an older one.
    const isShared = namespaceSelector !== undefined || namespaces.some((each) => !listed.includes(each));
    return isShared && told.running + told.waiting > seen.running + seen.waiting;
  };
  return queues.filter(hidesPods).map(({ name }) => name);
}
