import { Gauge, type Registry } from 'prom-client';
import type { NodesStatus } from '../../policies/published/status.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import { toNumber } from './shares.ts';

/** What the nodes offer and have free. Only a leader that watches nodes has these series. */
export class NodeMetrics {
  readonly #metrics;

  constructor(registry: Registry) {
    const gauge = (name: string, help: string, labelNames = ['resource', 'flavor']): Gauge =>
      new Gauge({ name, help, labelNames, registers: [registry] });
    this.#metrics = {
      usable: gauge('podgate_usable_nodes', 'Nodes that are Ready and not cordoned.', ['flavor']),
      offered: gauge('podgate_nodes_offered', 'What the usable nodes offer.'),
      free: gauge('podgate_nodes_free', 'The part of that which no pod takes.'),
      whole: gauge('podgate_whole_nodes_free', 'Nodes that have the device, and none of it taken.'),
    };
  }

  publish(pools: readonly NodesStatus[] = []): void {
    for (const metric of Object.values(this.#metrics)) metric.reset();
    const { usable, offered, free, whole } = this.#metrics;
    for (const { flavor = '', count, resources } of pools) {
      usable.set({ flavor }, count);
      for (const row of resources) {
        const labels = { resource: row.resource, flavor };
        offered.set(labels, toNumber(parseQuantity(row.offered)));
        if (row.free !== undefined) free.set(labels, toNumber(parseQuantity(row.free)));
        if (row.wholeNodesFree !== undefined) whole.set(labels, row.wholeNodesFree);
      }
    }
  }
}
