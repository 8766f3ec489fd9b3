import type { Backoff } from '../config/policy.ts';
import type { PodRecord } from '../pods/record.ts';
import type { GroupBackoff } from './group.ts';

/** The delays before a write with an unknown outcome is repeated. */
export const REPEAT: Backoff = { base: 500, max: 10_000 };

export const delay = ({ base, max }: Backoff, tries: number): number => Math.min(max, base * 2 ** (tries - 1));

/** The backoff that follows `last`. */
export function lengthened(last: GroupBackoff | undefined, backoff: Backoff, now: number): GroupBackoff {
  const tries = (last?.tries ?? 0) + 1;
  return { until: now + delay(backoff, tries), tries };
}

/** What a pod's replacement has in common with it, even if that forms a new group. */
export const originOf = ({ group, owner, namespace, name }: PodRecord): string =>
  group.kind === 'lone' ? (owner?.uid ?? `${namespace}/${name}`) : group.key;
