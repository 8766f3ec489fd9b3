import { ensure } from '../collections.ts';
import { addTo, max, min, NOTHING } from '../pods/amounts.ts';
import type { Queue } from './queue.ts';
import type { Cost, Slot } from './slots.ts';

/**
 * What the queues of a tree use, and what follows from that. A parent is charged what its children use beyond what they
 * keep. An overlay reads through to its base and writes only to itself; it is good until the base changes.
 */
export class Usage {
  readonly #used = new Map<Queue, Map<Slot, bigint>>();
  #shares: Map<Queue, number> | undefined;
  /** What is charged to parents themselves, by pods whose leaf is gone. */
  #orphaned: Cost;

  constructor(private readonly base?: Usage) {
    this.#orphaned = base ? base.#orphaned : NOTHING;
  }

  overlay(): Usage {
    return new Usage(this);
  }

  /** A copy of what these queues use, which no later change reaches. */
  snapshot(queues: Iterable<Queue>): Usage {
    const copy = new Usage();
    copy.#orphaned = this.#orphaned;
    for (const queue of queues) {
      const used = this.of(queue);
      if (used.size > 0) copy.#used.set(queue, new Map(used));
    }
    return copy;
  }

  /** What a parent is charged depends on its children's quotas. So this takes all charges off while those `change`. */
  static across(usages: readonly Usage[], root: Queue, change: () => void): void {
    const lifted = usages.flatMap((usage) =>
      root.subtree().map((queue) => {
        const cost = [...usage.of(queue)];
        for (const [slot, amount] of cost) usage.charge(queue, slot, -amount);
        return { usage, queue, cost };
      }),
    );
    change();
    for (const { usage, queue, cost } of lifted) for (const [slot, amount] of cost) usage.charge(queue, slot, amount);
  }

  /** Every slot that the queue has been charged in. */
  of(queue: Queue): Cost {
    return this.#used.get(queue) ?? this.base?.of(queue) ?? NOTHING;
  }

  used(queue: Queue, slot: Slot): bigint {
    return this.of(queue).get(slot) ?? 0n;
  }

  unused(queue: Queue, slot: Slot): bigint {
    return max(0n, queue.bounds(slot).owns - this.used(queue, slot));
  }

  /** Use past the `borrowLimit` is a rollout's surge, and was not borrowed. */
  borrowed(queue: Queue, slot: Slot): bigint {
    const { owns, most } = queue.bounds(slot);
    const used = this.used(queue, slot);
    return used > owns && queue.lender(slot) ? min(used, most ?? used) - owns : 0n;
  }

  /** How much more may be charged. It is negative once a quota was lowered below what runs. */
  available(queue: Queue, slot: Slot): bigint {
    const available = this.#available(queue, slot);
    if (slot.isLocal || !this.#orphaned.get(slot)) return available;
    // What a queue keeps is its own however much others use. But it may be the very quota that these pods were released on.
    const unlent = (node: Queue): bigint =>
      node.parent ? max(0n, node.bounds(slot).keeps - this.used(node, slot)) : 0n;
    return min(
      available,
      queue.root.subtree().reduce((idle, node) => idle + unlent(node), this.#available(queue.root, slot)),
    );
  }

  #available(queue: Queue, slot: Slot): bigint {
    const { owns, keeps, most } = queue.bounds(slot);
    const used = this.used(queue, slot);
    const lender = queue.lender(slot);
    if (!lender) return owns - used;
    const above = this.#available(lender, slot);
    const spare = keeps > used ? keeps - used + max(0n, above) : above;
    return most === undefined ? spare : min(spare, most - used);
  }

  /** The largest part of any resource of the tree that this subtree uses beyond its own, divided by its weight. */
  share(queue: Queue): number {
    if (this.base && !this.#used.has(queue)) return this.base.share(queue);
    return ensure((this.#shares ??= new Map<Queue, number>()), queue, () => this.#share(queue));
  }

  #share(queue: Queue): number {
    // A resource's flavors add up.
    const beyond = queue.flavors.length > 0 ? new Map<string, number>() : undefined;
    let largest = 0;
    for (const [slot, used] of this.of(queue)) {
      const over = used - queue.bounds(slot).owns;
      if (over <= 0n || slot.isLocal) continue;
      const amount = Number(over) + (beyond?.get(slot.resource) ?? 0);
      beyond?.set(slot.resource, amount);
      largest = Math.max(largest, amount / Math.max(1, Number(queue.root.shared.get(slot.resource) ?? 0n)));
    }
    // Rounded, so that shares which are equal as fractions are equal as floats.
    return Math.round((largest / queue.policy.weight) * 1e12) / 1e12;
  }

  /** With `times` at -1, this takes a cost off. */
  add(queue: Queue, cost: Cost, times: 1 | -1 = 1): this {
    if (queue.children.length > 0) this.#orphaned = addTo(new Map(this.#orphaned), cost, BigInt(times));
    for (const [slot, amount] of cost) this.charge(queue, slot, times === 1 ? amount : -amount);
    return this;
  }

  charge(queue: Queue, slot: Slot, amount: bigint): void {
    if (amount === 0n) return;
    this.#shares?.delete(queue);
    let own = this.#used.get(queue);
    if (!own) {
      // The constructor copies a Map several times more slowly.
      own = new Map();
      for (const [other, used] of this.of(queue)) own.set(other, used);
      this.#used.set(queue, own);
    }
    const before = own.get(slot) ?? 0n;
    // Users come and go, and every overlay would copy their slots.
    if (slot.user !== undefined && before + amount === 0n) own.delete(slot);
    else own.set(slot, before + amount);
    const lender = queue.lender(slot);
    if (!lender) return;
    const { keeps } = queue.bounds(slot);
    this.charge(lender, slot, keeps === 0n ? amount : max(before + amount, keeps) - max(before, keeps));
  }
}
