import { createHash } from 'node:crypto';
import type { Part } from '../groups/charge.ts';
import type { Census, Group } from '../groups/group.ts';
import type { Flavor } from '../pods/flavor.ts';
import { isSteered } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';

/** What the autoscaler has said of one ProvisioningRequest. */
export interface RequestStatus {
  /** The key of the group that it was made for. */
  readonly group: string;
  readonly outcome: 'pending' | 'provisioned' | 'failed';
  /** In a few words that name no pod, since every tenant may read them. */
  readonly cause?: string | undefined;
  readonly createdAt?: number | undefined;
}

/** Where a candidate stands with the autoscaler. */
export type Capacity =
  | { readonly state: 'toAsk' }
  | { readonly state: 'asked' | 'provided'; readonly request: string; readonly cause: string | undefined }
  | { readonly state: 'unavailable'; readonly flavor: string; readonly cause: string; readonly until?: number };

/** The flavor of these members, if their nodes must be asked for. */
export function provisionedIn({ podSet, flavor }: Part, queue: Queue): Flavor | undefined {
  const given = queue.flavors.find(({ name }) => name === flavor);
  return given?.provisioning && isSteered(podSet.sample, queue) ? given : undefined;
}

/** A request has one class and one set of parameters. */
export const fitOneRequest = (parts: readonly Part[], queue: Queue): boolean =>
  new Set(
    parts.flatMap((part) => provisionedIn(part, queue) ?? []).map(({ provisioning }) => JSON.stringify(provisioning)),
  ).size <= 1;

/** It follows from the members and their flavors, so a new leader finds the last one's request, and an edited flavor gets a new one. */
export function requestNameOf(parts: readonly Part[], queue: Queue): string {
  const members = parts.flatMap(({ podSet, count, flavor }) =>
    podSet.members.take(count).map(({ pod }) => `${pod.uid} ${flavor ?? ''}`),
  );
  const flavors = queue.flavors.filter(({ name }) => parts.some(({ flavor }) => flavor === name));
  const text = JSON.stringify([members.sort(), flavors], (key, value: unknown) =>
    key === 'timeout' ? undefined : value,
  );
  return `podgate-${createHash('sha256').update(text).digest('hex').slice(0, 20)}`;
}

/** What is known of the autoscaler. */
export class Autoscaler {
  /** Whether requests can be made, or else why not. An engine that was never told releases on quota alone. */
  served: true | string | undefined;
  /** By `namespace/name`. */
  readonly requests = new Map<string, RequestStatus>();

  statusOf({ namespace }: Group, request: string): RequestStatus | undefined {
    return this.requests.get(`${namespace}/${request}`);
  }

  /** Only a whole group asks. A pod that joins it later is the autoscaler's ordinary business. */
  capacityFor(
    parts: readonly Part[],
    queue: Queue,
    group: Group,
    { running }: Census,
    now: number,
  ): Capacity | undefined {
    if (this.served === undefined || running > 0 || !queue.policy.enforce) return undefined;
    const flavors = parts.flatMap((part) => provisionedIn(part, queue)?.name ?? []);
    const [flavor] = flavors;
    if (flavor === undefined) return undefined;
    const request = parts[0]?.podSet.members.first?.reservation?.request;
    if (request !== undefined && request === requestNameOf(parts, queue)) {
      const { outcome, cause } = this.statusOf(group, request) ?? {};
      return { state: outcome === 'provisioned' ? 'provided' : 'asked', request, cause };
    }
    if (this.served !== true) return { state: 'unavailable', flavor, cause: this.served };
    if (
      parts.some(
        (part) => provisionedIn(part, queue) && part.podSet.sample.devices?.sources.some(({ shared }) => !shared),
      )
    )
      return {
        state: 'unavailable',
        flavor,
        cause: 'the autoscaler grants no request for pods with a ResourceClaimTemplate',
      };
    for (const [name, { cause, until }] of group.unprovisioned ?? [])
      if (now < until && flavors.includes(name)) return { state: 'unavailable', flavor: name, cause, until };
    return { state: 'toAsk' };
  }
}
