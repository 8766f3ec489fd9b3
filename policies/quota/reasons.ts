import { mayUse, type NamespaceRecord } from '../config/policy.ts';
import { listOf, quote } from '../errors.ts';
import { POLICY_CONFIGMAP, QUEUE } from '../keys.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { PodRecord } from '../pods/record.ts';
import { asksFor, asksOf, fits, hasRoom, quorumOf, type Ask } from './ask.ts';
import type { Books } from './books.ts';
import type { Engine } from './engine.ts';
import type { Group } from './group.ts';
import type { Account } from './ledger.ts';
import { isAlive, type Member } from './member.ts';
import { everFits, type Queue } from './queue.ts';
import type { Reason } from './reason-traits.ts';

/** Why a pod waits. It names no other pod, since tenants read it. */
export interface Wait {
  readonly reason: Reason;
  readonly figures: string;
  /** What would end the wait, as a sentence. */
  readonly remedy: string;
}

/** A text that depended on the present would change the status while nothing else does. */
const timeOf = (time: number): string => `${new Date(time).toISOString().slice(0, 19)}Z`;

const wait = (reason: Reason, figures: string, remedy: string): Wait => ({ reason, figures, remedy });

export const describeWait = ({ reason, figures, remedy }: Wait): string => `${reason}: ${figures}. ${remedy}`;

/** The pod's queue, or why nothing of its namespace is released there. */
export function openQueue(books: Books, pod: PodRecord, namespace: NamespaceRecord): Queue | Wait {
  const name = quote(pod.queue);
  const queue = books.queueFor(namespace, pod.queue);
  if (!books.policy)
    return wait('NoPolicy', 'no valid policy is in force', `An operator must apply ConfigMap ${POLICY_CONFIGMAP}.`);
  if (!queue) return wait('UnknownQueue', `the policy has no queue ${name}`, `Add it, or change the label ${QUEUE}.`);
  if (!queue.policy.isLeaf)
    return wait('UnknownQueue', `queue ${name} is a parent`, `Change the label ${QUEUE} to one of its leaves.`);
  if (!mayUse(namespace, queue.policy)) {
    const figures = `namespace ${pod.namespace} may not use queue ${name}`;
    return wait('NamespaceNotAllowed', figures, `Allow it in the policy, or change the label ${QUEUE}.`);
  }
  return queue.policy.paused ? wait('QueuePaused', `queue ${name} is paused`, 'An operator must resume it.') : queue;
}

function incomplete(have: number, size: number): Wait {
  return wait('Incomplete', `${have} of ${size} members`, `The group holds no quota until it has ${size - have} more.`);
}

const show = ({ resource }: Account, amount: bigint): string => formatQuantity(max(0n, amount), resource);

function nameOf(account: Account, { accounts }: Ask): string {
  const { resource, flavor } = account.slot;
  const pinned = accounts.some((other) => other.pinned === account) ? ' for non-preemptible pods' : '';
  return `${resource}${flavor === undefined ? '' : ` (${flavor})`}${pinned}`;
}

const joined = (figures: readonly string[]): string => [...new Set(figures)].slice(0, 6).join('; ');

/** Why these choices of flavors for the same members are all out of reach, if they are. */
function impossible(asks: readonly Ask[], { flavors }: Queue): Wait | undefined {
  if (asks.length === 0) {
    const figures = `its nodeSelector or affinity rules out every flavor (${listOf(flavors.map(({ name }) => name))})`;
    return wait('NoMatchingFlavor', figures, 'Loosen them, or use a queue with other flavors.');
  }
  if (asks.some(({ cost }) => everFits(cost))) return undefined;
  const figures = asks.flatMap((ask) =>
    [...ask.cost]
      .filter(([account, amount]) => amount > account.ceiling())
      .map(([a, amount]) => `${nameOf(a, ask)}: needs ${show(a, amount)}, the queue can hold ${show(a, a.ceiling())}`),
  );
  return wait('NeverFits', joined(figures), 'Request less, or have the quota raised.');
}

function lacking(ask: Ask, room: (account: Account) => bigint): string[] {
  return ask.accounts.flatMap((a, i) =>
    (ask.amounts[i] ?? 0n) > room(a)
      ? `${nameOf(a, ask)}: needs ${show(a, ask.cost.get(a) ?? 0n)}, ${show(a, room(a))} of ${show(a, a.ceiling())} free`
      : [],
  );
}

function ownObstacle(member: Member, { policy }: Books, now: number): Wait | undefined {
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
  const retry = `podgate tries again at ${timeOf(refusal.until)}.`;
  return wait(
    'ReleaseRefused',
    `the API server refused the release: ${refusal.message}`,
    `Remove that cause. ${retry}`,
  );
}

function groupObstacle({ group }: Member, now: number): Wait | undefined {
  const census = group.census();
  const quorum = quorumOf(census);
  if (census.running > 0 || census.waiting >= quorum) return undefined;
  const resting = group.cohorts.find(({ state }) => state === 'held')?.members[0]?.refusal;
  if (resting && now < resting.until && census.waiting + census.held >= quorum) {
    return wait('Backoff', "another member's release was refused", `podgate tries again at ${timeOf(resting.until)}.`);
  }
  return incomplete(census.waiting + census.succeeded, quorum + census.succeeded);
}

function quotaObstacle(asks: readonly Ask[], queue: Queue, now: number): Wait | undefined {
  const room = (account: Account): bigint => account.room();
  if (asks[0]?.kind === 'surge') {
    if (asks.some(hasRoom)) return undefined;
    const figures = joined(asks.flatMap((ask) => lacking(ask, (account) => account.surgeRoom())));
    return wait(
      'RolloutBlocked',
      `its Deployment's old pods hold the quota (${figures})`,
      "Raise the queue's rolloutSurge, or the Deployment's maxUnavailable.",
    );
  }
  const fitting = asks.filter((ask) => fits(ask));
  const [first] = fitting;
  if (!first) {
    const figures = asks
      .filter(({ cost }) => everFits(cost))
      .flatMap((ask) => lacking(ask, (account) => account.available()));
    return wait('QuotaFull', joined(figures), 'It runs when enough running work ends, or the quota is raised.');
  }
  if (queue.line.repaying && first.kind !== 'owed') {
    return wait(
      'BehindEarlierWork',
      'a rollout has taken the queue past its quota',
      "It runs once the rollout's old pods have left.",
    );
  }
  if (fitting.some((ask) => ask.kind === 'owed' || (fits(ask, room) && !queue.line.blockerOf(ask, now))))
    return undefined;
  const blocker = queue.line.blockerOf(first, now);
  if (!blocker) {
    const figures = `it would borrow what its owner is waiting for (${joined(lacking(first, room))})`;
    return wait('BehindEarlierWork', figures, "It can borrow again once the owner's work runs.");
  }
  const figures = `earlier work has waited since ${timeOf(blocker.since)} (${joined(lacking(blocker, room))})`;
  return wait('BehindEarlierWork', figures, 'It runs after that work, or with a higher priority.');
}

function preemptionObstacle({ claim, backoff }: Group, now: number): Wait | undefined {
  if (claim) {
    const needs = [...claim.ask.cost].map(
      ([account, amount]) => `${nameOf(account, claim.ask)}: needs ${show(account, amount)}`,
    );
    return wait(
      'AwaitingVictims',
      `evicted pods still hold its quota (${joined(needs)})`,
      'It runs when they are gone.',
    );
  }
  if (!backoff || backoff.until <= now) return undefined;
  const figures = `its group lost a claim or timed out at its start (try ${backoff.tries})`;
  return wait('Backoff', figures, `podgate tries again at ${timeOf(backoff.until)}.`);
}

/** What keeps a gated member of an open queue waiting. Its own faults come before its group's. */
export function obstacleOf(member: Member, queue: Queue, books: Books, now: number): Wait | undefined {
  const { group, cohort } = member;
  if (!cohort) return undefined;
  const standing = books.standingOf(group, queue, now);
  const early =
    ownObstacle(member, books, now) ??
    impossible(asksFor([{ cohort, count: 1 }], standing), queue) ??
    groupObstacle(member, now) ??
    preemptionObstacle(group, now);
  if (early) return early;
  const all = asksOf(standing);
  const own = all.filter(({ parts }) => parts.some((part) => part.cohort === cohort));
  const asks = own.length > 0 ? own : all;
  return impossible(asks, queue) ?? quotaObstacle(asks, queue, now);
}

/** Why a pod waits, as of the engine's last `advance` or `decide`. Nothing, if it is released or next to be. */
export function explain(engine: Engine, uid: string, now: number): Wait | undefined {
  const member = engine.roster.members.get(uid);
  if (!member?.pod.gated || !isAlive(member.cohort?.state)) return undefined;
  const { pod } = member;
  if (member.write) return member.refusal && ownObstacle(member, engine.books, now);
  const queue = openQueue(engine.books, pod, engine.namespace(pod.namespace) ?? { name: pod.namespace, labels: {} });
  return 'reason' in queue ? queue : obstacleOf(member, queue, engine.books, now);
}
