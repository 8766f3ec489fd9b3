import type { Broken, Census, Group } from './group.ts';
import { cutShortAt } from './next.ts';
import { oldestIn, sizeOf, type PodSet } from './pod-set.ts';

type Damage = Pick<Broken, 'missing' | 'onDownNodes' | 'unbound'>;

/** Replacements that have no node yet. A gang whose first members get none is a matter for `startTimeout`. */
function unboundIn(running: readonly PodSet[]): number {
  const bound = running.filter(({ sample }) => sample.scheduled);
  const startedAt = Math.min(...bound.map(({ members }) => members.first?.admittedAt ?? Infinity));
  return sizeOf(
    running.filter(({ sample, members }) => !sample.scheduled && (members.last?.admittedAt ?? 0) > startedAt),
  );
}

/** Whether all of its first members were released. A replica that did not see that tells from who still waits. */
function wasWhole(group: Group, census: Census): boolean {
  const releasedAt = cutShortAt(group, census);
  return group.wasWhole || !group.in('waiting', 'held').some((podSet) => oldestIn(podSet).queuedAt <= releasedAt);
}

/** Nothing, unless the gang once ran whole, and now has too few members that can run. */
export function damageTo(group: Group, census: Census): Damage | undefined {
  const { size, running, quorum } = census;
  if (size === 1 || running === 0 || !wasWhole(group, census)) return undefined;
  const released = group.in('running');
  const onDownNodes = sizeOf(released.filter(({ isNodeDown }) => isNodeDown));
  const unbound = unboundIn(released);
  const missing = Math.max(0, quorum - running);
  return running - onDownNodes - unbound < quorum ? { missing, onDownNodes, unbound } : undefined;
}

/** Only a workload that runs to completion gains by starting again. A service's other members still serve. */
export const startsAgain = ({ workloads, hasStrays }: Group): boolean =>
  !hasStrays && workloads.every((workload) => workload.batch !== undefined && workload.goesOn === true);
