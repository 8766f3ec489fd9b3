import { listOf, counted } from '../errors.ts';
import { isRollout, type Candidate } from '../order/candidate.ts';
import { check } from '../order/check.ts';
import { isBlocked, shortfallsOf, type Blocked, type Shortfall } from '../order/constraint.ts';
import type { State } from '../order/state.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { pausedQueue } from './pauses.ts';
import { besideServices, lackOfRoom } from './room.ts';
import { timeOf } from '../pods/time.ts';
import { budgetSpent } from './calendar.ts';
import { wait, type Wait } from '../published/reasons.ts';

// Puts the answers of `check` into words.

interface Refused extends Blocked {
  readonly candidate: Candidate;
}

const show = ({ resource }: Slot, amount: bigint): string => formatQuantity(max(0n, amount), resource);

function needs({ cost }: Candidate, slot: Slot): string {
  const flavor = slot.flavor === undefined ? '' : ` (${slot.flavor})`;
  const whose = slot.within ? ' for non-preemptible pods' : slot.user === undefined ? '' : ' for each user';
  return `${slot.resource}${flavor}${whose}: needs ${show(slot, cost.get(slot) ?? 0n)}`;
}

const joined = (figures: readonly string[]): string => [...new Set(figures)].slice(0, 6).join('; ');

/** Names the `borrowLimit` that sets a queue's ceiling, if one does. Else that figure is in no line of the policy. */
function limitBehind(queue: Queue, slot: Slot): string {
  const ceiling = queue.ceiling(slot);
  const binding = (slot.isLocal ? [] : queue.lineage).find(
    (one) => one.lender(slot) && one.bounds(slot).most === ceiling,
  );
  const owns = binding?.bounds(slot).owns ?? ceiling;
  return binding && owns < ceiling
    ? ` (${binding.policy.name} owns ${show(slot, owns)}, and its borrowLimit is ${show(slot, ceiling - owns)})`
    : '';
}

const lacks = (candidate: Candidate, { slot, left }: Shortfall): string =>
  `${needs(candidate, slot)}, ${show(slot, left)} of ${show(slot, candidate.queue.ceiling(slot))} free${limitBehind(candidate.queue, slot)}`;

const lacking = (refusals: readonly Refused[]): string =>
  joined(refusals.flatMap(({ candidate, shortfalls }) => shortfalls.map((shortfall) => lacks(candidate, shortfall))));

const refusalsOf = (choices: readonly Candidate[], state: State): Refused[] =>
  choices.flatMap((candidate) => {
    const verdict = check(candidate, state);
    return isBlocked(verdict) ? { ...verdict, candidate } : [];
  });

function awaitingCapacity({ capacity, parts }: Candidate): Wait | undefined {
  if (capacity?.state === 'asked') {
    const pods = parts.reduce((sum, { count }) => sum + count, 0);
    const asked = `ProvisioningRequest ${capacity.request} asks for ${counted(pods, 'pod')}`;
    const remedy = 'Its quota is held, and it runs once the autoscaler has provided the nodes.';
    return wait('AwaitingCapacity', capacity.cause ? `${asked} (${capacity.cause})` : asked, remedy);
  }
  if (capacity?.state !== 'unavailable') return undefined;
  const { flavor, cause, until } = capacity;
  const remedy = until
    ? `podgate asks again at ${timeOf(until)}.`
    : "An operator must mend that, or remove the flavor's provisioning.";
  return wait('AwaitingCapacity', `flavor ${flavor}: ${cause}`, remedy);
}

/** Why a group with a reservation waits. */
export function awaiting(candidate: Candidate): Wait {
  const forNodes = awaitingCapacity(candidate);
  if (forNodes) return forNodes;
  const figures = joined([...candidate.cost.keys()].map((slot) => needs(candidate, slot)));
  const what = candidate.shape ? 'quota or its nodes' : 'quota';
  return wait('AwaitingVictims', `evicted pods still hold its ${what} (${figures})`, 'It runs when they are gone.');
}

/** Why these choices of flavors for the same members are all out of reach, if they are. */
export function impossible(choices: readonly Candidate[], { flavors }: Queue, state: State): Wait | undefined {
  if (choices.length === 0) {
    const figures = `its nodeSelector or affinity rules out every flavor (${listOf(flavors.map(({ name }) => name))})`;
    return wait('NoMatchingFlavor', figures, 'Loosen them, or use a queue with other flavors.');
  }
  if (choices.some(({ possible }) => possible)) return undefined;
  const refusals = refusalsOf(choices, state);
  const { candidate } = refusals.find(({ shortfalls }) => shortfalls.length === 0) ?? {};
  if (candidate?.shape) return lackOfRoom(candidate, candidate.shape, state.tree.room);
  const figures = refusals.flatMap(({ candidate, shortfalls }) =>
    shortfalls.map(
      ({ slot, left }) =>
        `${needs(candidate, slot)}, the queue can hold ${show(slot, left)}${limitBehind(candidate.queue, slot)}`,
    ),
  );
  const isOfUser = refusals.some(({ shortfalls }) => shortfalls.some(({ slot }) => slot.user !== undefined));
  return wait('NeverFits', joined(figures), `Request less, or have ${isOfUser ? 'users.limit' : 'the quota'} raised.`);
}

/** Whether it would fit if its workload's old pods were gone. */
function lacksOnlyOldPods({ candidate: { kind, queue, group, rise }, shortfalls }: Refused, { tree }: State): boolean {
  const old = (slot: Slot): bigint => tree.lines.get(queue)?.rollouts.oldCharge(group, slot) ?? 0n;
  return kind === 'surge' && shortfalls.every(({ slot, left }) => (rise.get(slot) ?? 0n) <= left + old(slot));
}

/** Quota that is kept for others is free all the same, and the status shows it so. */
const mayTake = (candidate: Candidate, { slot, left }: Shortfall, free: bigint): string =>
  `${needs(candidate, slot)}, and may take ${show(slot, left)} of the ${show(slot, free)} that are free`;

const keptFrom = ({ candidate, shortfalls }: Refused, state: State): string =>
  joined(shortfalls.map((shortfall) => mayTake(candidate, shortfall, state.quotaFor(candidate, shortfall.slot))));

/** What the overdue group waits for: quota, or else room on nodes. */
function lackOf(blocker: Candidate, { candidate, shortfalls }: Refused, state: State): string {
  if (blocker.shape && shortfalls.every(({ left }) => left >= 0n))
    return lackOfRoom(blocker, blocker.shape, state.tree.room).figures;
  const figures = shortfalls.map(({ slot, left }) => {
    const ofBlocker = { slot, left: left + (blocker.rise.get(slot) ?? 0n) };
    const free = state.quotaFor(candidate, slot);
    return ofBlocker.left < free ? mayTake(blocker, ofBlocker, free) : lacks(blocker, ofBlocker);
  });
  return joined(figures);
}

const behind = (figures: string, remedy: string): Wait => wait('BehindEarlierWork', figures, remedy);

function behindReservation(refusal: Refused, state: State): Wait {
  const { blocker, candidate } = refusal;
  if (blocker?.queue !== candidate.queue) {
    const figures = `it would borrow what is kept for overdue work of another queue (${keptFrom(refusal, state)})`;
    return behind(figures, 'It can borrow again once that work runs.');
  }
  const figures = `earlier work has waited since ${timeOf(blocker.head.queuedAt)} (${lackOf(blocker, refusal, state)})`;
  return behind(figures, 'It runs after that work, or with a higher priority.');
}

function lackOfQuota(all: readonly Refused[], state: State): Wait {
  const ofUser = all.map((one) => ({
    ...one,
    shortfalls: one.shortfalls.filter(({ slot }) => slot.user !== undefined),
  }));
  const isAtLimit = ofUser.some(({ shortfalls }) => shortfalls.length > 0);
  if (!all.some((one) => lacksOnlyOldPods(one, state))) {
    return isAtLimit
      ? wait('UserLimit', lacking(ofUser), "It runs when enough of its user's work in this queue ends.")
      : wait('QuotaFull', lacking(all), 'It runs when enough running work ends, or the quota is raised.');
  }
  const kind = all[0]?.candidate.head.workload?.kind ?? 'workload';
  return wait(
    'RolloutBlocked',
    `its ${kind}'s old pods hold the quota (${lacking(all)})`,
    isAtLimit
      ? `Raise the ${kind}'s maxUnavailable, or the queue's users.limit.`
      : `Raise the queue's rolloutSurge, or the ${kind}'s maxUnavailable.`,
  );
}

/** Each cause in words. `all` are the refusals of every choice of flavors, of which `one` came nearest to going. */
const WORDS: Record<Blocked['cause'], (one: Refused, state: State, all: readonly Refused[]) => Wait | undefined> = {
  ceiling: ({ candidate }, state) => impossible([candidate], candidate.queue, state),
  paused: ({ candidate: { queue, group } }) => pausedQueue(queue.policy, group.queueName),
  budget: ({ candidate }, { tree }) => budgetSpent(candidate, tree.timeline),
  backoff: ({ candidate: { group }, retryAt = 0 }) => {
    const figures = `its group lost its reservation or timed out at its start (try ${group.backoff?.tries})`;
    return wait('Backoff', figures, `podgate tries again at ${timeOf(retryAt)}.`);
  },
  autoscaler: ({ candidate }) => awaitingCapacity(candidate),
  quota: (_, state, all) => lackOfQuota(all, state),
  surge: () => behind('a rollout has taken the queue past its quota', "It runs once the rollout's old pods have left."),
  owner: (one, state) =>
    behind(
      `it would borrow what its owner is waiting for (${keptFrom(one, state)})`,
      "It can borrow again once the owner's work runs.",
    ),
  reserved: behindReservation,
  room: ({ candidate }, { tree }) => candidate.shape && lackOfRoom(candidate, candidate.shape, tree.room),
};

/** Why no end of other work would let it go. For quota that is told once it is overdue, and so goes without a reservation. */
function blockedByServices({ candidate, cause }: Refused, { tree: { services, room } }: State): Wait | undefined {
  const { shape, rise, overdue } = candidate;
  if (shape && !services.leaveRoom(candidate)) return besideServices(shape, room.nodes);
  if (!overdue || cause !== 'quota' || isRollout(candidate)) return undefined;
  const shortfalls = shortfallsOf(candidate, (slot) =>
    rise.get(slot) ? services.available(candidate, slot) : undefined,
  );
  const figures = joined(
    shortfalls.map(({ slot, left }) => `${needs(candidate, slot)}, services leave ${show(slot, left)}`),
  );
  const remedy = 'It runs when a service is scaled down, or the quota is raised.';
  return shortfalls.length > 0 ? wait('BlockedByServices', figures, remedy) : undefined;
}

/** Why none of these choices may go, if none may. */
export function refusal(choices: readonly Candidate[], state: State): Wait | undefined {
  const refusals = refusalsOf(choices, state);
  if (refusals.length < choices.length) return undefined;
  const all = refusals.filter(({ cause }) => cause !== 'ceiling');
  const nearest = all.find(({ cause }) => cause !== 'quota') ?? all[0];
  const forGood = all.map((one) => blockedByServices(one, state));
  return (forGood.every(Boolean) ? forGood[0] : undefined) ?? (nearest && WORDS[nearest.cause](nearest, state, all));
}
