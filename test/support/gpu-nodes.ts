import { changesFor } from '../../policies/engine/virtual-cluster.ts';
import { readNodes } from '../../tools/simulate/nodes.ts';

/** The engine's inputs for one pool of nodes with 8 GPUs and 64 CPUs each. */
export function gpuNodes(count, pool = {}) {
  const pools = [{ name: 'gpu', count, allocatable: { 'nvidia.com/gpu': 8, cpu: 64 }, ...pool }];
  return changesFor(readNodes(JSON.stringify({ pools }), 'pools'));
}
