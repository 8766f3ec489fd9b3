import type { Policy, QueuePolicy } from '../config/policy.ts';
import { compareAges, fits, hasRoom, isWithinQuota, type Ask } from './ask.ts';
import { drain, include, Worklist } from './collections.ts';
import type { Group } from './group.ts';
import { book, refund, type Slot } from './ledger.ts';
import { Queue } from './queue.ts';

type Family = ReadonlyMap<QueuePolicy | undefined, readonly QueuePolicy[]>;

/** A resource that any queue of a tree names is limited in all of it: with no flavor, and in each that is listed. */
function slotsOf(queues: readonly QueuePolicy[]): Slot[] {
  const entries = queues.flatMap(({ flavors }) => flavors);
  const flavored = new Set(entries.flatMap(({ quota }) => [...quota.keys()]));
  const flavors = new Set(entries.map(({ flavor }) => flavor.name));
  const named = new Set([...queues.flatMap(({ quota }) => [...quota.keys()]), ...flavored]);
  const namedIn = (flavor: string, resource: string): boolean =>
    queues.some(
      ({ flavors }) => flavors.some((e) => e.flavor.name === flavor) && flavors.some((e) => e.quota.has(resource)),
    );
  return [...named].flatMap((resource) =>
    [undefined, ...[...flavors].filter((flavor) => namedIn(flavor, resource))].map((flavor) => ({
      resource,
      flavor,
      recalled: false,
      loosened: 0,
    })),
  );
}

/** Queues that lend to each other, and the order across them. A queue with no parent or child is a tree of one. */
export class Tree {
  readonly slots: readonly Slot[];
  /** Each resource's slots, and how much of it there is to share. */
  readonly resources: { indexes: number[]; total: number }[] = [];
  readonly queues: Queue[] = [];
  readonly root: Queue;
  /** The queues that may preempt, those that reclaim first. */
  readonly preempting: readonly Queue[];
  readonly claimants = new Set<Group>();
  /** Groups with a member whose quota is about to be free. */
  readonly leaving = new Set<Group>();
  /** Queues where an earlier ask was found to hold up a later one. */
  readonly heldUp = new Set<Queue>();

  /** Queues whose line or charge changed since the last `next`. */
  readonly #touched = new Worklist<Queue>();
  /** Queues with an ask that is owed, and those with one that fits their own unused quota. */
  readonly #owed = new Set<Queue>();
  readonly #entitled = new Set<Queue>();
  /** Counts the changes that could let any queue release something. */
  #openings = 0;

  constructor(root: QueuePolicy, family: Family) {
    const below = (queue: QueuePolicy): QueuePolicy[] => [queue, ...(family.get(queue) ?? []).flatMap(below)];
    this.slots = slotsOf(below(root));
    const build = (policy: QueuePolicy): Queue => {
      const queue = new Queue(policy, this, (family.get(policy) ?? []).map(build));
      this.queues.push(queue);
      return queue;
    };
    this.root = build(root);
    this.preempting = this.queues
      .filter(({ policy: { preemption } }) => preemption.lowerPriority || preemption.reclaim || preemption.fairShare)
      .sort((a, b) => Number(b.policy.preemption.reclaim) - Number(a.policy.preemption.reclaim));
    for (const name of new Set(this.slots.map(({ resource }) => resource))) {
      const indexes = this.slots.flatMap(({ resource }, i) => (resource === name ? i : []));
      const total = indexes.reduce((sum, i) => sum + Number(this.#lendable(i)), 0);
      this.resources.push({ indexes, total: Math.max(total, 1) });
    }
  }

  touch(queue: Queue, freed: boolean): void {
    this.#touched.add(queue);
    queue.changes++;
    if (freed) this.#openings++;
    for (const node of queue.lineage()) node.closedAt = -1;
  }

  /** More use in one queue can put a blocker in another out of reach, and then it holds up nobody. */
  tighten(): void {
    for (const queue of drain(this.heldUp)) this.touch(queue, false);
  }

  /** What is owed, then work within its own quota, then the lowest share. */
  next(now: number): Ask | undefined {
    for (let queue; (queue = this.#touched.take());) {
      include(this.#owed, queue, queue.line.hasOwed);
      include(this.#entitled, queue, queue.parent !== undefined && queue.line.hasEntitled());
    }

    let best = this.#promised();
    if (best) return best;
    this.#recall();
    for (const queue of this.#entitled) {
      const head = this.#headOf(queue, now);
      if (head && isWithinQuota(head) && (!best || compareAges(head, best) < 0)) best = head;
    }
    return best ?? this.#headOf(this.root, now);
  }

  /** What reaches the root, and what a branch's `lendLimit` keeps for its own queues to share. */
  #lendable(slot: number): bigint {
    const branches = this.queues.filter(({ parent, children }) => parent && children.length > 0);
    return branches.reduce((sum, { ledger }) => sum + (ledger[slot]?.keeps ?? 0n), this.root.ledger[slot]?.owns ?? 0n);
  }

  /** Claims keep new work out, but not each other, nor a group that is owed its share. */
  #promised(): Ask | undefined {
    if (this.claimants.size + this.#owed.size === 0) return undefined;
    const claims = [...this.claimants];
    for (const { claimed } of claims) refund(claimed);
    let found: Ask | undefined;
    for (const queue of this.#owed) found ??= queue.line.nextOwed();
    for (const { claim } of claims) if (claim && (fits(claim.ask) || hasRoom(claim.ask))) found ??= claim.ask;
    for (const { claimed } of claims) book(claimed);
    return found;
  }

  #recall(): void {
    const lacking: Slot[] = [];
    for (const { line } of this.#entitled) line.addLacking(lacking);
    for (const slot of this.slots) {
      const recalled = lacking.includes(slot);
      if (slot.recalled && !recalled) {
        this.#openings++;
        slot.loosened++;
      }
      slot.recalled = recalled;
    }
  }

  #headOf(queue: Queue, now: number): Ask | undefined {
    if (queue.closedAt === this.#openings) return undefined;
    let best = queue.line.next(now);
    let lowest = Infinity;
    for (const child of queue.children) {
      if (child.closedAt === this.#openings || child.share() > lowest) continue;
      const head = this.#headOf(child, now);
      if (!head || (best && child.share() === lowest && compareAges(head, best) >= 0)) continue;
      best = head;
      lowest = child.share();
    }
    if (!best) queue.closedAt = this.#openings;
    return best;
  }
}

export function treesOf({ queues }: Policy): Tree[] {
  const family = new Map<QueuePolicy | undefined, QueuePolicy[]>();
  for (const queue of queues.values()) family.set(queue.parent, [...(family.get(queue.parent) ?? []), queue]);
  return (family.get(undefined) ?? []).map((root) => new Tree(root, family));
}
