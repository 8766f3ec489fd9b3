import { mayUse, queueFor, type NamespaceRecord, type Policy } from '../config/policy.ts';
import { NOTHING, sameAmounts } from '../pods/amounts.ts';
import { asksOf, riseOf, type Ask } from './ask.ts';
import { tally } from './collections.ts';
import { NO_ASKS, type Group } from './group.ts';
import type { Cost } from './ledger.ts';
import { everFits, type Queue } from './queue.ts';
import { Standing } from './standing.ts';
import { treesOf, type Tree } from './tree.ts';

/** The queues of one policy, with every group's charge booked and its asks in line. A new policy starts new books. */
export class Books {
  readonly trees: readonly Tree[];
  readonly queues = new Map<string, Queue>();
  /** Trees that may have something to release. */
  readonly unsettled = new Set<Tree>();

  constructor(readonly policy: Policy | undefined) {
    this.trees = policy ? treesOf(policy) : [];
    const built = new Map(this.trees.flatMap(({ queues }) => queues).map((queue) => [queue.policy.name, queue]));
    for (const name of policy?.queues.keys() ?? []) {
      const queue = built.get(name);
      if (queue) this.queues.set(name, queue);
    }
  }

  queueFor(namespace: NamespaceRecord, name: string): Queue | undefined {
    const queue = this.policy && queueFor(this.policy, namespace, name);
    return queue && this.queues.get(queue.name);
  }

  standingOf(group: Group, queue: Queue, now: number): Standing {
    return new Standing(group, queue, this.policy?.replacementGrace ?? 0, now);
  }

  /** Replaces what was booked for a group. Returns when time alone will change that. */
  enter(group: Group, namespace: NamespaceRecord, now: number): number {
    group.victims = undefined;
    const queue = group.cohorts.length > 0 ? this.queueFor(namespace, group.queueName) : undefined;
    if (queue !== group.queue) {
      this.#leave(group);
      group.queue = queue;
      group.charge = group.claimed = NOTHING;
      group.asks = NO_ASKS;
      group.rank = undefined;
      if (queue) tally(queue.namespaces, group.namespace, 1);
    }
    if (!queue) {
      group.claim = undefined;
      return Infinity;
    }
    const standing = this.standingOf(group, queue, now);
    const restsUntil = group.backoff && now < group.backoff.until ? group.backoff.until : Infinity;
    const { isLeaf, paused } = queue.policy;
    const open =
      standing.census.waiting > 0 && isLeaf && !paused && restsUntil === Infinity && mayUse(namespace, queue.policy);
    this.#line(group, queue, open ? asksOf(standing) : NO_ASKS);
    const freed = this.#charge(
      queue,
      group.charge,
      (group.charge = standing.charge.size > 0 ? standing.charge : NOTHING),
    );
    const unclaimed = this.#charge(
      queue,
      group.claimed,
      (group.claimed = group.claim ? riseOf(group.claim.ask) : NOTHING),
    );

    queue.register(group, true);
    queue.tree.touch(queue, freed || unclaimed);
    this.unsettled.add(queue.tree);
    return Math.min(standing.changesAt, restsUntil);
  }

  /** Takes a group out of its queue, unless that belongs to earlier books. */
  #leave(group: Group): void {
    const { queue } = group;
    if (!queue || this.queues.get(queue.policy.name) !== queue) return;
    this.#line(group, queue, NO_ASKS);
    this.#charge(queue, group.charge, NOTHING);
    this.#charge(queue, group.claimed, NOTHING);
    queue.register(group, false);
    tally(queue.namespaces, group.namespace, -1);
    queue.tree.touch(queue, group.charge.size + group.claimed.size > 0);
    this.unsettled.add(queue.tree);
  }

  /** A claim follows its members into the new asks, and stands in for them in the line. */
  #line(group: Group, { line }: Queue, asks: readonly Ask[]): void {
    for (const ask of group.asks) line.delete(ask);
    group.asks = asks;
    const { claim } = group;
    const claimed =
      claim && asks.find((ask) => ask.key === claim.ask.key && ask.choice === claim.ask.choice && everFits(ask.cost));
    group.claim = claim && claimed && { ...claim, ask: claimed };
    for (const ask of asks) if (ask.key !== claimed?.key && everFits(ask.cost)) line.add(ask);
  }

  /** Says whether anything was freed. Freed quota helps a preemptor, and so does a new borrower to take from. */
  #charge(queue: Queue, old: Cost, next: Cost): boolean {
    if (sameAmounts(old, next)) return false;
    queue.rebook(old, next);
    let freed = false;
    for (const [account, amount] of old) {
      if (amount <= (next.get(account) ?? 0n)) continue;
      account.slot.loosened++;
      freed = true;
    }
    for (const [account, amount] of next) {
      if (amount <= (old.get(account) ?? 0n)) continue;
      if (account.borrowed() > 0n) account.slot.loosened++;
      queue.tree.tighten();
    }
    return freed;
  }
}
