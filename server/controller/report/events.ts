import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import TinyQueue from 'tinyqueue';
import { byAge, type Member } from '../../../policies/groups/member.ts';
import type { PodSet } from '../../../policies/groups/pod-set.ts';
import { waitingNotice, waitNotice, type Notice, type WorkloadNotice } from '../../../policies/explain/notices.ts';
import type { Waiting } from '../../../policies/explain/survey.ts';
import { controllerOf } from '../../../policies/pods/identity.ts';
import { ownerOf, type Owner, type WorkloadName } from '../../../policies/pods/workload.ts';
import { hasCause, hasCode, messageOf } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Backoff, OutageReporter } from '../../kube/retry.ts';
import type { Context } from '../context.ts';
import { Owners } from '../owners.ts';
import type { Wait } from '../../../policies/published/reasons.ts';

/** Most waits are shorter than this, and cost no write. */
const QUIET_MS = 5000;
const RATE = { everyMs: 100, burst: 50 };
/** Releases and Events share the API server, so an Event gives way for a while to releases that keep coming. */
const GIVE_WAY = { quietMs: 100, mostMs: 500 };
const MOST_URGENT = 5000;
const MOST_DUE = 1000;

interface Due {
  readonly member: Member;
  readonly wait: Wait;
  /** Set if the Event is for the pod's workload: the UID of its controller, and for parked work the reason too. */
  readonly owner?: string;
}

/** Workloads first, and then the oldest pod. */
const byUrgency = (a: Due, b: Due): number => Number(!a.owner) - Number(!b.owner) || byAge(a.member, b.member);

/** The most urgent waits that one survey found no Event for. */
export class WaitsToReport {
  /** The least urgent is on top, to be dropped. */
  readonly #due = new TinyQueue<Due>([], (a, b) => byUrgency(b, a));
  /** The controllers whose pods wait. */
  readonly owners = new Set<string>();
  /** When another survey will find more: a pod that is too young now, or those that were dropped. */
  dueAt = Infinity;

  add(due: Due, now: number): void {
    const last = this.#due.length >= MOST_DUE ? this.#due.peek() : undefined;
    if (last) this.dueAt = Math.min(this.dueAt, now + (MOST_DUE * RATE.everyMs) / 2);
    if (last && byUrgency(due, last) >= 0) return;
    if (last) this.#due.pop();
    this.#due.push(due);
  }

  /** The most urgent is last. */
  sorted(): Due[] {
    return this.#due.data.toSorted((a, b) => byUrgency(b, a));
  }
}

/** Writes Events one at a time, at a bounded rate, on a path that no release waits for. */
export class Events {
  readonly #told = new WeakMap<Member, { reason: string; count: number }>();
  readonly #toldOwners = new Set<string>();
  readonly #urgent: (Notice | WorkloadNotice)[] = [];
  readonly #outage: OutageReporter;
  #due: Due[] = [];
  #sending = false;
  #warned = false;
  #nextAt = -Infinity;
  #releasedAt = -Infinity;
  #wroteAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly mayWrite: () => boolean,
    private readonly isGated: (member: Member) => boolean,
  ) {
    this.#outage = new OutageReporter(context.log, 'write Events');
  }

  noteRelease(): void {
    this.#releasedAt = performance.now();
  }

  tell(notice: Notice | WorkloadNotice): void {
    // The pods of a large victim would keep its workload from hearing for a long time.
    const first = 'owner' in notice ? this.#urgent.findIndex((other, index) => index > 0 && 'pod' in other) : -1;
    if (first > 0) this.#urgent.splice(first, 0, notice);
    else if (this.#urgent.length < MOST_URGENT) this.#urgent.push(notice);
    void this.#send();
  }

  note({ parts }: Waiting, toReport: WaitsToReport, now: number): void {
    for (const { podSet, wait } of parts) if (wait) this.#note(podSet, wait, toReport, now);
  }

  #note(podSet: PodSet, wait: Wait, toReport: WaitsToReport, now: number): void {
    for (const member of podSet.members) {
      const dueAt = member.pod.queuedAt + QUIET_MS;
      if (dueAt > now) {
        toReport.dueAt = Math.min(toReport.dueAt, dueAt);
        continue;
      }
      const { standIn } = member.pod;
      if (!standIn && this.#told.get(member)?.reason !== wait.reason) toReport.add({ member, wait }, now);
      const owner = standIn ? `${member.pod.owner?.uid} ${wait.reason}` : member.pod.owner?.uid;
      if (owner === undefined || toReport.owners.has(owner)) continue;
      toReport.owners.add(owner);
      if (!this.#toldOwners.has(owner)) toReport.add({ member, wait, owner }, now);
    }
  }

  /** Replaces the waits to tell of. */
  replace(toReport: WaitsToReport): void {
    for (const owner of this.#toldOwners) if (!toReport.owners.has(owner)) this.#toldOwners.delete(owner);
    this.#due = toReport.sorted();
    void this.#send();
  }

  async #send(): Promise<void> {
    if (this.#sending) return;
    this.#sending = true;
    const backoff = new Backoff(1000, 30_000);
    while (this.#urgent.length + this.#due.length > 0 && this.mayWrite()) {
      const givesWayUntil = Math.min(this.#releasedAt + GIVE_WAY.quietMs, this.#wroteAt + GIVE_WAY.mostMs);
      const wait = Math.max(this.#nextAt, givesWayUntil) - performance.now();
      try {
        if (wait > 0) await sleep(wait, undefined, { ref: false });
        else await this.#sendNext();
      } catch (error) {
        this.#outage.failed(error, this.mayWrite);
        this.#nextAt = performance.now() + backoff.next(error);
      }
    }
    this.#sending = false;
  }

  async #sendNext(): Promise<void> {
    const [urgent] = this.#urgent;
    if (urgent) {
      await this.#write(urgent, 'owner' in urgent ? urgent.occasion : urgent.message);
      this.#urgent.shift();
      return;
    }
    const due = this.#due;
    const next = due.at(-1);
    if (next && this.isGated(next.member)) await this.#tellOfWait(next);
    due.pop();
  }

  async #tellOfWait({ member, wait, owner }: Due): Promise<void> {
    if (owner !== undefined) {
      const notice = this.#toldOwners.has(owner) ? undefined : waitingNotice(member.pod, wait);
      if (notice) await this.#write(notice, notice.occasion);
      this.#toldOwners.add(owner);
      return;
    }
    const told = this.#told.get(member);
    if (told?.reason === wait.reason) return;
    const count = (told?.count ?? 0) + 1;
    await this.#write(waitNotice(member.pod, wait), String(count));
    this.#told.set(member, { reason: wait.reason, count });
  }

  /** A workload above the pod's controller, such as a Deployment, is looked up. Failing that, the controller stands in. */
  async #subjectOf(notice: Notice | WorkloadNotice): Promise<Owner & { namespace: string }> {
    if ('pod' in notice) {
      const { namespace, name, uid } = notice.pod;
      return { apiVersion: 'v1', kind: 'Pod', namespace, name, uid };
    }
    const { namespace, owner, workload } = notice;
    const isIt = (one?: WorkloadName): boolean => one?.kind === workload.kind && one.name === workload.name;
    const below = await new Owners(this.context.client)
      .nearest({ namespace, ownerReferences: [{ ...owner, controller: true }] }, (meta) => isIt(controllerOf(meta)))
      .catch(() => undefined);
    return { ...((below && ownerOf(below)) ?? owner), namespace };
  }

  /** The name follows from the contents, so a repeat or a new leader adds no duplicate. */
  async #write(notice: Notice | WorkloadNotice, occasion: string): Promise<void> {
    const { type, reason, message } = notice;
    const involvedObject = await this.#subjectOf(notice);
    const { uid, namespace, name } = involvedObject;
    const suffix = createHash('sha256').update(`${uid} ${reason} ${occasion}`).digest('hex').slice(0, 16);
    const time = new Date(this.context.client.now()).toISOString();
    this.#wroteAt = performance.now();
    this.#nextAt = Math.max(this.#nextAt, performance.now() - RATE.burst * RATE.everyMs) + RATE.everyMs;
    const body = {
      metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${suffix}` },
      involvedObject,
      source: { component: 'podgate' },
      type,
      reason,
      message: message.slice(0, 1000),
      count: 1,
      firstTimestamp: time,
      lastTimestamp: time,
    };
    try {
      await this.context.client.send({ method: 'POST', path: resourcePath('v1/events', { namespace }), body });
    } catch (error) {
      const cause = messageOf(error);
      // An API server that has just started denies everyone's rights until it has read its roles.
      const lacksRight = hasCode(error, 403) && cause.includes('cannot create resource');
      if (lacksRight || !hasCode(error, 400, 403, 404, 409, 422)) throw error;
      // It exists, or its namespace is going or takes no Events. That must not hold up the others.
      if (!hasCode(error, 404, 409) && !hasCause(error, 'NamespaceTerminating') && !this.#warned) {
        this.#warned = true;
        this.context.log.warn({ cause }, 'An Event was refused; no more such refusals will be logged');
      }
    }
    this.#outage.succeeded();
  }
}
