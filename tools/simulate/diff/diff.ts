import type { PodRecord } from '../../../policies/pods/record.ts';
import { traitsOf, type Wait } from '../../../policies/published/reasons.ts';

/** The gravest first. */
export const EFFECTS = ['evict', 'block', 'release', 'spare', 'wait'] as const;

export interface Change {
  readonly effect: (typeof EFFECTS)[number];
  readonly namespace: string;
  readonly name: string;
  readonly queue: string;
  /** The rule of an eviction, or the reason for a wait. */
  readonly reason?: string;
  readonly detail?: string;
}

/** What becomes of a pod under one policy. */
export interface Fate {
  readonly released: boolean;
  readonly flavor: string | undefined;
  readonly evictedBy: string | undefined;
  readonly wait: Wait | undefined;
}

function compare(before: Fate, after: Fate): Pick<Change, 'effect' | 'reason' | 'detail'> | undefined {
  if (after.evictedBy) return before.evictedBy ? undefined : { effect: 'evict', reason: after.evictedBy };
  if (after.released) {
    const detail = after.flavor && `on flavor ${after.flavor}`;
    return before.released && !before.evictedBy ? undefined : { effect: 'release', detail };
  }
  if (!after.wait) return before.evictedBy ? { effect: 'spare', reason: before.evictedBy } : undefined;
  const { reason, figures } = after.wait;
  if (reason === before.wait?.reason) return undefined;
  const blocked = before.released || traitsOf(reason)?.endedBy === 'person';
  return { effect: blocked ? 'block' : 'wait', reason, detail: figures };
}

/** The pods that fare differently after a change of policy. What would happen anyway is no change. */
export function changesOf(
  pods: readonly PodRecord[],
  before: (pod: PodRecord) => Fate,
  after: (pod: PodRecord) => Fate,
): Change[] {
  const changes = pods.flatMap((pod): Change[] => {
    const change = compare(before(pod), after(pod));
    return change ? [{ namespace: pod.namespace, name: pod.name, queue: pod.queue, ...change }] : [];
  });
  return changes.sort((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));
}
