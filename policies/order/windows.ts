import { largest } from '../collections.ts';
import type { Span } from '../config/windows.ts';
import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { membersOf } from '../groups/pod-set.ts';
import { isInterruptible } from '../groups/stopping.ts';
import { leadOf, type Closures } from '../nodes/closures.ts';
import { selectorOf } from '../nodes/shape.ts';
import type { Closed } from '../nodes/suits.ts';
import { limitOf } from '../pods/run-limit.ts';
import { selects } from '../pods/selector.ts';
import type { Queue } from '../quota/queue.ts';
import type { Candidate, OffWindows } from './candidate.ts';
import type { Room } from './room.ts';

// Work stays off the nodes of a window that it would run into. If it can be interrupted, it may take them as a last
// choice, until it is time to empty them.

const leadFor = (parts: readonly Part[]): number => largest(parts, ({ podSet }) => leadOf(podSet.sample));

export const limitFor = (parts: readonly Part[], { policy }: Queue): number =>
  largest(parts, ({ podSet }) => limitOf(podSet.sample, policy.maxRuntime));

/** A gang that runs on a window's nodes leaves them whole or not at all, so its replacements may go there too. */
function rejoinsThere(group: Group, { byNode }: Closures): boolean {
  const { running, missing } = group.census();
  return running > 0 && missing > 0 && membersOf(group.in('running')).some(({ node }) => byNode.has(node ?? ''));
}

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
  const least = isInterruptible(group) || rejoinsThere(group, closures) ? closures.by(stopsAt) : all;
  const way = (closed: Closed | undefined): OffWindows => ({
    closed,
    least,
    shunned: closed === all ? undefined : all,
    shape: closed && shapes.of(parts, queue, group, closed),
  });
  const hasChoice = least !== all && queue.policy.placement && parts[0]?.podSet.state !== 'reserving';
  const preferred = hasChoice ? way(all) : undefined;
  return preferred?.shape ? [preferred, way(least)] : [way(least)];
}

/** A window that has every node which a member's selector and flavor allow, whether or not such nodes exist yet. */
export function windowAround(parts: readonly Part[], queue: Queue, closed: Closed | undefined): Span | undefined {
  return closed?.spans.find(({ window }) =>
    parts.some((part) => selects({ matchLabels: window.nodes }, selectorOf(part, queue))),
  );
}

/** When time alone next changes those ways. */
export function waysChangeAt({ parts, limit }: Candidate, closures: Closures, now: number): number {
  if (closures.spans.length === 0) return Infinity;
  const ahead = [0, limit].map((runs) => runs + leadFor(parts)).filter(Number.isFinite);
  return Math.min(...ahead.map((by) => closures.nextAfter(now + by) - by));
}
