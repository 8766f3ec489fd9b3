import { describe, expect, test } from 'vitest';
import { nodeOf, queue } from '../../../support/engine.ts';
import { parking } from '../../../support/parking-story.ts';

const gpu = { gpu: 1 };
const usedIn = (cluster) => cluster.used('q', 'nvidia.com/gpu');

/** A queue of 4 GPUs that `first` fills, and that lets no pod wait. */
const full = (more = {}, terms = {}) =>
  parking(queue('q', { gpu: 4 }, { maxWaitingPods: 0, ...more })).start('Job', 'q/first', 4, gpu, terms);

describe('a long line', () => {
  test.each(['Job', 'JobSet', 'PyTorchJob'])('of %ss keeps the next one ready, and the rest without pods', (kind) => {
    const cluster = full({ maxWaitingPods: 4 });
    for (const name of 'abc') cluster.start(kind, `q/${name}`, 4, gpu);
    expect([cluster.state, cluster.parked]).toEqual([{ first: '4 running', a: '4 waiting' }, ['b', 'c']]);
    expect(cluster.answerFor('c')).toMatchObject({
      reason: 'QuotaFull',
      place: 3,
      figures: expect.stringMatching('needs 4'),
    });
    expect(cluster.status.queues[0]).toMatchObject({ waiting: 12, parked: 2, reasons: [{ pods: 12 }] });
    cluster.complete('first').wait('3s');
    expect([cluster.state, cluster.parked]).toEqual([{ a: '4 running', b: '4 waiting' }, ['c']]);
  });

  test('is not passed by parked work while the pods of its head are still to come', () => {
    const cluster = full({ maxWaitingPods: 4 });
    cluster.start('Job', 'q/a', 4, gpu).start('Job', 'q/b', 4, gpu).start('Job', 'q/c', 4, gpu);
    Object.assign(cluster, { lag: 30_000 }).complete('first').complete('a').submit('q/late', gpu).wait('20s');
    expect([cluster.running(), usedIn(cluster), cluster.parked]).toEqual([[], '4', []]);
    expect(cluster.wait('15s').state).toEqual({ b: '4 running', c: '4 waiting' });
  });

  test('keeps its order within one second, though the pods of its head come late', () => {
    const cluster = full({ maxWaitingPods: 4 });
    const [wait, { work }] = [cluster.wait.bind(cluster), cluster];
    cluster.wait = () => wait('10ms');
    cluster.runUntil(Math.ceil(cluster.now / 1000) * 1000);
    cluster.isActive = (one) => one !== work.get('a') && !cluster.hasEnded(one) && !one.manifest.spec.suspend;
    cluster.start('Job', 'q/a', 4, gpu).start('Job', 'q/b', 4, gpu);
    delete cluster.isActive;
    expect([wait('5s').state.a, cluster.answerFor('b').place]).toEqual(['4 waiting', 2]);
  });

  test('keeps the next one ready behind work that can never run', () => {
    const cluster = full({ maxWaitingPods: 4 }).start('Job', 'q/huge', 5, gpu).start('Job', 'q/vast', 500, gpu);
    cluster.start('Job', 'q/a', 4, gpu).start('Job', 'q/b', 4, gpu).wait('5s');
    expect([cluster.state.a, cluster.parked]).toEqual(['4 waiting', ['vast', 'b']]);
  });

  test('has estimates for parked work', () => {
    const limited = { maxRuntime: '1h' };
    const cluster = full({}, limited).start('Job', 'q/a', 4, gpu, limited).start('Job', 'q/b', 4, gpu, limited);
    const hours = (name) => Math.round((Date.parse(cluster.answerFor(name).startsBy) - cluster.now) / 3600_000);
    expect([hours('a'), hours('b')]).toEqual([1, 2]);
  });

  test('of sweeps is resumed one at a time, since the first takes all that is free', () => {
    const cluster = full();
    for (const name of 'abc') cluster.start('Job', `q/${name}`, 6, gpu, { gang: false });
    cluster.complete('first').wait('5s');
    expect([cluster.state, cluster.parked]).toEqual([{ a: '4 running, 2 waiting' }, ['b', 'c']]);
  });

  test('on full nodes is resumed only as far as there is room', () => {
    const cluster = parking(queue('q', { gpu: 99 }, { maxWaitingPods: 0, placement: true }));
    cluster.addNodes(nodeOf('n1', { gpu: 2 }), nodeOf('n2', { gpu: 2 }));
    for (const name of ['first', 'a', 'b']) cluster.start('Job', `q/${name}`, 4, gpu);
    expect(cluster.answerFor('a').reason).toBe('NoRoom');
    cluster.complete('first').wait('5s');
    expect([cluster.state, cluster.parked]).toEqual([{ a: '4 running' }, ['b']]);
  });
});

describe('parked work', () => {
  test.each([false, true])('that is overdue has a reservation while it stays parked (placement: %s)', (placement) => {
    const cluster = parking(queue('q', { gpu: placement ? 99 : 4 }, { maxWaitingPods: 0, placement }));
    cluster
      .addNodes(nodeOf('n', { gpu: 4 }))
      .start('Job', 'q/first', 2, gpu)
      .start('Job', 'q/gang', 4, gpu);
    cluster.wait('11m').start('Job', 'q/small', 1, gpu).wait('1m');
    expect(cluster.parked).toEqual(['gang', 'small']);
    expect(cluster.complete('first').wait('5s').state).toEqual({ gang: '4 running' });
  });

  test('hands its age to its pods, which so are overdue at once', () => {
    const cluster = parking(queue('q', { gpu: 4 }, { maxWaitingPods: 0 })).start('Job', 'q/first', 2, gpu);
    const parkedAt = cluster.start('Job', 'q/gang', 4, gpu).now;
    cluster
      .wait('11m')
      .edit(queue('q', { gpu: 4 }))
      .wait('5s')
      .start('Job', 'q/small', 1, gpu);
    expect(cluster.stamps('gang', 'queued-at')).toEqual([new Date(parkedAt).toISOString()]);
    expect(cluster.whyOf('small').reason).toBe('BehindEarlierWork');
  });

  test('evicts nobody until its pods exist, and others wait their turn to preempt', () => {
    const cluster = Object.assign(full({ preemption: { lowerPriority: true, after: '5s' } }), { lag: 20_000 });
    for (const name of 'ab') cluster.start('Job', `q/${name}`, 4, gpu, { priority: 5 });
    expect([cluster.wait('15s').parked, cluster.evictions]).toEqual([['b'], []]);
    expect(cluster.wait('1m').state).toEqual({ a: '4 running', first: '4 waiting' });
  });

  test('has the priority of its PriorityClass', () => {
    const cluster = full().start('Job', 'q/a', 4, gpu).start('Job', 'q/b', 4, gpu, { className: 'high' });
    cluster.apply({ kind: 'priorityClasses', priorities: new Map([['high', { priority: 9 }]]) }).proceed();
    expect([cluster.answerFor('b').place, cluster.answerFor('a').place]).toEqual([1, 2]);
  });

  test('with a deadline is resumed only when it can start, however short the line', () => {
    const cluster = full({ maxWaitingPods: 100 }).start('Job', 'q/timed', 1, gpu, { deadline: 5 }).wait('1m');
    expect(cluster.parked).toEqual(['timed']);
    expect(cluster.complete('first').wait('3s').state).toEqual({ timed: '1 running' });
  });

  test('on hold stays parked, and blocks nobody', () => {
    const cluster = full().start('Job', 'q/a', 4, gpu).annotate('a', 'hold', true).start('Job', 'q/b', 4, gpu);
    cluster.complete('first').wait('5s');
    expect([cluster.state, cluster.answerFor('a').reason]).toEqual([{ b: '4 running' }, 'Held']);
  });

  test('whose pods never come gives its quota back', () => {
    const cluster = Object.assign(full({ backfillFor: '0s' }).start('Job', 'q/a', 4, gpu), { lag: 3600_000 });
    cluster.submit('q/other', gpu).complete('first').wait('59s');
    expect(cluster.running()).toEqual([]);
    expect([cluster.wait('2s').running(), cluster.workloadWrites]).toEqual([
      ['q/other'],
      ['unpark a', 'missingPods a'],
    ]);
  });

  test.each([
    ['dearer', 2, { a: '2 waiting' }],
    ['cheaper', 0.5, { a: '2 running' }],
  ])('whose pods are %s than its template keeps nothing in vain', (_, cpu, state) => {
    const cluster = parking(queue('q', { cpu: 3 }, { maxWaitingPods: 0 })).submit('q/stays', { cpu: 1 });
    cluster.submit('q/ends', { cpu: 2 }).settle().start('Job', 'q/a', 2, { cpu: 1 }).work.get('a').requests = { cpu };
    cluster.finish('q/ends').wait('10s');
    expect([cluster.state, cluster.used('q')]).toEqual([state, cpu > 1 ? '1' : '2']);
  });

  test('gains nothing by a template that is cheaper than its pods', () => {
    const cluster = parking(queue('q', { gpu: 4, cpu: 10 })).start('Job', 'q/first', 2, gpu);
    cluster
      .start('Job', 'q/gang', 4, gpu)
      .wait('20m')
      .start('Job', 'q/a', 2, { cpu: 1 }, { deadline: 600, after: 'job/none' });
    cluster.work.get('a').requests = { cpu: 1, gpu: 1 };
    expect(cluster.annotate('a', 'after', '').wait('10s').whyOf('a').reason).toBe('BehindEarlierWork');
  });

  test('whose gang stays incomplete gives its quota back, however often it is edited', () => {
    const cluster = full().start('Job', 'q/a', 4, gpu);
    cluster.work.get('a').done.add(0);
    cluster.complete('first');
    for (const priority of [1, 2, 3]) cluster.wait('40s').annotate('a', 'priority', priority);
    expect([cluster.state, usedIn(cluster)]).toEqual([{ a: '3 waiting' }, '0']);
  });

  test('of any size has a bounded number of stand-ins', () => {
    const cluster = Object.assign(full().start('Job', 'q/a', 50_000, gpu, { gang: false }), { lag: 3600_000 });
    expect(cluster.cancel('first').wait('31s').view.members.size).toBe(250);
  });

  test.each([
    ['comes late stays parked', { 'podgate.dev/default-queue': 'q' }, ['a']],
    ['has no queue any more is resumed', {}, []],
  ])('whose namespace %s', (_, labels, parked) => {
    const cluster = Object.assign(full().start('Job', 'q/a', 4, gpu), { lag: 3600_000 });
    cluster.patch('a', { spec: { template: { metadata: { labels: { 'podgate.dev/queue': null } } } } }).wait('5s');
    expect(cluster.label('team', labels).wait('2m').parked).toEqual(parked);
  });

  test('that the API server will not resume blocks nobody, and is tried again', () => {
    const cluster = full().start('Job', 'q/a', 4, gpu).start('Job', 'q/b', 4, gpu);
    cluster.refusesEdits.add('a');
    cluster.complete('first').wait('3s');
    expect([cluster.state, cluster.answerFor('a').reason]).toEqual([{ b: '4 running' }, 'ReleaseRefused']);
    cluster.refusesEdits.clear();
    expect(cluster.complete('b').wait('10s').state).toEqual({ a: '4 running' });
  });
});

describe('after', () => {
  const chain = () =>
    parking(queue('q', { gpu: 4 }))
      .start('Job', 'q/a', 1, gpu)
      .start('Job', 'q/b', 1, gpu, { after: 'job/a' })
      .start('JobSet', 'q/c', 2, gpu, { after: 'Job/a,  jobs.batch/b' });
  const reasons = (cluster) => Object.fromEntries(cluster.parked.map((name) => [name, cluster.answerFor(name).reason]));

  test('runs a chain in order', () => {
    const cluster = chain();
    expect(reasons(cluster)).toEqual({ b: 'AwaitingWork', c: 'AwaitingWork' });
    expect(cluster.complete('a').wait('5s').state).toEqual({ b: '1 running' });
    expect(cluster.complete('b').wait('5s').state).toEqual({ c: '2 running' });
  });

  test('remembers a success past its deletion and a restart', () => {
    const cluster = chain().complete('a').cancel('a').wait('5s').restart();
    expect(cluster.complete('b').wait('5s').state).toEqual({ c: '2 running' });
  });

  test.each([
    ['fails', (cluster) => cluster.patch('a', { status: { conditions: [{ type: 'Failed', status: 'True' }] } })],
    ['is deleted', (cluster) => cluster.cancel('a')],
  ])('waits for a person once the first %s', (_, end) => {
    const cluster = end(chain()).wait('1h');
    expect(reasons(cluster)).toEqual({ b: 'DependencyFailed', c: 'DependencyFailed' });
    expect(cluster.annotate('b', 'after', '').wait('5s').state).toEqual({ b: '1 running' });
  });

  test('goes on when what was missing is submitted', () => {
    const cluster = chain().cancel('a').wait('1m').start('Job', 'q/a', 1, gpu);
    expect(reasons(cluster)).toEqual({ b: 'AwaitingWork', c: 'AwaitingWork' });
  });

  test('names a cycle, for as long as it is one', () => {
    const cluster = chain().annotate('b', 'after', 'jobset/c');
    expect(['b', 'c'].map((name) => cluster.answerFor(name).figures)).toEqual(
      Array(2).fill('a workload in its podgate.dev/after waits for this one in turn'),
    );
    expect(reasons(cluster.annotate('b', 'after', 'job/a'))).toEqual({ b: 'AwaitingWork', c: 'AwaitingWork' });
  });

  test('holds the pods of a workload that its tenant resumes', () => {
    const cluster = chain()
      .patch('b', { spec: { suspend: false } })
      .wait('5m');
    expect([cluster.whyOf('b').reason, cluster.parked]).toEqual(['AwaitingWork', ['c']]);
  });
});
