import type { Member } from '../groups/member.ts';
import { Inventory, type SliceRecord } from '../nodes/inventory.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { NodeRecord } from '../nodes/records.ts';
import { claimKeyOf } from '../pods/devices.ts';

/** With no record, the object is gone. A class has none either if its devices cannot be counted. */
export type InventoryChange =
  | { readonly kind: 'resourceSlice'; readonly name: string; readonly slice: SliceRecord | undefined }
  | { readonly kind: 'deviceClass'; readonly name: string; readonly driver: string | undefined };

const FIXED = ['present', 'planned', 'fixed'] as const;

function store<T>(map: Map<string, T>, key: string, value: T | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}

/** Adds devices to what the nodes offer, and allocates those that claims have been given. */
export class NodeDevices {
  inventory = new Inventory();
  readonly #records = new Map<string, NodeRecord>();
  readonly #slices = new Map<string, SliceRecord>();
  readonly #drivers = new Map<string, string>();
  readonly #allocations = new Map<string, readonly string[]>();
  /** The claims that each member's own allocation stands for, and all of those. */
  readonly #claimsOf = new Map<Member, readonly string[]>();
  readonly #covered = new Set<string>();
  #stale = false;

  constructor(private readonly nodes: Nodes) {}

  describe(name: string, record: NodeRecord | undefined): void {
    store(this.#records, name, record);
    const devices = this.inventory.on(name);
    this.nodes.describe(
      name,
      record && devices.length > 0 ? { ...record, allocatable: [...record.allocatable, ...devices] } : record,
    );
  }

  apply(change: InventoryChange): void {
    if (change.kind === 'resourceSlice') store(this.#slices, change.name, change.slice);
    else store(this.#drivers, change.name, change.driver);
    this.#stale = true;
  }

  allocate(claim: string, pools: readonly string[] = []): void {
    store(this.#allocations, claim, pools.length > 0 ? pools : undefined);
    this.#allocate(claim);
  }

  /** While a member is allocated with its devices, its claims do not count again. */
  follow(member: Member, isAllocated: boolean): void {
    const { namespace, devices } = member.pod;
    if (!devices) return;
    const before = this.#claimsOf.get(member) ?? [];
    const after = isAllocated && devices.onNode ? devices.sources.map((source) => claimKeyOf(namespace, source)) : [];
    if (after.length > 0) this.#claimsOf.set(member, after);
    else this.#claimsOf.delete(member);
    for (const claim of before) this.#covered.delete(claim);
    for (const claim of after) this.#covered.add(claim);
    for (const claim of [...before, ...after]) this.#allocate(claim);
  }

  /** Counts the devices again if slices or classes have changed. True if that changes which classes can be counted. */
  recount(): boolean {
    if (!this.#stale) return false;
    this.#stale = false;
    const before = [...this.inventory.resources].join();
    this.inventory = new Inventory(this.#slices.values(), this.#drivers);
    for (const [name, record] of this.#records) this.describe(name, record);
    for (const claim of this.#allocations.keys()) this.#allocate(claim);
    return before !== [...this.inventory.resources].join();
  }

  #allocate(claim: string): void {
    const { node, takes } = this.inventory.placeOf(
      this.#covered.has(claim) ? [] : (this.#allocations.get(claim) ?? []),
    );
    this.nodes.allocate(claim, node, takes, FIXED);
  }
}
