import type { Backoff, Policy } from '../config/policy.ts';
import { GATE } from '../keys.ts';
import type { PodRecord } from '../pods/record.ts';
import type { ReleaseDecision } from './decision.ts';
import type { Cohort, Group } from './group.ts';

/**
 * - `waiting`: gated, and counts toward its group's size.
 * - `held`: gated, and kept back by another gate or a backoff.
 * - `running`: released, or about to be. Charged.
 * - `leaving`: released, and terminating or chosen as a victim. Charged, but not alive.
 * - `succeeded`, `ended`: neither alive nor charged.
 */
export type MemberState = 'waiting' | 'held' | 'running' | 'leaving' | 'succeeded' | 'ended';

export const isAlive = (state: MemberState | undefined): boolean =>
  state === 'waiting' || state === 'held' || state === 'running';

export const isCharged = (state: MemberState | undefined): boolean => state === 'running' || state === 'leaving';

/** The delays before a write with an unknown outcome is repeated. */
export const REPEAT: Backoff = { base: 500, max: 10_000 };

export const delay = ({ base, max }: Backoff, tries: number): number => Math.min(max, base * 2 ** (tries - 1));

/** A pod in its group. */
export class Member {
  cohort: Cohort | undefined;
  /** A release that is decided and reserved, and that the watch has not confirmed. */
  write: { readonly release: ReleaseDecision; tries: number; repeatAt: number } | undefined;
  refusal:
    { readonly message: string; readonly since: number; readonly tries: number; readonly until: number } | undefined;
  /** The id that it copied from a group that had already ended. */
  deadId: string | undefined;
  /** When it finished, or else when it was first seen finished. */
  finishedAt: number | undefined;
  /** Its eviction is decided, and the watch has not confirmed it. */
  doomed = false;
  reportedLate = false;

  constructor(
    public pod: PodRecord,
    readonly group: Group,
  ) {}

  get groupId(): string | undefined {
    if (this.write) return this.write.release.groupId;
    return this.pod.gated && this.pod.groupId === this.deadId ? undefined : this.pod.groupId;
  }

  get flavor(): string | undefined {
    return this.write ? this.write.release.flavor?.name : this.pod.flavor;
  }

  get admittedAt(): number | undefined {
    return this.write?.release.at ?? this.pod.admittedAt;
  }

  get evicted(): boolean {
    return this.doomed || this.pod.evictedFor !== undefined;
  }

  otherGate(policy: Policy | undefined): string | undefined {
    return this.pod.gates.find((gate) => gate !== GATE && !policy?.ignoreGates.includes(gate));
  }

  stateAt(now: number, policy: Policy | undefined): MemberState {
    const { outcome, gated, deletedAt } = this.pod;
    if (outcome) return outcome === 'succeeded' ? 'succeeded' : 'ended';
    if (deletedAt !== undefined) return !gated && now < this.#chargedUntil(policy) ? 'leaving' : 'ended';
    if (!gated || this.write) return this.doomed ? 'leaving' : 'running';
    return this.otherGate(policy) !== undefined || now < (this.refusal?.until ?? 0) ? 'held' : 'waiting';
  }

  /** When time alone next changes something about it. */
  wakeAt(now: number, policy: Policy | undefined): number {
    if (this.write) return this.write.repeatAt;
    if (this.cohort?.state === 'leaving') return this.#chargedUntil(policy);
    return this.refusal && now < this.refusal.until ? this.refusal.until : Infinity;
  }

  #chargedUntil(policy: Policy | undefined): number {
    return (this.pod.deletedAt ?? Infinity) + (policy?.terminatingGrace ?? Infinity);
  }
}
