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
  /** Gated, and has an `Obstacle` of its own. */
  blocked: { alive: true, present: false, planned: false },
  /** Gated, with a reservation for when its victims have left, or the autoscaler has provided nodes. */
  reserving: { alive: true, present: false, planned: true },
  /** Released, or its release is on its way. */
  running: { alive: true, present: true, planned: true },
  /** Released, and terminating or being evicted. */
  leaving: { alive: false, present: true, planned: false },
  /** The placeholder for a member that is leaving. */
  vacating: { alive: false, present: false, planned: true },
  /** The same, once that member has left. */
  vacant: { alive: false, present: true, planned: true },
  succeeded: { alive: false, present: false, planned: false },
  ended: { alive: false, present: false, planned: false },
} as const;

export type MemberState = keyof typeof STATES;

/** Why a gated member does not count toward its group's size. */
export type Obstacle = 'hold' | 'after' | 'unreadWorkload' | 'otherGate' | 'missingClaim' | 'refused';

/** Quota and room that are kept for a member that does not run yet: as much as it requests. */
export interface Reservation {
  /**
   * - `release`: its write is on its way.
   * - `preemption`, `autoscaler`: it waits for its victims to leave, or for nodes to be provided.
   * - `replacement`: the member is a placeholder for one that was lost, or that a resumed workload has yet to make.
   * - `overdue`: it has waited `backfillFor`. Work ahead of it in line may take this, so it is not charged as usage.
   */
  readonly purpose: 'release' | 'preemption' | 'autoscaler' | 'replacement' | 'overdue';
  readonly flavor: string | undefined;
  readonly node: string | undefined;
  /** When a placeholder lapses, or a write is repeated. A placeholder has no end while its member is still leaving. */
  readonly until: number;
  /** The path of its queue. */
  readonly chargedTo?: string | undefined;
  /** The ProvisioningRequest that it waits for. */
  readonly request?: string | undefined;
  readonly release?: ReleaseDecision;
  /** Whether the release may use `rolloutSurge`. */
  readonly surges?: boolean;
  /** How often the write has ended with no known outcome. */
  readonly failures?: number;
}

export const byAge = ({ pod: a }: Member, { pod: b }: Member): number =>
  a.queuedAt - b.queuedAt || compareText(a.name, b.name) || compareText(a.uid, b.uid);

/** A pod in its group. A placeholder is a member too: a copy of a lost one, which keeps its quota for its replacement. */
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
  placeholder: Member | undefined;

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
    return this.reservation?.node ?? this.pod.node ?? this.pod.expectedOn;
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
    if (reservation?.purpose === 'replacement') return reservation.until === Infinity ? 'vacating' : 'vacant';
    if (pod.outcome) return pod.outcome === 'succeeded' ? 'succeeded' : 'ended';
    if (pod.deletedAt !== undefined) return !pod.gated && now < this.#chargedUntil(policy) ? 'leaving' : 'ended';
    if (!pod.gated || this.release) return this.beingEvicted ? 'leaving' : 'running';
    if (this.obstacle(now, policy)) return 'blocked';
    return reservation && reservation.purpose !== 'overdue' ? 'reserving' : 'waiting';
  }

  /** When time alone next changes something about it. */
  wakeAt(now: number, policy: Policy | undefined): number {
    if (this.reservation) return this.reservation.until;
    const at = this.pod.gated ? (this.refusal?.until ?? Infinity) : this.#chargedUntil(policy);
    return at > now ? at : Infinity;
  }

  obstacle(now: number, policy: Policy | undefined): Obstacle | undefined {
    const { hold, unmet, awaitsWorkload, devices } = this.pod;
    if (hold) return 'hold';
    if (unmet) return 'after';
    if (awaitsWorkload) return 'unreadWorkload';
    if (this.otherGate(policy) !== undefined) return 'otherGate';
    if (devices?.missing) return 'missingClaim';
    return now < (this.refusal?.until ?? 0) ? 'refused' : undefined;
  }

  #chargedUntil(policy: Policy | undefined): number {
    return (this.pod.deletedAt ?? Infinity) + (policy?.terminatingGrace ?? Infinity);
  }
}
