import { drain } from './collections.ts';
import type { Decision } from './decision.ts';
import type { Evictions } from './evictions.ts';
import type { Group } from './group.ts';
import type { Member } from './member.ts';
import type { Roster } from './roster.ts';
import { runningIn } from './victims.ts';

/** How soon an overdue group is looked at again, if it could not be evicted. */
const RETRY_MS = 10_000;

/** Watches for released groups that the scheduler does not place within `startTimeout`. */
export class Starts {
  readonly #overdue = new Map<Group, Member>();

  constructor(
    private readonly roster: Roster,
    private readonly evictions: Evictions,
  ) {}

  /** Returns when the group will next be overdue. */
  check(group: Group, now: number): number {
    let late: Member | undefined;
    let deadline = Infinity;
    for (const { state, sample, members } of group.cohorts) {
      if (state !== 'running' || sample.scheduled) continue;
      const at = (members[0]?.admittedAt ?? Infinity) + (group.queue?.policy.startTimeout.after ?? Infinity);
      if (at < deadline) late = members[0];
      deadline = Math.min(at, deadline);
    }
    if (late && deadline <= now) this.#overdue.set(group, late);
    else this.#overdue.delete(group);
    return deadline > now ? deadline : Infinity;
  }

  decide(now: number, decisions: Decision[]): void {
    for (const [group, late] of drain(this.#overdue)) {
      if (!group.queue) continue;
      const { after, evict } = group.queue.policy.startTimeout;
      const members = runningIn(group);
      if (!late.reportedLate && !late.write) decisions.push({ kind: 'startTimeout', pod: late.pod, after });
      late.reportedLate ||= !late.write;
      if (
        evict &&
        now >= group.sparedUntil &&
        !members.some(({ write }) => write) &&
        this.evictions.allow(() => members)
      ) {
        this.roster.backOff(group, now, late);
        decisions.push(this.evictions.decide([{ members, rule: 'startTimeout' }], 'startTimeout', undefined, now));
      } else if (evict || late.write) {
        this.roster.wake(group, now + RETRY_MS);
      }
    }
  }
}
