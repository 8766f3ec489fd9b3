import { ensure } from '../../../policies/collections.ts';
import type { Attempt, Replay } from '../replay.ts';
import { figuresOf, type Figures } from '../summary.ts';

/** The jobs that go to one queue under the first policy and to one under the second. */
export interface Share {
  readonly queues: readonly [string, string];
  readonly figures: readonly [Figures, Figures];
}

/** Queues are matched by their jobs, not their names, since an alias can rename, merge or split them. */
export function sharesOf(a: Replay, b: Replay): Share[] {
  const queueUnderB = new Map(b.attempts.map(({ job, queue }) => [job.row, queue]));
  const byQueues = new Map<string, { queues: [string, string]; underA: Attempt[]; underB: Attempt[] }>();
  const underB = new Map<number, Attempt[]>();
  for (const attempt of a.attempts) {
    const queues: [string, string] = [attempt.queue, queueUnderB.get(attempt.job.row) ?? attempt.queue];
    const share = ensure(byQueues, queues.join(' '), () => ({ queues, underA: [], underB: [] }));
    share.underA.push(attempt);
    underB.set(attempt.job.row, share.underB);
  }
  for (const attempt of b.attempts) underB.get(attempt.job.row)?.push(attempt);
  const figures = (attempts: readonly Attempt[]): Figures => figuresOf(attempts, new Map(), 0);
  return [...byQueues.values()].map((share) => ({
    queues: share.queues,
    figures: [figures(share.underA), figures(share.underB)],
  }));
}
