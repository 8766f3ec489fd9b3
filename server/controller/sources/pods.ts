import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import { outsiderOf, type Outsider } from '../../../policies/nodes/records.ts';
import { Parts } from '../../../policies/pods/parts.ts';
import { alone, type PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import { pageSize } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context, EngineFeed } from '../context.ts';
import { readPod } from '../pod-api.ts';
import type { Install } from './install.ts';
import { Mark } from './mark.ts';
import { PodMemory } from './memory.ts';
import { disruptionIn, type Recorder } from '../../../policies/record/recorder.ts';

/** When to ask after an allowed pod that the watch has not shown. Its creation can still fail after the review. */
const EXPECT_MS = 10_000;
/** Between two warnings of a full memory. */
const QUIET_MS = 600_000;
/** A heap that was full of garbage empties with no pod's doing. */
const MEASURE_AGAIN_MS = 1000;

/** Keeps the engine's pods the same as the cluster's managed ones. */
export class Pods {
  readonly watcher: Watcher<Pod>;
  readonly memory = new PodMemory();
  readonly #mark: Mark;
  #measureAgain: NodeJS.Timeout | undefined;
  #quietUntil = 0;
  readonly #parts = new Parts();
  readonly #expected = new Map<string, NodeJS.Timeout>();

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
    private readonly install: Install,
    private readonly recorder: Recorder,
    private readonly onPod: (pod: Pod, record: PodRecord) => void,
  ) {
    this.#mark = new Mark(context.client);
    this.watcher = new Watcher<Pod>({
      ...context,
      path: resourcePath('v1/pods'),
      query: { labelSelector: QUEUE },
      onPut: (pod) => {
        if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', context.namespace)) this.#putAndRecord(pod);
        else this.#putOutsider(pod.metadata?.uid ?? '', outsiderOf(pod));
        this.#mark.note(pod);
      },
      onRemove: ({ uid }) => {
        recorder.remove(uid, context.client.now());
        this.#remove(uid);
        this.#putOutsider(uid, undefined);
      },
      onCurrent: (current) => {
        engine.tell({ kind: 'podsListed', listed: current });
        if (current) recorder.listed(context.client.now());
      },
    });
  }

  /**
   * Resolves once the engine has every write to a pod that was stored before this call, or will have it when the watcher
   * is `current`. Rejects only at shutdown.
   */
  async catchUp(): Promise<void> {
    const pod = this.#toMark();
    if (!pod || !(await this.#mark.comesBack(pod))) await this.watcher.relist();
  }

  /** While memory is full, the only new pods that come in are those that a running group lacks. */
  hasRoomFor(pod: Pod): boolean {
    if (!this.memory.full) return true;
    const census = this.engine.view().groupsByKey.get(recordOf(pod).group.key)?.census();
    return (
      census !== undefined && census.running > 0 && census.running + census.waiting + census.blocked < census.quorum
    );
  }

  /** Charges a pod that a review has just let through without a gate, so that the next review counts it. */
  expect(pod: Pod): void {
    const record = this.#put(pod);
    const later = (): void => void this.#expected.set(record.uid, setTimeout(() => void check(), EXPECT_MS).unref());
    // The watch may be stalled, so only the API server's word that there is no such pod ends the charge.
    const check = async (): Promise<void> => {
      const exists = await readPod(this.context.client, record).then(Boolean, () => true);
      if (!this.#expected.has(record.uid)) return;
      if (exists) later();
      else this.#remove(record.uid);
    };
    later();
  }

  /** A waiting pod if there is one, since podgate is going to write to that anyway. One page is as quickly listed. */
  #toMark(): PodRecord | undefined {
    const { members } = this.engine.view();
    if (members.size <= pageSize) return undefined;
    let last: PodRecord | undefined;
    for (const { pod } of members.values()) {
      if (pod.deletedAt !== undefined || pod.standIn) continue;
      if (pod.gated) return pod;
      last = pod;
    }
    return last;
  }

  #measure(): void {
    const wasFull = this.memory.full;
    this.memory.update(this.engine.view().members.size);
    const { pods, full } = this.memory;
    if (full && !wasFull && performance.now() > this.#quietUntil) {
      this.#quietUntil = performance.now() + QUIET_MS;
      this.context.log.warn({ pods }, "Memory is full, so new managed pods are refused. Raise podgate's memory limit");
    }
    const again = (): void => {
      this.#measureAgain = undefined;
      this.#measure();
    };
    if (full && !this.#measureAgain) this.#measureAgain = setTimeout(again, MEASURE_AGAIN_MS).unref();
  }

  #put(pod: Pod): PodRecord {
    const record = recordOf(pod, this.#parts);
    this.engine.tell({ kind: 'pod', pod: this.install.hasGates ? record : alone(record) });
    this.#seen(record.uid);
    this.onPod(pod, record);
    return record;
  }

  /** The engine's copy of a pod also has what its device claims cost. */
  #putAndRecord(pod: Pod): void {
    const { members } = this.engine.view();
    const before = members.get(pod.metadata?.uid ?? '')?.pod;
    const record = this.#put(pod);
    const latest = members.get(record.uid)?.pod ?? record;
    const wasLive = before !== undefined && !before.outcome;
    this.recorder.put(latest, wasLive, disruptionIn(pod), this.context.client.now());
  }

  /** A pod with the queue label where podgate manages none. The watch of other pods leaves it out, and has keys of its own. */
  #putOutsider(uid: string, pod: Outsider | undefined): void {
    this.engine.tell({ kind: 'outsider', uid: `labelled ${uid}`, pod });
  }

  #remove(uid: string): void {
    this.engine.tell({ kind: 'podGone', uid });
    this.#seen(uid);
  }

  #seen(uid: string): void {
    clearTimeout(this.#expected.get(uid));
    this.#expected.delete(uid);
    this.#measure();
  }
}
