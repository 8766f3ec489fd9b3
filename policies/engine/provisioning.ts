import { drain, include, store } from '../collections.ts';
import { lengthened, REPEAT } from '../groups/backoff.ts';
import { wholeOf } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { membersOf, oldestIn } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import { Autoscaler, provisionedIn, requestNameOf, type RequestStatus } from '../order/capacity.ts';
import { check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { quota, roomOnNodes } from '../order/limits.ts';
import type { Admitted } from '../order/next.ts';
import type { Flavor, Provisioning } from '../pods/flavor.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Cache } from './cache.ts';
import type { Round } from './round.ts';
import { reserveFor } from './node-assignment.ts';
import type { QueuePolicy } from '../config/policy.ts';
import { formatDuration } from '../pods/time.ts';

export type ProvisioningChange =
  /** With no status, the request is gone. */
  | {
      readonly kind: 'provisioningRequest';
      readonly namespace: string;
      readonly name: string;
      readonly status: RequestStatus | undefined;
    }
  /** Whether requests can be made, or else why not. */
  | { readonly kind: 'provisioningServed'; readonly served: true | string };

/** A ProvisioningRequest that should exist. */
export interface WantedRequest extends Provisioning {
  readonly namespace: string;
  readonly name: string;
  readonly group: string;
  /** Pods that are alike, each with one that stands for them. */
  readonly podSets: readonly { readonly pod: PodRecord; readonly count: number; readonly flavor: Flavor }[];
  readonly members: readonly PodRecord[];
}

const requestOf = (group: Group): string | undefined => group.in('reserving')[0]?.members.first?.reservation?.request;

/**
 * A group in a flavor with `provisioning` reserves its quota, and is released once its request is provisioned. The engine
 * only says which requests should exist. Whatever ends the reservation, such as a pause or a lost member, so ends the request.
 */
export class ProvisioningRequests {
  readonly autoscaler = new Autoscaler();
  readonly #asking = new Set<Group>();
  /** Groups that may have a request from an earlier leader. */
  readonly #toResume = new Set<string>();

  constructor(
    private readonly groups: Groups,
    private readonly currentCache: () => Cache,
  ) {}

  /** Until then, a request that seems unwanted may yet be taken up. */
  get settled(): boolean {
    return this.#toResume.size === 0 && this.groups.changed.size === 0;
  }

  wanted(): WantedRequest[] {
    return [...this.#asking].flatMap((group) => {
      const name = requestOf(group);
      const queue = this.currentCache().candidatesOf(group)[0]?.queue;
      const podSets = group.in('reserving').flatMap((podSet) => {
        const flavor = queue && provisionedIn(wholeOf(podSet), queue);
        return flavor ? { pod: oldestIn(podSet), count: podSet.members.size, flavor } : [];
      });
      const provisioning = podSets[0]?.flavor.provisioning;
      if (!name || !provisioning) return [];
      const members = membersOf(group.in('reserving')).map(({ pod }) => pod);
      return { ...provisioning, namespace: group.namespace, name, group: group.key, podSets, members };
    });
  }

  /** Whether a group waits for this request, or a pod that has not ended consumes it. */
  isInUse(namespace: string, name: string): boolean {
    const group = this.groups.byKey.get(this.autoscaler.requests.get(`${namespace}/${name}`)?.group ?? '');
    if (group?.namespace !== namespace) return false;
    const consumers = membersOf(group.in('running', 'leaving'));
    return (
      requestOf(group) === name || consumers.some(({ release, pod }) => (release ?? pod).provisioned?.request === name)
    );
  }

  apply(change: ProvisioningChange): void {
    const { autoscaler, groups } = this;
    if (change.kind === 'provisioningServed') {
      if (autoscaler.served === change.served) return;
      autoscaler.served = change.served;
      for (const group of groups.byKey.values()) groups.changed.add(group);
      this.resumeAll();
      return;
    }
    const key = `${change.namespace}/${change.name}`;
    const known = autoscaler.requests.get(key);
    const { group: groupKey = '' } = change.status ?? known ?? {};
    const group = groups.byKey.get(groupKey);
    if (!known || !change.status) include(this.#toResume, groupKey, change.status !== undefined);
    store(autoscaler.requests, key, change.status);
    if (group) groups.changed.add(group);
  }

  ask({ candidate, assigned }: Admitted, { cache, now }: Round): void {
    const terms = { purpose: 'autoscaler', request: requestNameOf(candidate.parts, candidate.queue) } as const;
    reserveFor(candidate, assigned, terms, { groups: this.groups, room: cache.room, now });
    // A preemptor's members stay in their pod set.
    this.groups.changed.add(candidate.group);
  }

  /** Hears of a group that has changed, before the cache takes it in. Returns when its request's time is up. */
  follow(group: Group, queue: QueuePolicy | undefined, now: number): number {
    const request = this.autoscaler.served === undefined ? undefined : requestOf(group);
    include(this.#asking, group, request !== undefined);
    if (request === undefined) return Infinity;
    const {
      outcome,
      cause = 'the request failed',
      createdAt = Infinity,
    } = this.autoscaler.statusOf(group, request) ?? {};
    const asked = group.in('reserving').map(({ flavor }) => flavor);
    const timeouts = queue?.flavors.flatMap(
      ({ flavor }) => (asked.includes(flavor.name) && flavor.provisioning?.timeout) || [],
    );
    const timeout = Math.min(...(timeouts ?? []));
    // Its request can no longer be made, which is no fault of this group's.
    if (outcome === undefined && this.autoscaler.served !== true) this.groups.dropReservations(group, now);
    else if (outcome === 'failed') this.#fail(group, cause, now);
    else if (createdAt + timeout <= now)
      this.#fail(group, `the autoscaler granted nothing in ${formatDuration(timeout)}`, now);
    return createdAt + timeout;
  }

  /** A failed request gives its quota up. */
  #fail(group: Group, cause: string, now: number): void {
    const failures = new Map(group.unprovisioned);
    group.unprovisioned = failures;
    for (const flavor of new Set(group.in('reserving').flatMap((podSet) => podSet.flavor ?? [])))
      failures.set(flavor, {
        ...lengthened(failures.get(flavor), this.currentCache().policy?.backoff ?? REPEAT, now),
        cause,
      });
    this.groups.dropReservations(group, now);
  }

  resumeAll(): void {
    for (const { group } of this.autoscaler.requests.values()) this.#toResume.add(group);
  }

  /** Gives a group back the reservation for a request that exists, before other work can take that quota. */
  resume(round: Round, sync: (group: Group) => void): void {
    for (const key of drain(this.#toResume)) {
      const group = this.groups.byKey.get(key);
      for (const candidate of group ? round.cache.candidatesOf(group) : []) {
        if (
          candidate.capacity?.state !== 'toAsk' ||
          !this.autoscaler.statusOf(candidate.group, requestNameOf(candidate.parts, candidate.queue))
        )
          continue;
        const verdict = check(candidate, round.cache.treeOf(candidate.queue).state, [quota, roomOnNodes]);
        if (isBlocked(verdict)) continue;
        this.ask({ candidate, ...verdict }, round);
        sync(candidate.group);
        break;
      }
    }
  }
}
