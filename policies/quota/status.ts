import { formatQuantity } from '../pods/quantity.ts';
import type { Engine } from './engine.ts';
import type { Queue } from './queue.ts';

/** Amounts are quantities. */
export interface ResourceStatus {
  readonly resource: string;
  readonly quota: string;
  readonly used: string;
}

export interface QueueStatus {
  readonly name: string;
  readonly resources: ResourceStatus[];
  running: number;
  waiting: number;
}

/** What every user of the cluster may know. It names no pod. */
export interface Status {
  readonly version: 1;
  readonly queues: QueueStatus[];
}

export function statusOf({ books, roster }: Engine): Status {
  const queues = new Map<Queue | undefined, QueueStatus>();
  for (const [name, queue] of books.queues) {
    const resources = queue.accounts.map(({ resource, quota, used }) => ({
      resource,
      quota: formatQuantity(quota, resource),
      used: formatQuantity(used, resource),
    }));
    queues.set(queue, { name, resources, running: 0, waiting: 0 });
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
