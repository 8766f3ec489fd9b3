import type { KubeNode, Taint } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';

export interface NodeOptions {
  labels?: Record<string, string>;
  /** What differs from `gpuServer`. */
  capacity?: Record<string, string>;
  taints?: Taint[];
  unschedulable?: boolean;
}

export const gpuServer = { cpu: '96', memory: '1Ti', 'ephemeral-storage': '10Ti', pods: '110', 'nvidia.com/gpu': '8' };
export const ready = { type: 'Ready', status: 'True' };

export const nodePath = (name?: string, subresource?: string): string =>
  resourcePath('v1/nodes', { name, subresource });

/** Registers a Node that is Ready. It has no address, so nothing ever dials it. */
export function addNode(client: KubeClient, name: string, options: NodeOptions = {}): Promise<KubeNode> {
  const { labels, taints, unschedulable } = options;
  const capacity = { ...gpuServer, ...options.capacity };
  return client.create<KubeNode>(nodePath(), {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...labels } },
    spec: { taints, unschedulable },
    status: { capacity, allocatable: capacity, conditions: [ready] },
  });
}

/** Writes what the node lifecycle controller does when a node's heartbeats stop, or come back. It evicts nothing. */
export async function setReachable(client: KubeClient, name: string, isReachable: boolean): Promise<void> {
  const key = 'node.kubernetes.io/unreachable';
  const now = new Date().toISOString();
  const condition = isReachable ? ready : { type: 'Ready', status: 'Unknown', reason: 'NodeStatusUnknown' };
  const { spec } = await client.mergePatch<KubeNode>(nodePath(name, 'status'), {
    status: { conditions: [{ ...condition, lastTransitionTime: now }] },
  });
  const taints = (spec?.taints ?? []).filter((taint) => taint.key !== key);
  if (!isReachable) taints.push({ key, effect: 'NoSchedule' }, { key, effect: 'NoExecute', timeAdded: now });
  await client.mergePatch(nodePath(name), { spec: { taints } });
}

/** The node `sandbox`, which has room for any pod that asks for no particular node. */
export function addRoomyNode(client: KubeClient): Promise<KubeNode> {
  const capacity = { cpu: '1000', memory: '4Ti', 'ephemeral-storage': '100Ti', pods: '10000', 'nvidia.com/gpu': '64' };
  return addNode(client, 'sandbox', { capacity });
}

const racks = [
  { block: 'b1', rack: 'r1', model: 'h100', nodes: 4, gpus: '8' },
  { block: 'b1', rack: 'r2', model: 'h100', nodes: 4, gpus: '8' },
  { block: 'b2', rack: 'r3', model: 'l4', nodes: 2, gpus: '4' },
];

/** GPU nodes with the labels and the taint that the example policies' flavors name. */
export async function addRacks(client: KubeClient): Promise<void> {
  for (const { block, rack, model, nodes, gpus } of racks) {
    for (let number = 1; number <= nodes; number++) {
      await addNode(client, `${model}-${rack}-${number}`, {
        labels: { 'example.com/gpu': model, 'example.com/block': block, 'example.com/rack': rack },
        capacity: { 'nvidia.com/gpu': gpus },
        taints: [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }],
      });
    }
  }
}
