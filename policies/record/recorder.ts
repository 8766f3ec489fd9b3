import type { Engine } from '../engine/engine.ts';
import type { Pod } from '../kubernetes.ts';
import { DAY_MS } from '../order/accounts.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Owned, Run } from '../published/runs.ts';
import { OpenRun, ownedBy, startOf, type Ending } from './run.ts';

/** Of the pods that have finished before a replica starts, it reads so many, of the last day. */
const MOST_FOUND = 20_000;
/** A pod's end is taken from its kubelet's clock only if the watch shows it this much later. */
const LATE_MS = 30_000;

/** A released pod, with what is known of who is stopping it. */
interface Stint {
  pod: PodRecord;
  disruption?: string | undefined;
  preemptor?: Owned | undefined;
  run?: OpenRun;
}

function endingOf({ pod: { outcome, interruptedBy, deletedAt }, disruption, preemptor }: Stint): Ending {
  if (outcome === 'succeeded') return { outcome: 'Succeeded' };
  if (interruptedBy) return { outcome: 'Interrupted', interruptedBy, preemptor };
  if (outcome === 'outOfTime') return { outcome: 'TimedOut' };
  if (disruption) return { outcome: 'Interrupted', interruptedBy: disruption };
  return { outcome: outcome && deletedAt === undefined ? 'Failed' : 'Cancelled' };
}

export const disruptionIn = ({ status }: Pod): string | undefined =>
  status?.conditions?.find(({ type, status }) => type === 'DisruptionTarget' && status === 'True')?.reason;

/**
 * Makes a record of each run from what the watch shows of its pods. Every replica does, so that a new leader has the runs
 * that the last one had yet to store.
 */
export class Recorder {
  readonly #stints = new Map<string, Stint>();
  /** By its group's key, the run that a newly released pod joins. */
  readonly #latest = new Map<string, OpenRun>();
  /** Until the first list is whole: the pods that had finished before it. */
  #found: Stint[] | undefined = [];

  /** `wasFound` says that the run had ended before this replica saw it. */
  constructor(
    private readonly engine: Pick<Engine, 'view'>,
    private readonly onRun: (run: Run, wasFound: boolean) => void,
  ) {}

  /** `wasLive` says that the engine knew the pod, and not as finished. */
  put(pod: PodRecord, wasLive: boolean, disruption: string | undefined, now: number): void {
    const known = this.#stints.get(pod.uid);
    if (pod.gated || (!known && pod.outcome && !wasLive)) {
      const isRecent = !pod.gated && (pod.finishedAt ?? 0) > now - DAY_MS;
      if (isRecent && this.#found && this.#found.length < MOST_FOUND) this.#found.push({ pod, disruption });
      return;
    }
    const stint = Object.assign(known ?? {}, { pod, disruption });
    this.#stints.set(pod.uid, stint);
    this.#follow(stint, now);
  }

  remove(uid: string, now: number): void {
    const stint = this.#stints.get(uid);
    if (!stint) return;
    const chargedUntil = (stint.pod.deletedAt ?? Infinity) + (this.engine.view().policy?.terminatingGrace ?? Infinity);
    this.#end(stint, Math.min(now, chargedUntil));
  }

  /** Plays the first list in the order of time, so that its pods make the runs that they were. */
  listed(now: number): void {
    const found = this.#found;
    const live = [...this.#stints.values()];
    if (!found) return;
    this.#found = undefined;
    const starts = [...found, ...live].map((stint) => ({ stint, at: startOf(stint.pod), isEnd: false }));
    const ends = found.map((stint) => ({
      stint,
      at: Math.max(stint.pod.finishedAt ?? 0, startOf(stint.pod)),
      isEnd: true,
    }));
    for (const { stint, at, isEnd } of [...starts, ...ends].sort((a, b) => a.at - b.at)) {
      if (isEnd) this.#end(stint, at, true);
      else this.#begin(stint, true);
    }
    for (const stint of live) this.#follow(stint, now);
  }

  #follow(stint: Stint, now: number): void {
    const { uid, outcome, evictedFor, deletedAt, finishedAt = now } = stint.pod;
    const preemptor = evictedFor === undefined ? undefined : this.engine.view().members.get(evictedFor)?.pod;
    if (preemptor) stint.preemptor = ownedBy(preemptor);
    if (this.#found) return;
    if (!stint.run) this.#begin(stint);
    if (deletedAt !== undefined) stint.run?.staying.delete(uid);
    if (outcome) this.#end(stint, finishedAt < now - LATE_MS ? finishedAt : now);
  }

  /** A gang that comes back while its old pods are still leaving is a new run. */
  #begin(stint: Stint, wasListed = false): void {
    const { pod } = stint;
    const latest = this.#latest.get(pod.group.key);
    stint.run = latest?.staying.size ? latest : new OpenRun(pod);
    stint.run.add(pod, wasListed);
    if (pod.group.kind !== 'lone') this.#latest.set(pod.group.key, stint.run);
  }

  #end(stint: Stint, at: number, wasFound = false): void {
    const { pod, run } = stint;
    const ending = endingOf(stint);
    this.#stints.delete(pod.uid);
    run?.remove(pod, ending, at);
    if (!run || run.live.size > 0) return;
    if (this.#latest.get(pod.group.key) === run) this.#latest.delete(pod.group.key);
    // A framework deletes the workers of work that has succeeded.
    const workload = pod.workloadRef && this.engine.view().workloads.peek(pod.workloadRef).batch;
    const hasSucceeded = !wasFound && ending.outcome === 'Cancelled' && workload?.hasSucceeded === true;
    this.onRun(run.close(pod, ending, hasSucceeded), wasFound);
  }
}
