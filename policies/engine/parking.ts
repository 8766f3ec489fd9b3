import { tally } from '../collections.ts';
import type { NamespaceRecord, QueuePolicy } from '../config/policy.ts';
import { delay } from '../groups/backoff.ts';
import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import { Member } from '../groups/member.ts';
import { DEFAULT_QUEUE } from '../keys.ts';
import type { Admitted } from '../order/next.ts';
import { NOTHING, sameAmounts } from '../pods/amounts.ts';
import { Parts } from '../pods/parts.ts';
import { countAll, countOf, type PodRecord } from '../pods/record.ts';
import { valueOf } from '../pods/selector.ts';
import type { WorkloadRef } from '../pods/workload.ts';
import { Timers } from '../timers.ts';
import type { FirstPods } from '../workloads/first-pods.ts';
import { goesOn, isParked, type WorkloadRecord } from '../workloads/record.ts';
import { oneByOne, standInsOf, type PodPriority } from '../workloads/stand-ins.ts';
import type { Devices } from './devices.ts';
import { reserveFor } from './node-assignment.ts';
import type { Round } from './round.ts';

// A parked workload is in line through stand-ins, which every rule takes for waiting pods.
//
// 1. While it is parked, one stand-in speaks for all the pods of a template, and holds nothing.
// 2. It is resumed when it could start or preempt, or when its queue's backlog is short. Each pod then has a stand-in.
// 3. A stand-in that would be released becomes a placeholder instead, and keeps the quota and the node.
// 4. Once a group of real pods is complete, it takes those placeholders over, and the stand-ins are gone.

export interface PriorityClassChange {
  readonly kind: 'priorityClasses';
  readonly priorities: ReadonlyMap<string, PodPriority>;
}

interface Awaited {
  record: WorkloadRecord;
  readonly firstPods: FirstPods;
  readonly queue: string;
  isResumed: boolean;
  standIns: Member[];
  /** The groups of real pods that have taken over from stand-ins. */
  readonly arrived: Set<Group>;
  /** The most members that an incomplete gang of its pods has had. */
  mostMembers: number;
  refusal: Member['refusal'];
}

/**
 * More stand-ins would stall other queues and fill the memory, so a larger workload has only a part of its quota kept. Past
 * the limit for all together, it gets one for each template.
 */
const MOST_STAND_INS = { aGang: 2000, aSweep: 250, inAll: 20_000 };
/** The least time that a controller gets to make its next pod, whatever `replacementGrace` is. */
const LEAST_PATIENCE_MS = 5000;
/** Real pods that have not used their placeholders by then cost more or less than their template said. */
const TAKE_OVER_MS = 2000;

const REFUSED = { base: 5000, max: 300_000 };

/** The stand-in that a lone pod takes over from: one that asks the same if there is one, and of those one that holds quota. */
function indexFor({ podSets: [own] }: Group, standIns: readonly Member[]): number {
  const isLike = ({ pod }: Member): boolean => own !== undefined && sameAmounts(pod.requests, own.requests);
  const holds = ({ reservation }: Member): boolean => reservation?.purpose === 'replacement';
  const choices = [(one: Member) => isLike(one) && holds(one), isLike, holds];
  return choices.map((suits) => standIns.findIndex(suits)).find((index) => index >= 0) ?? 0;
}

/** Keeps parked work in line, and hands its place and what was held for it to its pods. */
export class Parking {
  /** When a resumed workload's pods are given up on. */
  readonly timers = new Timers<Awaited>();
  /** By key, the workloads whose annotation `parked` is to be removed. */
  readonly toUnpark = new Map<string, WorkloadRecord>();
  /** The kinds that have had parked work. */
  readonly kinds = new Set<string>();
  /** A stand-in each of the workloads that were given up on, for whoever reports that. */
  readonly givenUp = new Set<PodRecord>();
  priorities: PriorityClassChange['priorities'] = new Map();
  readonly #awaited = new Map<string, Awaited>();
  /** Workloads that were not parked, and have no pods yet. Parked work behind them must not take their turn. */
  readonly #new = new Map<string, WorkloadRecord>();
  /** How many workloads are parked, by their queue label. */
  readonly #parkedIn = new Map<string, number>();
  readonly #parts = new Parts();
  /** The stand-ins that stand for one pod each. */
  readonly #single = new Set<Member>();

  constructor(
    private readonly groups: Groups,
    private readonly devices: Devices,
    private readonly namespaceOf: (name: string) => NamespaceRecord,
    private readonly queueOf: (pod: PodRecord) => QueuePolicy | undefined,
  ) {}

  /** When a new pod of this workload began to wait, if that was before it existed. */
  queuedAtOf(ref: WorkloadRef | undefined): number | undefined {
    if (!ref || this.#awaited.size === 0) return undefined;
    const { run } = this.groups.workloads.peek(ref);
    return run.map(({ ref: { key } }) => this.#awaited.get(key)?.firstPods.queuedAt).find(Boolean);
  }

  /** Hears of each change to a workload, once the groups have. */
  setWorkload({ key }: WorkloadRef, record: WorkloadRecord | undefined, now: number): void {
    const known = this.#awaited.get(key);
    this.#new.delete(key);
    if (!record?.parked) this.toUnpark.delete(key);
    if (known && record && goesOn(record) && this.#stands(known, record)) {
      known.record = record;
      if (!isParked(record)) this.#resume(known, now);
    } else {
      if (known) this.#end(known, now);
      if (record) this.#begin(record, now);
    }
    if (record?.parked && !(isParked(record) && this.#awaited.has(key))) this.toUnpark.set(key, record);
  }

  setPriorities(priorities: PriorityClassChange['priorities'], now: number): void {
    const old = this.priorities;
    this.priorities = priorities;
    const differs = (name = ''): boolean => JSON.stringify(old.get(name)) !== JSON.stringify(priorities.get(name));
    this.#refresh(now, ({ firstPods }) => firstPods.templates.some(({ spec }) => differs(spec.priorityClassName)));
  }

  namespaceChanged({ name, labels }: NamespaceRecord, now: number): void {
    if (labels[DEFAULT_QUEUE] !== this.namespaceOf(name).labels[DEFAULT_QUEUE])
      this.#refresh(now, ({ record }) => record.ref.namespace === name);
  }

  resume({ workloadRef }: PodRecord, now: number): void {
    const awaited = this.#awaited.get(workloadRef?.key ?? '');
    if (awaited) this.#resume(awaited, now);
  }

  /** Gives each pod a stand-in of its own, so that nodes can be reserved for a workload that stays parked. */
  split({ workloadRef }: PodRecord, now: number): void {
    const awaited = this.#awaited.get(workloadRef?.key ?? '');
    if (awaited) this.#split(awaited, now);
  }

  /** In place of a release. */
  admit({ candidate, assigned }: Admitted, { cache, now }: Round): void {
    const terms = { purpose: 'replacement', chargedTo: candidate.queue.path, until: Number.MAX_SAFE_INTEGER } as const;
    if (candidate.head.standIn?.isParked) this.resume(candidate.head, now);
    else reserveFor(candidate, assigned, terms, { groups: this.groups, room: cache.room, now });
  }

  /** The API server will not resume it, so it holds nothing until it is tried again. */
  refused({ ref }: WorkloadRecord, message: string, now: number): void {
    const awaited = this.#awaited.get(ref.key);
    if (!awaited || !isParked(awaited.record)) return;
    const { since = now, tries = 0 } = awaited.refusal ?? {};
    this.#end(awaited, now);
    this.#begin(awaited.record, now, { message, since, tries: tries + 1, until: now + delay(REFUSED, tries + 1) });
  }

  /** Hears of a group that has changed, before the cache takes it in. */
  follow(group: Group, now: number): void {
    if (this.#awaited.size === 0) return;
    for (const { ref } of group.workloads.flatMap(({ run }) => run)) {
      const awaited = this.#awaited.get(ref.key);
      if (awaited?.isResumed) this.#handOver(awaited, group, now);
    }
  }

  /** Gives up on pods that have not come. A workload that is still parked goes back in line, if it has a queue. */
  expire(now: number): void {
    for (const awaited of this.timers.due(now)) {
      const { record, standIns, isResumed } = awaited;
      if (!isResumed) {
        this.#resume(awaited, now);
        continue;
      }
      const held = standIns.find(({ reservation }) => reservation?.purpose === 'replacement');
      if (held && !isParked(record)) this.givenUp.add(held.pod);
      this.#end(awaited, now);
      if (isParked(record)) this.#begin(record, now);
    }
  }

  /** Makes the stand-ins of parked work again, after a change to what admission would give to its pods. */
  #refresh(now: number, concerns: (awaited: Awaited) => boolean): void {
    for (const awaited of [...this.#awaited.values()].filter((one) => !one.isResumed && concerns(one))) {
      this.#end(awaited, now);
      this.setWorkload(awaited.record.ref, awaited.record, now);
    }
  }

  /** Whether its stand-ins still fit the workload. A resumed one's record says no more of its pods. */
  #stands({ record: old, firstPods }: Awaited, record: WorkloadRecord): boolean {
    if (old.uid !== record.uid) return false;
    return !isParked(record) || (isParked(old) && JSON.stringify(firstPods) === JSON.stringify(record.firstPods));
  }

  #begin(record: WorkloadRecord, now: number, refusal?: Member['refusal']): void {
    const { ref, firstPods, submittedAt } = record;
    const queue = record.queue ?? this.namespaceOf(ref.namespace).labels[DEFAULT_QUEUE] ?? '';
    if (!firstPods || !goesOn(record)) return;
    if (!isParked(record) && now > submittedAt + this.#patience) return;
    if (!isParked(record) && !this.#parkedIn.has(queue)) return void this.#new.set(ref.key, record);
    const awaited: Awaited = {
      record,
      firstPods,
      queue,
      isResumed: false,
      standIns: [],
      arrived: new Set(),
      mostMembers: 0,
      refusal,
    };
    this.#awaited.set(ref.key, awaited);
    tally(this.#parkedIn, queue, 1);
    this.#put(awaited, standInsOf(record, firstPods, { queue, priorities: this.priorities }, this.#parts), now);
    // Its namespace may not be known yet.
    if (queue === '') this.timers.set(awaited, now + this.#patience);
    if (isParked(record)) this.kinds.add(ref.kind);
    else this.#resume(awaited, now);
    const isFirstParked = isParked(record) && this.#parkedIn.get(queue) === 1;
    for (const other of isFirstParked ? [...this.#new.values()] : []) this.setWorkload(other.ref, other, now);
  }

  #end(awaited: Awaited, now: number): void {
    const { record, queue, isResumed, standIns } = awaited;
    this.#awaited.delete(record.ref.key);
    if (isParked(record)) this.toUnpark.delete(record.ref.key);
    this.timers.set(awaited, Infinity);
    if (!isResumed) tally(this.#parkedIn, queue, -1);
    this.#remove(standIns, now);
  }

  #remove(standIns: readonly Member[], now: number): void {
    for (const member of standIns) {
      this.#single.delete(member);
      this.devices.remove(member.pod.uid, now);
    }
  }

  #put(awaited: Awaited, pods: readonly PodRecord[], now: number): void {
    awaited.standIns = pods.map((pod) => {
      const label = this.queueOf(pod)?.users.label;
      const user = (label !== undefined && valueOf(pod.labels, label)) || pod.user;
      const member = this.devices.put(user === pod.user ? pod : { ...pod, user }, now);
      member.refusal = awaited.refusal;
      if (member.refusal) this.groups.update(member, now);
      return member;
    });
  }

  #split(awaited: Awaited, now: number): void {
    const { record, firstPods, queue, isResumed } = awaited;
    const standIn = { count: 1, isParked: !isResumed, hasDeadline: firstPods.hasDeadline };
    const whole = standInsOf(record, firstPods, { queue, priorities: this.priorities }, this.#parts);
    const { aGang, aSweep, inAll } = MOST_STAND_INS;
    const most = this.#single.size >= inAll ? 0 : whole.some(({ groupSize }) => groupSize > 1) ? aGang : aSweep;
    const share = Math.min(1, most / countAll(whole));
    const pods = whole.flatMap((pod) => oneByOne(pod, standIn, Math.max(1, Math.floor(share * countOf(pod)))));
    const old = awaited.standIns;
    this.#put(
      awaited,
      pods.map((pod) => ({ ...pod, groupSize: Math.min(pod.groupSize, pods.length) })),
      now,
    );
    for (const member of awaited.standIns) this.#single.add(member);
    const kept = new Set(awaited.standIns);
    this.#remove(
      old.filter((member) => !kept.has(member)),
      now,
    );
  }

  #resume(awaited: Awaited, now: number): void {
    if (awaited.isResumed) return;
    const { record, queue } = awaited;
    awaited.isResumed = true;
    tally(this.#parkedIn, queue, -1);
    if (record.parked) this.toUnpark.set(record.ref.key, record);
    this.#split(awaited, now);
    this.timers.set(awaited, now + this.#patience);
    for (const group of this.groups.workloads.peek(record.ref).allGroups()) this.#handOver(awaited, group, now);
  }

  /** A lone pod takes over from one stand-in, and a complete gang from all. */
  #handOver(awaited: Awaited, group: Group, now: number): void {
    const { standIns, arrived, record } = awaited;
    const isNew = group.podSets.some(({ sample }) => !sample.standIn && sample.deletedAt === undefined);
    if (!isNew || arrived.has(group) || standIns.length === 0) return;
    const { waiting, blocked, running, succeeded, quorum } = group.census();
    const members = waiting + blocked + running + succeeded;
    const isWhole = group.kind === 'lone' || members >= quorum;
    if (isWhole || members > awaited.mostMembers) this.timers.set(awaited, now + this.#patience);
    awaited.mostMembers = Math.max(awaited.mostMembers, members);
    if (!isWhole) return;
    arrived.add(group);
    const taken = group.kind === 'lone' ? standIns.splice(indexFor(group, standIns), 1) : standIns.splice(0);
    for (const { pod, reservation } of running === 0 && waiting > 0 ? taken : []) {
      if (reservation?.purpose !== 'replacement') continue;
      const moved = { ...pod, group: { kind: group.kind, key: group.key }, standIn: undefined, reserve: NOTHING };
      this.groups.update(new Member(moved, { ...reservation, until: now + TAKE_OVER_MS }), now);
    }
    this.#remove(taken, now);
    if (standIns.length === 0 && !isParked(record)) this.#end(awaited, now);
  }

  get #patience(): number {
    return Math.max(LEAST_PATIENCE_MS, this.groups.placeholders.grace);
  }
}
