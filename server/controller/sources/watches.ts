import type { KubeObject } from '../../../policies/kubernetes.ts';
import { resourcePath, type Query } from '../../kube/paths.ts';
import { orLate } from '../../kube/retry.ts';
import { identityOf, Watcher, type Identity } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';
import { include } from '../../../policies/collections.ts';
import { hasCode } from '../../kube/errors.ts';

const FIRST_LIST_MS = 10_000;

interface Watch {
  readonly watcher: Pick<Watcher<KubeObject>, 'current' | 'stop' | 'removeAll'>;
  readonly listed: Promise<void>;
}

/** Watches that run only while the policy needs them. `Objects` has the type of each resource's objects. */
export class Watches<Objects extends Record<keyof Objects, KubeObject>> {
  readonly #watches = new Map<string, Watch>();
  /** The resources whose watch has failed, so that what is known of them may be stale. */
  readonly #failing = new Set<string>();

  constructor(
    private readonly context: Context,
    private readonly onCurrent: () => void,
  ) {}

  /** Whether some run, and none of those is behind. */
  get current(): boolean {
    return this.#watches.size > 0 && !this.isBehind;
  }

  get isBehind(): boolean {
    return [...this.#watches].some(([resource, { watcher }]) => !watcher.current || this.#failing.has(resource));
  }

  /** Starts or stops one. `onChange` gets no object for one that is gone, as all are once the watch is stopped. */
  set<R extends keyof Objects & string>(
    resource: R,
    wanted: boolean,
    onChange: (identity: Identity, object?: Objects[R]) => void,
    query?: Query,
  ): void {
    const running = this.#watches.get(resource)?.watcher;
    if (running && !wanted) {
      running.removeAll();
      running.stop();
      this.#watches.delete(resource);
    }
    if (running ?? !wanted) return;
    const watcher = new Watcher<Objects[R]>({
      ...this.context,
      path: resourcePath(resource),
      query,
      outlastRefusal: true,
      onPut: (object) => onChange(identityOf(object), object),
      onRemove: onChange,
      onCurrent: this.onCurrent,
      // A refusal will last. Any other failure is given a moment to pass.
      onFailure: (error) => hasCode(error, 403) && this.#setFailing(resource, true),
      onOutage: (cause) => this.#setFailing(resource, cause !== undefined),
    });
    // It rejects only when it is stopped.
    this.#watches.set(resource, { watcher, listed: watcher.start().catch(() => undefined) });
  }

  /** A new leader needs them to finish what the last one began, but other queues must not wait long for that. */
  async listedOrLate(): Promise<void> {
    const lists = [...this.#watches.values()].map(({ listed }) => listed);
    await orLate(Promise.all(lists), FIRST_LIST_MS);
  }

  stop(): void {
    for (const { watcher } of this.#watches.values()) watcher.stop();
  }

  #setFailing(resource: string, isFailing: boolean): void {
    if (this.#failing.has(resource) === isFailing) return;
    include(this.#failing, resource, isFailing);
    this.onCurrent();
  }
}
