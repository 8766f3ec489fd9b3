import { provisions, type Policy } from '../../../policies/config/policy.ts';
import {
  OWN_REQUESTS,
  REQUEST_API,
  statusOfRequest,
  type ProvisioningRequest,
} from '../../../policies/engine/request-objects.ts';
import type { RequestStatus } from '../../../policies/order/capacity.ts';
import { ApiError } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Backoff, orLate } from '../../kube/retry.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context, EngineFeed } from '../context.ts';

export const REQUESTS = `${REQUEST_API}/provisioningrequests`;

export interface RequestName {
  readonly namespace: string;
  readonly name: string;
}

/** One of podgate's own ProvisioningRequests. */
export interface StoredRequest extends RequestName {
  readonly uid: string;
  readonly podSets: number;
  readonly terminating: boolean;
  readonly status: RequestStatus;
}

export const keyOf = ({ namespace, name }: RequestName): string => `${namespace}/${name}`;

const OBSTACLES = new Map([
  [403, 'podgate may not list ProvisioningRequests (set the chart value provisioningRequests to true)'],
  [404, `the cluster does not serve ProvisioningRequests (install the autoscaler's CRD for ${REQUEST_API})`],
]);
const LIST_MS = 2000;

/** Watches podgate's ProvisioningRequests while the policy has `provisioning`, and then until the last one is gone. */
export class RequestSource {
  readonly stored = new Map<string, StoredRequest>();
  /** The UIDs of those that the engine must take for gone, whatever the watch still says of them. */
  readonly #discarded = new Set<string>();
  readonly #backoff = new Backoff();
  #watcher: Watcher<ProvisioningRequest> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #served: true | string | undefined;
  #needed = false;

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
  ) {}

  /** Whether `stored` holds every request. */
  get current(): boolean {
    return this.#watcher?.current ?? false;
  }

  follow(policy: Policy): void {
    this.#needed = provisions(policy);
    this.#stopIfIdle();
    if (!this.#needed || this.#watcher || this.#retry) return;
    // Until the API answers, a group holds its place in the flavor. Passing the flavor over could not be undone.
    this.#setServed(true);
    this.#watch();
  }

  /** The last leader's requests may not have reached this replica's watch, but releases must not wait long for them. */
  async relistedOrLate(): Promise<void> {
    this.#discarded.clear();
    for (const request of this.stored.values()) this.tell(request);
    // It rejects when the watch is stopped or refused.
    await orLate(
      this.#watcher?.relist().catch(() => undefined),
      LIST_MS,
    );
  }

  discard(request: StoredRequest): void {
    this.#discarded.add(request.uid);
    this.tell(request);
  }

  isLive({ uid, terminating }: StoredRequest): boolean {
    return !terminating && !this.#discarded.has(uid);
  }

  /** Tells the engine what is stored under this name, or else `status`. */
  tell({ namespace, name }: RequestName, status?: RequestStatus): void {
    const stored = this.stored.get(keyOf({ namespace, name }));
    const told = stored && this.isLive(stored) ? stored.status : status;
    this.engine.tell({ kind: 'provisioningRequest', namespace, name, status: told });
  }

  stop(): void {
    clearTimeout(this.#retry);
    this.#watcher?.stop();
    this.#watcher = this.#retry = undefined;
  }

  #stopIfIdle(): void {
    if (!this.#needed && this.stored.size === 0 && this.#watcher?.current !== false) this.stop();
  }

  #watch(): void {
    this.#retry = undefined;
    this.#watcher = new Watcher<ProvisioningRequest>({
      ...this.context,
      path: resourcePath(REQUESTS),
      query: { labelSelector: OWN_REQUESTS },
      outlastRefusal: true,
      onPut: (request) => this.#put(request),
      onRemove: (request) => {
        this.stored.delete(keyOf(request));
        this.#discarded.delete(request.uid);
        this.tell(request);
        this.#stopIfIdle();
      },
      onCurrent: (current) => {
        if (current) this.#setServed(true);
        this.#stopIfIdle();
      },
      onFailure: (error) => this.#failed(error),
    });
    this.#watcher.start().catch(() => undefined);
  }

  #put(request: ProvisioningRequest): void {
    const { uid = '', namespace = '', name = '', deletionTimestamp } = request.metadata ?? {};
    const stored = {
      uid,
      namespace,
      name,
      podSets: request.spec?.podSets.length ?? 0,
      terminating: deletionTimestamp !== undefined,
      status: statusOfRequest(request),
    };
    this.stored.set(keyOf(stored), stored);
    this.tell(stored);
  }

  /** The watch outlasts an outage by itself. After a refusal nothing that it has seen can be relied on. */
  #failed(error: unknown): void {
    const obstacle = error instanceof ApiError ? OBSTACLES.get(error.code) : undefined;
    if (!obstacle) return;
    this.#watcher?.removeAll();
    this.stop();
    if (!this.#needed) return;
    this.#setServed(obstacle);
    this.#retry = setTimeout(() => this.#watch(), this.#backoff.next()).unref();
  }

  #setServed(served: true | string): void {
    const { log } = this.context;
    if (served !== true && served !== this.#served) {
      log.warn({ cause: served }, 'Flavors with provisioning are passed over');
      this.#backoff.reset();
    } else if (served === true && typeof this.#served === 'string')
      log.info('Flavors with provisioning are tried again');
    this.#served = served;
    this.engine.tell({ kind: 'provisioningServed', served });
  }
}
