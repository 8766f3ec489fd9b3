import type { WantedRequest } from '../../../policies/engine/provisioning.ts';
import { messageOf } from '../../kube/errors.ts';
import { OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';
import { keyOf, type RequestName, type RequestSource } from '../sources/provisioning.ts';
import { RequestRefused, RequestWrites, type Remains } from './request-writes.ts';

/** A comparison reads every request, so a burst of steps shares one. */
const COMPARE_EVERY_MS = 100;
/** Before a write that failed, or that the watch has not shown, is sent again. */
const REPEAT_MS = 2000;
const AT_ONCE = 8;

/** Makes the cluster's ProvisioningRequests those that the engine wants. */
export class Provisioner {
  readonly #writes: RequestWrites;
  readonly #outage: OutageReporter;
  /** These four are by `namespace/name`. A name has one write at a time. */
  readonly #writing = new Set<string>();
  readonly #resting = new Set<string>();
  readonly #toDelete = new Map<string, Remains>();
  /** Failures that the engine was told of, though no request is stored. */
  readonly #refused = new Map<string, RequestName>();
  #lastRefusal: string | undefined;
  #pause: 'none' | 'quiet' | 'touched' = 'none';

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
    private readonly source: RequestSource,
    private readonly mayWrite: () => boolean,
  ) {
    this.#writes = new RequestWrites(context.client, mayWrite);
    this.#outage = new OutageReporter(context.log, 'write ProvisioningRequests');
  }

  /** Another leader may have taken up what this replica meant to delete. */
  async startTerm(): Promise<void> {
    this.#toDelete.clear();
    await this.source.relistedOrLate();
  }

  /** Call it right after the engine has decided. */
  touch(): void {
    if (!this.mayWrite() || (!this.source.current && this.#toDelete.size === 0)) return;
    if (this.#pause !== 'none') return void (this.#pause = 'touched');
    this.#pause = 'quiet';
    setTimeout(() => {
      if (this.#pause === 'touched') this.engine.wake();
      this.#pause = 'none';
    }, COMPARE_EVERY_MS).unref();
    this.#compare();
  }

  #compare(): void {
    const { requests } = this.engine.view();
    const wanted = new Map(requests.wanted().map((request) => [keyOf(request), request]));
    if (this.source.current && requests.settled) this.#discardUnused();
    for (const [key, remains] of this.#toDelete) this.#start(key, () => this.#delete(key, remains));
    if (!this.source.current) return;
    for (const [key, request] of wanted) {
      if (this.#toDelete.has(key) || this.#refused.has(key)) continue;
      const stored = this.source.stored.get(key);
      if (!stored) this.#start(key, () => this.#create(key, request));
      else if (stored.terminating) this.#refuse(request, 'its last ProvisioningRequest is still being deleted');
    }
  }

  #discardUnused(): void {
    const { requests } = this.engine.view();
    for (const [key, stored] of this.source.stored) {
      if (!this.source.isLive(stored) || requests.isInUse(stored.namespace, stored.name)) continue;
      this.source.discard(stored);
      this.#toDelete.set(key, stored);
      this.#resting.delete(key);
    }
    // The engine is settled, so it has acted on these.
    for (const request of this.#refused.values()) this.source.tell(request);
    this.#refused.clear();
  }

  #start(key: string, write: () => Promise<void>): void {
    if (this.#writing.has(key) || this.#resting.has(key) || this.#writing.size >= AT_ONCE) return;
    this.#writing.add(key);
    void write()
      .then(
        () => this.#outage.succeeded(),
        (error: unknown) => {
          if (this.mayWrite()) this.#outage.failed(error, this.mayWrite);
          this.#rest(key);
        },
      )
      .finally(() => {
        this.#writing.delete(key);
        this.engine.wake();
      });
  }

  #rest(key: string): void {
    this.#resting.add(key);
    setTimeout(() => this.#resting.delete(key) && this.engine.wake(), REPEAT_MS).unref();
  }

  async #create(key: string, request: WantedRequest): Promise<void> {
    try {
      await this.#writes.create(request);
      if (!this.source.stored.has(key)) this.#rest(key);
    } catch (error) {
      if (!(error instanceof RequestRefused)) throw error;
      // Every group in a flavor may meet the same refusal, at each of its tries.
      const level = error.message === this.#lastRefusal ? 'debug' : 'warn';
      this.#lastRefusal = error.message;
      this.context.log[level]({ request: key, cause: messageOf(error.cause ?? error) }, 'Cannot ask the autoscaler');
      if (this.source.stored.has(key)) return;
      this.#refuse(request, error.message);
      this.#toDelete.set(key, { namespace: request.namespace, name: request.name, podSets: request.podSets.length });
    }
  }

  async #delete(key: string, remains: Remains): Promise<void> {
    await this.#writes.delete(remains);
    if (this.#toDelete.get(key) === remains) this.#toDelete.delete(key);
  }

  #refuse(request: WantedRequest, cause: string): void {
    this.#refused.set(keyOf(request), request);
    this.source.tell(request, { group: request.group, outcome: 'failed', cause });
  }
}
