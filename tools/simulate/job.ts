import { ensure } from '../../policies/collections.ts';
import { queueFor, type Policy } from '../../policies/config/policy.ts';
import { didYouMean, listOf, orRefusal, quote, Refusal } from '../../policies/errors.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { isLabelOfTotals, rowOfTotals } from './trace/totals.ts';

/** One row of a trace. Times are milliseconds. */
export interface Job {
  readonly row: number;
  readonly queue: string;
  readonly submit: number;
  readonly duration: number;
  /** Its own run limit. */
  readonly limit?: number | undefined;
  readonly user?: string | undefined;
  readonly size: number;
  readonly priority: number;
  /** As it is written. Only a policy says what it means. */
  readonly topology?: string | undefined;
  /** What each of its pods requests. */
  readonly requests: Amounts;
}

/** The leaf that a row's queue name or alias means. */
export function leafOf({ row, queue: name }: Job, policy: Policy): string {
  const queue = queueFor(policy, { name: '', labels: {} }, name);
  if (queue?.isLeaf) return queue.name;
  if (!queue && isLabelOfTotals(name)) throw new Refusal('InvalidValue', rowOfTotals(row));
  const leaves = [...policy.queues.values()].filter(({ isLeaf }) => isLeaf).map((leaf) => leaf.name);
  const cause = queue
    ? `queue ${quote(name)} is a parent.`
    : `the policy has no queue ${quote(name)}.${didYouMean(name, leaves)}`;
  const alias = queue
    ? ''
    : ` Or keep the trace as it is, and give one of them aliases: [${quote(name)}] in the policy.`;
  throw new Refusal(
    queue ? 'ParentQueue' : 'UnknownQueue',
    `row ${row}: ${cause} Use one of: ${listOf(leaves)}.${alias}`,
  );
}

/** Throws for the first name that means no leaf, and lists the others, so that one edit can mend them all. */
export function checkQueues(jobs: readonly Job[], policy: Policy): void {
  const firsts = new Map<string, Job>();
  for (const job of jobs) ensure(firsts, job.queue, () => job);
  const [first, ...others] = [...firsts.values()].flatMap((job) => {
    const refusal = orRefusal(() => leafOf(job, policy));
    return refusal instanceof Refusal ? { refusal, name: quote(job.queue) } : [];
  });
  if (!first) return;
  const names = others.filter(({ refusal }) => refusal.code !== 'InvalidValue').map(({ name }) => name);
  const rest = names.length > 0 ? ` These names need a queue too: ${listOf(names)}.` : '';
  throw new Refusal(first.refusal.code, first.refusal.detail + rest);
}
