import { EventEmitter } from 'node:events';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nodeRecordOf } from '../../../../policies/nodes/records.ts';
import { Recorder } from '../../../../policies/record/recorder.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { Metrics } from '../../../../server/metrics/metrics.ts';
import { traceLines } from '../../../../tools/commands/history/trace.ts';
import { usageReport } from '../../../../tools/commands/usage/report.ts';
import { replay } from '../../../../tools/simulate/replay.ts';
import { sheetOf } from '../../../../tools/simulate/trace/sheet.ts';
import { sortedWaits } from '../../../../tools/simulate/summary.ts';
import { traceOf } from '../../../../tools/simulate/trace/trace.ts';
import { nodeOf, parent, policyOf, queue, stamp, Story } from '../../../support/engine.ts';
import { seriesIn, sumOf } from '../../../support/metrics.ts';
import { gpus, rack, RACK } from '../../../support/racks.ts';

const GPU = 'nvidia.com/gpu';

class Recorded extends Story {
  runs = [];
  recorder = this.newRecorder(this.runs);

  newRecorder(runs) {
    const recorder = new Recorder({ view: () => this.view }, (run) => runs.push(run));
    for (const pod of this.pods.values()) recorder.put(recordOf(pod), false, undefined, this.now);
    recorder.listed(this.now);
    return recorder;
  }

  show(uid, pod) {
    const before = this.view.members.get(uid)?.pod;
    super.show(uid, pod);
    if (pod) this.recorder.put(recordOf(pod), !!before && !before.outcome, undefined, this.now);
    else this.recorder.remove(uid, this.now);
    return this;
  }
}

const recorded = (...parts) => new Recorded(policyOf(...(parts.length > 0 ? parts : [queue('q', gpus(8))])));
const traceIn = (runs) => traceOf(sheetOf(traceLines(runs).join('\n')), {});

test('a gang is one run, whatever members are replaced', () => {
  const cluster = recorded(queue('q', gpus(8), { placement: true })).addNodes(...rack('a', 1));
  cluster.submitGroup('q/gang', 2, gpus(2), { user: 'ada', maxRuntime: '9h' }).wait('1h').fail('q/gang-0').wait('30s');
  cluster.submit('q/again', gpus(2), { group: 'gang', groupSize: 2 }).wait('1h').finish('q/gang-1').finish('q/again');
  expect(cluster.delete('q/again', 'q/gang-1').runs).toMatchObject([
    {
      ...{ kind: 'Group', name: 'gang', namespace: 'team', queue: 'q', user: 'ada', nodes: ['a-0'], pods: 2 },
      ...{ resources: { [GPU]: '4' }, hours: { [GPU]: 8.0167 }, limitSeconds: 32_400, outcome: 'Succeeded' },
      ...{
        submittedAt: '2030-01-01T00:00:00.001Z',
        startedAt: '2030-01-01T00:00:00.002Z',
        endedAt: '2030-01-01T02:00:30.003Z',
      },
    },
  ]);
});

test.each([
  ['Failed', (cluster) => cluster.fail('q/g-0').finish('q/g-1')],
  ['Failed', (cluster) => cluster.fail('q/g-0').delete('q/g-1')],
  ['TimedOut', (cluster) => cluster.enforce('2h')],
  ['Cancelled', (cluster) => cluster.finish('q/g-0').terminate('q/g-1').fail('q/g-1')],
])('a run can end as %s: %#', (outcome, end) => {
  expect(end(recorded().submitGroup('q/g', 2, gpus(1), { maxRuntime: '1h' })).runs).toMatchObject([{ outcome }]);
});

test('a new replica counts the hours of a member that was replaced before it started', () => {
  const cluster = recorded().submitGroup('q/g', 2, gpus(1), { owner: 'g' }).wait('10h').delete('q/g-0');
  cluster.submit('q/g-2', gpus(1), { group: 'g', groupSize: 2, owner: 'g' }).wait('1h');
  cluster.recorder = cluster.newRecorder(cluster.runs);
  expect(cluster.wait('1h').finish('q/g-1').finish('q/g-2').runs).toMatchObject([{ hours: { [GPU]: 24 } }]);
});

test('a launcher does not split the GPUs of its workers in a trace', () => {
  const [cluster, terms] = [recorded(), { group: 'g', groupSize: 3 }];
  cluster.submit('q/launcher', { cpu: 1 }, terms).submit('q/a', gpus(4), terms).submit('q/b', gpus(4), terms);
  const [job] = traceIn(cluster.wait('1h').finish('q/launcher').finish('q/a').finish('q/b').runs).jobs;
  expect([job.size, job.requests.get(GPU)]).toEqual([2, 4_000_000_000n]);
});

test('a victim says who took its place, and work that never started leaves nothing', () => {
  const cluster = recorded(queue('q', gpus(1), { preemption: { lowerPriority: true } })).submit('q/low', gpus(1));
  cluster.submit('q/never', gpus(1)).submit('q/high', gpus(1), { priority: 1, user: 'bo' }).delete('q/never', 'q/low');
  expect(cluster.runs).toMatchObject([
    { name: 'low', outcome: 'Interrupted', interruptedBy: 'lowerPriority', preemptor: { name: 'high', user: 'bo' } },
  ]);
});

test('a replica that starts late finds the runs that ended, and gives one that goes on the same id', () => {
  const cluster = recorded().submitGroup('q/done', 2, gpus(1)).submitGroup('q/on', 2, gpus(1)).wait('1h');
  cluster.finish('q/done-0').finish('q/on-0').wait('1h').finish('q/done-1');
  const found = [];
  const late = cluster.newRecorder(found);
  late.put(recordOf(cluster.wait('1h').finish('q/on-1').pods.get('q/on-1')), true, undefined, cluster.now);
  expect([found.length, found]).toEqual([2, cluster.runs]);
});

test('names stay text in a spreadsheet, and come back whole in a trace', () => {
  const cluster = recorded(queue('2030', gpus(8))).submit(
    '2030/p',
    { cpu: 1.125, memory: '1Gi' },
    { user: '=cmd()', priority: -5 },
  );
  const { runs } = cluster.wait('1234ms').finish('2030/p');
  expect(traceLines(runs)[1]).toMatch(/^'2030,2030-01-01T00:00:00.001Z,1.23,1,-5,,'=cmd\(\),,1125m,1Gi,yes,/);
  expect(traceIn(runs)).toMatchObject({
    jobs: [{ queue: '2030', user: '=cmd()', priority: -5 }],
    resources: ['cpu', 'memory'],
  });
});

test('after a seeded day with failovers, usage, history and the metrics agree, and a replay gives the same waits', async () => {
  const sharing = { parent: 'lab', preemption: { reclaim: true } };
  const parts = [parent('lab'), queue('a', gpus(8), sharing), queue('b', gpus(8), sharing)];
  const cluster = recorded(...parts);
  const controller = {
    activity: new EventEmitter(),
    leading: true,
    lastContactAt: 0,
    engine: { view: () => cluster.view },
  };
  const metrics = new Metrics({ controller, certificateExpiresAt: () => undefined, now: () => cluster.now });
  const drawn = fc.record({
    at: fc.nat(17_000),
    ticks: fc.integer({ min: 50, max: 900 }),
    size: fc.integer({ min: 1, max: 3 }),
    team: fc.constantFrom('a', 'b'),
  });
  const jobs = fc
    .sample(fc.noBias(drawn), { seed: 27, numRuns: 110 })
    .map((job, i) => ({ ...job, name: `j${i}`, tries: 0, ids: [] }));
  const submit = (job) => {
    job.ids = Array.from({ length: job.size }, (_, i) => `${job.team}/${job.name}-${job.tries}-${i}`);
    job.tries++;
    for (const id of job.ids) cluster.submit(id, gpus(2), { owner: job.name, groupSize: job.size });
  };
  for (
    let tick = 0, began = cluster.now;
    cluster.runs.filter(({ outcome }) => outcome === 'Succeeded').length < jobs.length;
    tick++
  ) {
    const writes = cluster.runUntil(began + 5000 * tick + 1000).writes.length + cluster.runs.length;
    for (const job of jobs) {
      const admitted = job.ids[0] && stamp(cluster.pods.get(job.ids[0]), 'admitted-at');
      if (admitted && cluster.now >= Date.parse(admitted) + 5000 * job.ticks - 500)
        for (const id of job.ids.splice(0)) cluster.finish(id).delete(id);
      if (job.at === tick) submit(job);
    }
    for (let victim; (victim = jobs.find(({ ids }) => cluster.pods.get(ids[0])?.metadata.deletionTimestamp));) {
      cluster.delete(...victim.ids);
      submit(victim);
    }
    if (tick % 3000 === 1500) {
      const record = cluster.view.history.recordAt(cluster.now);
      cluster.restart().apply({ kind: 'usage', record }).settle();
    }
    if (writes !== cluster.writes.length + cluster.runs.length) controller.status = cluster.status;
    metrics.sample();
  }
  const sum = (rows) => rows.reduce((total, { hours }) => total + hours[GPU], 0);
  const byUsage = sum(
    usageReport(cluster.view.history.recordAt(cluster.now), cluster.now, { since: 0, by: 'queue' }).rows,
  );
  const byMetrics = sumOf([seriesIn(await text(await metrics.scrape()))], 'podgate_resource_seconds_total', GPU) / 3600;
  expect(cluster.runs.filter(({ outcome }) => outcome === 'Interrupted').length).toBeGreaterThan(5);
  for (const hours of [sum(cluster.runs), byMetrics]) expect(Math.abs(hours / byUsage - 1)).toBeLessThan(0.01);

  const waited = (run) => (Date.parse(run.startedAt) - Date.parse(run.submittedAt)) / 1000;
  const seen = cluster.runs.reduce((total, run) => total + waited(run), 0);
  const replayed = sortedWaits(replay(policyOf(...parts), traceIn(cluster.runs).jobs).attempts);
  expect(replayed).toHaveLength(jobs.length);
  expect(Math.abs(replayed.reduce((a, b) => a + b) / seen - 1)).toBeLessThan(0.05);
});

test('a replay knows windows and budgets, and ends though they repeat for ever', () => {
  const windows = { nights: { schedule: '0 20 * * *', for: '1h', nodes: { [RACK]: 'a' } } };
  const policy = policyOf(
    { windows },
    queue('q', gpus(8), { placement: true }),
    queue('poor', gpus(8), { budget: { per: 'week', hours: { [GPU]: 1 } } }),
  );
  const rows = [
    'q,2030-01-01 19:00,2h,',
    'q,2030-01-02 12:00,30h,',
    'poor,2030-01-01 00:00,2h,',
    'poor,2030-01-02 00:00,1h,',
    'poor,2030-01-02 00:00,1h,2h',
  ];
  const { jobs } = traceOf(
    sheetOf(
      [`queue,submit,duration,limit,${GPU}`, ...rows.map((row) => `${row},${row.startsWith('q') ? 8 : 1}`)].join('\n'),
    ),
    {},
  );
  const { attempts } = replay(policy, jobs, undefined, [...rack('a', 1), nodeOf('small', gpus(1))].map(nodeRecordOf));
  const ends = jobs
    .map((job) => attempts.findLast((one) => one.job === job))
    .map(({ stuck, endedAt }) => stuck?.reason ?? new Date(endedAt).toISOString().slice(5, 13));
  expect(ends).toEqual(['01-01T23', 'Window', '01-01T02', '01-07T01', 'BudgetSpent']);
});
