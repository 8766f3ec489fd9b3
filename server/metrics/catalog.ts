// Every metric that podgate serves.
import { CAUSES } from '../../policies/pods/causes.ts';
import { inUnits, parseQuantity } from '../../policies/pods/quantity.ts';
import { leftAt } from '../../policies/published/calendar.ts';
import type { NodeResourceStatus, QueueStatus, Status } from '../../policies/published/status.ts';
import type { Histogram, Metric, Series } from './exposition.ts';
import { sharesOf, type Share } from './shares.ts';

/** A replica's own writes in one queue, so a sum over replicas holds each of them once. */
export interface Writes {
  readonly waits: Histogram;
  /** By rule. */
  readonly evictions: Map<string, number>;
}

/** What one scrape reads. Only the leader has a `status` and `strayPods`. */
export interface Scrape {
  readonly at: number;
  readonly leading: boolean;
  readonly isPolicyValid: boolean;
  readonly lastContactAt: number;
  readonly certificateExpiresAt: number | undefined;
  readonly reviews: readonly Series[];
  readonly writes: readonly (readonly [queue: string, writes: Writes])[];
  readonly status: Status | undefined;
  readonly secondsOf: (share: Share) => number;
  readonly strayPods: number | undefined;
}

/** Some series of one metric, without its name. */
type Reading = Pick<Metric<Scrape>, 'labelNames' | 'series'>;

const metricOf =
  (type: Metric<Scrape>['type']) =>
  (name: string, help: string, reading: Reading): Metric<Scrape> => ({ name, type, help, ...reading });
const gauge = metricOf('gauge');
const counter = metricOf('counter');
const histogram = metricOf('histogram');

const by = (labelNames: readonly string[], series: Reading['series']): Reading => ({ labelNames, series });

const single = (read: (scrape: Scrape) => number | undefined): Reading => by([], (scrape) => [[[], read(scrape)]]);

const byQueue = (read: (queue: QueueStatus, at: number) => number): Reading =>
  by(['queue'], ({ status, at }) => (status?.queues ?? []).map((queue) => [[queue.name], read(queue, at)]));

const byQueueAnd = (label: string, read: (queue: QueueStatus, at: number) => [string, number][]): Reading =>
  by(['queue', label], function* ({ status, at }) {
    for (const queue of status?.queues ?? [])
      for (const [text, value] of read(queue, at)) yield [[queue.name, text], value];
  });

const byReason = (read: (queue: QueueStatus) => QueueStatus['wouldWait']): Reading =>
  byQueueAnd('reason', (queue) => (read(queue) ?? []).map(({ reason, pods }) => [reason, pods]));

const byShare = (read: (share: Share, scrape: Scrape) => number): Reading =>
  by(['queue', 'resource', 'flavor'], function* (scrape) {
    for (const share of sharesOf(scrape.status?.queues ?? []))
      yield [[share.queue, share.resource, share.flavor], read(share, scrape)];
  });

const byNodeResource = (read: (row: NodeResourceStatus) => number | undefined): Reading =>
  by(['resource', 'flavor'], function* ({ status }) {
    for (const { flavor = '', resources } of status?.nodes ?? [])
      for (const row of resources) yield [[row.resource, flavor], read(row)];
  });

const amountIn = (quantity: string): number => inUnits(parseQuantity(quantity));

/** `podgate evict` does its own writes, so the leader cannot count those. */
const RULES = CAUSES.filter((cause) => cause !== 'operator');

const OF_REPLICA = [
  histogram(
    'podgate_review_seconds',
    'How long reviews took to answer, by path and HTTP status.',
    by(['path', 'code'], ({ reviews }) => reviews),
  ),
  gauge(
    'podgate_leader',
    '1 on the replica that releases pods.',
    single(({ leading }) => Number(leading)),
  ),
  gauge(
    'podgate_policy_valid',
    '1 while the stored policy is the one in force.',
    single(({ isPolicyValid }) => Number(isPolicyValid)),
  ),
  gauge(
    'podgate_watch_staleness_seconds',
    'Time since the watch on pods last heard from the API server.',
    single(({ at, lastContactAt }) => (at - lastContactAt) / 1000),
  ),
  gauge(
    'podgate_certificate_expiry_timestamp_seconds',
    'When the served certificate expires.',
    single(({ certificateExpiresAt: at }) => at && at / 1000),
  ),
  counter(
    'podgate_releases_total',
    'Pods released.',
    by(['queue'], ({ writes }) => writes.map(([queue, { waits }]) => [[queue], waits.count])),
  ),
  counter(
    'podgate_evictions_total',
    "Pods evicted, by the victim's queue and the rule.",
    by(['queue', 'rule'], function* ({ writes }) {
      for (const [queue, { evictions }] of writes)
        for (const rule of RULES) yield [[queue, rule], evictions.get(rule) ?? 0];
    }),
  ),
  histogram(
    'podgate_wait_seconds',
    'How long released pods had waited.',
    by(['queue'], ({ writes }) => writes.map(([queue, { waits }]) => [[queue], waits])),
  ),
];

const OF_QUEUES = [
  gauge(
    'podgate_queue_info',
    'Always 1. Names the parent.',
    byQueueAnd('parent', ({ parent = '' }) => [[parent, 1]]),
  ),
  gauge(
    'podgate_queue_paused',
    '1 while the queue is paused.',
    byQueue(({ paused }) => Number(paused)),
  ),
  gauge(
    'podgate_queue_enforced',
    '0 while the queue only observes.',
    byQueue(({ enforce }) => Number(enforce !== false)),
  ),
  gauge(
    'podgate_would_wait_pods',
    'Running pods that would have waited, by reason.',
    byReason(({ wouldWait }) => wouldWait),
  ),
  gauge(
    'podgate_running_pods',
    'Released pods that are still charged.',
    byQueue(({ running }) => running),
  ),
  gauge(
    'podgate_stalled_pods',
    'The part of the released pods that cannot run, by cause.',
    byQueueAnd('cause', ({ unbound = 0, onDownNodes = 0 }) => [
      ['NoNode', unbound],
      ['NodeNotReady', onDownNodes],
    ]),
  ),
  gauge(
    'podgate_waiting_pods',
    'Waiting pods, by reason, with those that parked work will make.',
    byReason(({ reasons }) => reasons),
  ),
  gauge(
    'podgate_parked_workloads',
    'Workloads that wait without pods.',
    byQueue(({ parked = 0 }) => parked),
  ),
  gauge(
    'podgate_budget_hours',
    "The resource-hours of the queue's budget.",
    byQueueAnd('resource', ({ budgets = [] }) => budgets.map(({ resource, hours }) => [resource, hours])),
  ),
  gauge(
    'podgate_budget_left_hours',
    'What is left of those. Work that was running can take it below 0.',
    byQueueAnd('resource', ({ budgets = [] }, at) => budgets.map((budget) => [budget.resource, leftAt(budget, at)])),
  ),
  gauge(
    'podgate_oldest_wait_seconds',
    'The longest wait that has not ended, or 0.',
    byQueue(({ oldestSince }, at) => (oldestSince ? Math.max(0, at - Date.parse(oldestSince)) / 1000 : 0)),
  ),
  gauge(
    'podgate_queue_quota',
    "The queue's own quota.",
    byShare(({ quota }) => quota),
  ),
  gauge(
    'podgate_queue_usage',
    "What the queue's own pods are charged.",
    byShare(({ used }) => used),
  ),
  gauge(
    'podgate_queue_borrowed',
    'The part of the usage that is over the quota.',
    byShare(({ borrowed }) => borrowed),
  ),
  counter(
    'podgate_resource_seconds_total',
    'Usage multiplied by time.',
    byShare((share, { secondsOf }) => secondsOf(share)),
  ),
  gauge(
    'podgate_unknown_queue_pods',
    'Waiting pods whose queue is not in the policy.',
    single(({ strayPods }) => strayPods),
  ),
];

const OF_CLUSTER = [
  gauge(
    'podgate_usable_nodes',
    'Nodes that are Ready and not cordoned.',
    by(['flavor'], ({ status }) => (status?.nodes ?? []).map(({ flavor = '', count }) => [[flavor], count])),
  ),
  gauge(
    'podgate_nodes_offered',
    'What the usable nodes offer.',
    byNodeResource(({ offered }) => amountIn(offered)),
  ),
  gauge(
    'podgate_nodes_free',
    'The part of that which no pod takes.',
    byNodeResource(({ free }) => (free === undefined ? undefined : amountIn(free))),
  ),
  gauge(
    'podgate_whole_nodes_free',
    'Nodes that have the device, and none of it taken.',
    byNodeResource(({ wholeNodesFree }) => wholeNodesFree),
  ),
  gauge(
    'podgate_unmanaged_usage',
    'What pods that podgate does not manage hold.',
    by(['resource'], ({ status }) =>
      (status?.unmanaged ?? []).map(({ resource, held }) => [[resource], amountIn(held)]),
    ),
  ),
  gauge(
    'podgate_window_start_timestamp_seconds',
    "When a window's present or next occurrence starts.",
    by(['window'], ({ status }) => (status?.windows ?? []).map(({ name, from }) => [[name], Date.parse(from) / 1000])),
  ),
  gauge(
    'podgate_window_open',
    '1 while the window lasts.',
    by(['window'], ({ status }) => (status?.windows ?? []).map(({ name, open }) => [[name], Number(open)])),
  ),
];

export const METRICS: readonly Metric<Scrape>[] = [...OF_REPLICA, ...OF_QUEUES, ...OF_CLUSTER];
