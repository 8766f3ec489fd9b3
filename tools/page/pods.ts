import { isNeverManaged } from '../../policies/admission/mutate.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { Context } from '../../server/controller/context.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { WorkloadWatch } from './workloads.ts';

/** The managed pods of one namespace, or of all, and their workloads. */
export class PodWatch {
  readonly records = new Map<string, PodRecord>();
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
        if (isNeverManaged(pod, record.namespace, own.namespace)) return;
        this.workloads.follow(record.workloadRef);
        this.records.set(record.uid, record);
        changed();
      },
      onRemove: ({ uid }) => {
        this.records.delete(uid);
        changed();
      },
    });
  }
}
