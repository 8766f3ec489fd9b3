import type { PodRecord } from '../../../policies/pods/record.ts';
import { evictedForPatch, reprievePatch } from '../../../policies/pods/release.ts';
import type { Eviction } from '../../../policies/engine/decision.ts';
import { jsonPatchType } from '../../kube/client.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import type { Context } from '../context.ts';
import { readPod } from '../read-pod.ts';
import { failureOf, writePod } from './failure.ts';

/** The error of one victim's write. */
export class VictimError extends Error {
  constructor(
    readonly pod: PodRecord,
    override readonly cause: unknown,
  ) {
    super(messageOf(cause));
  }
}

interface Checks {
  leads(): boolean;
  stands(): boolean;
  isGone(pod: PodRecord): boolean;
  evicted(pod: PodRecord, rule: string): void;
}

/** The API server gives up on a request after this long, by default. */
const REQUEST_LIFETIME_MS = 60_000;

/** The pods for which a write of unknown outcome could still land. */
class Unanswered {
  /** By UID, earliest first. */
  readonly #until = new Map<string, number>();

  constructor(private readonly now: () => number) {}

  async track({ uid }: PodRecord, write: Promise<void>): Promise<void> {
    try {
      await write;
    } catch (error) {
      if (failureOf(error).kind === 'unknown') {
        this.#dropExpired();
        this.#until.delete(uid);
        this.#until.set(uid, this.now() + REQUEST_LIFETIME_MS);
      }
      throw error;
    }
  }

  has({ uid }: PodRecord): boolean {
    this.#dropExpired();
    return this.#until.has(uid);
  }

  delete({ uid }: PodRecord): void {
    this.#until.delete(uid);
  }

  #dropExpired(): void {
    for (const [uid, until] of this.#until) {
      if (until > this.now()) return;
      this.#until.delete(uid);
    }
  }
}

const pathOf = ({ namespace, name }: PodRecord, subresource?: string): string =>
  resourcePath('v1/pods', { namespace, name, subresource });

/**
 * Evicts victims and reprieves former ones, so that a pod has its `evicted-for` stamp for as long as it has an
 * eviction's condition.
 *
 * A reprieve is conditional on the pod's `resourceVersion`. An eviction is not: a pod that is edited without pause could
 * then never be evicted, and each conflict would spend its disruption budget. So a reprieve gives way to any eviction
 * that could still land. That does not cover a request that an earlier leader left frozen in flight.
 */
export class Evictor {
  /** The victims' UIDs, for each eviction in progress. */
  readonly #evicting = new Set<ReadonlySet<string>>();
  /** Each reprieve in progress, by UID. */
  readonly #reprieving = new Map<string, Promise<unknown>>();
  readonly #unansweredEvictions: Unanswered;
  readonly #unansweredReprieves: Unanswered;

  constructor(
    private readonly context: Context,
    now: () => number,
  ) {
    this.#unansweredEvictions = new Unanswered(now);
    this.#unansweredReprieves = new Unanswered(now);
  }

  /**
   * Tries every eviction as a dry run, stamps every victim, and only then evicts, one group after another. It can be
   * repeated from the start. Returns false if it stopped because it was overtaken; a group that was begun is finished
   * for as long as this replica leads.
   */
  async evict(eviction: Eviction, checks: Checks): Promise<boolean> {
    const uids = new Set(eviction.victims.flatMap(({ pods }) => pods.map(({ uid }) => uid)));
    this.#evicting.add(uids);
    try {
      await Promise.allSettled([...uids].flatMap((uid) => this.#reprieving.get(uid) ?? []));
      return await this.#evictAll(eviction, checks);
    } finally {
      this.#evicting.delete(uids);
    }
  }

  /**
   * Takes the stamp off, unless the pod has been evicted after all. Returns false if it is too early to tell, so that
   * it has to be asked again. Throws an error for `failureOf`.
   */
  async reprieve(pod: PodRecord): Promise<boolean> {
    const mayBeEvicted = this.#unansweredEvictions.has(pod) || [...this.#evicting].some((uids) => uids.has(pod.uid));
    if (mayBeEvicted || this.#reprieving.has(pod.uid)) return false;
    const done = this.#unstamp(pod).finally(() => this.#reprieving.delete(pod.uid));
    this.#reprieving.set(pod.uid, done);
    await done;
    return true;
  }

  async #evictAll({ victims, evictedFor }: Eviction, checks: Checks): Promise<boolean> {
    const each = async (pods: readonly PodRecord[], write: (pod: PodRecord) => Promise<void>): Promise<boolean> => {
      if (!checks.stands()) return false;
      for (const pod of pods) {
        if (!checks.leads()) return false;
        if (checks.isGone(pod)) continue;
        await write(pod).catch((error: unknown) => {
          const isMissing = hasCode(error, 404) && failureOf(error).kind === 'conflict';
          if (!isMissing && !checks.isGone(pod)) throw new VictimError(pod, error);
        });
      }
      return true;
    };

    const all = victims.flatMap(({ pods }) => pods);
    if (!(await each(all, (pod) => this.#request(pod, ['All'])))) return false;
    if (!(await each(all, (pod) => this.#stamp(pod, evictedFor)))) return false;
    for (const { pods, rule } of victims) {
      const done = await each(pods, async (pod) => {
        await this.#unansweredEvictions.track(pod, this.#request(pod));
        const { namespace, name, queue } = pod;
        this.context.log.info({ namespace, name, queue, rule, evictedFor }, 'Evicted');
        checks.evicted(pod, rule);
      });
      if (!done) return false;
    }
    return true;
  }

  #request(pod: PodRecord, dryRun?: string[]): Promise<void> {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: { preconditions: { uid: pod.uid }, dryRun },
    };
    return writePod(this.context.client, pathOf(pod), { method: 'POST', path: pathOf(pod, 'eviction'), body });
  }

  async #stamp(pod: PodRecord, evictedFor: string): Promise<void> {
    // Writing the same stamp again keeps the pod's version, so a delayed reprieve would still apply. Finishing that
    // reprieve first moves the version on.
    if (this.#unansweredReprieves.has(pod)) await this.#unstamp(pod);
    await this.#patch(pod, evictedForPatch(pod, evictedFor));
  }

  /** On return, no earlier try can land any more. */
  async #unstamp(pod: PodRecord): Promise<void> {
    const latest = await readPod(this.context.client, pod);
    const patch = latest && reprievePatch(latest);
    if (patch) await this.#unansweredReprieves.track(pod, this.#patch(pod, patch));
    this.#unansweredReprieves.delete(pod);
  }

  #patch(pod: PodRecord, body: unknown): Promise<void> {
    const path = pathOf(pod);
    return writePod(this.context.client, path, { method: 'PATCH', path, body, contentType: jsonPatchType });
  }
}
