import type { Ends } from '../groups/ends.ts';
import type { Member } from '../groups/member.ts';
import { allOf } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost } from '../quota/slots.ts';
import type { Usage } from '../quota/usage.ts';
import type { Candidate } from './candidate.ts';
import type { Spending } from './spending.ts';

/** The time, and what is known of the future: when running work reaches its limits, and what budgets have left. All trees share it. */
export interface Timeline {
  now: number;
  readonly ends: Ends;
  readonly spending: Spending;
  chargeOf(member: Member): { queue: Queue; cost: Cost } | undefined;
}

/** When quota holds a candidate, as running work ends and nothing starts. Work with no limit is taken never to end. */
export function fitsAt({ queue, rise, kind }: Candidate, planned: Usage, timeline: Timeline): number {
  const usage = planned.overlay();
  const fits = (): boolean =>
    allOf(rise, (slot, amount) => amount <= usage.available(queue, slot) + (kind === 'surge' ? queue.surge(slot) : 0n));
  if (fits()) return -Infinity;
  for (const { at, member } of timeline.ends.sorted) {
    const charge = timeline.chargeOf(member);
    if (charge?.queue.root !== queue.root) continue;
    usage.add(charge.queue, charge.cost, -1);
    if (fits()) return at;
  }
  return Infinity;
}
