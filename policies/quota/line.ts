import type { Ask } from './ask.ts';
import { Lane } from './lane.ts';

export function within(amounts: readonly bigint[], room: readonly bigint[]): boolean {
  for (let i = 0; i < amounts.length; i++) if ((amounts[i] ?? 0n) > (room[i] ?? 0n)) return false;
  return true;
}

/** Only work that its queue's own work stands in the way of may hold that queue up. */
function mayBlock({ group, accounts, amounts }: Ask): boolean {
  return accounts.every((account, i) => (group.charge.get(account) ?? 0n) + (amounts[i] ?? 0n) <= account.quota);
}

/** The order within one queue: priority, then age, with bounded backfill. */
export class Line {
  #lanes: Lane[] = [];

  constructor(private readonly backfillFor: number) {}

  add(ask: Ask): void {
    let lane = this.#laneOf(ask);
    if (!lane) this.#lanes.push((lane = new Lane(ask.kind, ask.accounts)));
    lane.add(ask);
  }

  delete(ask: Ask): void {
    const lane = this.#laneOf(ask);
    lane?.delete(ask);
    if (lane?.empty) this.#lanes = this.#lanes.filter((other) => other !== lane);
  }

  /** The first ask that fits and may go. The asks of a lane take the same things, so if one is barred the later are. */
  next(now: number): Ask | undefined {
    let best: Ask | undefined;
    for (const lane of this.#lanes) {
      const room = lane.accounts.map((account) => account.available());
      const ask = lane.first({
        mayMatch: ({ least }) => within(least, room),
        matches: ({ amounts }) => within(amounts, room),
        before: best,
      });
      if (ask && !this.blockerOf(ask, now)) best = ask;
    }
    return best;
  }

  /** An earlier ask that has waited out `backfillFor`, and lacks something that this one would take. */
  blockerOf(ask: Ask, now: number): Ask | undefined {
    if (ask.kind !== 'new') return undefined;
    // Another replica's clock may have stamped a pod slightly ahead of ours, which must not loosen strict order.
    const overdue = this.backfillFor === 0 ? Infinity : now - this.backfillFor;
    for (const lane of this.#lanes) {
      const room = lane.accounts.map((account) => (ask.accounts.includes(account) ? account.available() : undefined));
      const lacks = (amounts: readonly bigint[]): boolean =>
        room.some((free, i) => free !== undefined && (amounts[i] ?? 0n) > free);
      const blocker = lane.first({
        mayMatch: ({ most, since }) => since <= overdue && lacks(most),
        matches: (other) => other.since <= overdue && lacks(other.amounts) && mayBlock(other),
        before: ask,
      });
      if (blocker) return blocker;
    }
    return undefined;
  }

  #laneOf({ kind, accounts }: Ask): Lane | undefined {
    return this.#lanes.find(
      (lane) =>
        lane.kind === kind &&
        lane.accounts.length === accounts.length &&
        lane.accounts.every((account, i) => account === accounts[i]),
    );
  }
}
