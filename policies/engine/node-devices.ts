import { store } from '../collections.ts';
import type { Member } from '../groups/member.ts';
import type { ClassRecord, SliceRecord, TaintRuleRecord } from '../nodes/device-records.ts';
import { Inventory } from '../nodes/inventory.ts';
import { FIXED } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { NodeRecord, Takes } from '../nodes/records.ts';
import { claimKeyOf } from '../pods/devices.ts';

/** With no record, the object is gone. */
export type InventoryChange =
  | { readonly kind: 'resourceSlice'; readonly name: string; readonly slice: SliceRecord | undefined }
  | { readonly kind: 'deviceClass'; readonly name: string; readonly record: ClassRecord | undefined }
  | { readonly kind: 'deviceTaintRule'; readonly name: string; readonly rule: TaintRuleRecord | undefined };

/** Adds devices and limits of volumes to what the nodes offer, and allocates those that claims have been given. */
export class NodeDevices {
  inventory = new Inventory();
  readonly classes = new Map<string, ClassRecord>();
  readonly #records = new Map<string, NodeRecord>();
  readonly #slices = new Map<string, SliceRecord>();
  readonly #rules = new Map<string, TaintRuleRecord>();
  readonly #volumeLimits = new Map<string, Takes>();
  readonly #allocations = new Map<string, readonly string[]>();
  /** The claims that each member's own allocation stands for, and all of those. */
  readonly #claimsOf = new Map<Member, readonly string[]>();
  readonly #covered = new Set<string>();
  #stale = false;

  constructor(private readonly nodes: Nodes) {}

  describe(name: string, record: NodeRecord | undefined): void {
    store(this.#records, name, record);
    // Where a device plugin offers a resource, kube-scheduler does not look to slices for it.
    const devices = this.inventory
      .on(name)
      .filter(([resource]) => !record?.allocatable.some(([own]) => own === resource));
    const more = [...devices, ...(this.#volumeLimits.get(name) ?? [])];
    this.nodes.describe(
      name,
      record && more.length > 0 ? { ...record, allocatable: [...record.allocatable, ...more] } : record,
    );
  }

  setVolumeLimits(name: string, limits: Takes | undefined): void {
    store(this.#volumeLimits, name, limits);
    this.describe(name, this.#records.get(name));
  }

  apply(change: InventoryChange): void {
    if (change.kind === 'resourceSlice') store(this.#slices, change.name, change.slice);
    else if (change.kind === 'deviceClass') store(this.classes, change.name, change.record);
    else store(this.#rules, change.name, change.rule);
    this.#stale = true;
  }

  allocate(claim: string, devices: readonly string[] = []): void {
    store(this.#allocations, claim, devices.length > 0 ? devices : undefined);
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

  /** Counts the devices again if slices or classes have changed. True if that changes what any pod takes. */
  recount(): boolean {
    if (!this.#stale) return false;
    this.#stale = false;
    const before = this.inventory;
    this.inventory = new Inventory(this.#slices.values(), this.classes, this.#rules.values());
    for (const [name, record] of this.#records) this.describe(name, record);
    for (const claim of this.#allocations.keys()) this.#allocate(claim);
    return !this.inventory.agreesWith(before);
  }

  #allocate(claim: string): void {
    const { node, takes } = this.inventory.placeOf(
      this.#covered.has(claim) ? [] : (this.#allocations.get(claim) ?? []),
    );
    this.nodes.allocate(claim, node, takes, FIXED);
  }
}
