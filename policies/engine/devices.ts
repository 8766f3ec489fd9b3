import { ensure, firstBy, include, includeUnder, store } from '../collections.ts';
import { limitedIn, type Policy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import type { Member } from '../groups/member.ts';
import type { Groups } from '../groups/groups.ts';
import { addTo, raiseTo, sameAmounts, type Amounts } from '../pods/amounts.ts';
import {
  claimKeyOf,
  classAskedAs,
  formatDevices,
  isClassResource,
  parseDevices,
  resourceOfClass,
  type ClaimRecord,
  type ClaimSource,
  type DeviceCharge,
  type DevicesOnNode,
  type PodDevices,
} from '../pods/devices.ts';
import type { PodRecord } from '../pods/record.ts';
import type { InventoryChange, NodeDevices } from './node-devices.ts';
import { UNIT } from '../pods/quantity.ts';

export type DeviceChange =
  /** With no record, the claim or template is gone. */
  | {
      readonly kind: 'deviceClaim';
      readonly namespace: string;
      readonly source: Omit<ClaimSource, 'shared'>;
      readonly claim: ClaimRecord | undefined;
    }
  /** While they are `unwatched`, claims cost only what a stamp says. While they are `listing`, their pods wait. */
  | { readonly kind: 'deviceClaims'; readonly state: 'unwatched' | 'listing' | 'known' }
  | InventoryChange;

export const isDeviceChange = (input: { readonly kind: string }): input is DeviceChange =>
  ['deviceClaim', 'deviceClaims', 'resourceSlice', 'deviceClass', 'deviceTaintRule'].includes(input.kind);

const keysOf = ({ namespace, devices }: PodRecord): string[] =>
  devices?.sources.map((one) => claimKeyOf(namespace, one)) ?? [];

/** The pod that is hardest to evict pays, since evicting any other would not free the claim. */
const byStanding = ({ pod: a }: Member, { pod: b }: Member): number =>
  Number(a.preemptible) - Number(b.preemptible) || b.specPriority - a.specPriority || b.priority - a.priority;

/** Adds to each pod's record what its device claims cost. A claim that pods share is charged to one of those that run. */
export class Devices {
  readonly #claims = new Map<string, ClaimRecord>();
  readonly #members = new Set<Member>();
  readonly #users = new Map<string, Set<Member>>();
  readonly #payers = new Map<string, Member>();
  #state: 'unwatched' | 'listing' | 'known' = 'unwatched';
  #policy: Policy | undefined;
  #limited = false;
  /** For each class that is charged as another resource than its own, that resource. */
  chargedAs: ReadonlyMap<string, string> = new Map();

  /** A pod waits for a missing claim only where `isEnforced`. */
  constructor(
    private readonly groups: Groups,
    private readonly onNodes: NodeDevices,
    private readonly isEnforced: (pod: PodRecord) => boolean,
  ) {}

  /** The record with its charge. It changes nothing, so a pod that is under review can be asked about. */
  charged(pod: PodRecord): PodRecord {
    if (!pod.devices) return pod;
    const { sources, asked } = pod.devices;
    const member = this.groups.members.get(pod.uid);
    const stamped = (member?.release?.pod ?? (pod.gated ? undefined : pod))?.devices?.stamp;
    const { stamp, missing } =
      stamped === undefined ? this.#fromClaims(pod, sources) : { stamp: stamped, missing: undefined };
    const requests = new Map(asked);
    const shared = new Map<string, Amounts>();
    for (const [resource, amount] of asked) {
      const name = classAskedAs(resource);
      if (name) addTo(requests, this.#costOf(new Map([[name, amount]])));
    }
    let flavor: string | undefined;
    for (const [name, devices] of stamped === undefined ? parseDevices(stamp ?? '') : this.#atLeast(stamped, pod)) {
      const payer = this.#otherPayer(pod, name, devices);
      if (payer) flavor ??= (payer.reservation ?? payer.pod).flavor;
      else if (name === '') addTo(requests, this.#costOf(devices));
      else shared.set(name, this.#costOf(devices));
    }
    const onNode = this.#onNode(pod, pod.devices);
    return { ...pod, requests, devices: { sources, asked, stamp, shared, flavor, missing, onNode } };
  }

  put(pod: PodRecord, now: number): Member {
    const known = this.groups.members.get(pod.uid);
    if (known?.pod.devices) this.#index(known, false);
    const member = this.groups.put(this.charged(pod), now);
    if (pod.devices) this.#index(member, true);
    if (known && known !== member) for (const key of keysOf(known.pod)) this.#choosePayer(key, undefined, now);
    return member;
  }

  remove(uid: string, now: number): void {
    const member = this.groups.members.get(uid);
    if (!member) return;
    this.groups.remove(member, now);
    this.#index(member, false);
    for (const key of keysOf(member.pod)) this.#choosePayer(key, undefined, now);
  }

  apply(change: DeviceChange, now: number): void {
    if (change.kind === 'deviceClaims') {
      const changed = this.#state !== change.state;
      this.#state = change.state;
      if (changed) this.#chargeAgain(this.#members, now);
    } else if (change.kind === 'deviceClaim')
      this.#setClaim(claimKeyOf(change.namespace, change.source), change.claim, now);
    else this.onNodes.apply(change);
    if (change.kind === 'deviceClass') this.#mapClasses(now);
  }

  /** Takes in the changes to slices and classes, which come by the thousand. */
  recount(now: number): void {
    // Slices without the claims on them would show devices as free.
    if (this.#state !== 'listing' && this.onNodes.recount()) this.#chargeAgain(this.#members, now);
  }

  setPolicy(policy: Policy, now: number): void {
    this.#policy = policy;
    this.#mapClasses(now);
  }

  /** Hears of a group that has changed, before the cache takes it in. */
  follow({ podSets, namespace }: Group, now: number): void {
    for (const { sample, members } of podSets) {
      for (const name of sample.devices?.stamp ? parseDevices(sample.devices.stamp).keys() : [])
        if (name) this.#choosePayer(claimKeyOf(namespace, { kind: 'ResourceClaim', name }), members.last, now);
    }
  }

  /** A claim that was made again with other devices is not the one that its payer was charged for. */
  #otherPayer({ namespace, uid }: PodRecord, name: string, devices: Amounts): Member | undefined {
    const payer = this.#payers.get(claimKeyOf(namespace, { kind: 'ResourceClaim', name }));
    const paid = payer && parseDevices(payer.pod.devices?.stamp ?? '').get(name);
    return paid && payer.pod.uid !== uid && sameAmounts(paid, devices) ? payer : undefined;
  }

  #setClaim(key: string, claim: ClaimRecord | undefined, now: number): void {
    const old = this.#claims.get(key);
    store(this.#claims, key, claim);
    this.onNodes.allocate(key, claim?.allocated);
    if (
      !old ||
      !claim ||
      JSON.stringify(old.requests) !== JSON.stringify(claim.requests) ||
      !sameAmounts(old.devices, claim.devices)
    )
      this.#chargeAgain(this.#users.get(key) ?? [], now);
  }

  /** A shared claim is given its devices wherever the first of its pods lands, so it cannot be counted beforehand. */
  #onNode({ namespace }: PodRecord, { sources, asked }: PodDevices): DevicesOnNode | undefined {
    const ofClaims = sources.map((one) =>
      one.shared ? undefined : this.#claims.get(claimKeyOf(namespace, one))?.requests,
    );
    if (this.#state === 'unwatched' || ofClaims.includes(undefined)) return undefined;
    const extended = [...asked].flatMap(([resource, amount]) => {
      const className = classAskedAs(resource);
      return className ? { className, count: Number(amount / UNIT), selectors: [] } : [];
    });
    return this.onNodes.inventory.answer([...ofClaims.flatMap((requests) => requests ?? []), ...extended]);
  }

  /** A class's `extendedResourceName` stands in for an entry in `deviceClasses`, unless the policy limits the class itself. */
  #mapClasses(now: number): void {
    if (!this.#policy) return;
    const limited = limitedIn(this.#policy.queues);
    const extended = [...this.onNodes.classes].flatMap(([name, { resource }]) =>
      resource === undefined || limited.has(resourceOfClass(name)) ? [] : [[name, resource] as const],
    );
    this.chargedAs = new Map([...extended, ...this.#policy.deviceClasses]);
    this.#limited = [...limited].some(isClassResource) || [...this.chargedAs.values()].some((one) => limited.has(one));
    this.#chargeAgain(this.#members, now);
  }

  /** Until a pod is bound, its claim can be made again with more devices than its release stamped. */
  #atLeast(stamp: string, pod: PodRecord): DeviceCharge {
    const claims = pod.devices?.sources.filter(({ kind }) => kind === 'ResourceClaim') ?? [];
    const charge = new Map(parseDevices(stamp));
    for (const [name, devices] of parseDevices(this.#fromClaims(pod, claims).stamp ?? ''))
      charge.set(name, raiseTo(new Map(charge.get(name)), devices));
    return charge;
  }

  #fromClaims(pod: PodRecord, sources: readonly ClaimSource[]): Pick<PodDevices, 'stamp' | 'missing'> {
    if (this.#state === 'unwatched' || !this.#limited) return { stamp: undefined };
    const charge = new Map<string, Map<string, bigint>>();
    let missing: ClaimSource | undefined;
    for (const source of sources) {
      const { devices } = this.#claims.get(claimKeyOf(pod.namespace, source)) ?? {};
      if (!devices || this.#state === 'listing') missing ??= source;
      if (!devices) continue;
      if (source.shared) charge.set(source.name, new Map(devices));
      else
        addTo(
          ensure(charge, '', () => new Map<string, bigint>()),
          devices,
        );
    }
    return {
      // A stamp is final, so there is none until all is known.
      stamp: missing ? undefined : formatDevices(charge) || undefined,
      missing: pod.gated && this.isEnforced(pod) ? missing : undefined,
    };
  }

  #costOf(devices: Amounts): Amounts {
    const cost = new Map<string, bigint>();
    for (const [name, count] of devices)
      addTo(cost, new Map([[this.chargedAs.get(name) ?? resourceOfClass(name), count]]));
    return cost;
  }

  #index(member: Member, is: boolean): void {
    include(this.#members, member, is);
    for (const key of keysOf(member.pod)) includeUnder(this.#users, key, member, is);
  }

  /** Unless the payer has stopped, only `newcomer` can have become a better one. */
  #choosePayer(key: string, newcomer: Member | undefined, now: number): void {
    const payer = this.#payers.get(key);
    const users = this.#users.get(key);
    const is =
      (state: string) =>
      (member: Member | undefined): boolean =>
        member !== undefined && users?.has(member) === true && this.groups.podSetOf(member)?.state === state;
    const choices = payer && !is('running')(payer) ? [...(users ?? [])] : [payer ?? [], newcomer ?? []].flat();
    const next = firstBy(choices.filter(is('running')), byStanding) ?? choices.findLast(is('leaving'));
    if (next === payer) return;
    store(this.#payers, key, next);
    this.#chargeAgain(users ?? [], now);
  }

  #chargeAgain(members: Iterable<Member>, now: number): void {
    for (const member of members) this.groups.update(member, now, this.charged(member.pod));
  }
}
