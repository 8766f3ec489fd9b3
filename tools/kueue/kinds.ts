import { at, typeOf, valuesOf } from '../../policies/workloads/fields.ts';
import { KUEUE_GROUP } from './schema.ts';
import type { Found } from './documents.ts';
import type { Note } from './objects.ts';
import { counted } from '../../policies/errors.ts';

/** Pods, and the kinds in the chart's `workloads`. A test keeps the two the same. */
export const QUEUED_KINDS = [
  'Pod.v1',
  ...Object.entries({
    batch: ['Job', 'CronJob'],
    apps: ['Deployment', 'StatefulSet'],
    'jobset.x-k8s.io': ['JobSet'],
    'leaderworkerset.x-k8s.io': ['LeaderWorkerSet'],
    'ray.io': ['RayJob', 'RayCluster', 'RayService'],
    'kubeflow.org': ['PyTorchJob', 'MPIJob', 'TFJob', 'XGBoostJob', 'PaddleJob', 'JAXJob'],
    'trainer.kubeflow.org': ['TrainJob'],
    'sparkoperator.k8s.io': ['SparkApplication'],
    'workload.codeflare.dev': ['AppWrapper'],
  }).flatMap(([group, kinds]) => kinds.map((kind) => `${kind}.${group}`)),
];

export const isWorkload = ({ object }: Found): boolean =>
  object.kind === 'Workload' && String(object.apiVersion).startsWith(`${KUEUE_GROUP}/`);

/** Kueue makes a Workload for all that it queues, so their owners are the kinds in use. */
export function noteUnqueuedKinds(found: readonly Found[], note: Note): void {
  const counts = new Map<string, number>();
  for (const { object } of found.filter(isWorkload)) {
    const types = valuesOf(at(object, 'metadata', 'ownerReferences')).map((owner) =>
      typeOf({ kind: String(at(owner, 'kind')), apiVersion: String(at(owner, 'apiVersion')) }),
    );
    for (const type of new Set(types)) if (!QUEUED_KINDS.includes(type)) counts.set(type, (counts.get(type) ?? 0) + 1);
  }
  for (const [type, count] of [...counts].sort()) {
    note(
      { title: `Kind ${type}` },
      `Kueue has ${counted(count, 'Workload')} for it, and podgate would not queue it. ` +
        "Add it to the chart's extraWorkloads, or put the queue label on its pods.",
      'start',
    );
  }
}
