import { Gauge, type Registry } from 'prom-client';
import type { Engine } from '../../policies/engine/engine.ts';
import type { QueueStatus, Status } from '../../policies/published/status.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import type { Stepwise } from '../../policies/stepwise.ts';
import { gradually } from '../controller/gradually.ts';
import { textOf, type Family } from './exposition.ts';
import { NodeMetrics } from './nodes.ts';
import { ResourceMetrics } from './resources.ts';
import { toNumber } from './shares.ts';
import { leftAt } from '../../policies/published/calendar.ts';

/** A longer gap between samples means that the process was frozen, and another replica may have counted that time. */
const LONGEST_GAP_MS = 5000;

interface Sample {
  readonly queues: readonly QueueStatus[];
  readonly at: number;
}

/** `values` gives one queue's: a number, or else one for each value of the label. */
function byQueue(
  name: string,
  help: string,
  values: (queue: QueueStatus, at: number) => number | [label: string, value: number][],
  label?: string,
): Family<Sample> {
  return {
    name,
    type: 'gauge',
    help,
    labelNames: label === undefined ? ['queue'] : ['queue', label],
    *series({ queues, at }) {
      for (const queue of queues) {
        const found = values(queue, at);
        if (typeof found === 'number') yield `{queue="${queue.name}"} ${found}`;
        else for (const [text, value] of found) yield `{queue="${queue.name}",${label}="${text}"} ${value}`;
      }
    },
  };
}

const byReason = (counts: QueueStatus['wouldWait'] = []): [string, number][] =>
  counts.map(({ reason, pods }) => [reason, pods]);

export const QUEUE_METRICS = [
  byQueue('podgate_queue_info', 'Always 1. Names the parent.', ({ parent = '' }) => [[parent, 1]], 'parent'),
  byQueue('podgate_queue_paused', '1 while the queue is paused.', ({ paused }) => Number(paused)),
  byQueue('podgate_queue_enforced', '0 while the queue only observes.', ({ enforce }) => Number(enforce !== false)),
  byQueue(
    'podgate_would_wait_pods',
    'Running pods that would have waited, by reason.',
    ({ wouldWait }) => byReason(wouldWait),
    'reason',
  ),
  byQueue('podgate_running_pods', 'Released pods that are still charged.', ({ running }) => running),
  byQueue(
    'podgate_stalled_pods',
    'The part of the released pods that cannot run, by cause.',
    ({ unbound = 0, onDownNodes = 0 }) => [
      ['NoNode', unbound],
      ['NodeNotReady', onDownNodes],
    ],
    'cause',
  ),
  byQueue(
    'podgate_waiting_pods',
    'Waiting pods, by reason, with those that parked work will make.',
    ({ reasons }) => byReason(reasons),
    'reason',
  ),
  byQueue('podgate_parked_workloads', 'Workloads that wait without pods.', ({ parked = 0 }) => parked),
  byQueue(
    'podgate_budget_hours',
    "The resource-hours of the queue's budget.",
    ({ budgets = [] }) => budgets.map(({ resource, hours }) => [resource, hours]),
    'resource',
  ),
  byQueue(
    'podgate_budget_left_hours',
    'What is left of those. Work that was running can take it below 0.',
    ({ budgets = [] }, at) => budgets.map((budget) => [budget.resource, leftAt(budget, at)]),
    'resource',
  ),
  byQueue('podgate_oldest_wait_seconds', 'The longest wait that has not ended, or 0.', ({ oldestSince }, at) =>
    oldestSince ? Math.max(0, at - Date.parse(oldestSince)) / 1000 : 0,
  ),
];

/** The series that only the leader has. Each scrape builds them afresh, so none outlives its queue or the Lease. */
export class QueueMetrics {
  readonly #metrics;
  readonly #nodes: NodeMetrics;
  readonly #resources = new ResourceMetrics();
  #status: Status | undefined;
  #sampledAt = 0;

  constructor(
    registry: Registry,
    private readonly engine: Engine,
  ) {
    this.#nodes = new NodeMetrics(registry);
    const registers = [registry];
    const gauge = (name: string, help: string, labelNames: readonly string[]): Gauge =>
      new Gauge({ name, help, labelNames, registers });
    this.#metrics = {
      unmanaged: gauge('podgate_unmanaged_usage', 'What pods that podgate does not manage hold.', ['resource']),
      windowStart: gauge(
        'podgate_window_start_timestamp_seconds',
        "When a window's present or next occurrence starts.",
        ['window'],
      ),
      windowOpen: gauge('podgate_window_open', '1 while the window lasts.', ['window']),
      strays: gauge('podgate_unknown_queue_pods', 'Waiting pods whose queue is not in the policy.', []),
    };
  }

  /** Charges the time since the last sample at that sample's usage. A replica that does not lead has no `status`. */
  sample(status: Status | undefined, now: number): void {
    const seconds = Math.min(Math.max(now - this.#sampledAt, 0), LONGEST_GAP_MS) / 1000;
    this.#resources.sample(status, seconds);
    this.#status = status;
    this.#sampledAt = now;
  }

  /** Sets the registry's series from the last sample. */
  async publish(): Promise<void> {
    const pods = this.#status && (await gradually(this.#strays()));
    const { unmanaged, strays, windowStart, windowOpen } = this.#metrics;
    if (pods === undefined) strays.remove({});
    else strays.set(pods);
    this.#nodes.publish(this.#status?.nodes);
    for (const gauge of [unmanaged, windowStart, windowOpen]) gauge.reset();
    for (const { name: window, from, open } of this.#status?.windows ?? []) {
      windowStart.set({ window }, Date.parse(from) / 1000);
      windowOpen.set({ window }, Number(open));
    }
    for (const { resource, held } of this.#status?.unmanaged ?? [])
      unmanaged.set({ resource }, toNumber(parseQuantity(held)));
  }

  /** The series that are not in the registry, all from the last sample before this call. */
  texts(): AsyncGenerator<string>[] {
    return [textOf(QUEUE_METRICS, { queues: this.#status?.queues ?? [], at: this.#sampledAt }), this.#resources.text()];
  }

  /** Tenants choose these queue names, so they do not become labels. */
  *#strays(): Stepwise<number> {
    let pods = 0;
    const view = this.engine.view();
    for (const group of view.groupsByKey.values()) {
      yield;
      if (view.queueOf(group)) continue;
      for (const { state, members } of group.podSets)
        if (state === 'waiting' || state === 'blocked') pods += members.size;
    }
    return pods;
  }
}
