import { changeTo, type WorkloadChange } from '../../../policies/groups/workloads.ts';
import type { Workload } from '../../../policies/workloads/fields.ts';
import type { Kind } from '../../../policies/workloads/kind.ts';
import { refTo, workloadRecordOf } from '../../../policies/workloads/record.ts';
import { hasCode } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';
import type { WorkloadApi } from '../workload-api.ts';

/** A kind that is not served, or that the chart gives no right to, is tried again after this long. */
const CLOSED_MS = { unserved: 2000, refused: 60_000 };

/**
 * Watches all workloads of each kind that it is asked for. No label will do as a selector: the queue can come from a
 * template or a namespace.
 */
export class KindWatches {
  readonly #opened = new Map<Kind, Promise<boolean>>();
  readonly #watchers = new Set<Watcher<Workload>>();
  #isStopped = false;

  constructor(
    private readonly context: () => Context,
    private readonly api: WorkloadApi,
    private readonly onChange: (change: WorkloadChange) => void,
    private readonly namespace?: string,
  ) {}

  has(kind: Kind): boolean {
    return this.#opened.has(kind);
  }

  /** Resolves once the kind is listed, or with false if it cannot be watched. Rejects if that could not be found out. */
  open(kind: Kind): Promise<boolean> {
    const opened = this.#opened.get(kind) ?? this.#open(kind);
    this.#opened.set(kind, opened);
    return opened;
  }

  stop(): void {
    this.#isStopped = true;
    for (const watcher of this.#watchers) watcher.stop();
  }

  async #open(kind: Kind): Promise<boolean> {
    const resource = await this.api.resourceOf(kind).catch((error: unknown) => {
      this.#opened.delete(kind);
      throw error;
    });
    if (resource === undefined || this.#isStopped) return this.#close(kind, CLOSED_MS.unserved);
    const watcher: Watcher<Workload> = new Watcher<Workload>({
      ...this.context(),
      path: resourcePath(resource, { namespace: this.namespace }),
      outlastRefusal: true,
      onPut: (workload) => this.onChange(changeTo(workloadRecordOf(kind, workload))),
      onRemove: ({ namespace, name, uid }) =>
        this.onChange({ kind: 'workload', ref: refTo(kind, namespace, name, uid), record: undefined }),
      onFailure: (error) => {
        // An API server that has just started refuses everyone, so a refusal ends only a watch that never worked.
        if (!hasCode(error, 404) && !(hasCode(error, 403) && watcher.lastContactAt === 0)) return;
        watcher.removeAll();
        watcher.stop();
        this.#watchers.delete(watcher);
        this.#close(kind, hasCode(error, 403) ? CLOSED_MS.refused : CLOSED_MS.unserved);
      },
    });
    this.#watchers.add(watcher);
    return watcher.start().then(
      () => true,
      () => false,
    );
  }

  #close(kind: Kind, forMs: number): false {
    this.api.forget(kind);
    this.#opened.set(kind, Promise.resolve(false));
    setTimeout(() => this.#opened.delete(kind), forMs).unref();
    return false;
  }
}
