import { allOf, max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { isBehind, type Candidate } from './candidate.ts';
import type { Bucket } from './line.ts';
import type { State } from './state.ts';

// What a queue's waiting work wants of the queue's own quota.

/** What stays in its queue while it waits: services, its group's running members, and a rollout's old pods. */
function staying(candidate: Candidate, slot: Slot, { tree }: State): bigint {
  const { group, queue, charged } = candidate;
  const own = (charged.get(slot) ?? 0n) + (tree.lines.get(queue)?.rollouts.oldCharge(group, slot) ?? 0n);
  return max(own, tree.services.used(candidate, slot));
}

/** Whether its queue's own quota would hold it, once that queue's other work had ended. */
export const isWithinOwn = (candidate: Candidate, state: State): boolean =>
  allOf(
    candidate.rise,
    (slot, amount) => amount + staying(candidate, slot, state) <= candidate.queue.bounds(slot).owns,
  );

type BySlot = (slot: Slot) => bigint;

/** The first of a bucket that would fit beside the services and what is `reserved`, if its queue could have `mostOf` each slot. */
export function firstWithin(
  bucket: Bucket,
  state: State,
  mostOf: BySlot,
  reserved: BySlot = () => 0n,
): Candidate | undefined {
  const { head, slots } = bucket;
  const { services } = state.tree;
  const limits = new Map(slots.map((slot) => [slot, mostOf(slot)]));
  const leftOf = (slot: Slot, stays: bigint, besideServices: bigint): bigint =>
    min((limits.get(slot) ?? 0n) - stays, besideServices) - reserved(slot);
  const fits = (one: Candidate): boolean =>
    allOf(one.rise, (slot, amount) => amount <= leftOf(slot, staying(one, slot, state), services.available(one, slot)));
  return bucket.first({
    most: slots.map((slot) => leftOf(slot, services.used(head, slot), services.availableToAny(bucket, slot))),
    accept: fits,
    hasRoom: services.leaveRoom,
  });
}

/** The first of a bucket that fits its queue's unused quota, beside the services and what is `reserved`. */
function firstWithinUnused(
  bucket: Bucket,
  { usage, tree: { services } }: State,
  reserved: BySlot,
): Candidate | undefined {
  const leftOf = (slot: Slot): bigint =>
    min(usage.unused(bucket.sample.queue, slot), max(0n, services.availableToAny(bucket, slot))) - reserved(slot);
  return bucket.first({ most: bucket.slots.map(leftOf), hasRoom: services.leaveRoom });
}

export const isAtUserLimit = ({ queue, rise }: Candidate, { usage }: State): boolean =>
  !allOf(rise, (slot, amount) => slot.user === undefined || amount <= usage.unused(queue, slot));

/** The first that `find` gives, when each candidate must leave enough for the reservations that it is behind. */
function firstBeside(
  owners: readonly Candidate[],
  find: (reserved: BySlot) => Candidate | undefined,
  ahead: readonly Candidate[] = [],
): Candidate | undefined {
  const first = find((slot) => ahead.reduce((most, { rise }) => max(most, rise.get(slot) ?? 0n), 0n));
  const aheadOfFirst = owners.filter((owner) => first && isBehind(first, owner));
  return aheadOfFirst.length > ahead.length ? firstBeside(owners, find, aheadOfFirst) : first;
}

/** If any of a bucket fits the unused quota, its queue wants all that it asks for. Else what its first overdue group does. */
function wantedFor(bucket: Bucket, state: State, owners: readonly Candidate[]): Cost | undefined {
  const { queue, overdue } = bucket.sample;
  const fitsNow = firstBeside(owners, (reserved) => firstWithinUnused(bucket, state, reserved));
  if (fitsNow) return state.tree.lines.get(queue)?.demand;
  if (!overdue) return undefined;
  const owned: BySlot = (slot) => queue.bounds(slot).owns;
  const first = firstBeside(owners, (reserved) => firstWithin(bucket, state, owned, reserved));
  return first && !isAtUserLimit(first, state) ? first.rise : undefined;
}

/** What a queue's work wants of its unused quota. Work that must wait for one of `owners` wants none yet. */
export function wantedBy(queue: Queue, state: State, owners: readonly Candidate[] = []): Cost {
  const wanted = new Map<Slot, bigint>();
  for (const bucket of state.bucketsOf(queue)) {
    if (bucket.slots.every((slot) => state.usage.unused(queue, slot) === 0n)) continue;
    const cost = wantedFor(bucket, state, owners);
    for (const slot of bucket.slots) {
      const amount = min(cost?.get(slot) ?? 0n, state.usage.unused(queue, slot));
      if (amount > (wanted.get(slot) ?? 0n)) wanted.set(slot, amount);
    }
  }
  return wanted;
}
