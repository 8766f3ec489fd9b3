import type { Cache } from './cache.ts';
import type { Decision } from './decision.ts';

/** One call of `decide`. */
export interface Round {
  readonly cache: Cache;
  readonly now: number;
  readonly decisions: Decision[];
  /** The work done so far. A step takes about as long as taking in one small group. */
  steps: number;
  /** How many nodes had been searched when it began. */
  readonly searched: number;
}

/** The most work in one call, so that a policy edit over a long backlog does not stall the caller. */
export const STEPS_A_CALL = 300;

/** A tree's turn is measured in work, so that one whose steps are slow does not slow the others. */
export const STEPS_A_TURN = 16;

const NODES_A_STEP = 100;

export const roundOf = (cache: Cache, now: number): Round => ({
  cache,
  now,
  decisions: [],
  steps: 0,
  searched: cache.room.nodes.searched,
});

export const isSpent = ({ steps, searched, cache }: Round): boolean =>
  steps + (cache.room.nodes.searched - searched) / NODES_A_STEP >= STEPS_A_CALL;
