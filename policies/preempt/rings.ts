import { originOf } from '../groups/backoff.ts';
import type { Group } from '../groups/group.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Victim } from './victims.ts';
import { allOf } from '../pods/amounts.ts';
import type { Usage } from '../quota/usage.ts';

/** Work that is evicted this soon after it evicted has gone round once. */
const ROUND_MS = 3_600_000;
const MOST_ROUNDS = 2;
const BARRED_MS = 86_400_000;

/**
 * Rules that are each sound can form a ring: A evicts B by one, B evicts C by another, and C evicts A by a third. So work
 * that has evicted and then been evicted, twice in a row, evicts nobody for a day, unless it fits its own quota.
 */
export class Rings {
  /** How often each preemptor had gone round when it evicted. */
  readonly #preemptors = new WeakMap<Group, { rounds: number; at: number }>();
  /** What the replacements of victims inherit, by their origin. The oldest is first. */
  readonly #victims = new Map<string, { rounds: number; at: number }>();

  /** When it may evict again. */
  barredUntil({ head, queue, rise }: Candidate, planned: Usage): number {
    const { rounds = 0, at = 0 } = this.#victims.get(originOf(head)) ?? {};
    const isBarred = rounds >= MOST_ROUNDS && !allOf(rise, (slot, amount) => amount <= planned.unused(queue, slot));
    return isBarred ? at + BARRED_MS : 0;
  }

  evicts({ group, head }: Candidate, victims: readonly Victim[], now: number): void {
    for (const [origin, { at }] of this.#victims) {
      if (now < at + BARRED_MS) break;
      this.#victims.delete(origin);
    }
    const last = this.#victims.get(originOf(head));
    this.#preemptors.set(group, { rounds: last && now < last.at + ROUND_MS ? last.rounds : 0, at: now });
    for (const { group, oldest } of victims) {
      const { rounds = 0, at = -Infinity } = this.#preemptors.get(group) ?? {};
      this.#victims.delete(originOf(oldest));
      if (now < at + ROUND_MS) this.#victims.set(originOf(oldest), { rounds: rounds + 1, at: now });
    }
  }
}
