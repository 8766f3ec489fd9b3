import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Engine } from './engine.ts';
import type { Queue } from './queue.ts';

/** Amounts are quantities. */
export interface ResourceStatus {
  readonly resource: string;
  readonly flavor?: string | undefined;
  readonly quota: string;
  readonly used: string;
}

export interface QueueStatus {
  readonly name: string;
  readonly parent?: string | undefined;
  readonly resources: ResourceStatus[];
  running: number;
  waiting: number;
}

/** What every user of the cluster may know. It names no pod. */
export interface Status {
  readonly version: 1;
  readonly queues: QueueStatus[];
}

/** What the pods at and below a queue are charged in the slot of that index, and what quota they have. No claim counts. */
export function totalsOf(queue: Queue, index: number): { quota: bigint; used: bigint } {
  const account = queue.ledger[index];
  if (!account) return { quota: 0n, used: 0n };
  let [quota, used] = [account.bounds.quota, account.used];
  for (const { claimed } of queue.tree.claimants) used -= claimed.get(account) ?? 0n;
  for (const child of queue.children) {
    const below = totalsOf(child, index);
    const { used: booked = 0n, keeps = 0n } = child.ledger[index] ?? {};
    quota += below.quota;
    used += below.used - max(0n, booked - keeps);
  }
  return { quota, used };
}

function resourcesOf(queue: Queue): ResourceStatus[] {
  return queue.ledger.flatMap((account, index) => {
    const { resource, flavor } = account.slot;
    const { quota, used } = totalsOf(queue, index);
    if (!isCharged(queue, index) && quota === 0n) return [];
    return { resource, flavor, quota: formatQuantity(quota, resource), used: formatQuantity(used, resource) };
  });
}

const isCharged = ({ accounts, ledger, children }: Queue, index: number): boolean =>
  children.length > 0 ? children.some((child) => isCharged(child, index)) : accounts.some((a) => a === ledger[index]);

export function statusOf({ books, roster }: Engine): Status {
  const queues = new Map<Queue | undefined, QueueStatus>();
  for (const [name, queue] of books.queues) {
    const parent = queue.parent?.policy.name;
    queues.set(queue, { name, parent, resources: resourcesOf(queue), running: 0, waiting: 0 });
  }
  for (const { queue, cohorts } of roster.groups.values()) {
    const status = queues.get(queue);
    if (!status) continue;
    for (const { state, members } of cohorts) {
      if (state === 'running' || state === 'leaving') status.running += members.length;
      if (state === 'waiting' || state === 'held') status.waiting += members.length;
    }
  }
  return { version: 1, queues: [...queues.values()] };
}
