import { overrunOf, type WorkloadNotice } from '../../../policies/explain/notices.ts';
import type { Pod } from '../../../policies/kubernetes.ts';

/** An older overrun is no news: a pod that failed stays, and every new replica lists it. */
const NEWS_MS = 10 * 60_000;

/** Tells each Job once that a pod of it ran out of time. A follower remembers, since the leader may just have died. */
export class Overruns {
  readonly #jobs = new Map<string, { at: number; untold: WorkloadNotice | undefined }>();

  constructor(
    private readonly leads: () => boolean,
    private readonly tell: (notice: WorkloadNotice) => void,
  ) {}

  note(pod: Pod): void {
    const overrun = overrunOf(pod);
    if (!overrun || this.#jobs.has(overrun.notice.owner.uid)) return;
    this.#jobs.set(overrun.notice.owner.uid, { at: overrun.at ?? Date.now(), untold: overrun.notice });
    this.flush();
  }

  flush(): void {
    for (const [uid, job] of this.#jobs) {
      if (job.at < Date.now() - NEWS_MS) this.#jobs.delete(uid);
      else if (job.untold && this.leads()) {
        this.tell(job.untold);
        job.untold = undefined;
      }
    }
  }
}
