import { distance } from 'fastest-levenshtein';
import { quote } from '../errors.ts';
import { formatQuantity, parseQuantity, UNIT } from '../pods/quantity.ts';

/** More of any resource than a cluster has. */
export const NO_LIMIT = '1E';

/** What common device plugins offer. The rarer names are here so that they do not pass for slips of the first. */
const DEVICES = [
  'nvidia.com/gpu',
  'amd.com/gpu',
  'google.com/tpu',
  'gpu.intel.com/i915',
  'gpu.intel.com/xe',
  'habana.ai/gaudi',
  'aws.amazon.com/neuron',
  'aws.amazon.com/neuroncore',
  'aws.amazon.com/neurondevice',
  'vpc.amazonaws.com/efa',
  'nvidia.com/gpu.shared',
  'nvidia.com/vgpu',
  'nvidia.com/pgpu',
  'amd.com/npu',
];

/** `nvidia/gpu` for `nvidia.com/gpu`. */
const withShortDomain = (name: string): string => name.replace(/\.[^/]*\//, '/');

function intendedName(name: string): string | undefined {
  if (DEVICES.includes(name)) return undefined;
  const typed = name.toLowerCase();
  const [, size, unit] = /^hugepages-(\d+)([kmg])i?b?$/.exec(typed) ?? [];
  if (size && unit) return `hugepages-${size}${unit.toUpperCase()}i`;
  const [, slices, memory] = /^nvidia\.com\/mig[-._]?(\d+g)[-._]?(\d+)gb?$/.exec(typed) ?? [];
  if (slices && memory) return `nvidia.com/mig-${slices}.${memory}gb`;
  return DEVICES.find((known) => withShortDomain(known) === withShortDomain(typed) || distance(known, typed) <= 2);
}

/** A quota on a name that no node offers leaves the real resource unlimited. */
export function nameDoubt(name: string): string | undefined {
  const intended = intendedName(name);
  if (intended === undefined || intended === name) return undefined;
  return `${quote(name)} does not limit pods that request ${quote(intended)}. Did you mean that?`;
}

const MILLION = 1_000_000n * UNIT;

/** An amount that is a valid quantity, but hardly one of this resource. */
export function amountDoubt(resource: string, amount: bigint): string | undefined {
  if (amount === 0n || amount >= parseQuantity(NO_LIMIT)) return undefined;
  const is = (): string => `${resource} is ${formatQuantity(amount)}`;
  if (/^(memory$|ephemeral-storage$|hugepages-)/.test(resource)) {
    if (amount >= MILLION) return undefined;
    if (amount % UNIT === 0n) return `${is()} bytes. Add a unit such as Mi or Gi. A small "m" means thousandths.`;
    const mebi = `${formatQuantity(amount * 1000n)}Mi`;
    const gibi = `${formatQuantity(amount)}Gi`;
    return `${is()} bytes: a small "m" means thousandths, and no unit means bytes. Did you mean ${mebi} or ${gibi}?`;
  }
  if (amount >= MILLION && ['cpu', 'pods', ...DEVICES].includes(resource)) {
    const example = resource === 'cpu' ? '64 or 500m' : '8';
    return `${is()}, which limits nothing. Write a count such as ${example}, or ${NO_LIMIT} if you mean no limit.`;
  }
  // Only Kubernetes' own resources can be requested in fractions.
  if (amount % UNIT === 0n || resource === 'cpu' || resource.startsWith('kubernetes.io/')) return undefined;
  return `${is()}, but pods take only whole ones, so alone it counts as ${amount / UNIT}. Write a whole number.`;
}
