import pLimit from 'p-limit';
import type { Interruption } from '../../../policies/engine/decision.ts';
import type { Cause } from '../../../policies/pods/causes.ts';
import { reprievePatch, victimPatch } from '../../../policies/pods/interruption.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import type { WorkloadRecord } from '../../../policies/workloads/record.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import { patchPod, readPod } from '../pod-api.ts';
import type { WorkloadApi } from '../workload-api.ts';
import { failureOf } from './failure.ts';
import { Unanswered } from './unanswered.ts';
import { WorkloadEdits } from './workload-edits.ts';

/** The error of one victim's write. */
export class VictimError extends Error {
  constructor(
    readonly pod: PodRecord,
    override readonly cause: unknown,
  ) {
    super(messageOf(cause));
  }
}

interface Order {
  readonly victims: readonly Interruption[];
  /** Tells this occasion from others. */
  readonly id: string;
  /** Only the leader may write this stamp. */
  readonly evictedFor?: string;
  readonly dryRun?: boolean;
}

interface Progress {
  leads(): boolean;
  stands(): boolean;
  isGone(pod: PodRecord): boolean;
  evicted(pod: PodRecord, rule: Cause): void;
}

const REQUESTS_AT_ONCE = 32;

/** Does the work for each item, a few at a time. It starts none after a false or an error, and waits for all that it started. */
async function sideBySide<Item>(items: readonly Item[], work: (item: Item) => Promise<boolean>): Promise<boolean> {
  const errors: unknown[] = [];
  let goesOn = true;
  await pLimit(REQUESTS_AT_ONCE).map(items, async (item) => {
    if (goesOn && !(await work(item).catch((error: unknown) => void errors.push(error)))) goesOn = false;
  });
  if (errors.length > 0) throw errors[0];
  return goesOn;
}

/**
 * Stops pods at no cost to their workloads. Each step leaves enough on the objects for another process to go on from.
 *
 * 1. Try the evictions as dry runs, so that a refusal stops it before anything is written. Of a large victim only the
 *    first pods are tried: the caller has added all of them up against the disruption budgets.
 * 2. Stamp all pods of a victim, and hide them from their Job. A member that loses its peers can exit by itself, so
 *    none is evicted before all are hidden.
 * 3. Suspend the workloads that would count an eviction, and evict the other pods.
 *
 * A reprieve undoes step 2, and is conditional on the pod's `resourceVersion`. An eviction is not: a pod that is edited
 * without pause could then never be evicted, and each conflict would spend its disruption budget. So a reprieve gives
 * way to any eviction that could still land. The `Fence` sees to it that none of an earlier leader's can.
 */
export class Interrupter {
  readonly #workloads: WorkloadEdits;
  readonly #requests = pLimit(REQUESTS_AT_ONCE);
  /** The victims' UIDs, for each interruption in progress. */
  readonly #evicting = new Set<ReadonlySet<string>>();
  /** Each reprieve in progress, by UID. */
  readonly #reprieving = new Map<string, Promise<unknown>>();
  readonly #unansweredEvictions: Unanswered;
  readonly #unansweredReprieves: Unanswered;

  constructor(
    private readonly api: WorkloadApi,
    now: () => number,
  ) {
    this.#workloads = new WorkloadEdits(api);
    this.#unansweredEvictions = new Unanswered(now);
    this.#unansweredReprieves = new Unanswered(now);
  }

  /**
   * It can be repeated from the start. Returns false if it stopped because it was overtaken; a victim that was begun is
   * finished for as long as this replica leads. Throws a `VictimError`.
   */
  async interrupt(order: Order, progress: Progress): Promise<boolean> {
    const all = order.victims.flatMap(({ pods }) => pods);
    const uids = new Set(all.map(({ uid }) => uid));
    this.#evicting.add(uids);
    try {
      await Promise.allSettled([...uids].flatMap((uid) => this.#reprieving.get(uid) ?? []));
      const tried = order.victims.flatMap(({ pods }) => (order.dryRun ? pods : pods.slice(0, REQUESTS_AT_ONCE)));
      const tryOut = (pod: PodRecord): Promise<void> => this.#evict(pod, { dryRun: ['All'] });
      if (!progress.stands() || !(await this.#each(tried, progress, tryOut))) return false;
      return await sideBySide(order.victims, (victim) => this.#stop(victim, order, progress));
    } finally {
      this.#evicting.delete(uids);
    }
  }

  /**
   * Undoes the stamping, unless the pod has been evicted after all. Returns false if it is too early to tell, so that it
   * has to be asked again. Throws an error for `failureOf`.
   */
  async reprieve(pod: PodRecord): Promise<boolean> {
    const mayBeEvicted = this.#unansweredEvictions.has(pod) || [...this.#evicting].some((uids) => uids.has(pod.uid));
    if (mayBeEvicted || this.#reprieving.has(pod.uid)) return false;
    const done = this.#unstamp(pod).finally(() => this.#reprieving.delete(pod.uid));
    this.#reprieving.set(pod.uid, done);
    await done;
    return true;
  }

  /** Ends a terminating pod's grace period. Its Job's finalizer would keep it, so that goes first. */
  async remove(pod: PodRecord, id: string): Promise<void> {
    if (pod.trackingIndex >= 0) await patchPod(this.api.client, pod, victimPatch(pod, 'recovery', id, 'recovery'));
    await this.#evict(pod, { gracePeriodSeconds: 0 });
  }

  async #stop({ pods, rule, suspends }: Interruption, order: Order, progress: Progress): Promise<boolean> {
    const stamped = new Set<PodRecord>();
    const stamp = async (pod: PodRecord): Promise<void> => {
      if (order.dryRun === true || (await this.#stamp(pod, rule, order))) stamped.add(pod);
    };
    if (!progress.stands() || !(await this.#each(pods, progress, stamp)) || !progress.stands()) return false;
    const suspensions = new Map<WorkloadRecord | undefined, Promise<boolean>>();
    return this.#each([...stamped], progress, async (pod) => {
      const workload = suspends.get(pod.uid);
      if (workload && !order.dryRun && !suspensions.has(workload))
        suspensions.set(workload, this.#workloads.suspend(workload, rule));
      if (!order.dryRun && !(await suspensions.get(workload)))
        await this.#unansweredEvictions.track(pod, this.#evict(pod));
      progress.evicted(pod, rule);
    });
  }

  #each(pods: readonly PodRecord[], progress: Progress, write: (pod: PodRecord) => Promise<void>): Promise<boolean> {
    const writeIfNeeded = async (pod: PodRecord): Promise<boolean> => {
      if (!progress.leads()) return false;
      if (progress.isGone(pod)) return true;
      await write(pod).catch((error: unknown) => {
        const isMissing = hasCode(error, 404) && failureOf(error).kind === 'conflict';
        if (!isMissing && !progress.isGone(pod)) throw new VictimError(pod, error);
      });
      return true;
    };
    return sideBySide(pods, (pod) => this.#requests(writeIfNeeded, pod));
  }

  #evict(pod: PodRecord, options: { dryRun?: string[]; gracePeriodSeconds?: number } = {}): Promise<void> {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: { preconditions: { uid: pod.uid }, ...options },
    };
    const path = resourcePath('v1/pods', { ...pod, subresource: 'eviction' });
    return this.api.client.send({ method: 'POST', path, body });
  }

  /** False if the pod has finished or gone by itself, and so is to be left alone. */
  async #stamp(pod: PodRecord, cause: Cause, { id, evictedFor }: Order): Promise<boolean> {
    // Writing the same stamp again keeps the pod's version, so a delayed reprieve would still apply. Finishing that
    // reprieve first moves the version on.
    if (this.#unansweredReprieves.has(pod)) await this.#unstamp(pod);
    // A reprieve may have given a stamped pod its finalizer back since it was judged.
    const judged = pod.interruptedBy ? await this.#latest(pod) : pod;
    if (!judged) return false;
    try {
      await patchPod(this.api.client, pod, victimPatch(judged, cause, id, evictedFor));
    } catch (error) {
      // A person needs no right to patch a pod that no Job counts.
      if (hasCode(error, 403) && cause === 'operator' && pod.trackingIndex < 0) return true;
      if (failureOf(error).kind !== 'conflict') throw error;
      const latest = await this.#latest(pod);
      if (!latest || (latest.outcome && !latest.interruptedBy)) return false;
      await patchPod(this.api.client, pod, victimPatch(latest, cause, id, evictedFor));
    }
    return true;
  }

  async #latest(pod: PodRecord): Promise<PodRecord | undefined> {
    const latest = await readPod(this.api.client, pod);
    return latest && recordOf(latest);
  }

  /** On return, no earlier try can land any more. */
  async #unstamp(pod: PodRecord): Promise<void> {
    const latest = await readPod(this.api.client, pod);
    const patch = latest && reprievePatch(latest);
    if (patch) await this.#unansweredReprieves.track(pod, patchPod(this.api.client, pod, patch));
    this.#unansweredReprieves.delete(pod);
  }
}
