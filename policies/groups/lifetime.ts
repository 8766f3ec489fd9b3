import type { Group } from './group.ts';
import type { Member, MemberState } from './member.ts';

/** Enough to outlast any lag between a review and the watch. */
const ENDED_IDS_KEPT = 10_000;

/** How long a group with no pods is kept for a workload that goes on. A Job's backoff can take ten minutes. */
const EXPECTED_MS = 15 * 60_000;

/** When a group begins and ends, and so which id its members carry. */
export class Lifetimes {
  /** The policy's `replacementGrace`. */
  grace = 0;
  readonly #endedIds = new Set<string>();

  hasEnded(id: string): boolean {
    return this.#endedIds.has(id);
  }

  /** A named group with no live member lasts while its workload may make more, or a last replacement could complete it. */
  endOf(group: Group): number {
    if (group.kind !== 'named' || group.idleSince === undefined) return Infinity;
    if (group.isExpected) return this.keptUntil(group);
    const { succeeded, size } = group.census();
    return succeeded > 0 && succeeded < size ? group.idleSince + this.grace : -Infinity;
  }

  /** Until then, a group with no live member is remembered for the pods that are to come. */
  keptUntil(group: Group): number {
    const { idleSince } = group;
    return idleSince !== undefined && group.isExpected ? idleSince + Math.max(this.grace, EXPECTED_MS) : -Infinity;
  }

  /** From then on, nothing counts a group's finished pods. Only they can tell an unknown controller's gang its size. */
  spentAt(group: Group): number {
    if (group.alive) return Infinity;
    if (group.kind === 'lone' || group.workloads.some(({ goesOn }) => goesOn === false)) return -Infinity;
    const { succeeded, size } = group.census();
    if (group.kind === 'owned' && succeeded > 0 && succeeded < size && !group.jobs) return Infinity;
    return Math.max(this.keptUntil(group), (group.idleSince ?? -Infinity) + this.grace);
  }

  /** Follows a member into its new state, or out of the group. */
  moved(group: Group, member: Member, wasAlive: boolean, state: MemberState | undefined, now: number): void {
    if (group.alive) {
      group.idleSince = undefined;
      group.seenAlive = true;
      group.id = group.settledId();
    } else if (wasAlive) {
      group.idleSince = now;
      this.endIfDue(group, now);
    } else if (!group.seenAlive && state === 'succeeded') {
      // Found with no live member, as after a restart: its latest member says which group it was, and when.
      const { finishedAt = now } = member;
      if (finishedAt >= (group.idleSince ?? -Infinity)) group.idleSince = finishedAt;
      if (group.kind === 'named' && group.idleSince === finishedAt) group.id = member.groupId;
    }
  }

  endIfDue(group: Group, now: number): void {
    if (group.id === undefined || now < this.endOf(group)) return;
    // After a restart, finished members are listed before live ones as often as not: then nothing has ended.
    if (group.seenAlive) this.#endedIds.add(group.id);
    group.id = group.place = undefined;
    for (const oldest of this.#endedIds) {
      if (this.#endedIds.size <= ENDED_IDS_KEPT) break;
      this.#endedIds.delete(oldest);
    }
  }
}
