/**
 * The API server's time, which all replicas share whatever their own clocks say. The `Date` header of a reply gives it to
 * the second. A local clock that agrees with every reply is left as it is.
 */
export class ServerClock {
  #offset = 0;

  readonly now = (): number => Date.now() + this.#offset;

  /** The server wrote `date`, rounded down, between `sentAt` by the local clock and now. */
  note(date: number, sentAt: number): void {
    if (!Number.isNaN(date)) this.#offset = Math.min(Math.max(this.#offset, date - Date.now()), date + 999 - sentAt);
  }
}
