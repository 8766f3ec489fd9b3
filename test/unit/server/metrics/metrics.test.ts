import { spawnSync } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { chartFolder } from '../../../../deploy/sandbox/chart.ts';
import { helm, promtool } from '../../../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../../../deploy/sandbox/programs/finder.ts';
import { Workspace } from '../../../../deploy/sandbox/workspace.ts';
import { needsPerson, REASONS } from '../../../../policies/published/reasons.ts';
import { Metrics } from '../../../../server/metrics/metrics.ts';
import { parent, policyOf, queue, Story } from '../../../support/engine.ts';
import { seriesIn, sumOf } from '../../../support/metrics.ts';
import { gpuNodes } from '../../../support/gpu-nodes.ts';
import { namesUnder } from '../../../support/reference.ts';
import { METRICS } from '../../../../server/metrics/catalog.ts';

const teams = [parent('org'), queue('a', { cpu: 2 }, { parent: 'org' }), queue('b', { cpu: 2 }, { parent: 'org' })];

/** A leader whose queue a runs 3.5 CPUs on a quota of 2, and has one pod waiting. */
function given() {
  const story = new Story(policyOf(...teams)).submit('a/run', { cpu: 3.5 }).submit('a/wait', { cpu: 1 });
  const { engine } = story;
  const controller = {
    engine,
    activity: new EventEmitter(),
    leading: true,
    lastContactAt: story.now,
    get status() {
      return story.status;
    },
  };
  const metrics = new Metrics({ controller, certificateExpiresAt: () => story.expiresAt, now: () => story.now });
  const scrape = async (after = 0) => {
    story.now += after;
    return seriesIn(await text(await metrics.scrape()));
  };
  return { story, controller, metrics, scrape };
}

const cpuOfA = '{queue="a",resource="cpu",flavor=""}';

test('a sum over queues counts each quota and each pod once, though they have a parent', async () => {
  const { story, scrape } = given();
  story.submit('typo/pod', { cpu: 1 });
  const series = await scrape(60_000);
  const sums = ['quota', 'usage', 'borrowed'].map((name) => sumOf([series], `podgate_queue_${name}`));
  expect(sums).toEqual([4, 3.5, 1.5]);
  expect(series).toMatchObject({
    'podgate_queue_info{queue="a",parent="org"}': 1,
    'podgate_running_pods{queue="a"}': 1,
    'podgate_waiting_pods{queue="a",reason="QuotaFull"}': 1,
    'podgate_oldest_wait_seconds{queue="a"}': expect.closeTo(60, 0),
    'podgate_evictions_total{queue="b",rule="reclaim"}': 0,
    podgate_unknown_queue_pods: 1,
  });
});

test('the series on nodes come with placement, and end with the Lease', async () => {
  const { story, controller, scrape } = given();
  const onNodes = async () => Object.entries(await scrape()).filter(([name]) => name.includes('_nodes'));
  expect(await onNodes()).toEqual([]);
  story.withNodes(gpuNodes(2)).edit(queue('c', { gpu: 16 }, { placement: true }));
  story.submit('c/small', { gpu: 1 }).submitGroup('c/big', 1, { gpu: 9 });
  const labels = '{resource="nvidia.com/gpu",flavor=""}';
  expect(await onNodes()).toEqual([
    ['podgate_usable_nodes{flavor=""}', 2],
    [`podgate_nodes_offered${labels}`, 16],
    [`podgate_nodes_free${labels}`, 15],
    [`podgate_whole_nodes_free${labels}`, 1],
  ]);
  expect(await scrape()).toMatchObject({ 'podgate_waiting_pods{queue="c",reason="NoSuchNodes"}': 1 });
  controller.leading = false;
  expect(await onNodes()).toEqual([]);
});

test('resource-seconds grow only while the replica leads and runs', async () => {
  const { controller, scrape } = given();
  const spent = async (after) => (await scrape(after))[`podgate_resource_seconds_total${cpuOfA}`];
  expect([await spent(0), await spent(2000)]).toEqual([0, 7]);
  controller.leading = false;
  expect([await spent(0), await spent(4000)]).toEqual([undefined, undefined]);
  controller.leading = true;
  expect([await spent(4000), await spent(3_600_000)]).toEqual([7, 7 + 5 * 3.5]);
});

test('a former leader reports only on itself and on the writes that it made', async () => {
  const { story, controller, scrape } = given();
  const pod = { queue: 'a', queuedAt: story.now - 90_000 };
  controller.activity.emit('released', { pod, at: story.now });
  controller.activity.emit('evicted', pod, 'reclaim');
  await scrape();
  Object.assign(controller, { leading: false, policyProblem: 'invalid' });
  const series = await scrape(3000);
  expect(Object.keys(series).filter((name) => !/releases|evictions|podgate_wait_/.test(name))).toHaveLength(3);
  expect(series).toMatchObject({
    podgate_leader: 0,
    podgate_policy_valid: 0,
    podgate_watch_staleness_seconds: 3,
    'podgate_releases_total{queue="a"}': 1,
    'podgate_wait_seconds_sum{queue="a"}': 90,
    'podgate_evictions_total{queue="a",rule="reclaim"}': 1,
  });
  story.expiresAt = 5000;
  expect((await scrape()).podgate_certificate_expiry_timestamp_seconds).toBe(5);
});

test('a queue that leaves the policy leaves no series', async () => {
  const { story, scrape } = given();
  const ofA = async () => Object.keys(await scrape(1000)).filter((series) => series.includes('queue="a"'));
  expect(await ofA()).not.toEqual([]);
  story.edit(queue('b', { cpu: 2 }));
  expect(await ofA()).toEqual([]);
});

test('a queue with no rows has only the series that need no resource', async () => {
  const { story, scrape } = given();
  story.edit(...teams, queue('bare', {}, { parent: 'org' }));
  const series = Object.keys(await scrape()).filter((name) => name.includes('queue="bare"'));
  expect(series).toContain('podgate_running_pods{queue="bare"}');
  expect(series.filter((name) => name.includes('resource='))).toEqual([]);
});

test('a parent has the series of the pods that are charged to it directly', async () => {
  const { story, scrape } = given();
  story.edit(teams[0], teams[2]);
  await scrape();
  const cpu = '{queue="org",resource="cpu",flavor=""}';
  expect(await scrape(2000)).toMatchObject({
    'podgate_running_pods{queue="org"}': 1,
    [`podgate_queue_quota${cpu}`]: 0,
    [`podgate_queue_usage${cpu}`]: 3.5,
    [`podgate_queue_borrowed${cpu}`]: 3.5,
    [`podgate_resource_seconds_total${cpu}`]: 7,
  });
});

test('pods that name a queue by an alias count under its own name, and are no strays', async () => {
  const { story, controller, scrape } = given();
  story.edit(queue('new', { cpu: 4 }, { aliases: ['a'] }));
  const pod = { namespace: 'team', queue: 'a', queuedAt: story.now };
  controller.activity.emit('released', { pod, at: story.now });
  controller.activity.emit('evicted', pod, 'reclaim');
  expect(await scrape()).toMatchObject({
    podgate_unknown_queue_pods: 0,
    'podgate_waiting_pods{queue="new",reason="QuotaFull"}': 1,
    'podgate_releases_total{queue="new"}': 1,
    'podgate_evictions_total{queue="new",rule="reclaim"}': 1,
  });
});

test('a long scrape comes in chunks, and a policy edit in the middle does not tear it', async () => {
  const { story, metrics } = given();
  const licences = Array.from({ length: 5000 }, (_, index) => [`example.com/l${index}`, 1]);
  story.edit(queue('a', Object.fromEntries(licences)));
  const chunks = [];
  for await (const chunk of await metrics.scrape()) {
    if (chunks.push(chunk) !== 2) continue;
    story.edit(...teams);
    metrics.sample();
  }
  expect(chunks.length).toBeGreaterThan(10);
  const series = Object.keys(seriesIn(chunks.join('')));
  expect(series.filter((name) => name.includes('resource="example.com/'))).toHaveLength(4 * 5000);
});

test('a histogram counts each value in every bucket that holds it', async () => {
  const { metrics, scrape } = given();
  for (const milliseconds of [1, 250, 20_000]) metrics.reviewed('/mutate/pods', 200, milliseconds);
  const labels = 'path="/mutate/pods",code="200"';
  expect(await scrape()).toMatchObject({
    [`podgate_review_seconds_bucket{le="0.001",${labels}}`]: 1,
    [`podgate_review_seconds_bucket{le="0.1",${labels}}`]: 1,
    [`podgate_review_seconds_bucket{le="0.25",${labels}}`]: 2,
    [`podgate_review_seconds_bucket{le="+Inf",${labels}}`]: 3,
    [`podgate_review_seconds_sum{${labels}}`]: 20.251,
    [`podgate_review_seconds_count{${labels}}`]: 3,
  });
});

test('the name that a node gives to a device stays one label value', async () => {
  const { story, scrape } = given();
  const [change] = gpuNodes(1);
  const node = { ...change.node, allocatable: [['a.b/"c\\d\ne', 1]] };
  story.withNodes([{ ...change, node }]).edit(queue('c', { gpu: 1 }, { placement: true }));
  expect(await scrape()).toHaveProperty([String.raw`podgate_nodes_offered{resource="a.b/\"c\\d\ne",flavor=""}`], 1);
});

const rulesFile = `${chartFolder}/files/alerts.yaml`;
const alerts = parse(readFileSync(rulesFile, 'utf8'));
const { rules } = alerts.groups[0];
const dashboard = JSON.parse(readFileSync(`${chartFolder}/files/dashboard.json`, 'utf8'));
const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const page = readFileSync('docs/metrics.md', 'utf8');

test('the page lists exactly the metrics, their labels and the alerts', () => {
  expect(namesUnder(page, 'Series')).toEqual(METRICS.map(({ name }) => name).sort());
  for (const { name, labelNames } of METRICS)
    expect(page).toContain(`| \`${name}\` | ${labelNames.join(', ')} |`.replace('  ', ' '));
  expect(namesUnder(page, 'Alerts')).toEqual(rules.map(({ alert }) => alert).sort());
});

test('the dashboard and the alerts ask only for metrics, labels and reasons that exist', () => {
  const labelsOf = new Map(
    METRICS.flatMap(({ name, type, labelNames }) =>
      (type === 'histogram' ? ['_bucket', '_sum', '_count'] : ['']).map((end) => [name + end, labelNames]),
    ),
  );
  const variables = dashboard.templating.list.filter(({ type }) => type === 'query').map(({ query }) => query);
  for (const query of [...queries, ...variables, ...rules.map(({ expr }) => expr)]) {
    const names = query.match(/podgate_\w+/g);
    expect([...labelsOf.keys()]).toEqual(expect.arrayContaining(names));
    const used = [...query.matchAll(/(\w+)=~?"|by \((.*?)\)|, (\w+)\)$/g)].flatMap(([, a, b, c]) =>
      (a ?? b ?? c).split(', '),
    );
    expect(['le', ...labelsOf.get(names[0])], query).toEqual(expect.arrayContaining(used));
    expect(REASONS).toEqual(expect.arrayContaining(/reason=~"(.*?)"/.exec(query)?.[1].split('|') ?? []));
  }
});

test('the alert on stuck pods names each reason that needs a person, except a pause or a hold, which a person chose', () => {
  const { expr } = rules.find(({ alert }) => alert === 'PodgatePodsStuck');
  expect(/reason=~"(.*?)"/.exec(expr)[1].split('|')).toEqual(
    REASONS.filter((reason) => needsPerson(reason) && !['QueuePaused', 'Held'].includes(reason)),
  );
});

describe('with promtool and Helm', () => {
  const workspace = new Workspace();
  const paths = new Map();
  const run = (program, ...args) => workspace.run(paths.get(program), args);
  beforeAll(async () => {
    for (const program of [promtool, helm]) paths.set(program, await new ProgramFinder(workspace).find(program));
  }, 300_000);
  afterAll(() => workspace.close());

  const buckets = (fast) => ({
    'podgate_review_seconds_bucket{le="1"}': `0+${fast}x60`,
    'podgate_review_seconds_bucket{le="10"}': '0+100x60',
    'podgate_review_seconds_bucket{le="+Inf"}': '0+100x60',
  });
  const healthy = {
    'podgate_leader{instance="one"}': '1x60',
    'podgate_leader{instance="two"}': '0x60',
    'podgate_policy_valid{instance="one"}': '1x60',
    'podgate_watch_staleness_seconds{instance="one"}': '30x60',
    'podgate_certificate_expiry_timestamp_seconds{instance="one"}': '700000x60',
    'podgate_review_seconds_count{code="200"}': '0+1000x60',
    'podgate_review_seconds_count{code="500"}': '0+1x60',
    'podgate_waiting_pods{queue="a",reason="QuotaFull"}': '9x60',
    'podgate_oldest_wait_seconds{queue="a"}': '90000x60',
    'podgate_queue_paused{queue="a"}': '1x60',
    podgate_unknown_queue_pods: '0x60',
    'podgate_budget_hours{queue="a"}': '100x60',
    'podgate_budget_left_hours{queue="a"}': '11x60',
    ...buckets(100),
  };
  const faults = [
    [undefined, {}],
    [undefined, { 'podgate_leader{instance="one"}': '1x43 0x16' }],
    ['PodgateNoLeader', { 'podgate_leader{instance="one"}': '0x60' }],
    ['PodgateNoLeader', { 'podgate_leader{instance="one"}': '1x9', 'podgate_leader{instance="two"}': '0x9' }],
    ['PodgatePolicyInvalid', { 'podgate_policy_valid{instance="two"}': '0x60' }],
    ['PodgateWatchStale', { 'podgate_watch_staleness_seconds{instance="one"}': '0+60x60' }],
    ['PodgateCertificateExpiring', { 'podgate_certificate_expiry_timestamp_seconds{instance="one"}': '600000x60' }],
    ['PodgateReviewsSlow', buckets(90)],
    ['PodgateReviewsFailing', { 'podgate_review_seconds_count{code="500"}': '0+50x60' }],
    ['PodgatePodsStuck', { 'podgate_waiting_pods{queue="a",reason="NeverFits"}': '1x60' }],
    ['PodgateUnknownQueue', { podgate_unknown_queue_pods: '2x60' }],
    ['PodgateBudgetNearlySpent', { 'podgate_budget_left_hours{queue="a"}': '10x60' }],
    ['PodgateLongWait', { 'podgate_queue_paused{queue="a"}': '0x60' }],
  ];

  test('each alert fires for its own fault, and none on a healthy cluster or at a handover', async () => {
    expect(faults.map(([alert]) => alert)).toEqual(expect.arrayContaining(rules.map(({ alert }) => alert)));
    const tests = faults.map(([alert, fault]) => ({
      interval: '1m',
      input_series: Object.entries({ ...healthy, ...fault }).map(([series, values]) => ({ series, values })),
      promql_expr_test: [
        {
          expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
          eval_time: '45m',
          exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
        },
      ],
    }));
    const file = workspace.write('alerts-test.yaml', stringify({ rule_files: [rulesFile], tests }));
    expect(await run(promtool, 'test', 'rules', file)).toContain('SUCCESS');
  });

  test('Prometheus reads a scrape, and finds no fault with it', async () => {
    const { story, metrics } = given();
    story.withNodes(gpuNodes(1)).edit(...teams, queue('c', { gpu: 8 }, { placement: true }));
    metrics.reviewed('/mutate/pods', 200, 1);
    const input = await text(await metrics.scrape());
    const { status, stderr } = spawnSync(paths.get(promtool), ['check', 'metrics'], { input, encoding: 'utf8' });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  });

  test("the dashboard's queries parse", async () => {
    const records = queries.map((query, i) => ({ record: `query${i}`, expr: query.replace(/\$__\w+/g, '5m') }));
    const file = workspace.write('queries.yaml', stringify({ groups: [{ name: 'dashboard', rules: records }] }));
    expect(await run(promtool, 'check', 'rules', file)).toContain(`${queries.length} rules found`);
  });

  test('the chart leads Prometheus to the health port, and ships the rules and the dashboard unchanged', async () => {
    const values = workspace.write('values.yaml', /```yaml\n(.*?)```/s.exec(page)[1]);
    const render = (...flags) =>
      run(helm, 'template', 'podgate', chartFolder, '--kube-version', '1.28.0', '--values', values, ...flags);
    const objects = parseAllDocuments(await render()).map((document) => document.toJS());
    const find = (kind, name = 'podgate') => objects.find((o) => o?.kind === kind && o.metadata.name === name);
    const [monitor, service] = [find('ServiceMonitor'), find('Service', 'podgate-metrics')];
    const pod = find('Deployment').spec.template;
    expect(monitor.metadata.labels.release).toBe('prometheus');
    expect(service.metadata.labels).toMatchObject(monitor.spec.selector.matchLabels);
    expect(pod.metadata.labels).toMatchObject(service.spec.selector);
    const { targetPort } = service.spec.ports.find(({ name }) => name === monitor.spec.endpoints[0].port);
    expect(pod.spec.containers[0].readinessProbe.httpGet.port).toBe(targetPort);
    expect(find('PrometheusRule').spec).toEqual(alerts);
    expect(JSON.parse(find('ConfigMap', 'podgate-dashboard').data['podgate.json'])).toEqual(dashboard);
    await expect(render('--set', 'service.externalName=podgate.example')).rejects.toThrow('outside the cluster');
  });
});
