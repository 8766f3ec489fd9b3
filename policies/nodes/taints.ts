import type { Flavor } from '../pods/flavor.ts';
import { selects } from '../pods/selector.ts';
import { isDevice, type NodeRecord } from './records.ts';
import { tolerates } from './suits.ts';

/**
 * The key of a taint that keeps the pods of all these flavors off a node, so that its room is not free to them.
 * A taint that names a device of the node keeps nothing off: a pod that asks for the device has that toleration.
 */
export function untoleratedTaint(node: NodeRecord, flavors: readonly Flavor[]): string | undefined {
  const taints = node.taints.filter(({ key }) => !(isDevice(key) && node.allocatable.some(([name]) => name === key)));
  if (taints.length === 0) return undefined;
  const objections = flavors
    .filter(({ nodeLabels }) => selects({ matchLabels: nodeLabels }, node.labels))
    .map(({ tolerations }) => taints.find((taint) => !tolerations.some((one) => tolerates(one, taint))));
  return objections.includes(undefined) ? undefined : (objections[0] ?? taints[0])?.key;
}
