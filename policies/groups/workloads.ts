import { ensure, include, store } from '../collections.ts';
import { gangNameIn } from '../pods/identity.ts';
import type { PodRecord, Unmet } from '../pods/record.ts';
import { type WorkloadRef, LONGEST_CHAIN } from '../pods/workload.ts';
import { kindNamed } from '../workloads/kinds.ts';
import { Dependencies, type Outcome } from './dependencies.ts';
import { goesOn, isKept, type WorkloadRecord } from '../workloads/record.ts';
import { DEFAULT_PRIORITY } from '../pods/terms.ts';

/** The highest priority that a workload may give to a pod. */
export type PriorityCap = (pod: PodRecord, giver: WorkloadRecord) => number | undefined;

function priorityFor(pod: PodRecord, authorities: readonly WorkloadRecord[], capFor?: PriorityCap): number {
  const giver = authorities.find((record) => record.priority !== undefined);
  if (giver?.priority === undefined) return (pod.ownTerms ?? pod).priority;
  return giver.priority === DEFAULT_PRIORITY
    ? pod.specPriority
    : Math.min(giver.priority, capFor?.(pod, giver) ?? Infinity);
}

/** A workload that has pods, or has made one that has. `Group` is what those pods are filed in. */
export class KnownWorkload<Group> {
  record: WorkloadRecord | undefined;
  /** With no record: whether one is still to come, it had one, or it cannot be read at all. */
  absence: 'unread' | 'gone' | 'unknown' = 'unknown';
  unmet: Unmet | undefined;
  parent: KnownWorkload<Group> | undefined;
  readonly children = new Set<KnownWorkload<Group>>();
  readonly groups = new Set<Group>();
  /** Most groups have one workload, and share this list. */
  readonly alone: readonly KnownWorkload<Group>[] = [this];

  constructor(readonly ref: WorkloadRef) {}

  /** Itself, and then each that made the one before. */
  get lineage(): KnownWorkload<Group>[] {
    const lineage: KnownWorkload<Group>[] = [this];
    for (let { parent } = this; parent; parent = parent.parent) lineage.push(parent);
    return lineage;
  }

  /** The same without a schedule, so the last is the run that its pods are part of. */
  get run(): KnownWorkload<Group>[] {
    return this.lineage.filter(({ ref }) => kindNamed(ref.kind)?.runs !== 'onSchedule');
  }

  /** Whether more pods of it are to come. Nothing, if that is not known. */
  get goesOn(): boolean | undefined {
    const { run } = this;
    if (run.some(({ record, absence }) => (record ? !goesOn(record) : absence === 'gone'))) return false;
    return this.record && true;
  }

  /** The outermost of its run that runs to completion. */
  get batch(): WorkloadRecord | undefined {
    return this.run.findLast(({ record, ref }) => record && kindNamed(ref.kind)?.runs === 'toCompletion')?.record;
  }

  /** The age of its run. A service has none, and neither has a lone pod of a sweep, which is a run of its own. */
  submittedAt(isLone: boolean): number | undefined {
    return isLone && this.record?.isSweep ? undefined : this.batch?.submittedAt;
  }

  /** Its own groups, and those of all that it has made. */
  allGroups(): Group[] {
    return [...this.groups, ...[...this.children].flatMap((child) => child.allGroups())];
  }

  /** What a person submitted overrules what was made from that. A schedule only gives defaults to its runs. */
  get authorities(): WorkloadRecord[] {
    const { lineage, run } = this;
    return [...run.toReversed(), ...lineage.filter((one) => !run.includes(one))].flatMap(({ record }) => record ?? []);
  }

  /** A pod with its workload's priority in place of its own. One that waits also gets its hold, its `after`, and its user if it has none. */
  termsFor(pod: PodRecord, capFor?: PriorityCap): PodRecord {
    const { lineage, authorities: records } = this;
    const own = pod.ownTerms ?? pod;
    const first = <T>(read: (record: WorkloadRecord) => T | undefined): T | undefined =>
      records.map(read).find((value) => value !== undefined);
    const priority = priorityFor(pod, records, capFor);
    if (!pod.gated) return priority === pod.priority ? pod : { ...pod, ownTerms: own, priority };
    const hold = first((record) => record.hold) ?? own.hold;
    const user = own.user || (first((record) => record.user) ?? '');
    const awaitsWorkload = lineage.some(({ record, absence }) => !record && absence === 'unread');
    const unmet = lineage.find((one) => one.unmet)?.unmet;
    const isAwaited = awaitsWorkload === !!pod.awaitsWorkload && unmet === pod.unmet;
    if (isAwaited && priority === pod.priority && hold === pod.hold && user === pod.user) return pod;
    const ownTerms = { priority: own.priority, hold: own.hold, user: own.user };
    return { ...pod, ownTerms, priority, hold, user, awaitsWorkload, unmet };
  }
}

/** With no record, it is gone or cannot be read, or else it is a finished Job. */
export interface WorkloadChange {
  readonly kind: 'workload';
  readonly ref: WorkloadRef;
  readonly record: WorkloadRecord | undefined;
  readonly outcome?: Outcome | undefined;
}

export const changeTo = (record: WorkloadRecord): WorkloadChange => ({
  kind: 'workload',
  ref: record.ref,
  record: isKept(record) ? record : undefined,
  outcome: record.hasSucceeded ? 'succeeded' : record.state === 'over' ? 'failed' : undefined,
});

export type WorkloadInput =
  | WorkloadChange
  /** All workloads of the kind with this name have been told. */
  | { readonly kind: 'workloadsListed'; readonly name: string }
  /** From now on, a pod waits until there is word of its workload. */
  | { readonly kind: 'workloadsFollow' };

/** What the Jobs of one gang say of it. */
export interface GangJobs {
  readonly pods: number;
  readonly finished: number;
}

/** The records of all workloads that are watched, and the pods' groups by workload. */
export class Workloads<Group> {
  /** Those that there is no word of yet. */
  readonly unread = new Set<KnownWorkload<Group>>();
  /** Those that podgate has suspended, by key. */
  readonly suspended = new Map<string, WorkloadRecord>();
  /** Those that have pods, by key. */
  readonly inUse = new Map<string, KnownWorkload<Group>>();
  readonly dependencies = new Dependencies();
  readonly #records = new Map<string, WorkloadRecord>();
  readonly #gangs = new Map<string, GangJobs>();
  #areFollowed = false;

  recordOf({ key }: WorkloadRef): WorkloadRecord | undefined {
    return this.#records.get(key);
  }

  /** A workload whether or not it has pods. Reading it changes nothing. */
  peek(ref: WorkloadRef, depth = 0): KnownWorkload<Group> {
    const known = this.inUse.get(ref.key);
    if (known) return known;
    const record = this.recordOf(ref);
    const parent = record?.parent && depth < LONGEST_CHAIN ? this.peek(record.parent, depth + 1) : undefined;
    return Object.assign(new KnownWorkload<Group>(ref), { record, parent });
  }

  jobsOf(groupKey: string): GangJobs | undefined {
    return this.#gangs.size === 0 ? undefined : this.#gangs.get(gangNameIn(groupKey));
  }

  /** Notes that a workload has pods. */
  use(ref: WorkloadRef): KnownWorkload<Group> {
    const known = this.inUse.get(ref.key);
    if (known) return known;
    const workload = new KnownWorkload<Group>(ref);
    this.inUse.set(ref.key, workload);
    this.#describe(workload, this.#areFollowed ? 'unread' : 'unknown');
    return workload;
  }

  /** Forgets a workload that has no pods left. */
  release(workload: KnownWorkload<Group>): void {
    if (workload.groups.size + workload.children.size > 0) return;
    this.inUse.delete(workload.ref.key);
    this.unread.delete(workload);
    this.#adopt(workload, undefined);
  }

  /** Returns the groups that the change concerns. */
  apply(change: WorkloadInput): Group[] {
    if (change.kind === 'workloadsFollow') {
      this.#areFollowed = true;
      return [];
    }
    const { dependencies } = this;
    const dependants =
      change.kind === 'workload'
        ? dependencies.apply(change.ref, change.record, change.outcome)
        : dependencies.setListed(change.name);
    const ofDependants = dependants.flatMap((key) => {
      const workload = this.inUse.get(key);
      return workload ? Object.assign(workload, { unmet: dependencies.unmet.get(key) }).allGroups() : [];
    });
    return change.kind === 'workload' ? ofDependants.concat(this.#put(change)) : ofDependants;
  }

  #put({ ref, record }: WorkloadChange): Group[] {
    const old = this.recordOf(ref);
    const workload = this.inUse.get(ref.key);
    // Most changes to a workload are to parts of its status that podgate does not read.
    if (old && JSON.stringify(old) === JSON.stringify(record)) return [];
    this.#store(ref, old, record);
    if (workload) this.#describe(workload, old || workload.absence === 'gone' ? 'gone' : 'unknown');
    const { parent, gang } = record ?? old ?? {};
    const sharesGang = parent && (gang?.finished || old?.gang?.finished) ? this.inUse.get(parent.key) : undefined;
    return (sharesGang ?? workload)?.allGroups() ?? [];
  }

  #store({ key }: WorkloadRef, old: WorkloadRecord | undefined, record: WorkloadRecord | undefined): void {
    store(this.#records, key, record);
    store(this.suspended, key, record?.interruptedBy && record);
    this.#count(old?.gang, -1);
    this.#count(record?.gang, 1);
  }

  #describe(workload: KnownWorkload<Group>, absence: KnownWorkload<Group>['absence']): void {
    const record = this.recordOf(workload.ref);
    Object.assign(workload, { record, absence, unmet: this.dependencies.unmet.get(workload.ref.key) });
    include(this.unread, workload, !record && absence === 'unread');
    // One that is gone stays with its parent, which must outwait its pods.
    if (!record || record.parent?.key === workload.parent?.ref.key) return;
    const parent = record.parent && this.use(record.parent);
    const isRing = parent !== undefined && (parent.lineage.includes(workload) || parent.lineage.length > LONGEST_CHAIN);
    this.#adopt(workload, isRing ? undefined : parent);
    if (isRing && parent !== workload) this.release(parent);
  }

  #adopt(workload: KnownWorkload<Group>, parent: KnownWorkload<Group> | undefined): void {
    const old = workload.parent;
    workload.parent = parent;
    parent?.children.add(workload);
    if (old?.children.delete(workload)) this.release(old);
  }

  #count(gang: WorkloadRecord['gang'], by: 1 | -1): void {
    if (!gang) return;
    const { pods, finished } = ensure(this.#gangs, gang.name, () => ({ pods: 0, finished: 0 }));
    const sum = { pods: pods + by * gang.pods, finished: finished + by * gang.finished };
    if (sum.pods > 0) this.#gangs.set(gang.name, sum);
    else this.#gangs.delete(gang.name);
  }
}
