import { ensure, tally } from '../../policies/collections.ts';
import type { Release } from '../../policies/pods/release.ts';
import { CAUSES } from '../../policies/pods/causes.ts';
import { textOf, type Family } from './exposition.ts';

/** `podgate evict` does its own writes, so the leader cannot count those. */
const RULES = CAUSES.filter((cause) => cause !== 'operator');

const BUCKETS = [0.1, 1, 5, 15, 60, 300, 900, 3600, 14_400, 43_200, 86_400, 604_800];

interface Counts {
  releases: number;
  waitSeconds: number;
  /** For each bucket, the waits that were no longer. Left out until the first release. */
  waits?: number[];
  evictions?: Map<string, number>;
}

type CountsByQueue = ReadonlyMap<string, Counts>;

export const ACTIVITY_METRICS: readonly Family<CountsByQueue>[] = [
  {
    name: 'podgate_releases_total',
    type: 'counter',
    help: 'Pods released.',
    labelNames: ['queue'],
    *series(queues: CountsByQueue): Generator<string> {
      for (const [queue, { releases }] of queues) yield `{queue="${queue}"} ${releases}`;
    },
  },
  {
    name: 'podgate_evictions_total',
    type: 'counter',
    help: "Pods evicted, by the victim's queue and the rule.",
    labelNames: ['queue', 'rule'],
    *series(queues: CountsByQueue): Generator<string> {
      for (const [queue, { evictions }] of queues)
        for (const rule of RULES) yield `{queue="${queue}",rule="${rule}"} ${evictions?.get(rule) ?? 0}`;
    },
  },
  {
    name: 'podgate_wait_seconds',
    type: 'histogram',
    help: 'How long released pods had waited.',
    labelNames: ['queue'],
    *series(queues: CountsByQueue): Generator<string> {
      // A release replaces `waits`, so one in the middle of a queue's lines does not tear them.
      for (const [queue, { releases, waitSeconds, waits }] of queues) {
        for (const [i, most] of BUCKETS.entries()) yield `_bucket{le="${most}",queue="${queue}"} ${waits?.[i] ?? 0}`;
        yield `_bucket{le="+Inf",queue="${queue}"} ${releases}`;
        yield `_sum{queue="${queue}"} ${waitSeconds}`;
        yield `_count{queue="${queue}"} ${releases}`;
      }
    },
  },
];

/** Counts this replica's own writes, so a sum over replicas holds each of them once. */
export class ActivityMetrics {
  readonly #queues = new Map<string, Counts>();

  released(queue: string, { pod: { queuedAt }, at }: Release): void {
    const counts = this.open(queue);
    const seconds = Math.max(0, at - queuedAt) / 1000;
    counts.releases++;
    counts.waitSeconds += seconds;
    counts.waits = BUCKETS.map((most, i) => (counts.waits?.[i] ?? 0) + Number(seconds <= most));
  }

  evicted(queue: string, rule: string): void {
    tally((this.open(queue).evictions ??= new Map<string, number>()), rule, 1);
  }

  /** Starts a queue's series at 0, since `increase` misses the step with which a series begins. */
  open(queue: string): Counts {
    return ensure(this.#queues, queue, () => ({ releases: 0, waitSeconds: 0 }));
  }

  keepOnly(queues: ReadonlyMap<string, unknown>): void {
    for (const queue of this.#queues.keys()) if (!queues.has(queue)) this.#queues.delete(queue);
  }

  text(): AsyncGenerator<string> {
    return textOf(ACTIVITY_METRICS, new Map(this.#queues));
  }
}
