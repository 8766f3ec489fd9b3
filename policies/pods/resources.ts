import { didYouMean, quote } from '../errors.ts';

/** The resources that a pod can request without a domain, besides `hugepages-<size>`. */
const STANDARD_RESOURCES = ['cpu', 'memory', 'ephemeral-storage', 'pods'];

/** A quota on a name that no pod can request would limit nothing, in silence. */
export function resourceProblem(name: string): string | undefined {
  const bare = name.replace(/^(requests|limits)\.|^count\//, '');
  if (bare !== name) return `podgate limits requests, and names them without a prefix. Write ${quote(bare)}.`;
  if (name.includes('/') || name.startsWith('hugepages-') || STANDARD_RESOURCES.includes(name)) return undefined;
  const hint = /gpu/i.test(name) ? '' : didYouMean(name, STANDARD_RESOURCES);
  return `no pod can request ${quote(name)}.${hint || ' Write cpu, memory, pods or a full name such as nvidia.com/gpu.'}`;
}
