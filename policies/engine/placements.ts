import { ensure, include } from '../collections.ts';
import { outcomeOf, usesPercentages, withPercentages } from '../config/percentages.ts';
import { places, type Policy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import { STATES, type Member, type MemberState } from '../groups/member.ts';
import type { VolumeReach } from '../groups/pod-set.ts';
import type { Groups, Placing } from '../groups/groups.ts';
import type { Column } from '../nodes/node.ts';
import { Nodes } from '../nodes/nodes.ts';
import type { NodeChange, Outsider } from '../nodes/records.ts';
import { takenByMember } from '../nodes/shape.ts';
import { isService, type PodRecord } from '../pods/record.ts';
import { NodeDevices } from './node-devices.ts';
import { Pins } from './pins.ts';
import { Volumes } from './volumes.ts';

const COLUMNS = {
  present: ['present'],
  planned: ['planned'],
  both: ['present', 'planned'],
  reserved: ['reserved'],
  fixed: ['present', 'planned', 'fixed'],
} as const;

/** A pod that is terminating holds its node's room until it is gone. Once its quota is free, nothing counts on that. */
function columnsOf({ pod, reservation }: Member, state: MemberState | undefined): readonly Column[] | undefined {
  if (state === undefined) return undefined;
  if (reservation?.purpose === 'overdue') return COLUMNS.reserved;
  const { present, planned } = STATES[state];
  if (state === 'running' && isService(pod)) return COLUMNS.fixed;
  if (planned) return present ? COLUMNS.both : COLUMNS.planned;
  if (present) return COLUMNS.present;
  return pod.scheduled && !pod.outcome ? COLUMNS.fixed : undefined;
}

/** Follows the nodes: what they offer, what takes room on them, and what the policy's percentages come to. */
export class Placements implements Placing {
  readonly nodes = new Nodes();
  readonly devices = new NodeDevices(this.nodes);
  readonly pins = new Pins(this.nodes);
  readonly volumes = new Volumes();
  /** The policy as it was written, if it has percentages, and what they last came to. */
  #written: { policy: Policy; layoutVersion?: number; outcome?: string } | undefined;
  readonly #followed = new Set<Member>();

  /** Whether the percentages are still to be worked out. */
  get awaitsNodes(): boolean {
    return this.#written !== undefined && this.#written.outcome === undefined && this.nodes.known === false;
  }

  /** Whether the nodes have changed since the percentages were worked out. */
  get isOutdated(): boolean {
    return (
      this.nodes.known === true &&
      this.#written !== undefined &&
      this.#written.layoutVersion !== this.nodes.layoutVersion
    );
  }

  apply(change: NodeChange, groups: Groups, now: number): void {
    const { nodes } = this;
    if (change.kind === 'node') this.devices.describe(change.name, change.node);
    else if (change.kind === 'outsider') this.#setOutsider(change.uid, change.pod);
    else if (change.kind === 'volume') {
      for (const member of this.volumes.set(change.name, change.volume)) groups.update(member, now);
    } else {
      if (nodes.known === undefined) for (const group of groups.byKey.values()) groups.changed.add(group);
      nodes.setKnown(change.known);
    }
  }

  volumesOf(pod: PodRecord): VolumeReach {
    return this.volumes.reachOf(pod);
  }

  follow(member: Member, state?: MemberState, group?: Group): void {
    const { node, pod } = member;
    const columns = node === undefined ? undefined : columnsOf(member, state);
    if (columns) this.nodes.allocate(member, node, takenByMember(pod, group), columns);
    else this.nodes.allocate(member);
    const waits = state !== undefined && pod.gated;
    include(this.#followed, member, columns !== undefined || (waits && !!pod.needs?.volumes.length));
    this.volumes.follow(member, waits);
    this.devices.follow(member, columns !== undefined);
    this.pins.follow(member, state);
  }

  /** The policy to put in force for this one. */
  adopt(policy: Policy): Policy {
    if (!places(policy)) for (const member of this.#followed) this.follow(member);
    this.#written = usesPercentages(policy) ? { policy } : undefined;
    return this.revised() ?? policy;
  }

  /** The policy with new quotas, if the nodes have changed what its percentages come to. */
  revised(): Policy | undefined {
    const [written, { nodes }] = [this.#written, this];
    if (!written || !this.isOutdated) return undefined;
    const offered = new Map<string, bigint>();
    const policy = withPercentages(written.policy, (resource, flavor) =>
      ensure(offered, `${resource} ${flavor?.name ?? ''}`, () => nodes.offered(resource, flavor)),
    );
    this.#written = { policy: written.policy, layoutVersion: nodes.layoutVersion, outcome: outcomeOf(policy) };
    return this.#written.outcome === written.outcome ? undefined : policy;
  }

  #setOutsider(uid: string, pod: Outsider | undefined): void {
    const { nodes } = this;
    for (const [takes = [], sign] of [
      [nodes.allocationOf(uid)?.takes, -1n],
      [pod?.takes, 1n],
    ] as const) {
      for (const [resource, amount] of takes) {
        const total = (nodes.unmanaged.get(resource) ?? 0n) + sign * BigInt(amount);
        if (total > 0n) nodes.unmanaged.set(resource, total);
        else nodes.unmanaged.delete(resource);
      }
    }
    nodes.allocate(uid, pod?.node, pod?.takes, COLUMNS.fixed);
  }
}
