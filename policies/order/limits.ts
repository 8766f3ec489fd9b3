import { goesFirst } from './candidate.ts';
import { anyChange, blocked, shortfallsOf, type Constraint } from './constraint.ts';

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
