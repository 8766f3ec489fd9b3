import { ensure, groupBy } from '../../policies/collections.ts';
import type { QueueStatus, ResourceStatus } from '../../policies/published/status.ts';
import { max } from '../../policies/pods/amounts.ts';
import { parseQuantity, UNIT } from '../../policies/pods/quantity.ts';

/** One queue's own part of a resource, in cores, bytes or devices. */
export interface Share {
  readonly queue: string;
  readonly resource: string;
  /** Empty for none. */
  readonly flavor: string;
  readonly quota: number;
  readonly used: number;
  readonly borrowed: number;
}

interface Sum {
  quota: bigint;
  used: bigint;
}

export const toNumber = (amount: bigint): number =>
  amount === 0n ? 0 : Number(amount / UNIT) + Number(amount % UNIT) / Number(UNIT);

/** The status gives a parent its subtree's totals. Here the children's are taken out, so that queues can be summed. */
export function* sharesOf(
  queues: readonly QueueStatus[],
  wanted: (row: ResourceStatus) => boolean = () => true,
): Generator<Share> {
  const amounts = new Map<string, bigint>();
  const read = (text: string): bigint => ensure(amounts, text, () => parseQuantity(text));
  const families = groupBy(queues, ({ parent }) => parent);
  for (const { name: queue, resources } of queues) {
    const below = new Map<string, Map<string, Sum>>();
    for (const child of families.get(queue) ?? []) {
      for (const { resource, flavor = '', quota, used } of child.resources.filter(wanted)) {
        const sums = ensure(below, flavor, () => new Map<string, Sum>());
        const sum = ensure(sums, resource, () => ({ quota: 0n, used: 0n }));
        sum.quota += read(quota);
        sum.used += read(used);
      }
    }
    for (const totals of resources.filter(wanted)) {
      const { resource, flavor = '' } = totals;
      const children = below.get(flavor)?.get(resource);
      const quota = read(totals.quota) - (children?.quota ?? 0n);
      const used = read(totals.used) - (children?.used ?? 0n);
      if (children && quota === 0n && used === 0n) continue;
      const borrowed = toNumber(max(0n, used - quota));
      yield { queue, resource, flavor, quota: toNumber(quota), used: toNumber(used), borrowed };
    }
  }
}
