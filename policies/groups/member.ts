import { compareText } from '../collections.ts';
import type { Policy } from '../config/policy.ts';
import { GATE } from '../keys.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Cause } from '../pods/causes.ts';
import { deadlineOf, type ReleaseDecision } from '../pods/release.ts';
import { endOf } from '../pods/run-limit.ts';

/**
 * A member's state decides where it counts. *Present* usage is what is held now. *Planned* usage is what will be held
 * once the pods that are leaving have left. So quota that passes from one pod to another counts once in each.
 */
export const STATES = {
  /** Gated, and counts toward its group's size. */
  waiting: { alive: true, present: false, planned: false },
  /** Gated, and kept back by a hold, another gate, an unread workload, a missing device claim or a refused release. */
  held: { alive: true, present: false, planned: false },
  /** Gated, with a claim on quota that victims still hold. */
  claiming: { alive: true, present: false, planned: true },
  /** Released, or its release is on its way. */
  running: { alive: true, present: true, planned: true },
  /** Released, and terminating or being evicted. */
  leaving: { alive: false, present: true, planned: false },
  /** The share of a member that is leaving, held for its replacement. */
  vacating: { alive: false, present: false, planned: true },
  /** The same, once that member has left. */
  vacant: { alive: false, present: true, planned: true },
  succeeded: { alive: false, present: false, planned: false },
  ended: { alive: false, present: false, planned: false },
} as const;

export type MemberState = keyof typeof STATES;

/** Quota that is set aside for a pod that does not run yet. It costs what its member requests. */
export interface Reservation {
  /** A write in flight, the claim of a preemptor or of a group that waits for the autoscaler, or a lost member's share. */
  readonly purpose: 'release' | 'claim' | 'replacement';
  readonly flavor: string | undefined;
  /** Where room is set aside for it. */
  readonly node?: string | undefined;
  /** The ProvisioningRequest that a claim waits for. */
  readonly request?: string | undefined;
  /** The path of its queue. */
  readonly chargedTo: string | undefined;
  /** Whether pods that are leaving still hold that quota. */
  readonly awaitsPods: boolean;
  /** When a share lapses, or a write is repeated. */
  readonly until: number;
  readonly release?: ReleaseDecision;
  /** How often the write has ended with no known outcome. */
  readonly failures?: number;
}

export const byAge = ({ pod: a }: Member, { pod: b }: Member): number =>
  a.queuedAt - b.queuedAt || compareText(a.name, b.name) || compareText(a.uid, b.uid);

/** A pod in its group. A held share is a member too: a copy of the lost one, with a reservation. */
export class Member {
  refusal:
    { readonly message: string; readonly since: number; readonly tries: number; readonly until: number } | undefined;
  /** The id that it copied from a group that had already ended. */
  deadId: string | undefined;
  /** When it finished, or else when it was first seen finished. */
  finishedAt: number | undefined;
  /** Set from when its eviction is decided until the watch confirms it. */
  beingEvicted: Cause | undefined;
  reportedLate = false;
  /** Where there was room for it at its release, if it could not be pinned. It counts there until it is bound. */
  expectedOn: string | undefined;
  /** The share that is held for its replacement. */
  share: Member | undefined;

  constructor(
    public pod: PodRecord,
    public reservation?: Reservation,
  ) {}

  /** Its release, while that is decided and the watch has not confirmed it. */
  get release(): ReleaseDecision | undefined {
    return this.reservation?.release;
  }

  get groupId(): string | undefined {
    return this.release?.groupId ?? (this.pod.gated && this.pod.groupId === this.deadId ? undefined : this.pod.groupId);
  }

  get admittedAt(): number | undefined {
    return this.release?.at ?? this.pod.admittedAt;
  }

  /** When its run limit is up. */
  get endsAt(): number {
    const { release, pod } = this;
    const deadline = release && deadlineOf(release);
    return endOf(deadline === undefined ? pod : { ...pod, deadline, admittedAt: this.admittedAt });
  }

  get node(): string | undefined {
    return this.reservation?.node ?? this.pod.node ?? (this.pod.gated ? undefined : this.expectedOn);
  }

  get cause(): Cause | undefined {
    return this.beingEvicted ?? this.pod.interruptedBy;
  }

  get evicted(): boolean {
    return (this.cause ?? this.pod.evictedFor) !== undefined;
  }

  /** It carries a victim's stamps, and is neither leaving nor being evicted. */
  get isLeftStamped(): boolean {
    const { interruptedBy, evictedFor, outcome, deletedAt, gated } = this.pod;
    const isStamped = interruptedBy !== undefined || (evictedFor !== undefined && !outcome && !gated);
    return isStamped && deletedAt === undefined && !this.beingEvicted && this.reservation?.purpose !== 'replacement';
  }

  otherGate(policy: Policy | undefined): string | undefined {
    return this.pod.gates.find((gate) => gate !== GATE && !policy?.ignoreGates.includes(gate));
  }

  stateAt(now: number, policy: Policy | undefined): MemberState {
    const { reservation, pod } = this;
    if (reservation?.purpose === 'replacement') return reservation.awaitsPods ? 'vacating' : 'vacant';
    if (pod.outcome) return pod.outcome === 'succeeded' ? 'succeeded' : 'ended';
    if (pod.deletedAt !== undefined) return !pod.gated && now < this.#chargedUntil(policy) ? 'leaving' : 'ended';
    if (!pod.gated || this.release) return this.beingEvicted ? 'leaving' : 'running';
    if (this.#isKeptBack(now, policy)) return 'held';
    return reservation ? 'claiming' : 'waiting';
  }

  /** When time alone next changes something about it. */
  wakeAt(now: number, policy: Policy | undefined): number {
    if (this.reservation) return this.reservation.until;
    const at = this.pod.gated ? (this.refusal?.until ?? Infinity) : this.#chargedUntil(policy);
    return at > now ? at : Infinity;
  }

  #isKeptBack(now: number, policy: Policy | undefined): boolean {
    const { hold, awaitsWorkload = false, devices } = this.pod;
    const isRefused = now < (this.refusal?.until ?? 0);
    return (
      hold || awaitsWorkload || isRefused || devices?.missing !== undefined || this.otherGate(policy) !== undefined
    );
  }

  #chargedUntil(policy: Policy | undefined): number {
    return (this.pod.deletedAt ?? Infinity) + (policy?.terminatingGrace ?? Infinity);
  }
}
