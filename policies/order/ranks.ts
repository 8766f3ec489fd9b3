import { ensure, largest } from '../collections.ts';
import { addTo, sameAmounts, type Amounts } from '../pods/amounts.ts';
import { inUnits } from '../pods/quantity.ts';
import type { Queue } from '../quota/queue.ts';
import type { History } from './history.ts';

/** A user's place in a queue with `users.fair`. All their candidates share it, and it changes with their use. */
export interface Turn {
  readonly user: string;
  /** Their use over time and at present, each as a part of the tree's quota. */
  past: number;
  present: number;
  /** Rises whenever more of their work is released, so that users who hold the same take turns. */
  served: number;
  /** When others first went ahead of their overdue work, and the same once that has gone on for too long. Else `Infinity`. */
  passedSince: number;
  starvedSince: number;
}

interface Waiting {
  readonly buckets: readonly { readonly sample: { readonly overdue: boolean; readonly turn: Turn | undefined } }[];
}

const PASSED_FOR_MS = 600_000;

export const compareTurns = (a: Turn | undefined, b: Turn | undefined): number =>
  a && b ? a.starvedSince - b.starvedSince || a.past - b.past || a.present - b.present || a.served - b.served : 0;

/** What a group's released pods are charged, and whose they are. */
export interface Use {
  readonly user: string;
  readonly namespace: string;
  readonly amounts: Amounts;
  readonly byFlavor: readonly (readonly [flavor: string, amounts: Amounts])[] | undefined;
}

export const podsIn = (use: Use | undefined): bigint => use?.amounts.get('pods') ?? 0n;

/** Nothing, unless the queue ranks its users by their use over time. */
export const halfLifeOfUsers = ({ lineage, policy }: Queue): number | undefined =>
  policy.users.fair ? lineage.find((one) => one.policy.usageHalfLife)?.policy.usageHalfLife : undefined;

/** Records use in the history, and ranks the queues and users of one policy by it. */
export class Ranks {
  /** The queues whose own rank, or whose users' ranks, change with time. */
  readonly timed: readonly Queue[];
  refreshedAt = -Infinity;
  readonly #past = new Map<Queue, number>();
  readonly #turns = new Map<Queue, Map<string, Turn>>();
  readonly #quotas = new Map<Queue, [resource: string, amount: number][]>();
  #served = 0;

  constructor(
    private readonly history: History,
    queues: Iterable<Queue>,
  ) {
    this.timed = [...queues].filter((queue) => queue.parent?.policy.usageHalfLife ?? halfLifeOfUsers(queue));
  }

  /** Nothing, unless its parent has `usageHalfLife`. */
  of(queue: Queue): number | undefined {
    return this.#past.get(queue);
  }

  turnOf(queue: Queue, user: string): Turn | undefined {
    if (!queue.policy.users.fair) return undefined;
    const turns = ensure(this.#turns, queue, () => new Map<string, Turn>());
    return ensure(turns, user, () => ({
      user,
      past: this.#pastOf(queue, user),
      present: this.#presentOf(queue, user),
      served: 0,
      passedSince: Infinity,
      starvedSince: Infinity,
    }));
  }

  /** A copy of a user's turn, as it is at that time. */
  turnAt(queue: Queue, user: string, now: number): Turn | undefined {
    const turn = this.turnOf(queue, user);
    return turn && { ...turn, past: this.#pastOf(queue, user, now) };
  }

  /** What these amounts add to a user's present use. */
  shareOf(queue: Queue, amounts: Amounts): number {
    return this.#dominant(queue, (resource) => inUnits(amounts.get(resource)));
  }

  /** Replaces a group's use. */
  replace(queue: Queue, before: Use | undefined, after: Use | undefined, line: Waiting, now: number): void {
    if (before && before.user === after?.user && sameAmounts(before.amounts, after.amounts)) return;
    if (before) this.#record(queue, before, -1n, now);
    if (after) this.#record(queue, after, 1n, now);
    const turn = after && podsIn(after) > podsIn(before) ? this.turnOf(queue, after.user) : undefined;
    if (turn) this.#serve(queue, turn, line, now);
  }

  /** Overdue work that others have passed for long enough goes first. Else a stream of light users could starve it. */
  #serve(queue: Queue, served: Turn, { buckets }: Waiting, now: number): void {
    served.served = ++this.#served;
    const overdue = new Set(
      buckets.flatMap(({ sample }) => (sample.overdue && sample.turn !== served ? [sample.turn] : [])),
    );
    for (const turn of this.#turns.get(queue)?.values() ?? []) {
      turn.passedSince = overdue.has(turn) ? Math.min(turn.passedSince, now) : Infinity;
      turn.starvedSince = now - turn.passedSince >= PASSED_FOR_MS ? turn.passedSince : Infinity;
    }
  }

  #record(queue: Queue, { user, namespace, amounts, byFlavor = [] }: Use, by: 1n | -1n, now: number): void {
    const { users, namespaces, flavors, spending } = this.history;
    const { name } = queue.policy;
    users.add({ queue: name, user, halfLife: halfLifeOfUsers(queue) }, amounts, by, now);
    namespaces.add({ queue: name, user: namespace }, amounts, by, now);
    for (const [flavor, part] of byFlavor) flavors.add({ queue: name, user: flavor }, part, by, now);
    for (const meter of spending.metersOf(queue)) meter.use(amounts, by, now);
    for (const { policy, parent } of queue.lineage) {
      const halfLife = parent?.policy.usageHalfLife;
      if (halfLife) users.add({ queue: policy.name, halfLife }, amounts, by, now);
    }
    const turn = this.turnOf(queue, user);
    if (turn) turn.present = this.#presentOf(queue, user);
  }

  #presentOf(queue: Queue, user: string): number {
    return this.#dominant(queue, (resource) =>
      this.history.users.accountOf(queue.policy.name, user)?.using.get(resource),
    );
  }

  /** Says that quotas have changed, of which every rank is a part. */
  rescale(): void {
    this.#quotas.clear();
    this.refreshedAt = -Infinity;
    for (const [queue, turns] of this.#turns)
      for (const turn of turns.values()) turn.present = this.#presentOf(queue, turn.user);
  }

  keepUsers(users: ReadonlySet<string>): void {
    for (const turns of this.#turns.values()) for (const user of turns.keys()) if (!users.has(user)) turns.delete(user);
  }

  refresh(now: number): void {
    this.refreshedAt = now;
    for (const queue of this.timed) {
      if (queue.parent?.policy.usageHalfLife) this.#past.set(queue, this.#pastOf(queue) / queue.policy.weight);
      for (const [user, turn] of this.#turns.get(queue) ?? []) turn.past = this.#pastOf(queue, user);
    }
  }

  #pastOf(queue: Queue, user?: string, at = this.refreshedAt): number {
    if (user !== undefined && !halfLifeOfUsers(queue)) return 0;
    const account = this.history.users.accountOf(queue.policy.name, user);
    return this.#dominant(queue, (resource) => account?.decayedAt(resource, at));
  }

  /** The largest part of any resource that the tree has a quota for. */
  #dominant({ root }: Queue, amountOf: (resource: string) => number | undefined): number {
    const quotas = ensure(this.#quotas, root, () => {
      const sums = new Map<string, bigint>();
      for (const { named } of root.subtree())
        for (const [{ resource }, { quota }] of named) addTo(sums, new Map([[resource, quota]]));
      return [...sums].flatMap(([resource, sum]) => (sum > 0n ? [[resource, inUnits(sum)]] : []));
    });
    return Math.max(
      0,
      largest(quotas, ([resource, quota]) => (amountOf(resource) ?? 0) / quota),
    );
  }
}
