import { max, min } from '../pods/amounts.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { byRank, type Victim } from './victims.ts';

/** Starting again takes time too, so even work that has only just begun loses something. */
const RESTART_MS = 600_000;
/** How many victims that would help are weighed against each other. */
const MOST_WEIGHED = 256;

/** The largest part of any resource of the tree that a victim holds, or with `wanted` that it holds to any purpose. */
function sizeOf({ frees, queue }: Victim, wanted?: Cost): number {
  const partOf = (slot: Slot, amount: bigint): number =>
    Number(amount) / Math.max(1, Number(queue.root.shared.get(slot.resource) ?? 0n));
  let size = 0;
  for (const [slot, amount] of frees)
    size = Math.max(size, partOf(slot, wanted ? min(amount, wanted.get(slot) ?? 0n) : amount));
  return size;
}

const timeLost = ({ releasedAt }: Victim, now: number): number => Math.max(0, now - releasedAt) + RESTART_MS;

/** What it holds, times how long it has run. One that holds no quota counts as a small pod. */
export const workLost = (victim: Victim, now: number): number => (sizeOf(victim) || 1e-6) * timeLost(victim, now);

/**
 * What is wanted of a borrower. More of the owner's work tends to follow, so a victim that frees up to 16 times as much
 * saves further evictions, if that is at most a fiftieth of the tree.
 */
export function withSlack(lacking: Cost, slot: Slot, { root }: Queue): bigint {
  const amount = lacking.get(slot) ?? 0n;
  return max(amount, min(16n * amount, (root.shared.get(slot.resource) ?? 0n) / 50n));
}

export interface Offer {
  readonly victim: Victim;
  /** The work lost for each part of what is wanted. */
  readonly price: number;
}

/** The victims that one queue offers to one search. It reads no further than it must. */
export class Offers {
  #read: Victim[] = [];

  /** `unread` are in the order of `byCheapness`. */
  constructor(
    private readonly unread: Iterator<Victim, undefined>,
    private readonly now: number,
  ) {}

  /** Of the lowest rank, the one with the lowest price. That is never below its time lost, which bounds the search. */
  best(wanted: Cost): Offer | undefined {
    let best: Offer | undefined;
    let weighed = 0;
    for (let i = 0, victim; weighed < MOST_WEIGHED && (victim = this.#at(i)); i++) {
      if (best && (byRank(best.victim, victim) < 0 || timeLost(victim, this.now) >= best.price)) break;
      const useful = sizeOf(victim, wanted);
      if (useful === 0) continue;
      weighed++;
      const price = timeLost(victim, this.now) * (sizeOf(victim) / useful);
      if (!best || price < best.price) best = { victim, price };
    }
    return best;
  }

  all(): Victim[] {
    while (this.#at(this.#read.length));
    return this.#read;
  }

  withdraw(victim: Victim): void {
    this.#read.splice(this.#read.indexOf(victim), 1);
  }

  #at(index: number): Victim | undefined {
    const next = index < this.#read.length ? undefined : this.unread.next().value;
    if (next) this.#read.push(next);
    return this.#read[index];
  }
}
