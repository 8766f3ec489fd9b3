import { drain } from '../collections.ts';
import { delay } from '../groups/backoff.ts';
import type { Groups } from '../groups/groups.ts';
import { podsOfWorkload } from '../groups/stopping.ts';
import type { PodRecord } from '../pods/record.ts';
import { secondsAllowed } from '../pods/run-limit.ts';
import { Timers } from '../timers.ts';
import { kindNamed } from '../workloads/kinds.ts';
import type { WorkloadRecord } from '../workloads/record.ts';
import type { Failure, WorkloadWrite } from './decision.ts';
import type { Round } from './round.ts';
import type { Parking } from './parking.ts';

/** Between two tries of a write that the watch has not shown. */
const REPEAT = { base: 2000, max: 300_000 };
/** A controller counts a pod that it still sees terminating, and its watch may be behind podgate's. */
const SETTLE_MS = 1000;
/** How long an overrun is remembered for a workload that is not known, or by a replica that does not lead. */
const REMEMBERED_MS = 600_000;

interface Overrun {
  readonly pod: PodRecord;
  readonly seenAt: number;
  /** The workload to fail, once that is decided. */
  doomed?: WorkloadRecord | undefined;
}

const keyOf = ({ kind, workload }: WorkloadWrite): string => `${kind} ${workload.ref.key}`;

/** Decides the writes to workloads themselves: failing one at its run limit, resuming one, and noting what it awaited. */
export class WorkloadWrites {
  /** When each write may be sent. */
  readonly timers = new Timers<string>();
  /** By the key of the pod's workload. A framework may delete the pod at once, so it is kept here. */
  readonly #overruns = new Map<string, Overrun>();
  readonly #tries = new Map<string, number>();
  readonly #writing = new Set<string>();

  constructor(
    private readonly groups: Groups,
    private readonly parking: Parking,
    private readonly maxRuntimeOf: (pod: PodRecord) => number | undefined,
  ) {}

  /** Hears of each pod that the watch shows. */
  note(pod: PodRecord, now: number): void {
    const { key } = pod.workloadRef ?? {};
    const isInterrupted = pod.requeues === true || pod.interruptedBy !== undefined;
    if (pod.outcome !== 'outOfTime' || isInterrupted || key === undefined || this.#overruns.get(key)?.doomed) return;
    for (const [other, { seenAt, doomed }] of this.#overruns) {
      if (now < seenAt + REMEMBERED_MS) break;
      if (!doomed) this.#overruns.delete(other);
    }
    const last = this.#overruns.get(key)?.pod;
    if ((last?.admittedAt ?? 0) <= (pod.admittedAt ?? Infinity)) this.#overruns.set(key, { pod, seenAt: now });
  }

  written(write: WorkloadWrite, failure: Failure | undefined, now: number): void {
    const key = keyOf(write);
    const tries = (this.#tries.get(key) ?? 0) + 1;
    this.#writing.delete(key);
    this.#tries.set(key, tries);
    const asked = failure?.kind === 'refused' ? 0 : (failure?.retryAfter ?? 0);
    this.timers.set(key, now + Math.max(asked, delay(REPEAT, tries)));
    if (write.kind === 'unpark' && failure?.kind === 'refused')
      this.parking.refused(write.workload, failure.message, now);
  }

  decide({ now, decisions }: Round): void {
    while (this.timers.takeDue(now) !== undefined);
    for (const pod of drain(this.parking.givenUp)) decisions.push({ kind: 'missingPods', pod });
    const wanted = new Map(
      [...this.#toFail(now), ...this.#toResume(), ...this.#toEdit()].map((one) => [keyOf(one), one]),
    );
    for (const key of this.#tries.keys()) if (!wanted.has(key)) this.#forget(key);
    for (const [key, write] of wanted) {
      if (this.#writing.has(key) || this.timers.get(key) < Infinity) continue;
      if (write.kind === 'resume' && !this.#tries.has(key)) {
        this.#tries.set(key, 0);
        this.timers.set(key, now + SETTLE_MS);
      } else {
        this.#writing.add(key);
        decisions.push(write);
      }
    }
  }

  #forget(key: string): void {
    this.#tries.delete(key);
    this.timers.set(key, Infinity);
  }

  *#toEdit(): Generator<WorkloadWrite> {
    for (const workload of this.parking.toUnpark.values()) yield { kind: 'unpark', workload };
    for (const one of this.groups.workloads.dependencies.toRecord.values()) yield { kind: 'annotate', ...one };
  }

  *#toFail(now: number): Generator<WorkloadWrite> {
    const { workloads } = this.groups;
    for (const [key, overrun] of this.#overruns) {
      const { pod, seenAt } = overrun;
      const isUnread = workloads.inUse.get(key)?.lineage.some((one) => workloads.unread.has(one));
      if (isUnread && now < seenAt + REMEMBERED_MS) continue;
      const doomed = (overrun.doomed ??= this.#endedBy(pod));
      const workload = doomed && workloads.recordOf(doomed.ref);
      if (workload && workload.uid === doomed.uid && workload.state !== 'over') yield { kind: 'fail', workload, pod };
      else this.#overruns.delete(key);
    }
  }

  /**
   * The workload whose run ends with this pod. A deadline that the pod's author wrote keeps its meaning in Kubernetes,
   * and a run that was released after the overrun has a limit of its own.
   */
  #endedBy(pod: PodRecord): WorkloadRecord | undefined {
    const { workloadRef, deadline = 0, group, admittedAt = Infinity, startedAt = admittedAt } = pod;
    if (!workloadRef || deadline < secondsAllowed(pod, this.maxRuntimeOf(pod))) return undefined;
    const own = this.groups.workloads.peek(workloadRef);
    if (own.record?.isSweep && group.kind === 'lone') return undefined;
    const whole = own.run.findLast(({ record, ref }) => record && kindNamed(ref.kind)?.fail);
    const endedAt = startedAt + 1000 * deadline;
    const isRerun = (other: PodRecord): boolean => !other.outcome && (other.admittedAt ?? 0) > endedAt;
    if (!whole?.record || whole.record.submittedAt > endedAt) return undefined;
    return podsOfWorkload(whole).some((member) => isRerun(member.pod)) ? undefined : whole.record;
  }

  /** A workload is resumed once its pods are gone, since it would count those that it found terminating. */
  *#toResume(): Generator<WorkloadWrite> {
    const { workloads } = this.groups;
    const isLeft = ({ pod }: { pod: PodRecord }): boolean => !pod.outcome || pod.deletedAt !== undefined;
    for (const workload of workloads.suspended.values()) {
      const isDone = workload.canResume && !podsOfWorkload(workloads.peek(workload.ref)).some(isLeft);
      if (isDone || workload.state !== 'suspended') yield { kind: 'resume', workload };
    }
  }
}
