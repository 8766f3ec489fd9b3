import { isNeverManaged } from '../../../policies/admission/mutate.ts';
import { GATE, QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import { outsiderOf, type Outsider } from '../../../policies/nodes/records.ts';
import { Parts } from '../../../policies/pods/parts.ts';
import { alone, recordOf, type PodRecord } from '../../../policies/pods/record.ts';
import type { Engine } from '../../../policies/engine/engine.ts';
import { pageSize } from '../../kube/client.ts';
import { named, resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';
import type { Install } from './install.ts';
import { Mark } from './mark.ts';
import { PodMemory } from './memory.ts';

/** When to ask after an allowed pod that the watch has not shown. Its creation can still fail after the review. */
const EXPECT_MS = 10_000;
/** Between two warnings of a full memory. */
const QUIET_MS = 600_000;
/** Pods that were left out are looked for once this part of the others is left. */
const LIST_AGAIN_BELOW = 0.9;

/** Keeps the engine's pods the same as the cluster's managed ones. */
export class Pods {
  readonly watcher: Watcher<Pod>;
  readonly memory = new PodMemory();
  readonly #mark: Mark;
  /** How many pods were kept when waiting ones were last left out. 0 if none is. */
  #keptAtOverflow = 0;
  #quietUntil = 0;
  readonly #parts = new Parts();
  readonly #expected = new Map<string, NodeJS.Timeout>();

  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
    private readonly install: Install,
    private readonly changed: () => void,
    private readonly onPod: (pod: Pod) => void,
  ) {
    this.#mark = new Mark(context.client);
    this.watcher = new Watcher<Pod>({
      ...context,
      path: resourcePath('v1/pods'),
      query: { labelSelector: QUEUE },
      onPut: (pod) => {
        if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', context.namespace)) this.#put(pod);
        else this.#putOutsider(pod.metadata?.uid ?? '', outsiderOf(pod));
        this.#mark.note(pod);
      },
      accepts: (pod) => this.#admit(pod),
      onRemove: ({ uid }) => {
        this.#remove(uid);
        this.#putOutsider(uid, undefined);
      },
      onCurrent: changed,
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

  /** Charges a pod that a review has just let through without a gate, so that the next review counts it. */
  expect(pod: Pod): void {
    const record = this.#put(pod);
    const later = (): void => void this.#expected.set(record.uid, setTimeout(() => void check(), EXPECT_MS).unref());
    // The watch may be stalled, so only the API server's word that there is no such pod ends the charge.
    const check = async (): Promise<void> => {
      const path = resourcePath('v1/pods', { namespace: record.namespace });
      const exists = await this.context.client.list<Pod>(path, named(record.name)).then(
        (pods) => pods.some(({ metadata }) => metadata?.uid === record.uid),
        () => true,
      );
      if (!this.#expected.has(record.uid)) return;
      if (exists) later();
      else this.#remove(record.uid);
    };
    later();
  }

  /** A waiting pod if there is one, since podgate is going to write to that anyway. One page is as quickly listed. */
  #toMark(): PodRecord | undefined {
    const { members } = this.engine.view().roster;
    if (members.size <= pageSize) return undefined;
    let last: PodRecord | undefined;
    for (const { pod } of members.values()) {
      if (pod.deletedAt !== undefined) continue;
      if (pod.gated) return pod;
      last = pod;
    }
    return last;
  }

  /** A released pod is always kept, or its quota would be handed out twice. */
  #admit({ spec }: Pod): boolean {
    if (!this.memory.overflowing || !spec?.schedulingGates?.some(({ name }) => name === GATE)) return true;
    const { pods } = this.memory;
    if (this.#keptAtOverflow === 0)
      this.context.log.warn({ pods }, 'Memory is full, so further waiting pods are left out until others have gone');
    this.#keptAtOverflow = pods;
    return false;
  }

  #measure(): void {
    const wasFull = this.memory.full;
    this.memory.update(this.engine.view().roster.members.size);
    const { pods, full } = this.memory;
    if (full && !wasFull && performance.now() > this.#quietUntil) {
      this.#quietUntil = performance.now() + QUIET_MS;
      this.context.log.warn({ pods }, "Memory is full, so new managed pods are refused. Raise podgate's memory limit");
    }
    if (pods >= this.#keptAtOverflow * LIST_AGAIN_BELOW || !this.watcher.current) return;
    this.#keptAtOverflow = 0;
    this.watcher.relist().catch(() => undefined);
  }

  #put(pod: Pod): PodRecord {
    const record = recordOf(pod, this.#parts);
    this.engine.apply({ kind: 'pod', pod: this.install.hasGates ? record : alone(record) }, Date.now());
    this.#seen(record.uid);
    this.onPod(pod);
    return record;
  }

  /** A pod with the queue label where podgate manages none. The watch of other pods leaves it out, and has keys of its own. */
  #putOutsider(uid: string, pod: Outsider | undefined): void {
    this.engine.apply({ kind: 'outsider', uid: `labelled ${uid}`, pod }, Date.now());
    this.changed();
  }

  #remove(uid: string): void {
    this.engine.apply({ kind: 'podGone', uid }, Date.now());
    this.#seen(uid);
  }

  #seen(uid: string): void {
    clearTimeout(this.#expected.get(uid));
    this.#expected.delete(uid);
    this.#measure();
    this.changed();
  }
}
