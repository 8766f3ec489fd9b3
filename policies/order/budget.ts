import { demandOf } from '../groups/charge.ts';
import { HOUR_MS } from './accounts.ts';
import { goesFirst, type Candidate } from './candidate.ts';
import { blocked, type Constraint } from './constraint.ts';
import type { Meter } from './meter.ts';
import { inUnits } from '../pods/quantity.ts';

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
