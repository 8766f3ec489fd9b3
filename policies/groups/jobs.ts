import { underJob, type JobRecord } from '../pods/job.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Roster } from './roster.ts';

/** Passes on to the roster what Jobs say of their pods. */
export class Jobs {
  /** Only those whose priority or hold has been changed. */
  readonly #changed = new Map<string | undefined, JobRecord>();

  constructor(private readonly roster: Roster) {}

  termsFor(pod: PodRecord): PodRecord {
    return underJob(pod, this.#changed.get(pod.owner?.uid));
  }

  put(job: JobRecord, now: number): void {
    const { uid, completionsLeft = Infinity, priority, hold } = job;
    this.roster.setCompletionsLeft(uid, completionsLeft);
    const old = this.#changed.get(uid);
    if (old?.priority === priority && old?.hold === hold) return;
    if (priority === undefined && hold === undefined) this.#changed.delete(uid);
    else this.#changed.set(uid, job);
    // People make such changes, so they are too rare to be worth an index of pods by owner.
    for (const member of this.roster.members.values())
      if (member.pod.owner?.uid === uid) this.roster.update(member, now, this.termsFor(member.pod));
  }
}
