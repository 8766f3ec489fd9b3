/** The pause that weighing one queue or victim earns: about ten times what that takes. */
const STEP_MS = 0.05;
/** So much pause may be run up before any is taken. */
const BURST_MS = 5000;

/**
 * Keeps the search for victims to a small part of the time. In a full tree nearly every pod that ends could help some
 * preemptor, and a search costs as much as many other events. So in a sustained flood, one search covers many events.
 */
export class Pace {
  /** When the next search is allowed. */
  nextAt = -Infinity;

  allows(now: number): boolean {
    return this.nextAt <= now;
  }

  spend(steps: number, now: number): void {
    this.nextAt = Math.max(this.nextAt, now - BURST_MS) + steps * STEP_MS;
  }
}
