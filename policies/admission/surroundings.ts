import type { NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { mapOf } from '../workloads/fields.ts';
import { managedMetadata } from './mutate.ts';

/** What a review of a workload reads besides the workload. */
export interface Surroundings {
  readonly namespace: NamespaceRecord;
  readonly view: View;
  readonly kueueLabels: boolean;
}

/** The keys that the pods of a template will have, or nothing if they will not be managed. */
export function podKeysOf(template: unknown, { namespace, view, kueueLabels }: Surroundings): ObjectMeta | undefined {
  const metadata = { labels: mapOf(template, 'labels'), annotations: mapOf(template, 'annotations') };
  return managedMetadata({ pod: { metadata }, namespace, policy: view.policy, kueueLabels });
}
