import { isNeverManaged } from '../../policies/admission/mutate.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { Context } from '../../server/controller/context.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { unmanagedOf, type PodOnNode } from './node-shares.ts';
import type { WorkloadChange } from '../../policies/groups/workloads.ts';
import type { WorkloadRef } from '../../policies/pods/workload.ts';
import { kindNamed } from '../../policies/workloads/kinds.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import { SUSPENDABLE } from '../commands/cluster/workloads.ts';
import { KindWatches } from '../../server/controller/sources/kind-watches.ts';
import { WorkloadApi } from '../../server/controller/workload-api.ts';

/** The workloads of the kinds that have pods or can be without them. A kind that the viewer may not list is left out. */
class WorkloadWatch {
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

/** The managed pods of one namespace, or of all, and their workloads. */
export class PodWatch {
  readonly records = new Map<string, PodRecord>();
  /** Those that have a queue's label, but that podgate never manages, as in kube-system. */
  readonly outsiders = new Map<string, PodOnNode | undefined>();
  readonly watcher: Watcher<Pod>;
  readonly workloads: WorkloadWatch;

  constructor(context: () => Context, namespace: string | undefined, changed: () => void) {
    const own = context();
    this.workloads = new WorkloadWatch(context, namespace, changed);
    this.watcher = new Watcher<Pod>({
      ...own,
      path: resourcePath('v1/pods', { namespace }),
      query: { labelSelector: QUEUE },
      onPut: (pod) => {
        const record = recordOf(pod);
        if (isNeverManaged(pod, record.namespace, own.namespace)) {
          this.outsiders.set(record.uid, unmanagedOf(pod));
          return;
        }
        this.workloads.follow(record.workloadRef);
        this.records.set(record.uid, record);
        changed();
      },
      onRemove: ({ uid }) => {
        this.records.delete(uid);
        this.outsiders.delete(uid);
        changed();
      },
    });
  }
}
