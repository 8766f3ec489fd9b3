import { listOf } from '../errors.ts';
import type { Candidate } from '../order/candidate.ts';
import { check } from '../order/check.ts';
import { isBlocked, type Blocked, type Shortfall } from '../order/constraint.ts';
import type { State } from '../order/state.ts';
import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { Slot } from '../quota/slots.ts';
import { besideServices, lackOfRoom } from './room.ts';
import { timeOf, wait, type Wait } from '../published/wait.ts';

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

const lacks = (candidate: Candidate, { slot, room }: Shortfall): string =>
  `${needs(candidate, slot)}, ${show(slot, room)} of ${show(slot, candidate.queue.ceiling(slot))} free${limitBehind(candidate.queue, slot)}`;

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
    const asked = `ProvisioningRequest ${capacity.request} asks for ${pods} pod${pods === 1 ? '' : 's'}`;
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

/** Why a group with a claim waits. */
export function awaiting(claim: Candidate): Wait {
  const forNodes = awaitingCapacity(claim);
  if (forNodes) return forNodes;
  const figures = joined([...claim.cost.keys()].map((slot) => needs(claim, slot)));
  const what = claim.shape ? 'quota or its nodes' : 'quota';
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
  if (candidate?.shape) return lackOfRoom(candidate, candidate.shape, state.ledger.room);
  const figures = refusals.flatMap(({ candidate, shortfalls }) =>
    shortfalls.map(
      ({ slot, room }) =>
        `${needs(candidate, slot)}, the queue can hold ${show(slot, room)}${limitBehind(candidate.queue, slot)}`,
    ),
  );
  const isOfUser = refusals.some(({ shortfalls }) => shortfalls.some(({ slot }) => slot.user !== undefined));
  return wait('NeverFits', joined(figures), `Request less, or have ${isOfUser ? 'users.limit' : 'the quota'} raised.`);
}

/** Whether it would fit if its workload's old pods were gone. */
function lacksOnlyOldPods(
  { candidate: { kind, queue, group, rise }, shortfalls }: Refused,
  { ledger }: State,
): boolean {
  const old = (slot: Slot): bigint => ledger.lines.get(queue)?.rollouts.oldCharge(group, slot) ?? 0n;
  return kind === 'surge' && shortfalls.every(({ slot, room }) => (rise.get(slot) ?? 0n) <= room + old(slot));
}

/** Quota that is kept for others is free all the same, and the status shows it so. */
const keptFrom = ({ candidate, shortfalls }: Refused, state: State): string =>
  joined(
    shortfalls.map(({ slot, room }) => {
      const free = show(slot, state.roomFor(candidate, slot));
      return `${needs(candidate, slot)}, and may take ${show(slot, room)} of the ${free} that are free`;
    }),
  );

/** What the overdue group waits for: quota, or else room on nodes. */
function lackOf(blocker: Candidate, { shortfalls }: Refused, state: State): string {
  if (blocker.shape && shortfalls.every(({ room }) => room >= 0n))
    return lackOfRoom(blocker, blocker.shape, state.ledger.room).figures;
  const free = shortfalls.map(({ slot, room }) => ({ slot, room: room + (blocker.rise.get(slot) ?? 0n) }));
  return joined(free.map((shortfall) => lacks(blocker, shortfall)));
}

function behind(refusal: Refused, state: State): Wait {
  const { cause, blocker } = refusal;
  const say = (figures: string, remedy: string): Wait => wait('BehindEarlierWork', figures, remedy);
  if (blocker && cause === 'backfill') {
    const figures = `earlier work has waited since ${timeOf(blocker.head.queuedAt)} (${lackOf(blocker, refusal, state)})`;
    return say(figures, 'It runs after that work, or with a higher priority.');
  }
  if (cause === 'surge')
    return say('a rollout has taken the queue past its quota', "It runs once the rollout's old pods have left.");
  return cause === 'owner'
    ? say(
        `it would borrow what its owner is waiting for (${keptFrom(refusal, state)})`,
        "It can borrow again once the owner's work runs.",
      )
    : say(
        `it would borrow what is kept for overdue work of another queue (${keptFrom(refusal, state)})`,
        'It can borrow again once that work runs.',
      );
}

/** Why none of these choices may go, if none may. */
export function refusal(choices: readonly Candidate[], state: State): Wait | undefined {
  const refusals = refusalsOf(choices, state);
  if (refusals.length < choices.length) return undefined;
  const possible = refusals.filter(({ cause }) => cause !== 'ceiling');
  const [first] = possible;
  const { room } = state.ledger;
  if (first?.candidate.shape && possible.every(({ candidate }) => room.isBlockedByServices(candidate)))
    return besideServices(first.candidate.shape, room.nodes);
  return refusalAmong(possible, state);
}

function refusalAmong(possible: readonly Refused[], state: State): Wait | undefined {
  const fitting = possible.find(({ cause }) => cause !== 'quota');
  if (fitting?.cause === 'capacity') return awaitingCapacity(fitting.candidate);
  const shape = fitting?.cause === 'room' ? fitting.candidate.shape : undefined;
  if (fitting) return shape ? lackOfRoom(fitting.candidate, shape, state.ledger.room) : behind(fitting, state);
  const ofUser = possible.map((one) => ({
    ...one,
    shortfalls: one.shortfalls.filter(({ slot }) => slot.user !== undefined),
  }));
  const isAtLimit = ofUser.some(({ shortfalls }) => shortfalls.length > 0);
  const isRollout = possible.some((one) => lacksOnlyOldPods(one, state));
  if (isAtLimit && !isRollout)
    return wait('UserLimit', lacking(ofUser), "It runs when enough of its user's work in this queue ends.");
  if (!isRollout) {
    return wait('QuotaFull', lacking(possible), 'It runs when enough running work ends, or the quota is raised.');
  }
  const kind = possible[0]?.candidate.head.workload?.kind ?? 'workload';
  return wait(
    'RolloutBlocked',
    `its ${kind}'s old pods hold the quota (${lacking(possible)})`,
    isAtLimit
      ? `Raise the ${kind}'s maxUnavailable, or the queue's users.limit.`
      : `Raise the queue's rolloutSurge, or the ${kind}'s maxUnavailable.`,
  );
}
