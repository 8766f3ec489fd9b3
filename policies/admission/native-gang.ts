import { GROUP_SIZE } from '../keys.ts';
import type { Labels } from '../pods/selector.ts';
import { at } from '../workloads/fields.ts';

/** By these a pod joins a gang of kube-scheduler's. The client library's types are older. */
const FIELDS = ['workloadRef', 'schedulingGroup'];

/** kube-scheduler would wait for the members that podgate holds back, while those that it has released hold quota. */
export function nativeGangWarning(spec: unknown, annotations: Labels = {}): string | undefined {
  const field = FIELDS.find((name) => at(spec, name));
  if (field === undefined || annotations[GROUP_SIZE] !== undefined) return undefined;
  return (
    `spec.${field} names a Kubernetes gang, which podgate does not read, so it will release the pods one by one. ` +
    `To release them together, put them in one group and annotate them with ${GROUP_SIZE}.`
  );
}
