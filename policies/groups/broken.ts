import type { Broken, Census, Group } from './group.ts';
import { sizeOf, type PodSet } from './pod-set.ts';

type Damage = Pick<Broken, 'missing' | 'onDownNodes' | 'unbound'>;

/** Replacements that have no node yet. A gang whose first members get none is a matter for `startTimeout`. */
function unboundIn(running: readonly PodSet[]): number {
  const bound = running.filter(({ sample }) => sample.scheduled);
  const startedAt = Math.min(...bound.map(({ members }) => members.first?.admittedAt ?? Infinity));
  return sizeOf(
    running.filter(({ sample, members }) => !sample.scheduled && (members.last?.admittedAt ?? 0) > startedAt),
  );
}

/** Nothing, unless the gang holds quota and has too few members that can run. Its release may have been cut short. */
export function damageTo(group: Group, { size, running, succeeded, quorum, missing }: Census): Damage | undefined {
  if (size === 1 || running === 0) return undefined;
  const released = group.in('running');
  const onDownNodes = sizeOf(released.filter(({ isNodeDown }) => isNodeDown));
  const unbound = unboundIn(released);
  const needed = Math.max(1, Math.min(quorum, size - succeeded));
  return running - onDownNodes - unbound < needed ? { missing, onDownNodes, unbound } : undefined;
}

/** Whether some of a gang's first members have nodes, and too few to make it whole. */
export function isHalfStarted(group: Group): boolean {
  const { size, succeeded, quorum } = group.census();
  const bound = sizeOf(group.in('running').filter(({ sample }) => sample.scheduled));
  return !group.broken && bound > 0 && bound < Math.min(quorum, size - succeeded);
}

/** Only a workload that runs to completion gains by starting again. A service's other members still serve. */
export const startsAgain = ({ workloads, hasStrays }: Group): boolean =>
  !hasStrays && workloads.every((workload) => workload.batch !== undefined && workload.goesOn === true);
