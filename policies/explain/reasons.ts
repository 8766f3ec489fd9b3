import { ensure } from '../collections.ts';
import { hasPreemption, mayUse, type NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { quote } from '../errors.ts';
import type { Group } from '../groups/group.ts';
import { STATES, type Member, type Obstacle } from '../groups/member.ts';
import { oneOf } from '../groups/next.ts';
import type { PodSet } from '../groups/pod-set.ts';
import type { Unmet } from '../pods/record.ts';
import { AFTER, POLICY_CONFIGMAP, QUEUE } from '../keys.ts';
import { isReserving, type Candidate } from '../order/candidate.ts';
import type { Candidates, GroupInQueue } from '../order/group-in-queue.ts';
import { pausedFlavors, pausedQueue } from './pauses.ts';
import { describeBroken } from './recovery.ts';
import { awaiting, impossible, refusal } from './refusals.ts';
import { NODES_UNKNOWN } from './room.ts';
import { timeOf } from '../pods/time.ts';
import { withWindows } from './calendar.ts';
import { wait, type Wait } from '../published/reasons.ts';

/** Why nothing of this namespace is released in the group's queue, if that is so. */
function closedQueue({ cache, awaitsNodes }: View, { queueName }: Group, namespace: NamespaceRecord): Wait | undefined {
  const name = quote(queueName);
  const found = cache.queueFor(namespace, queueName);
  const queue = found?.policy;
  if (!cache.policy)
    return wait('NoPolicy', 'no valid policy is in force', `An operator must apply ConfigMap ${POLICY_CONFIGMAP}.`);
  if (!queue) {
    const unknown = wait('UnknownQueue', `the policy has no queue ${name}`, `Add it, or change the label ${QUEUE}.`);
    return { ...unknown, publicFigures: 'the policy has no such queue' };
  }
  if (!queue.isLeaf)
    return wait('UnknownQueue', `queue ${name} is a parent`, `Change the label ${QUEUE} to one of its leaves.`);
  if (!mayUse(namespace, queue)) {
    const figures = `its namespace may not use queue ${name}`;
    return wait('NamespaceNotAllowed', figures, `Allow it in the policy, or change the label ${QUEUE}.`);
  }
  if (awaitsNodes && cache.treeOf(found).needsNodes) return NODES_UNKNOWN;
  return pausedQueue(queue, queueName);
}

const RELEASING = wait(
  'Releasing',
  'its release was sent, and the API server has not confirmed it',
  'podgate sends it again for two minutes. After that, or after a hold or a pause, it waits a minute for the outcome and decides afresh.',
);

function refused({ message, until }: NonNullable<Member['refusal']>): Wait {
  const remedy = `Remove that cause. podgate tries again at ${timeOf(until)}.`;
  const publicFigures = 'the API server refused the release';
  return { ...wait('ReleaseRefused', `${publicFigures}: ${message}`, remedy), publicFigures };
}

const held = (who: string): Wait =>
  wait('Held', `${who} is on hold`, 'Run podgate unhold, and it goes on with the age that it has.');

const UNREAD = wait(
  'AwaitingWorkload',
  'podgate has not read its workload yet, which may be on hold',
  "If this lasts, podgate's log says why.",
);

const IN_VAIN = {
  failed: 'has failed',
  missing: 'does not exist, and was not seen to succeed',
  cycle: 'waits for this one in turn',
};

function awaitingWork({ cause, name }: Unmet): Wait {
  const state = cause === 'pending' ? 'has not succeeded yet' : IN_VAIN[cause];
  const said =
    cause === 'pending'
      ? wait('AwaitingWork', `${name} ${state}`, 'It then joins the line with the age that it has.')
      : wait(
          'DependencyFailed',
          `${name} ${state}`,
          `${cause === 'cycle' ? 'Edit' : 'Submit that again, or edit'} ${AFTER}.`,
        );
  return { ...said, publicFigures: `a workload in its ${AFTER} ${state}` };
}

const OBSTACLES: Record<Obstacle, (member: Member, view: View) => Wait | undefined> = {
  hold: () => held('it'),
  after: ({ pod }) => pod.unmet && awaitingWork(pod.unmet),
  unreadWorkload: () => UNREAD,
  otherGate: (member, { policy }) => {
    const figures = `the pod also has the gate ${member.otherGate(policy)}`;
    const remedy = 'Its controller must remove it, or ignoreGates list it.';
    return { ...wait('OtherGate', figures, remedy), publicFigures: 'it has another gate' };
  },
  missingClaim: ({ pod }) => {
    const { kind, name = '' } = pod.devices?.missing ?? {};
    const remedy = "Create it in the pod's namespace. If it is there, podgate's log says why.";
    const publicFigures = `podgate has not seen its ${kind}`;
    return { ...wait('AwaitingClaim', `${publicFigures} ${quote(name)}`, remedy), publicFigures };
  },
  refused: ({ refusal }) => refusal && refused(refusal),
};

function ownObstacle(member: Member, view: View, now: number): Wait | undefined {
  const obstacle = member.obstacle(now, view.policy);
  return obstacle && OBSTACLES[obstacle](member, view);
}

/** Why a group has too few members to ask for anything, if it has. */
function groupObstacle({ group, census }: GroupInQueue, now: number): Wait | undefined {
  const { running, waiting, blocked, succeeded, quorum } = census;
  if (running > 0 || waiting >= quorum) return undefined;
  if (group.in('blocked').some(({ sample }) => sample.hold)) return held('a member of its group');
  const until = group.in('blocked')[0]?.members.first?.refusal?.until ?? 0;
  if (now < until && waiting + blocked >= quorum)
    return wait('Backoff', "another member's release was refused", `podgate tries again at ${timeOf(until)}.`);
  const figures = `${waiting + succeeded} of ${quorum + succeeded} members`;
  return wait('Incomplete', figures, `The group holds no quota until it has ${quorum - waiting} more.`);
}

const BEHIND_PEERS = wait('BehindEarlierWork', 'earlier members of its group go first', 'It runs after those.');

const STALLED = wait(
  'PreemptionBlocked',
  'it could preempt, but podgate cannot list PodDisruptionBudgets, so it evicts nobody',
  "It runs when enough running work ends, or an operator mends the fault that podgate's log names.",
);

const PROTECTED = 'A PodDisruptionBudget protects work that it might otherwise evict.';

const FULL = ['QuotaFull', 'NoRoom', 'BlockedByServices'] as const;

const isFull = (found: Wait | undefined): found is Wait & { reason: (typeof FULL)[number] } =>
  FULL.some((reason) => reason === found?.reason);

function withPatience(found: Wait | undefined, candidate: Candidate | undefined, now: number): Wait | undefined {
  if (!candidate?.head.preempts || !hasPreemption(candidate.queue.policy) || !isFull(found)) return found;
  const { after } = candidate.queue.policy.preemption;
  const from = candidate.head.queuedAt + after;
  return after > 0 && now < from
    ? { ...found, remedy: `${found.remedy} From ${timeOf(from)} it may evict other work.` }
    : found;
}

type Obstacles = (podSet: PodSet) => Wait | undefined;

/** What keeps each pod set of an open queue waiting. What holds for the whole group is worked out once. */
function obstaclesAmong(candidates: Candidates, view: View, charged: GroupInQueue, now: number): Obstacles {
  const { group, queue } = charged;
  const { state } = view.cache.treeOf(queue);
  const ofGroup = groupObstacle(charged, now);
  const all = ofGroup ? [] : candidates.next();
  const choices = new Map<PodSet | undefined, Candidate[]>();
  for (const candidate of all)
    for (const { podSet } of candidate.parts) ensure(choices, podSet, () => []).push(candidate);
  const waits = new Map<Candidate | undefined, Wait | null>();
  const waitOf = (own: readonly Candidate[]): Wait | undefined => {
    if (own[0] && isReserving(own[0])) return awaiting(own[0]);
    const found = withWindows(impossible(own, queue, state) ?? refusal(own, state), own, view);
    if (view.stalled.get(queue) !== group || !isFull(found)) return withPatience(found, own[0], now);
    if (view.budgets.known) return { ...found, remedy: `${found.remedy} ${PROTECTED}` };
    return found.reason === 'QuotaFull' ? STALLED : found;
  };
  return (podSet) => {
    const isFurtherBack = charged.census.running > 0 && !choices.has(podSet);
    if (isFurtherBack) return waitOf(candidates.for(oneOf(podSet))) ?? BEHIND_PEERS;
    const own = choices.get(podSet) ?? all;
    const isAlone = own[0]?.parts.length === 1 && own[0].parts[0]?.podSet === podSet && own[0].parts[0].count === 1;
    const single = isAlone ? undefined : candidates.for(oneOf(podSet));
    const early = (single && withWindows(impossible(single, queue, state), single, view)) ?? ofGroup;
    return early ?? ensure(waits, own[0], () => waitOf(own) ?? null) ?? undefined;
  };
}

const isOutOfReach = (found: Wait | undefined): boolean =>
  ['NoMatchingFlavor', 'NeverFits', 'NoSuchNodes'].includes(found?.reason ?? '');

/** A paused flavor is the reason where no other would ever do. Where another would, it is told beside the reason. */
function obstaclesIn(view: View, charged: GroupInQueue, now: number): Obstacles {
  const { group, queue } = charged;
  if (!queue.policy.enforce) return () => undefined;
  const candidates = view.cache.candidatesFor(charged, now);
  const asItIs = obstaclesAmong(candidates, view, charged, now);
  if (queue.pausedFlavors.size === 0) return asItIs;
  const resumed = candidates.resumed();
  const ifResumed = obstaclesAmong(resumed, view, charged, now);
  const ofGroup = pausedFlavors(resumed.next(), queue, group.queueName);
  return (podSet) => {
    const found = asItIs(podSet);
    const pause = pausedFlavors(resumed.for(oneOf(podSet)), queue, group.queueName);
    if (isOutOfReach(found)) {
      const other = ifResumed(podSet);
      return isOutOfReach(other) ? other : (pause ?? ofGroup ?? found);
    }
    return isFull(found) && pause ? { ...found, figures: `${found.figures}; ${pause.figures}` } : found;
  };
}

/** A broken gang's replacement that waits for one of these is told what becomes of the gang. */
const RECOVERABLE = [...FULL, 'UserLimit', 'BehindEarlierWork', 'NoSuchNodes', 'Window'];

/** Why each gated pod set of a group waits. It has no entry for those that are next to be released. */
export function explainGroup(
  view: View,
  group: Group,
  now: number,
  namespace = view.namespace(group.namespace),
): Map<PodSet, Wait> {
  const waits = new Map<PodSet, Wait>();
  const closed = closedQueue(view, group, namespace);
  let obstacleOf: Obstacles | undefined;
  const obstacles = (): typeof obstacleOf => {
    const queue = view.cache.queueFor(namespace, group.queueName);
    const charged = view.cache.split(group, namespace).find((part) => part.queue === queue);
    return charged && obstaclesIn(view, charged, now);
  };
  for (const podSet of group.podSets) {
    const member = podSet.members.first;
    if (!member?.pod.gated || !STATES[podSet.state].alive || (member.release && !podSet.retried)) continue;
    // A pod's own faults come before its group's.
    const found = member.release
      ? member.refusal
        ? refused(member.refusal)
        : RELEASING
      : (closed ?? ownObstacle(member, view, now) ?? (obstacleOf ??= obstacles())?.(podSet));
    const isRecovering = found && !member.release && RECOVERABLE.includes(found.reason);
    if (found) waits.set(podSet, group.broken && isRecovering ? describeBroken(group.broken, found) : found);
  }
  return waits;
}

/** The members of a pod set can have different gates, refusals or missing claims. */
export const waitOfMember = (member: Member, ofSet: Wait, view: View, now: number): Wait =>
  ['OtherGate', 'ReleaseRefused', 'AwaitingClaim'].includes(ofSet.reason)
    ? (ownObstacle(member, view, now) ?? ofSet)
    : ofSet;

/** Explains pods one by one. It is good until the engine changes. */
export function explainer(view: View, now: number): (uid: string) => Wait | undefined {
  const groups = new Map<Group, Map<PodSet, Wait>>();
  return (uid) => {
    const member = view.groups.members.get(uid);
    const [group, podSet] = member ? [view.groups.groupOf(member), view.groups.podSetOf(member)] : [];
    if (!member || !group || !podSet) return undefined;
    const found = ensure(groups, group, () => explainGroup(view, group, now)).get(podSet);
    return found && waitOfMember(member, found, view, now);
  };
}
