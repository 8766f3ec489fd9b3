import { cached, groupBy } from '../collections.ts';
import { pathOf, type Flavor, type Policy, type QueuePolicy } from '../config/policy.ts';
import { eachNamedBy } from '../config/quotas.ts';
import { allOf, max, min, type Amounts } from '../pods/amounts.ts';
import { Slots, type Cost, type Slot } from './slots.ts';

/** A parent's bounds work as a leaf's do: it owns its pool and what its children lend. */
export interface Bounds {
  /** As the policy gives it. */
  readonly quota: bigint;
  readonly owns: bigint;
  /** The part of `owns` that is never lent. */
  readonly keeps: bigint;
  /** `owns` and the `borrowLimit`, if there is one. */
  readonly most: bigint | undefined;
}

const COSTS_KEPT = 64;
const NO_BOUNDS: Bounds = { quota: 0n, owns: 0n, keeps: 0n, most: undefined };

function boundsOf(policy: QueuePolicy, { resource, flavor }: Slot, lent = 0n): Bounds {
  const own = flavor === undefined ? policy : policy.flavors.find((entry) => entry.flavor.name === flavor);
  const quota = own?.quota.get(resource) ?? 0n;
  const borrowLimit = own?.borrowLimit.get(resource) ?? policy.borrowLimit.get(resource);
  const owns = lent === 0n ? quota : quota + lent;
  if (owns === 0n && borrowLimit === undefined) return NO_BOUNDS;
  const lendLimit = own?.lendLimit.get(resource) ?? policy.lendLimit.get(resource);
  const most = borrowLimit === undefined ? undefined : owns + borrowLimit;
  return { quota, owns, keeps: lendLimit === undefined ? 0n : max(0n, owns - lendLimit), most };
}

const NONE_PAUSED: ReadonlySet<string> = new Set();

function pausedAmong(flavors: readonly Flavor[], lineage: readonly Queue[]): ReadonlySet<string> {
  const paused = new Set<Flavor>();
  for (const { policy } of lineage) for (const entry of policy.flavors) if (entry.paused) paused.add(entry.flavor);
  return paused.size === 0 ? NONE_PAUSED : new Set(flavors.filter((one) => paused.has(one)).map(({ name }) => name));
}

/** A node of a tree: a leaf, which pods go to, or a parent. It holds what the policy says, of which only quotas, limits, weight and pause can change. */
export class Queue {
  /** This queue, then each of its ancestors. */
  readonly lineage: readonly Queue[];
  readonly root: Queue;
  /** The names from the root down, as `podgate.dev/charged-to` has them. */
  readonly path: string;
  readonly slots: Slots;
  readonly children: readonly Queue[];
  /** Only for the slots that it or a descendant names. It owns 0 of the tree's others. */
  readonly named = new Map<Slot, Bounds>();
  /** In order of preference. A parent also has its descendants'. */
  readonly flavors: readonly Flavor[];
  /** The names of those that it or an ancestor has paused. */
  readonly pausedFlavors: ReadonlySet<string | undefined>;
  /** On the root, by resource: what reaches it, and what a branch's `lendLimit` keeps for its own queues to share. */
  readonly shared = new Map<string, bigint>();
  readonly #costs = new Map<Amounts, Map<string, Cost>>();

  constructor(
    public policy: QueuePolicy,
    readonly parent: Queue | undefined,
    childrenOf: (policy: QueuePolicy) => readonly QueuePolicy[],
  ) {
    this.lineage = [this, ...(parent?.lineage ?? [])];
    this.root = parent?.root ?? this;
    this.path = pathOf(policy);
    this.slots = parent?.slots ?? new Slots();
    eachNamedBy(policy, (resource, flavor) => this.named.set(this.slots.add(resource, flavor), NO_BOUNDS));
    this.children = childrenOf(policy).map((child) => new Queue(child, this, childrenOf));
    this.#setBounds();
    const flavors = new Set(policy.flavors.map(({ flavor }) => flavor));
    for (const child of this.children) for (const flavor of child.flavors) flavors.add(flavor);
    this.flavors = [...flavors];
    this.pausedFlavors = pausedAmong(this.flavors, this.lineage);
  }

  /** On the root: takes those from a policy that differs in nothing else. */
  setQuotas({ queues }: Policy): void {
    this.shared.clear();
    for (const queue of this.subtree()) {
      queue.policy = queues.get(queue.policy.name) ?? queue.policy;
      queue.#setBounds();
    }
  }

  /** This queue and its descendants, children before parents. */
  subtree(into: Queue[] = []): Queue[] {
    for (const child of this.children) child.subtree(into);
    into.push(this);
    return into;
  }

  bounds(slot: Slot): Bounds {
    if (slot.user !== undefined) return { ...NO_BOUNDS, owns: this.policy.users.limit.get(slot.resource) ?? 0n };
    return this.named.get(slot.within ?? slot) ?? boundsOf(this.policy, slot);
  }

  /** The queue that it borrows this slot through. */
  lender(slot: Slot): Queue | undefined {
    return slot.isLocal ? undefined : this.parent;
  }

  /** What it could hold if nothing ran anywhere. */
  ceiling(slot: Slot): bigint {
    const { owns, keeps, most } = this.bounds(slot);
    const spare = this.lender(slot)?.ceiling(slot);
    return spare === undefined ? owns : min(keeps + spare, most ?? keeps + spare);
  }

  couldHold(cost: Cost): boolean {
    return allOf(cost, (slot, amount) => amount <= this.ceiling(slot));
  }

  /** How far a rollout may pass what is available. */
  surge({ resource, isLocal }: Slot): bigint {
    return isLocal ? 0n : (this.policy.rolloutSurge.get(resource) ?? 0n);
  }

  /** What one pod costs here. What has no slot is unlimited, and with no known flavor each is charged. */
  costOf(requests: Amounts, flavor: string | undefined, preemptible: boolean, user = ''): Cost {
    // Like pods share their requests, and so one cost.
    const terms = `${flavor ?? ''} ${preemptible} ${this.policy.users.limit.size > 0 ? user : ''}`;
    const costs = cached(this.#costs, COSTS_KEPT, requests, () => new Map<string, Cost>());
    return cached(costs, COSTS_KEPT, terms, () => this.#costOf(requests, flavor, preemptible, user));
  }

  /** Lets go of the users' slots that its prices name. */
  forgetCosts(): void {
    this.#costs.clear();
  }

  #setBounds(): void {
    const lent = new Map([...this.named.keys()].map((slot) => [slot, 0n]));
    for (const { named } of this.children)
      named.forEach(({ owns, keeps }, slot) => lent.set(slot, (lent.get(slot) ?? 0n) + owns - keeps));
    lent.forEach((amount, slot) => {
      const bounds = boundsOf(this.policy, slot, amount);
      this.named.set(slot, bounds);
      const shared = this.parent ? (this.policy.isLeaf ? 0n : bounds.keeps) : bounds.owns;
      if (shared > 0n) this.root.shared.set(slot.resource, shared + (this.root.shared.get(slot.resource) ?? 0n));
    });
  }

  #costOf(requests: Amounts, flavor: string | undefined, preemptible: boolean, user: string): Cost {
    const cost = new Map<Slot, bigint>();
    const known = this.flavors.some(({ name }) => name === flavor);
    for (const [resource, amount] of requests) {
      if (user && this.policy.users.limit.has(resource)) cost.set(this.slots.ofUser(resource, user), amount);
      const plain = this.slots.get(resource);
      if (!plain) continue;
      const flavored = this.#flavoredSlots(plain);
      const slots = flavored.filter((slot) => !known || slot.flavor === flavor);
      for (const slot of flavored.length === 0 || this.named.has(plain) ? [plain, ...slots] : slots) {
        cost.set(slot, amount);
        if (!preemptible && this.parent && slot.nonPreemptible) cost.set(slot.nonPreemptible, amount);
      }
    }
    return cost;
  }

  /** Whether the cost of these requests depends on the flavor. */
  needsFlavor(requests: Amounts): boolean {
    return this.flavors.length > 0 && [...this.costOf(requests, undefined, true).keys()].some(({ flavor }) => flavor);
  }

  /**
   * Whether a pod that requests this is sent to its flavor's nodes. That follows from what this queue or an ancestor
   * lists under the flavor, and not from a sibling. A flavor that is listed with no quota stands for all that it holds.
   */
  steers(resource: string): boolean {
    return this.flavors.some((flavor) => {
      const slot = this.slots.get(resource, flavor.name);
      if (!slot || this.named.has(slot)) return slot !== undefined;
      return this.lineage.some(({ policy }) => {
        const quota = policy.flavors.find((entry) => entry.flavor === flavor)?.quota;
        return quota?.has(resource) === true || (policy === this.policy && quota?.size === 0);
      });
    });
  }

  /** What only a sibling lists under a flavor is borrowed there, unless this queue has a plain quota or pool for it. */
  #flavoredSlots({ resource }: Slot): Slot[] {
    const slots = this.flavors.flatMap(({ name }) => this.slots.get(resource, name) ?? []);
    const plain = (): boolean => this.lineage.some(({ policy }) => policy.quota.has(resource));
    return slots.length === 0 || this.steers(resource) || !plain() ? slots : [];
  }
}

/** Every queue of a policy, by name and in its order. */
export function queuesOf(policy: Policy): Map<string, Queue> {
  const families = groupBy(policy.queues.values(), ({ parent }) => parent);
  const childrenOf = (parent?: QueuePolicy): QueuePolicy[] => families.get(parent) ?? [];
  const built = childrenOf().flatMap((root) => new Queue(root, undefined, childrenOf).subtree());
  const places = new Map([...policy.queues.values()].map((queue, place) => [queue, place]));
  built.sort((a, b) => (places.get(a.policy) ?? 0) - (places.get(b.policy) ?? 0));
  return new Map(built.map((queue) => [queue.policy.name, queue]));
}
