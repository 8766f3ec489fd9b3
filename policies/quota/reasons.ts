import { formatDuration } from '../config/duration.ts';
import { mayUse, type NamespaceRecord } from '../config/policy.ts';
import { quote } from '../errors.ts';
import { POLICY_CONFIGMAP, QUEUE } from '../keys.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { PodRecord } from '../pods/record.ts';
import { quorumOf, type Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Engine } from './engine.ts';
import type { Account } from './ledger.ts';
import type { Member } from './member.ts';
import { everFits, type Queue } from './queue.ts';

export const REASONS = [
  'Incomplete',
  'OtherGate',
  'QuotaFull',
  'BehindEarlierWork',
  'NeverFits',
  'QueuePaused',
  'UnknownQueue',
  'NamespaceNotAllowed',
  'NoPolicy',
  'Backoff',
  'ReleaseRefused',
] as const;

export type Reason = (typeof REASONS)[number];

/** Why a pod waits. It names no other pod, since tenants read it. */
export interface Wait {
  readonly reason: Reason;
  readonly figures: string;
  /** What would end the wait, as a sentence. */
  readonly remedy: string;
}

const wait = (reason: Reason, figures: string, remedy: string): Wait => ({ reason, figures, remedy });

export const describeWait = ({ reason, figures, remedy }: Wait): string => `${reason}: ${figures}. ${remedy}`;

/** The pod's queue, or why nothing of its namespace is released there. */
export function openQueue({ policy, queues }: Books, pod: PodRecord, namespace: NamespaceRecord): Queue | Wait {
  const name = quote(pod.queue);
  const queue = queues.get(pod.queue);
  if (!policy)
    return wait('NoPolicy', 'no valid policy is in force', `An operator must apply ConfigMap ${POLICY_CONFIGMAP}.`);
  if (!queue) return wait('UnknownQueue', `the policy has no queue ${name}`, `Add it, or change the label ${QUEUE}.`);
  if (!mayUse(namespace, queue.policy)) {
    const figures = `namespace ${pod.namespace} may not use queue ${name}`;
    return wait('NamespaceNotAllowed', figures, `Allow it in the policy, or change the label ${QUEUE}.`);
  }
  return queue.policy.paused ? wait('QueuePaused', `queue ${name} is paused`, 'An operator must resume it.') : queue;
}

export function incomplete(have: number, size: number): Wait {
  return wait('Incomplete', `${have} of ${size} members`, `The group holds no quota until ${size - have} more exist.`);
}

/** Why quota keeps an ask waiting, if it does. */
export function shortage(ask: Pick<Ask, 'cost' | 'accounts' | 'amounts'>): Wait | undefined {
  const show = ({ resource }: Account, amount: bigint): string => formatQuantity(max(0n, amount), resource);
  if (!everFits(ask)) {
    const figures = [...ask.cost]
      .filter(([account, amount]) => amount > account.quota)
      .map(([a, amount]) => `${a.resource}: needs ${show(a, amount)}, the queue can hold ${show(a, a.quota)}`);
    return wait('NeverFits', figures.join('; '), 'Request less, or have the quota raised.');
  }
  const figures = ask.accounts.flatMap((a, i) =>
    (ask.amounts[i] ?? 0n) > a.available()
      ? `${a.resource}: needs ${show(a, ask.cost.get(a) ?? 0n)}, ${show(a, a.available())} of ${show(a, a.quota)} free`
      : [],
  );
  if (figures.length === 0) return undefined;
  return wait('QuotaFull', figures.join('; '), 'It runs when enough running work ends, or the quota is raised.');
}

export function ownObstacle(member: Member, { policy }: Books, now: number): Wait | undefined {
  const gate = member.otherGate(policy);
  if (gate !== undefined) {
    return wait(
      'OtherGate',
      `the pod also has the gate ${gate}`,
      'Its controller must remove it, or ignoreGates list it.',
    );
  }
  const { refusal } = member;
  if (!refusal || (refusal.until <= now && !member.write)) return undefined;
  const retry = `podgate tries again in ${formatDuration(Math.max(0, refusal.until - now))}.`;
  return wait(
    'ReleaseRefused',
    `the API server refused the release: ${refusal.message}`,
    `Remove that cause. ${retry}`,
  );
}

export function tooLarge({ requests }: PodRecord, queue: Queue): Wait | undefined {
  return shortage({ cost: queue.addCost(new Map(), requests, 1), accounts: [], amounts: [] });
}

export function groupObstacle({ group }: Member, now: number): Wait | undefined {
  const census = group.census();
  const quorum = quorumOf(census);
  if (census.running > 0 || census.waiting >= quorum) return undefined;
  const resting = group.cohorts.find(({ state }) => state === 'held')?.members[0]?.refusal;
  if (resting && now < resting.until && census.waiting + census.held >= quorum) {
    return wait(
      'Backoff',
      "another member's release was refused",
      `podgate tries again in ${formatDuration(resting.until - now)}.`,
    );
  }
  return incomplete(census.waiting + census.succeeded, census.size);
}

export function askObstacle({ cohort }: Member, asks: readonly Ask[], queue: Queue, now: number): Wait | undefined {
  const ask = asks.find(({ parts }) => parts.some((part) => part.cohort === cohort)) ?? asks[0];
  if (!ask) return undefined;
  const lack = shortage(ask);
  const blocker = lack ? undefined : queue.line.blockerOf(ask, now);
  if (!blocker) return lack;
  const figures = `earlier work has waited ${formatDuration(now - blocker.since)} (${shortage(blocker)?.figures ?? ''})`;
  return wait('BehindEarlierWork', figures, 'It runs after that work, or with a higher priority.');
}

/** Why a pod waits, as of the engine's last `advance` or `decide`. Nothing, if it is released or next to be. */
export function explain(engine: Engine, uid: string, now: number): Wait | undefined {
  const member = engine.roster.members.get(uid);
  if (!member?.pod.gated || member.cohort?.state === 'ended' || member.cohort?.state === 'succeeded') return undefined;
  const { pod } = member;
  if (member.write) return member.refusal && ownObstacle(member, engine.books, now);
  const queue = openQueue(engine.books, pod, engine.namespace(pod.namespace) ?? { name: pod.namespace, labels: {} });
  if ('reason' in queue) return queue;
  return (
    ownObstacle(member, engine.books, now) ??
    tooLarge(pod, queue) ??
    groupObstacle(member, now) ??
    askObstacle(member, member.group.asks, queue, now)
  );
}
