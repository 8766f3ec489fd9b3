import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkQueues } from '../../../../tools/simulate/job.ts';
import { replay } from '../../../../tools/simulate/replay.ts';
import { summarise } from '../../../../tools/simulate/summary.ts';
import { usageOver, waitingOver } from '../../../../tools/simulate/report/timeline.ts';
import { traceOf } from '../../../../tools/simulate/trace/trace.ts';
import { progressOn } from '../../../../tools/simulate/report/progress.ts';
import { sheetOf } from '../../../../tools/simulate/trace/sheet.ts';
import { verdictOf } from '../../../../tools/simulate/report/verdict.ts';
import { parent, policyOf, queue } from '../../../support/engine.ts';

/** A row is `queue,submit,duration,cpu,size,priority,limit,user`. */
function run(rows, ...parts) {
  const { jobs } = traceOf(
    sheetOf(['queue,submit,duration,cpu,size,priority,limit,user', ...rows].join('\n'), undefined),
    {},
  );
  return replay(policyOf(...parts), jobs);
}

const releases = ({ attempts }) => attempts.map(({ job, releasedAt }) => [job.row, releasedAt / 1000]);

/** Each job starts at the first second, not before its predecessor, at which it fits beside those that still run. */
function firstComeFirstServed(jobs, quota) {
  const started = [];
  for (const job of jobs.filter(({ cpu, size }) => cpu * size <= quota).sort((a, b) => a.submit - b.submit)) {
    const usedAt = (time) => started.reduce((sum, s) => sum + (s.at + s.duration > time ? s.cpu * s.size : 0), 0);
    let at = Math.max(job.submit, started.at(-1)?.at ?? 0);
    while (usedAt(at) + job.cpu * job.size > quota) at++;
    started.push({ ...job, at });
  }
  return started;
}

test('waits agree with a first-come-first-served model on random traces', () => {
  const between = (min, max) => fc.integer({ min, max });
  const job = fc.record({
    name: fc.constantFrom('a', 'b'),
    submit: between(0, 40),
    duration: between(0, 30),
    cpu: between(1, 4),
    size: between(1, 3),
  });
  const agrees = fc.property(
    fc.array(job, { minLength: 1, maxLength: 40, size: 'max' }),
    between(1, 12),
    (jobs, cpu) => {
      const rows = jobs.map(({ name, submit, duration, cpu, size }) => [name, submit, duration, cpu, size].join());
      const replayed = run(rows, ...['a', 'b'].map((name) => queue(name, { cpu }, { backfillFor: '0s' })));
      const actual = new Map(releases(replayed));
      for (const name of ['a', 'b']) {
        const own = jobs.map((each, i) => ({ ...each, row: i + 2 })).filter((each) => each.name === name);
        const started = firstComeFirstServed(own, cpu);
        expect(started.map(({ row }) => actual.get(row))).toEqual(started.map(({ at }) => at));
        const waited = started.reduce((sum, { at, submit }) => sum + at - submit, 0);
        expect(summarise(replayed).queues[name]).toMatchObject({
          jobs: own.length,
          neverRan: own.length - started.length,
          meanWaitSeconds: started.length > 0 ? waited / started.length : null,
        });
      }
    },
  );
  fc.assert(agrees, { seed: 1, numRuns: 100 });
});

test('small jobs pass a blocked one only until backfillFor is over', () => {
  const replayed = run(
    ['a,0,100,1', 'a,1,10,2', 'a,5,10,1', 'a,70,10,1'],
    queue('a', { cpu: 2 }, { backfillFor: '1m' }),
  );
  expect(releases(replayed)).toEqual([
    [2, 0],
    [3, 100],
    [4, 5],
    [5, 110],
  ]);
});

test('an evicted group starts again from zero, and its lost work counts as use', () => {
  const replayed = run(
    ['a,0,100,1,2,0', 'a,30,20,2,1,9'],
    queue('a', { cpu: 2 }, { preemption: { lowerPriority: true } }),
  );
  expect(releases(replayed)).toEqual([
    [2, 0],
    [3, 30],
    [2, 50],
  ]);
  expect(summarise(replayed)).toMatchObject({
    spanSeconds: 150,
    total: {
      jobs: 2,
      evictions: 1,
      meanWaitSeconds: 10,
      p50WaitSeconds: 0,
      maxWaitSeconds: 20,
      utilisation: { cpu: 1 },
      lostWork: { cpu: 0.2 },
    },
  });
});

test('an owner takes back what was borrowed once minRuntime is over, whatever the namespaces', () => {
  const leaf = (name) =>
    queue(
      name,
      { cpu: 1 },
      { parent: 'org', namespaces: ['one'], aliases: [`old-${name}`], preemption: { reclaim: true, minRuntime: '1m' } },
    );
  const replayed = run(['a,0,100,2', 'old-b,10,40,1'], parent('org', { namespaces: ['one'] }), leaf('a'), leaf('b'));
  expect(releases(replayed)).toEqual([
    [2, 0],
    [3, 60],
    [2, 100],
  ]);
  expect(summarise(replayed).queues).toMatchObject({ a: { utilisation: { cpu: 1.6 } }, b: { meanWaitSeconds: 50 } });
});

test("a job ends at its own limit or its queue's, and is counted", () => {
  const replayed = run(
    ['a,0,100,1,1,0,10', 'a,0,100,1', 'a,0,60,1,1,0,1h'],
    queue('a', { cpu: 1 }, { maxRuntime: '1m' }),
  );
  expect(replayed.attempts.map(({ endedAt }) => endedAt / 1000)).toEqual([10, 70, 130]);
  expect(summarise(replayed).total).toMatchObject({ jobs: 3, outOfTime: 2, neverRan: 0, lostWork: { cpu: 0 } });
});

test('a job passes an overdue one if its limit ends in time', () => {
  const rows = ['a,0,100,1,1,0,100', 'a,1,10,2', 'a,70,10,1', 'a,71,10,1,1,0,20'];
  const starts = new Map(releases(run(rows, queue('a', { cpu: 2 }, { backfillFor: '1m' }))));
  expect([3, 4, 5].map((row) => starts.get(row))).toEqual([100, 110, 71]);
});

test("a user's limit holds back only that user", () => {
  const rows = ['a,0,10,1,1,0,,ann', 'a,1,10,1,1,0,,ann', 'a,2,10,1,1,0,,bob'];
  const replayed = run(rows, queue('a', { cpu: 2 }, { users: { limit: { cpu: 1 } } }));
  expect(releases(replayed).map(([, at]) => at)).toEqual([0, 10, 2]);
});

test('a job that never ran is listed with its reason', () => {
  const { neverRan } = summarise(
    run(['a,0,5,3', 'b,0,5,1'], queue('a', { cpu: 2 }), queue('b', { cpu: 2 }, { paused: true })),
  );
  expect(neverRan).toMatchObject([
    { row: 2, reason: 'NeverFits' },
    { row: 3, reason: 'QueuePaused' },
  ]);
});

test('an unknown queue is named, with those that exist', () => {
  expect(() => run(['visoin,0,1,1'], queue('vision', {}), queue('speech', {}))).toThrow(
    'row 2: the policy has no queue "visoin". Did you mean "vision"? Use one of: vision, speech.',
  );
});

test("a trace's own queue names are refused together, with the way to map them", () => {
  const { jobs } = traceOf(sheetOf('queue,submit,duration\nvc_1,0,1\nvc_2,0,1\nvc_1,0,1', undefined), {});
  expect(() => checkQueues(jobs, policyOf(queue('a', {})))).toThrow(/row 2: .*aliases: \["vc_1"\].*too: "vc_2"\.$/);
  expect(() => checkQueues(jobs, policyOf(queue('a', {}, { aliases: ['vc_1', 'vc_2'] })))).not.toThrow();
});

const named = (replayed, i) => ({ file: `${i}.yaml`, replay: replayed, summary: summarise(replayed) });

test('the verdict names the better policy for each queue, the losers first', () => {
  const rows = ['a,0,100,1', 'a,0,100,1', 'b,0,10,1', 'b,0,10,1'];
  const runs = [
    [1, 2],
    [2, 1],
  ].map(([a, b], i) => named(run(rows, queue('a', { cpu: a }), queue('b', { cpu: b })), i));
  expect(verdictOf(runs)).toEqual([
    'B (1.yaml) is better overall: mean wait 3s against 25s, 90% less.',
    'A serves 1 queue better, and B 1:',
    '- b under A: mean wait 0s against 5s, 100% less',
    '- a under B: mean wait 0s against 50s, 100% less',
  ]);
  expect(verdictOf([runs[0], runs[0]])).toEqual([expect.stringContaining('level overall')]);
});

test('the verdict does not hide a queue that an alias renames or merges', () => {
  const rows = ['a,0,100,1', 'a,0,100,1', 'b,0,10,1', 'b,0,10,1'];
  const before = run(rows, queue('a', { cpu: 1 }), queue('b', { cpu: 2 }));
  const renamed = run(rows, queue('a', { cpu: 2 }), queue('c', { cpu: 1 }, { aliases: ['b'] }));
  expect(verdictOf([before, renamed].map(named)).slice(1, 4)).toEqual([
    'Under B, jobs go to another queue: b → c.',
    'A serves 1 queue better, and B 1:',
    '- b → c under A: mean wait 0s against 5s, 100% less',
  ]);
  const merged = run(rows, queue('a', { cpu: 3 }, { aliases: ['b'] }));
  expect(verdictOf([before, merged].map(named))).toContain('- b → a under A: mean wait 0s against 5s, 100% less');
});

test('the verdict does not hide jobs that never ran or ran out of time, even as many under each policy', () => {
  const rows = ['a,0,100,1', 'a,0,100,2'];
  const small = run(rows, queue('a', { cpu: 1 }));
  expect(verdictOf([small, small].map(named))[1]).toMatch(/^Jobs that never ran: 1 under A, 1 under B/);
  const short = run(rows, queue('a', { cpu: 3 }, { maxRuntime: '1m' }));
  expect(verdictOf([small, short].map(named)).slice(1, 3)).toEqual([
    'Jobs that never ran: 1 under A, 0 under B. The waits leave them out.',
    'Jobs that ran out of time: 0 under A, 2 under B.',
  ]);
});

test('a row of totals that reads as a job is called one, unless a queue has that name', () => {
  const rows = ['a,1,10,1', 'Total,1,10,1'];
  expect(() => run(rows, queue('a', {}))).toThrow('row 3 looks like a row of totals, not a job. Remove it.');
  expect(run(rows, queue('a', {}), queue('Total', {})).attempts).toHaveLength(2);
});

test('a plot shows the mean of each step', () => {
  const { attempts, start, end } = run(['a,0,15,2', 'a,5,25,1'], queue('a', { cpu: 2 }));
  expect(usageOver(attempts, 'cpu', { start, end, steps: 4 })).toEqual([2, 1.5, 1, 1]);
  expect(waitingOver(attempts, { start, end, steps: 4 })).toEqual([0.5, 0.5, 0, 0]);
});

test('only a long run shows progress', () => {
  const written = [];
  let now = 0;
  const progress = progressOn({ isTTY: false, write: (text) => written.push(text) }, () => now);
  for (now of [1000, 2000, 3000, 7000]) progress.show(`at ${now}`);
  expect(written).toEqual(['at 2000\n', 'at 7000\n']);
});
