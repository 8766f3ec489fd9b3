import { max } from '../pods/amounts.ts';
import { hasRoom, roomFor, type Ask } from './ask.ts';
import { Lane, type Condition } from './lane.ts';
import { available, unused, type Account, type Room, type Slot } from './ledger.ts';

const owned: Room = ({ owns }) => owns;
const reach: Room = (account) => account.reach();
const either: Room = (account) => max(account.owns, account.reach());

/** A group holds its queue up only if it is within the queue's own quota, or would fit once the queue's work ended. */
function mayBlock({ group, accounts, amounts }: Ask): boolean {
  return [owned, reach].some((room) =>
    accounts.every((account, i) => (group.charge.get(account) ?? 0n) + (amounts[i] ?? 0n) <= room(account)),
  );
}

/** The order within one queue: priority, then age, with bounded backfill. */
export class Line {
  lanes: Lane[] = [];

  constructor(
    private readonly backfillFor: number,
    private readonly onHeldUp: () => void,
    private readonly surging: readonly Account[],
  ) {}

  /** Whether a rollout has taken the queue past its quota, so that nothing else is released. */
  get repaying(): boolean {
    return this.surging.some((account) => account.borrowed() > 0n && account.available() < 0n);
  }

  add(ask: Ask): void {
    let lane = this.#laneOf(ask);
    if (!lane) this.lanes.push((lane = new Lane(ask.kind, ask.might, ask.turf, ask.accounts)));
    lane.add(ask);
  }

  delete(ask: Ask): void {
    const lane = ask.page && this.#laneOf(ask);
    lane?.delete(ask);
    if (lane && !lane.head) this.lanes = this.lanes.filter((other) => other !== lane);
  }

  get hasOwed(): boolean {
    return this.lanes.some(({ kind }) => kind === 'owed');
  }

  nextOwed(): Ask | undefined {
    let best: Ask | undefined;
    for (const lane of this.lanes) {
      if (lane.kind === 'owed') best = lane.first(available, best) ?? best;
    }
    return best;
  }

  /** The first ask that fits and may go. The asks of a lane take the same things, so if one is barred the later are. */
  next(now: number): Ask | undefined {
    let best: Ask | undefined;
    for (const lane of this.lanes) {
      const ask = lane.first(roomFor(lane), best);
      if (ask && (lane.kind === 'surge' || !this.repaying) && !this.blockerOf(ask, now)) best = ask;
    }
    return best && this.#ownFlavor(best, now);
  }

  /** Whether any ask fits the queue's own unused quota. */
  hasEntitled(): boolean {
    return this.lanes.some((lane) => lane.first(unused));
  }

  /** Adds what such asks lack, because it is lent out. */
  addLacking(lacking: Slot[]): void {
    for (const lane of this.lanes) {
      lane.accounts.forEach((account, i) => {
        if (lacking.includes(account.slot)) return;
        const free = max(0n, account.available());
        const lacks: Condition = {
          mayMatch: (page, row) => page.most(row, i) > free,
          matches: ({ amounts }) => (amounts[i] ?? 0n) > free,
        };
        if (free < account.unused() && lane.first(unused, undefined, lacks)) lacking.push(account.slot);
      });
    }
  }

  /** An earlier ask that has waited out `backfillFor`, and lacks something that this one would take. */
  blockerOf(ask: Ask, now: number): Ask | undefined {
    if (ask.kind !== 'new') return undefined;
    // Another replica's clock may have stamped a pod slightly ahead of ours, which must not loosen strict order.
    const overdue = this.backfillFor === 0 ? Infinity : now - this.backfillFor;
    for (const lane of this.lanes) {
      if (lane.since > overdue) continue;
      const free = lane.accounts.map((account) => (ask.accounts.includes(account) ? account.room() : Infinity));
      const blocker = lane.first(either, ask, {
        mayMatch: (page, row) => page.since(row) <= overdue && free.some((room, i) => page.most(row, i) > room),
        matches: (other) =>
          other.since <= overdue &&
          other.key !== ask.key &&
          free.some((room, i) => (other.amounts[i] ?? 0n) > room) &&
          mayBlock(other),
      });
      if (!blocker) continue;
      this.onHeldUp();
      return blocker;
    }
    return undefined;
  }

  /** A later flavor that the queue owns goes before an earlier one that it would borrow, unless the policy says not. */
  #ownFlavor(first: Ask, now: number): Ask {
    const { asks, queue } = first.group;
    if (asks.length === 1 || queue?.policy.borrowBeforeNextFlavor) return first;
    const isOwned = ({ accounts, amounts }: Ask): boolean =>
      accounts.every((account, i) => account.slot.flavor === undefined || (amounts[i] ?? 0n) <= account.unused());
    return (
      asks.find((ask) => ask.key === first.key && isOwned(ask) && hasRoom(ask) && !this.blockerOf(ask, now)) ?? first
    );
  }

  #laneOf({ kind, might, turf, accounts }: Ask): Lane | undefined {
    return this.lanes.find(
      (lane) =>
        lane.kind === kind &&
        lane.might === might &&
        lane.turf === turf &&
        lane.accounts.length === accounts.length &&
        lane.accounts.every((account, i) => account === accounts[i]),
    );
  }
}
