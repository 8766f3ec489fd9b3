import { goesFirst, type Candidate } from './candidate.ts';
import { anyChange, blocked, shortfallsOf, type Constraint } from './constraint.ts';
import { demandOf } from '../groups/charge.ts';
import { HOUR_MS } from './accounts.ts';
import type { Meter } from './meter.ts';
import { inUnits } from '../pods/quantity.ts';

/** What could not fit in an idle tree or on empty nodes waits for a new policy or new nodes. */
export const ceiling: Constraint = ({ possible, cost, queue }, _, fit) => {
  if (possible) return fit;
  const shortfalls = [...cost.keys()].map((slot) => ({ slot, left: queue.ceiling(slot) }));
  return { ...blocked('ceiling'), shortfalls: shortfalls.filter(({ slot, left }) => left < (cost.get(slot) ?? 0n)) };
};

export const notPaused: Constraint = ({ queue }, _, fit) => (queue.policy.paused ? blocked('paused') : fit);

export const notBackingOff: Constraint = ({ group: { backoff } }, { tree }, fit) =>
  backoff && tree.timeline.now < backoff.until ? blocked('backoff', [], backoff.until) : fit;

/** A flavor is passed over while the autoscaler cannot provide it. */
export const provisionable: Constraint = ({ capacity }, _, fit) =>
  capacity?.state === 'unavailable' ? blocked('autoscaler', [], capacity.until) : fit;

/** No release takes a queue past what the policy allows, or takes what a preemptor waits for. */
export const quota: Constraint = (candidate, state, fit) => {
  const shortfalls = shortfallsOf(candidate, (slot) => state.quotaFor(candidate, slot));
  return shortfalls.length === 0 ? fit : { cause: 'quota', shortfalls, wakeOn: shortfalls.map(({ slot }) => slot) };
};

/** While a rollout has its queue over quota, nothing but rollouts goes. */
export const surgeRepaid: Constraint = (candidate, state, fit) => {
  const { queue, kind } = candidate;
  const { usage, tree } = state;
  if (kind === 'surge' || goesFirst(candidate) || !tree.lines.get(queue)?.rollouts.overlap) return fit;
  const overdrawn = [...usage.of(queue)].some(
    ([slot, used]) => queue.surge(slot) > 0n && used > queue.bounds(slot).owns && usage.available(queue, slot) < 0n,
  );
  return overdrawn ? blocked('surge', anyChange(state)) : fit;
};

/** In a queue with `placement`, every member needs room on a node. */
export const roomOnNodes: Constraint = (candidate, state, fit) => {
  if (!candidate.shape) return fit;
  const assigned = state.tree.room.assign(candidate, candidate.shape, state.when);
  return assigned ? { ...fit, assigned } : blocked('room', ['nodes']);
};

/** What work with no run limit needs, so that it starts while anything is left. */
const SOME_HOURS = 1e-6;

/** The resource-hours that a candidate must find in a budget. Work that has begun needs none, since nothing is killed. */
export function hoursFor(candidate: Candidate, { budget }: Meter): [resource: string, hours: number][] {
  const { kind, parts, limit } = candidate;
  if ((kind !== 'new' && kind !== 'firstWorker') || goesFirst(candidate)) return [];
  const { cost } = demandOf(parts, (requests) => requests);
  return [...budget.hours.keys()].flatMap((resource) => {
    const amount = inUnits(cost.get(resource));
    return amount > 0 ? [[resource, limit < Infinity ? (amount * limit) / HOUR_MS : SOME_HOURS]] : [];
  });
}

/** A resource of which the budget has too little left for the candidate. */
export const lackOfHours = (candidate: Candidate, meter: Meter, now: number): [string, number] | undefined =>
  hoursFor(candidate, meter).find(([resource, hours]) => meter.freeAt(resource, now) < hours);

export const withinBudget: Constraint = (candidate, { tree: { timeline } }, fit) =>
  timeline.spending.metersOf(candidate.queue).some((meter) => lackOfHours(candidate, meter, timeline.now))
    ? blocked('budget')
    : fit;
