import { largest } from '../collections.ts';
import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { isInterruptible } from '../groups/stopping.ts';
import { leadOf, type Closures } from '../nodes/closures.ts';
import type { Closed } from '../nodes/suits.ts';
import { limitOf } from '../pods/run-limit.ts';
import type { Queue } from '../quota/queue.ts';
import type { Candidate, OffWindows } from './candidate.ts';
import type { Room } from './room.ts';

// Work stays off the nodes of a window that it would run into. If it can be interrupted, it may take them as a last
// choice, until it is time to empty them.

const leadFor = (parts: readonly Part[]): number => largest(parts, ({ podSet }) => leadOf(podSet.sample));

export const limitFor = (parts: readonly Part[], { policy }: Queue): number =>
  largest(parts, ({ podSet }) => limitOf(podSet.sample, policy.maxRuntime));

/** The ways in which these members can respect the windows, the most preferred first. */
export function waysFor(
  parts: readonly Part[],
  queue: Queue,
  group: Group,
  { closures, shapes }: Room,
  now: number,
): (OffWindows | undefined)[] {
  if (closures.spans.length === 0 || !queue.policy.enforce) return [undefined];
  const stopsAt = now + leadFor(parts);
  const all = closures.by(stopsAt + limitFor(parts, queue));
  if (!all) return [undefined];
  const least = isInterruptible(group) ? closures.by(stopsAt) : all;
  const way = (closed: Closed | undefined): OffWindows => ({
    closed,
    shunned: closed === all ? undefined : all,
    shape: closed && shapes.of(parts, queue, group, closed),
  });
  const hasChoice = least !== all && queue.policy.placement && parts[0]?.podSet.state !== 'reserving';
  const preferred = hasChoice ? way(all) : undefined;
  return preferred?.shape ? [preferred, way(least)] : [way(least)];
}

/** When time alone next changes those ways. */
export function waysChangeAt({ parts, limit }: Candidate, closures: Closures, now: number): number {
  if (closures.spans.length === 0) return Infinity;
  const ahead = [0, limit].map((runs) => runs + leadFor(parts)).filter(Number.isFinite);
  return Math.min(...ahead.map((by) => closures.nextAfter(now + by) - by));
}
