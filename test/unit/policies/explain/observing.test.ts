import { EventEmitter } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { doubtsAbout } from '../../../../policies/config/doubts.ts';
import { formatUsage, parseUsage } from '../../../../policies/published/usage.ts';
import { usageReport } from '../../../../tools/commands/usage/report.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { diffPolicies, onEnforcing } from '../../../../tools/simulate/diff/preview.ts';
import { describeStatus } from '../../../../tools/commands/status/view.ts';
import { csvLines, tableLines } from '../../../../tools/commands/usage/view.ts';
import { treeOf } from '../../../../tools/page/tree.ts';
import { given, parent, policyOf, queue } from '../../../support/engine.ts';
import { seriesIn } from '../../../support/metrics.ts';
import { placing, rack } from '../../../support/racks.ts';
import { Metrics } from '../../../../server/metrics/metrics.ts';
import { parseStatus } from '../../../../tools/work/status.ts';

const overQuota = () =>
  given(queue('q', { cpu: 2 }, { enforce: false }))
    .submit('q/a', { cpu: 2 })
    .submit('q/b', { cpu: 1 });
const squeezed = (lines) => lines.map((line) => line.replace(/ +/g, ' '));

async function seriesOf({ engine, status, now }) {
  const controller = { engine, status, leading: true, activity: new EventEmitter(), lastContactAt: now };
  const metrics = new Metrics({ controller, certificateExpiresAt: () => undefined, now: () => now });
  return seriesIn(await text(await metrics.scrape()));
}

test('the status, its table, the page and the metrics say what would have waited', async () => {
  const cluster = overQuota().restart();
  const status = parseStatus(JSON.stringify(cluster.status));
  expect(status.queues).toMatchObject([{ enforce: false, wouldWait: [{ reason: 'QuotaFull', pods: 1 }] }]);
  expect(squeezed(describeStatus(status, 0)).at(-1)).toMatch(/^q \(observed\) .* would have waited: QuotaFull 1$/);
  expect(treeOf(status)[0].observed).toBe('would have waited: QuotaFull 1');
  expect(await seriesOf(cluster)).toMatchObject({
    'podgate_queue_enforced{queue="q"}': 0,
    'podgate_would_wait_pods{queue="q",reason="QuotaFull"}': 1,
  });
  expect(cluster.finish('q/b').status.queues[0].wouldWait).toEqual([]);
  expect(JSON.stringify(cluster.edit(queue('q', { cpu: 2 })).status)).not.toMatch(/enforce|wouldWait/);
});

test('usage gives their hours apart, in each format', () => {
  const { view, now } = overQuota().wait('2h');
  const report = usageReport(parseUsage(formatUsage(view.history.recordAt(now), () => true)), now, {
    since: now - 1,
    by: 'queue',
  });
  expect(report.rows[0].wouldHaveWaited).toEqual({ cpu: 2, pods: 2 });
  expect(squeezed(tableLines(report, 'queue')).slice(2).filter(Boolean)).toEqual([
    'QUEUE cpu pods',
    'q 6.00 4.00',
    'Of that, by pods that would have waited:',
    'QUEUE cpu pods',
    'q 2.00 2.00',
  ]);
  expect(csvLines(report, 'queue')[0]).toBe('queue,cpu,pods,would-wait cpu,would-wait pods');
});

test('in the record, that part stays and goes with its resource, and crowds out none', () => {
  const names = Array.from({ length: 20 }, (_, i) => `example.com/r${i}`);
  const both = (some) => some.flatMap((name) => [name, `would-wait ${name}`]);
  const hours = Object.fromEntries(both(names).map((name) => [name, [1]]));
  const text = formatUsage(
    { at: 0, rows: [{ queue: 'q', user: '', using: {}, decayed: {}, hours }] },
    (_, name) => name === names[19],
  );
  expect(Object.keys(parseUsage(text).rows[0].hours)).toEqual(both([...names.slice(0, 15), names[19]]));
});

test('a diff that enforces a queue lists no running pod, and warns if it is over the new quota', () => {
  const cluster = overQuota().submit('q/pinned', {}, { spec: { nodeName: 'n' } });
  cluster.change('q/pinned', (pod) => (pod.metadata.annotations['podgate.dev/would-wait'] = 'PinnedNode'));
  const snapshot = {
    pods: [...cluster.pods.values()].map((pod) => recordOf(pod)),
    namespaces: [],
    workloads: [],
    budgets: [],
    now: cluster.now,
  };
  const warnings = (...next) => onEnforcing(snapshot, cluster.policy, policyOf(...next));
  const pinned = expect.stringContaining('1 of its pods');
  expect(diffPolicies(snapshot, cluster.policy, policyOf(queue('q', { cpu: 2 })))).toEqual([]);
  expect(warnings(queue('q', { cpu: 2 }))).toEqual([expect.stringContaining('holds 3 of 2 cpu'), pinned]);
  expect(warnings(queue('q', { cpu: 3 }))).toEqual([pinned]);
  expect(warnings(parent('all', { quota: { cpu: 1 } }), queue('q', { cpu: 2 }, { parent: 'all' }))).toEqual([pinned]);
  expect(warnings(queue('q', { cpu: 1 }, { enforce: false }))).toEqual([]);
});

test('an observed queue is doubted only in a tree with an enforced one', () => {
  const doubts = (more) =>
    doubtsAbout(policyOf(parent('all', { enforce: false }), queue('a', {}, { parent: 'all' }), queue('b', {}, more)));
  expect([doubts({ parent: 'all' }), doubts({})]).toEqual([[], []]);
  expect(doubts({ parent: 'all', enforce: true })).toEqual([
    { path: ['queues', 'a'], message: expect.stringContaining('never evicted') },
  ]);
});

test('with placement, the status gives what unmanaged pods hold of each limited resource', async () => {
  const cluster = placing([rack('r', 2)]).submit('q/own', { gpu: 1 });
  cluster
    .outsider('x/a', 'r-0', { gpu: 2, cpu: 1 })
    .outsider('x/b', 'r-1', { gpu: 4 })
    .outsider('x/b', 'r-1', { gpu: 3 });
  expect(cluster.status.unmanaged).toEqual([{ resource: 'nvidia.com/gpu', held: '5' }]);
  expect(describeStatus(cluster.status, 0).join()).toContain('does not manage hold 5 nvidia.com/gpu');
  expect(await seriesOf(cluster)).toMatchObject({ 'podgate_unmanaged_usage{resource="nvidia.com/gpu"}': 5 });
  expect(cluster.outsider('x/a').status.unmanaged[0].held).toBe('3');
  expect(overQuota().status.unmanaged).toBeUndefined();
});
