import type { WorkloadNotice } from '../../../policies/explain/notices.ts';

/** What is older is no news: a pod that has ended can stay, and every new replica lists it. */
const NEWS_MS = 10 * 60_000;

/** Tells each workload once of what its pods show. A follower remembers, since the leader may just have died. */
export class News {
  /** In the order in which they were seen. */
  readonly #seenAt = new Map<string, number>();
  readonly #toReport = new Map<string, WorkloadNotice>();

  constructor(
    private readonly now: () => number,
    private readonly leads: () => boolean,
    private readonly tell: (notice: WorkloadNotice) => void,
  ) {}

  note(notice: WorkloadNotice, at = this.now()): void {
    const { namespace, workload, owner, reason, occasion } = notice;
    const key = [namespace, workload.kind, workload.name, reason, occasion || owner.uid].join();
    if (this.#seenAt.has(key) || at < this.now() - NEWS_MS) return;
    this.#seenAt.set(key, this.now());
    this.#toReport.set(key, notice);
    this.flush();
  }

  flush(): void {
    for (const [key, at] of this.#seenAt) {
      if (at >= this.now() - NEWS_MS) break;
      this.#seenAt.delete(key);
      this.#toReport.delete(key);
    }
    if (!this.leads()) return;
    for (const notice of this.#toReport.values()) this.tell(notice);
    this.#toReport.clear();
  }
}
