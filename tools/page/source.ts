import { isNeverManaged } from '../../policies/admission/mutate.ts';
import type { Policy, QueuePolicy } from '../../policies/config/policy.ts';
import { GROUP, QUEUE } from '../../policies/keys.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import { controllerOf } from '../../policies/pods/identity.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { LineEntry } from '../../policies/published/status.ts';
import type { Context } from '../../server/controller/context.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import type { Watch } from './freshness.ts';
import type { WaitRow } from './browser/view.ts';
import type { WorkloadsInSight } from './workloads.ts';

export const UNTOLD = { reason: 'Not reported', figures: '', remedy: 'Ask "podgate why" about one of its pods.' };

/** A way to learn which pods run, which groups wait, and why. */
export interface WaitSource {
  readonly watchers: readonly Watch[];
  readonly workloads: WorkloadsInSight;
  /** The managed pods in sight. */
  pods(): Iterable<PodRecord>;
  /** The queue of the policy that a pod waits in or is charged to. */
  queueOf(pod: PodRecord, policy: Policy): QueuePolicy | undefined;
  /** `line` is the head of each queue's line as the leader reports it, by group id. */
  rows(line: ReadonlyMap<string, LineEntry>, policy: Policy | undefined): WaitRow[] | Promise<WaitRow[]>;
}

/** The managed pods of one namespace, or of all. `title` is what people call the pod's group. */
export function watchPods(
  context: Context,
  namespace: string | undefined,
  put: (pod: PodRecord, title: string) => void,
  remove: (uid: string) => void,
): Watcher<Pod> {
  return new Watcher<Pod>({
    ...context,
    path: resourcePath('v1/pods', { namespace }),
    query: { labelSelector: QUEUE },
    onPut: (pod) => {
      const record = recordOf(pod);
      if (isNeverManaged(pod, record.namespace, context.namespace)) return;
      const { metadata = {} } = pod;
      const shared = record.group.kind === 'lone' ? record.name : controllerOf(metadata)?.name;
      put(record, metadata.labels?.[GROUP] ?? shared ?? record.group.key.split('/').slice(3).join('/'));
    },
    onRemove: ({ uid }) => remove(uid),
  });
}
