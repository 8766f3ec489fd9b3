import { mayUse, type NamespaceRecord, type Policy } from '../config/policy.ts';
import { NOTHING } from '../pods/amounts.ts';
import { asksOf } from './ask.ts';
import type { Group } from './group.ts';
import { book, refund } from './ledger.ts';
import { everFits, Queue } from './queue.ts';
import { Standing } from './standing.ts';

/** The queues of one policy, with every group's charge booked and its asks in line. A new policy starts new books. */
export class Books {
  readonly queues = new Map<string, Queue>();
  /** Queues that may have something to release. */
  readonly unsettled = new Set<Queue>();

  constructor(readonly policy: Policy | undefined) {
    if (policy)
      for (const [name, queue] of policy.queues) this.queues.set(name, new Queue(queue, policy.replacementGrace));
  }

  /** Replaces what was booked for a group. Returns when time alone will change that. */
  enter(group: Group, namespace: NamespaceRecord, now: number): number {
    const queue = this.queues.get(group.queueName);
    if (queue && queue === group.queue) {
      refund(group.charge);
      for (const ask of group.asks) queue.line.delete(ask);
    }
    group.queue = queue;
    group.charge = NOTHING;
    group.asks = [];
    if (!queue) return Infinity;

    const standing = new Standing(group, queue, now);
    group.charge = standing.charge.size > 0 ? standing.charge : NOTHING;
    book(group.charge);
    if (!queue.policy.paused && mayUse(namespace, queue.policy)) group.asks = asksOf(group, queue, standing);
    for (const ask of group.asks) if (everFits(ask)) queue.line.add(ask);
    this.unsettled.add(queue);
    return standing.changesAt;
  }
}
