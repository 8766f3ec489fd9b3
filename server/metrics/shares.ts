import { ensure, groupBy } from '../../policies/collections.ts';
import type { QueueStatus, ResourceStatus, Status } from '../../policies/published/status.ts';
import { max } from '../../policies/pods/amounts.ts';
import { parseQuantity, inUnits } from '../../policies/pods/quantity.ts';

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
      const borrowed = inUnits(max(0n, used - quota));
      yield { queue, resource, flavor, quota: inUnits(quota), used: inUnits(used), borrowed };
    }
  }
}

/** Usage multiplied by time, and the usage at which that grows. */
interface Meter {
  spent: number;
  used: number;
}

const keyOf = ({ resource, flavor = '' }: Pick<ResourceStatus, 'resource' | 'flavor'>): string =>
  `${resource} ${flavor}`;

/** Adds up each share's usage over time. */
export class ResourceSeconds {
  /** By queue and `keyOf`. They are kept while another replica leads, so that a counter goes on from where it was. */
  #meters = new Map<string, Map<string, Meter>>();
  #status: Status | undefined;
  #inUse: Meter[] = [];

  /** Charges `seconds` at the last sample's usage. */
  sample(status: Status | undefined, seconds: number): void {
    for (const meter of this.#inUse) meter.spent += meter.used * seconds;
    if (status === this.#status) return;
    this.#status = status;
    this.#inUse = [];
    if (!status) return;
    this.#forgetAllBut(status);
    for (const share of sharesOf(status.queues, ({ used }) => used !== '0')) {
      const meters = ensure(this.#meters, share.queue, () => new Map<string, Meter>());
      const meter = ensure(meters, keyOf(share), () => ({ spent: 0, used: 0 }));
      meter.used = Math.max(0, share.used);
      this.#inUse.push(meter);
    }
  }

  /** It keeps the present meters, so that no counter goes back to 0 in the middle of a scrape. */
  reader(): (share: Share) => number {
    const meters = this.#meters;
    return (share) => meters.get(share.queue)?.get(keyOf(share))?.spent ?? 0;
  }

  #forgetAllBut({ queues }: Status): void {
    const before = this.#meters;
    this.#meters = new Map();
    for (const { name, resources } of queues) {
      const old = before.get(name);
      if (!old) continue;
      const rows = new Set(resources.map(keyOf));
      this.#meters.set(name, new Map([...old].filter(([key]) => rows.has(key))));
    }
  }
}
