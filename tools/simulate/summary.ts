import type { QueuePolicy } from '../../policies/config/policy.ts';
import { inUnits } from '../../policies/pods/quantity.ts';
import type { Reason } from '../../policies/published/reasons.ts';
import type { Job } from './job.ts';
import type { Attempt, Replay } from './replay.ts';

/** Waits count the jobs that finished, and are null if none did. */
export interface Figures {
  readonly jobs: number;
  readonly neverRan: number;
  readonly evictions: number;
  /** The jobs that a run limit ended. */
  readonly outOfTime: number;
  readonly meanWaitSeconds: number | null;
  readonly p50WaitSeconds: number | null;
  readonly p90WaitSeconds: number | null;
  readonly p99WaitSeconds: number | null;
  readonly maxWaitSeconds: number | null;
  /** By resource, mean use divided by quota. Above 1 is borrowing. */
  readonly utilisation: Readonly<Record<string, number>>;
  /** By resource, the fraction of its use that evictions threw away. */
  readonly lostWork: Readonly<Record<string, number>>;
}

export interface Summary {
  /** What utilisation is measured over. Compared policies share it. */
  readonly spanSeconds: number;
  /** From the first submission to the last submission or end under this policy. */
  readonly makespanSeconds: number;
  readonly total: Figures;
  readonly queues: Readonly<Record<string, Figures>>;
  readonly neverRan: readonly { row: number; queue: string; reason?: Reason; figures?: string }[];
}

export const demandOf = ({ requests, size }: Job, resource: string): number => inUnits(requests.get(resource)) * size;

/** What the queues own of each resource, over all their flavors. */
export function quotaOf(queues: Iterable<QueuePolicy>): Map<string, number> {
  const sum = new Map<string, number>();
  for (const { quota } of [...queues].flatMap((queue) => [queue, ...queue.flavors])) {
    for (const [resource, amount] of quota) sum.set(resource, (sum.get(resource) ?? 0) + inUnits(amount));
  }
  return sum;
}

/** The attempts of each leaf, in the policy's order. */
export function byQueue({ policy, attempts }: Replay): Map<string, Attempt[]> {
  const queues = new Map<string, Attempt[]>();
  for (const { name, isLeaf } of policy.queues.values()) if (isLeaf) queues.set(name, []);
  for (const attempt of attempts) queues.get(attempt.queue)?.push(attempt);
  return queues;
}

/** In seconds and in rising order, all that each finished job waited, before and after its evictions. */
export function sortedWaits(attempts: readonly Attempt[]): Float64Array {
  const earlier = new Map<Job, number>();
  const waits: number[] = [];
  for (const { job, queuedAt, releasedAt, evicted } of attempts) {
    if (releasedAt === undefined) continue;
    const wait = (earlier.get(job) ?? 0) + releasedAt - queuedAt;
    if (evicted) earlier.set(job, wait);
    else waits.push(wait / 1000);
  }
  return Float64Array.from(waits).sort();
}

/** By nearest rank. */
export const percentile = (sorted: Float64Array, percent: number): number | null =>
  sorted[Math.max(0, Math.ceil((sorted.length * percent) / 100) - 1)] ?? null;

export function figuresOf(attempts: readonly Attempt[], quota: Map<string, number>, span: number): Figures {
  const waits = sortedWaits(attempts);
  const lost = attempts.filter(({ evicted }) => evicted);
  const evictions = lost.length;
  const usedOf = (resource: string, by = attempts): number =>
    by.reduce((sum, { job, releasedAt = 0, endedAt = 0 }) => sum + demandOf(job, resource) * (endedAt - releasedAt), 0);
  const owned = [...quota].filter(([, amount]) => amount > 0);
  // A queue can lose work on a resource that it only borrows.
  const shapes = new Set(attempts.map(({ job }) => job.requests));
  const asked = [...shapes].flatMap((requests) => [...requests.keys()]).filter((name) => name !== 'pods');
  const resources = new Set([...owned.map(([name]) => name), ...asked]);
  return {
    jobs: attempts.length - evictions,
    neverRan: attempts.length - evictions - waits.length,
    evictions,
    outOfTime: attempts.filter(({ outOfTime }) => outOfTime).length,
    meanWaitSeconds: waits.length > 0 ? waits.reduce((sum, wait) => sum + wait, 0) / waits.length : null,
    p50WaitSeconds: percentile(waits, 50),
    p90WaitSeconds: percentile(waits, 90),
    p99WaitSeconds: percentile(waits, 99),
    maxWaitSeconds: percentile(waits, 100),
    utilisation: Object.fromEntries(owned.map(([name, amount]) => [name, span > 0 ? usedOf(name) / amount / span : 0])),
    lostWork: Object.fromEntries([...resources].map((name) => [name, usedOf(name, lost) / (usedOf(name) || 1)])),
  };
}

/** `end` closes the span. Policies that are compared need the same one, or equal work shows as unequal use. */
export function summarise(replay: Replay, end = replay.end): Summary {
  const { policy, attempts, start } = replay;
  const queues = [...byQueue(replay)].map(([name, own]): [string, Figures] => {
    const queue = policy.queues.get(name);
    return [name, figuresOf(own, quotaOf(queue ? [queue] : []), end - start)];
  });
  return {
    spanSeconds: (end - start) / 1000,
    makespanSeconds: (replay.end - start) / 1000,
    total: figuresOf(attempts, quotaOf(policy.queues.values()), end - start),
    queues: Object.fromEntries(queues),
    neverRan: attempts
      .filter(({ releasedAt }) => releasedAt === undefined)
      .map(({ job, queue, stuck }) => ({
        row: job.row,
        queue,
        ...(stuck && { reason: stuck.reason, figures: stuck.figures }),
      }))
      .sort((a, b) => a.row - b.row),
  };
}
