import type { Flavor, QueuePolicy } from '../config/policy.ts';
import type { Amounts } from '../pods/amounts.ts';
import type { Ask } from './ask.ts';
import { include } from './collections.ts';
import type { Group } from './group.ts';
import { Account, book, refund, type Bounds, type Cost, type Slot } from './ledger.ts';
import { Line } from './line.ts';
import { Ranks } from './ranks.ts';
import type { Tree } from './tree.ts';

/** What decides the accounts that a pod is charged to, besides its requests. */
interface Placing {
  readonly flavor: string | undefined;
  readonly pinned: boolean;
}

function boundsOf(policy: QueuePolicy, { resource, flavor }: Slot): Bounds {
  const own = flavor === undefined ? policy : policy.flavors.find((entry) => entry.flavor.name === flavor);
  return {
    quota: own?.quota.get(resource) ?? 0n,
    borrowLimit: own?.borrowLimit.get(resource) ?? policy.borrowLimit.get(resource),
    lendLimit: own?.lendLimit.get(resource) ?? policy.lendLimit.get(resource),
    surge: policy.rolloutSurge.get(resource),
  };
}

/** A node of a tree: a leaf, which pods go to, or a parent. */
export class Queue {
  parent: Queue | undefined;
  /** One account for each of the tree's slots, in their order. */
  readonly ledger: readonly Account[];
  /** Those that its own pods are charged to. */
  readonly accounts: readonly Account[];
  readonly flavors: readonly Flavor[];
  readonly line: Line;
  /** The groups that run here or hold a claim, and so could make room. */
  readonly occupants = new Set<Group>();
  readonly ranks = new Ranks();
  /** Counts the changes to its groups. */
  changes = 0;
  /** How many groups each namespace has here. */
  readonly namespaces = new Map<string, number>();
  /** The tree's `openings` when nothing here could be released. */
  closedAt = -1;
  listed = false;
  readonly #flavored: readonly string[];
  // Both are kept until the subtree's charge changes.
  #share: number | undefined;
  #shareWith: { ask: object; share: number } | undefined;
  #lineage: readonly Queue[] | undefined;

  constructor(
    readonly policy: QueuePolicy,
    readonly tree: Tree,
    readonly children: readonly Queue[],
  ) {
    for (const child of children) child.parent = this;
    this.ledger = tree.slots.map(
      (slot, i) =>
        new Account(
          slot,
          boundsOf(policy, slot),
          children.flatMap(({ ledger }) => ledger[i] ?? []),
        ),
    );
    this.flavors = policy.flavors.map(({ flavor }) => flavor);
    const listed = this.ledger.filter(({ slot }) => this.flavors.some(({ name }) => name === slot.flavor));
    const flavored = (this.#flavored = [...new Set(listed.map(({ resource }) => resource))]);
    const plain = this.ledger.filter(
      ({ slot, resource }) => slot.flavor === undefined && (policy.quota.has(resource) || !flavored.includes(resource)),
    );
    this.accounts = [...plain, ...listed];
    for (const account of policy.parent ? this.accounts : []) {
      account.pinned = new Account({ ...account.slot }, { quota: account.owns });
    }
    this.line = new Line(
      policy.backfillFor,
      () => tree.heldUp.add(this),
      this.accounts.filter(({ bounds }) => bounds.surge),
    );
  }

  needsFlavor(requests: Amounts): boolean {
    return this.#flavored.some((resource) => requests.has(resource));
  }

  /** Adds what `count` such pods cost. What has no account is unlimited, and with no known flavor each is charged. */
  addCost(cost: Map<Account, bigint>, requests: Amounts, count: number, { flavor, pinned }: Placing): Cost {
    const known = flavor !== undefined && this.flavors.some(({ name }) => name === flavor);
    for (const account of this.accounts) {
      const each = requests.get(account.resource);
      if (!each || (known && account.slot.flavor !== undefined && account.slot.flavor !== flavor)) continue;
      const amount = count === 1 ? each : each * BigInt(count);
      cost.set(account, (cost.get(account) ?? 0n) + amount);
      if (pinned && account.pinned) cost.set(account.pinned, (cost.get(account.pinned) ?? 0n) + amount);
    }
    return cost;
  }

  /** The largest part of any resource of the tree that this subtree borrows, divided by its weight. */
  share(): number {
    return (this.#share ??= this.#measureShare());
  }

  /** What that would be once a queue of this subtree had released an ask. */
  shareWith(ask: Pick<Ask, 'accounts' | 'amounts'>): number {
    if (this.#shareWith?.ask === ask) return this.#shareWith.share;
    ask.accounts.forEach((account, i) => account.charge(ask.amounts[i] ?? 0n));
    const share = this.#measureShare();
    ask.accounts.forEach((account, i) => account.charge(-(ask.amounts[i] ?? 0n)));
    this.#shareWith = { ask, share };
    return share;
  }

  /** Its own account for a slot of the tree. The slots for non-preemptible pods belong to one queue each. */
  accountOf(slot: Slot): Account | undefined {
    return this.ledger.find((account) => account.slot === slot);
  }

  /** Files a group, as just booked, in the indexes that preemption reads, or takes it out of them. */
  register(group: Group, stays: boolean): void {
    include(this.occupants, group, group.claim !== undefined || (stays && group.has('running')));
    include(this.tree.claimants, group, group.claim !== undefined);
    include(this.tree.leaving, group, stays && !group.holds?.any && group.has('leaving'));
    if (this.policy.preemption.lowerPriority) this.ranks.update(group, stays);
  }

  /** Replaces one cost with another. */
  rebook(old: Cost, next: Cost): void {
    refund(old);
    book(next);
    for (const queue of this.lineage()) queue.#share = queue.#shareWith = undefined;
  }

  /** This queue, then each of its ancestors. */
  lineage(): readonly Queue[] {
    return (this.#lineage ??= [this, ...(this.parent?.lineage() ?? [])]);
  }

  #measureShare(): number {
    let largest = 0;
    for (const { indexes, total } of this.tree.resources) {
      let borrowed = 0;
      for (const i of indexes) borrowed += Number(this.ledger[i]?.borrowed() ?? 0n);
      if (borrowed > 0) largest = Math.max(largest, borrowed / total);
    }
    // Rounded, so that shares which are equal as fractions are equal as floats.
    return Math.round((largest / this.policy.weight) * 1e12) / 1e12;
  }
}

export function everFits(cost: Cost): boolean {
  for (const [account, amount] of cost) if (amount > account.ceiling()) return false;
  return true;
}
