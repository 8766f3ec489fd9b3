import { ensure } from '../../policies/collections.ts';
import type { QueueStatus, Status } from '../../policies/published/status.ts';
import { textOf, type Family } from './exposition.ts';
import { sharesOf, type Share } from './shares.ts';

/** Usage multiplied by time, and the usage at which that grows. */
interface Meter {
  spent: number;
  used: number;
}

/** By queue, flavor and resource. */
type Meters = Map<string, Map<string, Map<string, Meter>>>;

interface Sample {
  readonly queues: readonly QueueStatus[];
  readonly meters: Meters;
}

export const RESOURCE_METRICS = (
  [
    ['podgate_queue_quota', 'gauge', 'quota', "The queue's own quota."],
    ['podgate_queue_usage', 'gauge', 'used', "What the queue's own pods are charged."],
    ['podgate_queue_borrowed', 'gauge', 'borrowed', 'The part of the usage that is over the quota.'],
    ['podgate_resource_seconds_total', 'counter', 'spent', 'Usage multiplied by time.'],
  ] as const
).map(([name, type, field, help]): Family<Sample> => ({
  name,
  type,
  help,
  labelNames: ['queue', 'resource', 'flavor'],
  *series({ queues, meters }) {
    for (const share of sharesOf(queues)) {
      const { queue, resource, flavor } = share;
      const value = field === 'spent' ? meters.get(queue)?.get(flavor)?.get(resource)?.spent : share[field];
      yield `{queue="${queue}",resource="${resource}",flavor="${flavor}"} ${value ?? 0}`;
    }
  },
}));

function meterIn(meters: Meters, { queue, flavor, resource }: Share): Meter {
  const byFlavor = ensure(meters, queue, () => new Map<string, Map<string, Meter>>());
  const byResource = ensure(byFlavor, flavor, () => new Map<string, Meter>());
  return ensure(byResource, resource, () => ({ spent: 0, used: 0 }));
}

/** The series that a queue has for each resource. */
export class ResourceMetrics {
  /** Kept while another replica leads, so that a counter that returns goes on from where it was. */
  #meters: Meters = new Map();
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
      const meter = meterIn(this.#meters, share);
      meter.used = Math.max(0, share.used);
      this.#inUse.push(meter);
    }
  }

  text(): AsyncGenerator<string> {
    return textOf(RESOURCE_METRICS, { queues: this.#status?.queues ?? [], meters: this.#meters });
  }

  /** A scrape in progress keeps the old maps, so none of its counters goes back to 0. */
  #forgetAllBut({ queues }: Status): void {
    const before = this.#meters;
    this.#meters = new Map();
    for (const { name, resources } of queues) {
      const old = before.get(name);
      if (!old) continue;
      const kept = new Map<string, Map<string, Meter>>();
      for (const { resource, flavor = '' } of resources) {
        const meter = old.get(flavor)?.get(resource);
        if (meter) ensure(kept, flavor, () => new Map<string, Meter>()).set(resource, meter);
      }
      this.#meters.set(name, kept);
    }
  }
}
