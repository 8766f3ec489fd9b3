import { ensure } from '../collections.ts';
import type { Amounts } from '../pods/amounts.ts';

/** One thing that a tree limits: a resource, or a resource in one flavor. */
export interface Slot {
  /** Unique in its tree. */
  readonly id: number;
  readonly resource: string;
  readonly flavor: string | undefined;
  /** Where pods that cannot be preempted are charged as well. */
  nonPreemptible?: Slot;
  /** Set on such a slot. A leaf has as much of it as it owns of that one, and can borrow none. */
  readonly within?: Slot;
  /** Set on a user's slot, of which a leaf has its `users.limit`. */
  readonly user?: string;
  /** True of both. They are further limits in one leaf, and no part of what the tree shares. */
  readonly isLocal?: true;
}

export type Cost = Amounts<Slot>;

/** The slots of one tree. A resource that any of its queues names is limited in all of it. */
export class Slots {
  readonly #byResource = new Map<string, Map<string | undefined, Slot>>();
  readonly #ofUsers = new Map<string, Slot>();
  #count = 0;

  get(resource: string, flavor?: string): Slot | undefined {
    return this.#byResource.get(resource)?.get(flavor);
  }

  ofUser(resource: string, user: string): Slot {
    return ensure(this.#ofUsers, `${resource} ${user}`, () => ({
      id: this.#count++,
      resource,
      flavor: undefined,
      user,
      isLocal: true,
    }));
  }

  /** Returns the slots that it has forgotten. */
  keepUsers(users: ReadonlySet<string>): Slot[] {
    const gone = [...this.#ofUsers].filter(([, { user = '' }]) => !users.has(user));
    for (const [key] of gone) this.#ofUsers.delete(key);
    return gone.map(([, slot]) => slot);
  }

  add(resource: string, flavor?: string): Slot {
    const known = this.get(resource, flavor);
    if (known) return known;
    if (flavor !== undefined) this.add(resource);
    const byFlavor = ensure(this.#byResource, resource, () => new Map<string | undefined, Slot>());
    const slot: Slot = { id: this.#count++, resource, flavor };
    slot.nonPreemptible = { id: this.#count++, resource, flavor, within: slot, isLocal: true };
    byFlavor.set(flavor, slot);
    return slot;
  }
}
