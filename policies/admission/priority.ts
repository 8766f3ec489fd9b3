import type { NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { quote, Refusal } from '../errors.ts';
import { PRIORITY, QUEUE } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { readTerms } from '../pods/terms.ts';
import type { Workload } from '../workloads/fields.ts';
import { templatesOf } from '../workloads/kinds.ts';
import { podKeysOf, type Surroundings } from './surroundings.ts';
import { queueOfPods } from './users.ts';

/** A priority annotation above its queue's `maxPriority`. */
export interface Excess {
  readonly queue: string;
  readonly priority: number;
  readonly most: number;
}

export const priorityOf = (metadata: ObjectMeta | undefined): number =>
  readTerms(metadata?.annotations ?? {}, true).priority ?? -Infinity;

function excessIn(
  name: string | undefined,
  priority: number,
  namespace: NamespaceRecord,
  view: View,
): Excess | undefined {
  const most = view.queueFor(namespace, name ?? '')?.policy.maxPriority ?? Infinity;
  return name !== undefined && priority > most ? { queue: name, priority, most } : undefined;
}

export const excessOfPod = (pod: ObjectMeta | undefined, namespace: NamespaceRecord, view: View): Excess | undefined =>
  excessIn(pod?.labels?.[QUEUE], priorityOf(pod), namespace, view);

function excessesOf(workload: Workload, surroundings: Surroundings): Excess[] {
  const { namespace, view } = surroundings;
  const own = excessIn(queueOfPods(workload, surroundings), priorityOf(workload.metadata), namespace, view);
  const ofPods = templatesOf(workload).map(({ value }) => excessOfPod(podKeysOf(value, surroundings), namespace, view));
  return [own, ...ofPods].flatMap((excess) => excess ?? []);
}

/** What a request adds. An excess that the workload had already was allowed then. */
export function newExcessOf(
  workload: Workload,
  old: Workload | undefined,
  surroundings: Surroundings,
): Excess | undefined {
  const before = old ? excessesOf(old, surroundings) : [];
  const isOld = ({ queue, priority }: Excess): boolean =>
    before.some((one) => one.queue === queue && one.priority >= priority);
  return excessesOf(workload, surroundings).find((excess) => !isOld(excess));
}

export const refusalOf = ({ queue, priority, most }: Excess): Refusal =>
  new Refusal(
    'InvalidValue',
    `${PRIORITY} is ${priority}, and queue ${quote(queue)} has a maxPriority of ${most}. Write ${most} or less. ` +
      'Someone with the verb "release" on queues.podgate.dev may write more, on a pod or on the workload itself.',
  );
