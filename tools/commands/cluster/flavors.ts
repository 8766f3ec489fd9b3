import { queueFor, type NamespaceRecord, type Policy } from '../../../policies/config/policy.ts';
import { allOf } from '../../../policies/pods/amounts.ts';
import type { Flavor } from '../../../policies/pods/flavor.ts';
import { suits } from '../../../policies/pods/placement.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { isSteered } from '../../../policies/quota/flavors.ts';
import { queuesOf } from '../../../policies/quota/queue.ts';

/**
 * The flavor for a pod that is released whatever the quota, since it may run nowhere without one. It takes the flavor of
 * a running member of its group, or else the first that suits it. Flavors that are paused or too small come last.
 */
export function flavorsByHand(
  policy: Policy,
  pods: readonly PodRecord[],
  namespaceOf: (name: string) => NamespaceRecord,
): (pod: PodRecord) => Flavor | undefined {
  const queues = queuesOf(policy);
  const running = new Set(
    pods.flatMap(({ group, flavor, gated, outcome }) => (gated || outcome ? [] : `${group.key} ${flavor}`)),
  );
  return (pod) => {
    const queue = queues.get(queueFor(policy, namespaceOf(pod.namespace), pod.queue)?.name ?? '');
    if (!queue?.policy.enforce || !isSteered(pod, queue)) return undefined;
    const suitable = queue.flavors.filter(({ nodeLabels }) => suits(pod.placement, nodeLabels));
    const open = suitable.filter(({ name }) => !queue.pausedFlavors.has(name));
    const holds = ({ name }: Flavor): boolean =>
      allOf(
        queue.costOf(pod.requests, name, true, ''),
        (slot, amount) => !slot.flavor || amount <= queue.ceiling(slot),
      );
    return (
      suitable.find(({ name }) => running.has(`${pod.group.key} ${name}`)) ?? open.find(holds) ?? open[0] ?? suitable[0]
    );
  };
}
