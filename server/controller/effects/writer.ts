import type { Operation } from 'fast-json-patch';
import { randomUUID } from 'node:crypto';
import type { EventEmitter } from 'node:events';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import { conditionHolds, releasePatch } from '../../../policies/pods/release.ts';
import type {
  Decision,
  Eviction,
  Failure,
  ReleaseDecision,
  Report,
  WorkloadWrite,
} from '../../../policies/engine/decision.ts';
import { isReport, isWorkloadWrite } from '../../../policies/engine/decision.ts';
import {
  endingOf,
  noticeOf,
  victimNotice,
  type Notice,
  type WorkloadNotice,
} from '../../../policies/explain/notices.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { Backoff, OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';
import { patchPod, readPod } from '../pod-api.ts';
import type { WorkloadApi } from '../workload-api.ts';
import { failureOf } from './failure.ts';
import { Interrupter, VictimError } from './interrupter.ts';
import { Turns } from './turns.ts';
import { WorkloadEdits } from './workload-edits.ts';

export type Activity = EventEmitter<{ released: [ReleaseDecision]; evicted: [pod: PodRecord, rule: string] }>;

export const WRITES_AT_ONCE = 32;

const REPORTS = new Map([
  ['PinLost', "A released pod's node cannot take it"],
  ['StartTimeout', 'A released pod is not scheduled after its startTimeout'],
  ['Recovering', 'A gang has not become whole again'],
  ['Window', 'A pod that may not be interrupted is on the node of a window'],
  ['NoPods', 'A resumed workload has not made its pods'],
]);

/** Carries out the engine's decisions, a few at a time and queue by queue in turn, and tells it how each ended. */
export class Writer {
  readonly #turns = new Turns(WRITES_AT_ONCE);
  readonly #pending = new Set<Promise<void>>();
  readonly #interrupter: Interrupter;
  readonly #workloads: WorkloadEdits;
  /** A repeat is the same occasion. */
  readonly #ids = new WeakMap<Eviction, string>();
  readonly #outage: OutageReporter;
  /** For each decision with a try of unknown outcome. */
  readonly #backoffs = new WeakMap<Decision, Backoff>();

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
    /** Every write goes through its client, which is fenced. */
    private readonly api: WorkloadApi,
    private readonly leader: {
      mayWrite(): boolean;
      activity: Activity;
      tell(notice: Notice | WorkloadNotice): void;
    },
  ) {
    this.#outage = new OutageReporter(context.log, 'release pods');
    this.#interrupter = new Interrupter(api, () => performance.now());
    this.#workloads = new WorkloadEdits(api);
  }

  submit(decision: Decision): void {
    const write = async (): Promise<void> => {
      const failure = await this.#write(decision);
      this.engine.tell({ kind: 'written', decision, failure });
    };
    // Evictions, reprieves and reports share one turn.
    const queue = decision.kind === 'release' ? decision.chargedTo : '';
    const done = this.#turns.run(queue, write).finally(() => this.#pending.delete(done));
    this.#pending.add(done);
  }

  async idle(): Promise<void> {
    await Promise.all(this.#pending);
  }

  async #write(decision: Decision): Promise<Failure | undefined> {
    if (decision.kind === 'evict') return this.#evict(decision);
    if (isWorkloadWrite(decision)) return this.#editWorkload(decision);
    const { log } = this.context;
    const { namespace, name, queue } = decision.pod;
    if (!this.engine.view().stands(decision)) return undefined;
    if (isReport(decision)) {
      this.#report(decision);
      return undefined;
    }
    if (!this.leader.mayWrite()) return { kind: 'unknown' };
    if (decision.kind === 'remove') return this.#remove(decision.pod);
    if (decision.kind === 'readBack') return this.#readBack(decision.release);
    try {
      const done = decision.kind === 'release' ? this.#release(decision) : this.#interrupter.reprieve(decision.pod);
      if (!(await done)) return { kind: 'conflict' };
      this.#outage.succeeded();
      if (decision.kind === 'release') this.leader.activity.emit('released', decision);
      log.debug({ namespace, name, queue }, decision.kind === 'release' ? 'Released' : 'Reprieved');
      return undefined;
    } catch (error) {
      const failure = failureOf(error);
      if (failure.kind === 'unknown') return this.#repeat(decision, error);
      this.#outage.succeeded();
      if (failure.kind === 'conflict') log.debug({ namespace, name }, 'The pod changed; judging it again');
      else log.warn({ namespace, name, reason: 'ReleaseRefused', cause: messageOf(error) }, 'A release was refused');
      return failure;
    }
  }

  /** If the pod has changed, the watch will show how. */
  async #readBack(release: ReleaseDecision): Promise<Failure | undefined> {
    const latest = await readPod(this.context.client, release.pod).catch(() => undefined);
    return latest && conditionHolds(release, recordOf(latest)) ? undefined : { kind: 'unknown' };
  }

  /** The engine decides it again for as long as the pod stays. */
  async #remove(pod: PodRecord): Promise<undefined> {
    const { namespace, name, node } = pod;
    await this.#interrupter.remove(pod, randomUUID()).then(
      () => this.context.log.info({ namespace, name, node }, 'Removed a pod from a node that is down'),
      (error: unknown) => this.context.log.debug({ namespace, name, cause: messageOf(error) }, 'Cannot remove a pod'),
    );
  }

  #report(decision: Report): void {
    const { namespace, name, queue } = decision.pod;
    const notice = noticeOf(decision);
    if (!notice) return;
    this.leader.tell(notice);
    this.context.log.info({ namespace, name, queue, reason: notice.reason }, REPORTS.get(notice.reason));
  }

  async #editWorkload(write: WorkloadWrite): Promise<Failure | undefined> {
    if (!this.leader.mayWrite()) return { kind: 'unknown' };
    const { namespace, kind, name } = write.workload.ref;
    const { log } = this.context;
    try {
      if (write.kind === 'fail')
        await this.#workloads.fail(write.workload, endingOf(write.pod, this.context.client.now()));
      else if (write.kind === 'annotate') await this.#workloads.noteSucceeded(write.workload, write.succeeded);
      else await this.#workloads[write.kind](write.workload);
      this.#outage.succeeded();
      if (write.kind === 'fail') log.info({ namespace, kind, name }, 'Failed a workload at its run limit');
      else if (write.kind === 'resume') log.info({ namespace, kind, name }, 'Resumed');
      else log.debug({ namespace, kind, name, write: write.kind }, 'Edited a workload');
      return undefined;
    } catch (error) {
      const failure = failureOf(error);
      // It is gone, or its controller keeps writing to it.
      if (hasCode(error, 404, 409)) return { kind: 'conflict' };
      if (failure.kind !== 'refused') return this.#repeat(write, error);
      log.warn({ namespace, kind, name, cause: messageOf(error) }, `Cannot ${write.kind} a workload`);
      return failure;
    }
  }

  /** False if an earlier try turns out to have landed, or the pod has changed in some other way. */
  async #release(release: ReleaseDecision): Promise<boolean> {
    const { client } = this.api;
    if (release.pin?.within && release.pin.node) await this.#nominate(release.pod, release.pin.node);
    try {
      await patchPod(client, release.pod, releasePatch(release));
      return true;
    } catch (error) {
      // A refusal frees the pod's quota, but says nothing of an earlier try that got no answer. An API server that
      // has just restarted refuses everyone until it has read its roles.
      if (failureOf(error).kind !== 'refused' || !this.#backoffs.has(release)) throw error;
      const latest = await readPod(client, release.pod).catch((cause: unknown) => {
        // No answer to the write itself, so its outcome stays unknown.
        throw new Error(messageOf(cause), { cause });
      });
      if (latest && conditionHolds(release, recordOf(latest))) throw error;
      return false;
    }
  }

  /** kube-scheduler tries a nominated node first. The pod can do without, so a failure holds nothing up. */
  async #nominate(pod: PodRecord, node: string): Promise<void> {
    const body: Operation[] = [
      { op: 'test', path: '/metadata/uid', value: pod.uid },
      { op: 'test', path: '/spec/schedulingGates', value: pod.gates.map((name) => ({ name })) },
      { op: 'add', path: '/status/nominatedNodeName', value: node },
    ];
    const status = { ...pod, subresource: 'status' };
    await patchPod(this.api.client, status, body).catch((error: unknown) =>
      this.context.log.debug({ name: pod.name, cause: messageOf(error) }, 'Cannot nominate a node'),
    );
  }

  async #evict(eviction: Eviction): Promise<Failure | undefined> {
    const { engine, leader } = this;
    const isGone = ({ uid }: PodRecord): boolean => engine.view().members.get(uid)?.beingEvicted === undefined;
    const { victims, evictedFor } = eviction;
    const id = this.#ids.get(eviction) ?? randomUUID();
    this.#ids.set(eviction, id);
    try {
      const done = await this.#interrupter.interrupt(
        { victims, evictedFor, id },
        {
          leads: () => leader.mayWrite(),
          stands: () => engine.view().stands(eviction),
          isGone,
          evicted: (pod, rule) => {
            const { namespace, name, queue } = pod;
            this.context.log.info({ namespace, name, queue, rule, evictedFor }, 'Evicted');
            leader.tell(victimNotice(pod, rule, evictedFor, engine.view()));
            leader.activity.emit('evicted', pod, rule);
          },
        },
      );
      return done ? undefined : { kind: 'conflict' };
    } catch (error) {
      if (!(error instanceof VictimError)) throw error;
      const { pod, cause, message } = error;
      const failure = failureOf(cause);
      if (failure.kind === 'refused') {
        this.context.log.info(
          { namespace: pod.namespace, name: pod.name, cause: message },
          'A pod cannot be evicted; sparing its group',
        );
        return { ...failure, uid: pod.uid };
      }
      return this.#repeat(eviction, cause);
    }
  }

  /** The engine's own delay has no jitter and is the least that it waits, so these delays start from it. */
  #repeat(decision: Decision, error: unknown): Failure {
    const backoff = this.#backoffs.get(decision) ?? new Backoff(1000, 20_000);
    this.#backoffs.set(decision, backoff);
    this.#outage.failed(error, () => this.leader.mayWrite() && this.engine.view().stands(decision));
    return { kind: 'unknown', retryAfter: backoff.next(error) };
  }
}
