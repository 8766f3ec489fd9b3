import { isNeverManaged } from '../../policies/admission/mutate.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { Context } from '../../server/controller/context.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { unmanagedOf, type PodOnNode } from './node-shares.ts';
import { WorkloadWatch } from './workloads.ts';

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
