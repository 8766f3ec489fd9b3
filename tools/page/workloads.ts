import type { WorkloadChange } from '../../policies/groups/workloads.ts';
import type { WorkloadRef } from '../../policies/pods/workload.ts';
import { kindNamed } from '../../policies/workloads/kinds.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import { SUSPENDABLE } from '../commands/cluster/workloads.ts';
import type { Context } from '../../server/controller/context.ts';
import { KindWatches } from '../../server/controller/sources/kind-watches.ts';
import { WorkloadApi } from '../../server/controller/workload-api.ts';

/** The workloads of the kinds that have pods or can be without them. A kind that the viewer may not list is left out. */
export class WorkloadWatch {
  readonly records = new Map<string, WorkloadRecord>();
  readonly #watches: KindWatches;

  constructor(context: () => Context, namespace: string | undefined, changed: () => void) {
    const put = (change: WorkloadChange): void => {
      if (change.record) this.records.set(change.ref.key, change.record);
      else this.records.delete(change.ref.key);
      this.follow(change.record?.parent);
      changed();
    };
    this.#watches = new KindWatches(context, new WorkloadApi(context().client), put, namespace);
  }

  async start(): Promise<void> {
    await Promise.allSettled(SUSPENDABLE.map((kind) => this.#watches.open(kind)));
  }

  /** If that fails, the kind's next pod asks again. */
  follow(ref: WorkloadRef | undefined): void {
    const kind = ref && kindNamed(ref.kind);
    if (kind) this.#watches.open(kind).catch(() => undefined);
  }
}
