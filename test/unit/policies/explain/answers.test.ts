import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { packAnswers } from '../../../../server/controller/report/packing.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { AnswerReader } from '../../../../tools/work/answers.ts';
import { workOf } from '../../../../tools/work/items.ts';
import { answersIn } from '../../../../tools/work/reading.ts';
import { controlled } from '../../../support/controllers.ts';
import { given, isGated, nodeOf, parent, queue, stamp } from '../../../support/engine.ts';
import { placing, rack } from '../../../support/racks.ts';

const cpu = { cpu: 1 };
const itemsOf = (cluster) =>
  workOf(
    [...cluster.pods.values()].map((pod) => recordOf(pod)),
    cluster.answers,
  );
const waitingIn = (cluster) => [...cluster.pods].flatMap(([id, pod]) => (isGated(pod) ? id : []));

/** The waiting pods by their published places. */
function byPlace(cluster) {
  const { answers } = cluster;
  const placeOf = (id) => cluster.answer(id, answers).place;
  return waitingIn(cluster).sort((a, b) => placeOf(a) - placeOf(b));
}

/** Ends the oldest running group again and again, and gives the pods in the order in which they start. */
function playOut(cluster) {
  const started = [];
  const admittedAt = (id) => started.indexOf(id);
  while (waitingIn(cluster).length > 0) {
    const [oldest] = cluster.running().sort((a, b) => admittedAt(a) - admittedAt(b));
    const from = cluster.writes.length;
    cluster.delete(...cluster.running().filter((id) => cluster.groupId(id) === cluster.groupId(oldest)));
    started.push(...cluster.writes.slice(from).map((write) => write.replace('release ', '')));
  }
  return started;
}

describe('places', () => {
  const work = fc.record({
    user: fc.constantFrom('ada', 'bob', 'eve'),
    priority: fc.constantFrom(0, 0, 0, 5),
    size: fc.integer({ min: 1, max: 3 }),
  });
  const drawn = fc.record({
    slots: fc.integer({ min: 3, max: 6 }),
    fair: fc.boolean(),
    hasPast: fc.boolean(),
    isMixed: fc.boolean(),
    isPaused: fc.boolean(),
    pasts: fc.shuffledSubarray(['ada', 'bob', 'eve'], { minLength: 3 }),
    works: fc.array(work, { minLength: 8, maxLength: 20 }),
  });

  test('are the order in which work then starts, when nothing else changes', () => {
    let passed = 0;
    fc.assert(
      fc.property(drawn, ({ slots, fair, hasPast, isMixed, isPaused, pasts, works }) => {
        // Smaller work that fits may pass larger, unless the order is strict.
        const terms = {
          users: { fair },
          ...(fair && hasPast && { usageHalfLife: '7d' }),
          ...(isMixed && { backfillFor: '0s' }),
        };
        const cluster = given(queue('q', { cpu: slots }, terms));
        for (const [index, user] of pasts.entries())
          cluster
            .submit('q/past', cpu, { user })
            .wait(`${index + 1}h`)
            .delete('q/past');
        for (let i = 0; i < slots; i++) cluster.submit(`q/first-${i}`, cpu, { user: works[i].user });
        for (const [index, { size, ...more }] of works.entries()) {
          if (isMixed) cluster.submitGroup(`q/w${index}`, size, cpu, more);
          else cluster.submit(`q/w${index}`, cpu, more);
        }
        const published = byPlace(
          isPaused ? cluster.edit(queue('q', { cpu: slots }, { ...terms, paused: true })) : cluster,
        );
        if (isPaused) cluster.edit(queue('q', { cpu: slots }, terms));
        if (published.join() !== waitingIn(cluster).join()) passed++;
        expect(playOut(cluster)).toEqual(published);
      }),
      { seed: 23, numRuns: 150 },
    );
    expect(passed).toBeGreaterThan(100);
  });

  test('are that order too where work runs to its limit, and so adds to the past of its user', () => {
    const limited = fc.record({ user: fc.constantFrom('ada', 'bob', 'eve'), minutes: fc.integer({ min: 5, max: 90 }) });
    const works = fc.array(limited, { minLength: 8, maxLength: 16 });
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 3 }), works, (slots, works) => {
        const cluster = given(
          queue('q', { cpu: slots }, { usageHalfLife: '1d', users: { fair: true }, backfillFor: '9d' }),
        );
        for (const [user, time] of Object.entries({ ada: '30m', bob: '41m', eve: '7m' }))
          cluster.submit('q/past', cpu, { user }).wait(time).delete('q/past');
        // No two end at once.
        for (const [index, { user, minutes }] of works.entries())
          cluster.submit(`q/w${index}`, cpu, { user, maxRuntime: `${60 * minutes + index}s` });
        const [published, from] = [byPlace(cluster.wait('1m')), cluster.writes.length];
        cluster.enforce('3d');
        expect(cluster.writes.slice(from).filter((write) => write.startsWith('release'))).toEqual(
          published.map((id) => `release ${id}`),
        );
      }),
      { seed: 23, numRuns: 60 },
    );
  });

  test('follow use over time as time alone passes', () => {
    const cluster = given(queue('q', { cpu: 1 }, { usageHalfLife: '7d', users: { fair: true } }));
    cluster
      .submit('q/past', cpu, { user: 'ada' })
      .wait('5m')
      .delete('q/past')
      .submit('q/running', cpu, { user: 'bob' });
    cluster.submit('q/of-ada', cpu, { user: 'ada' }).submit('q/of-bob', cpu, { user: 'bob' });
    expect(byPlace(cluster.wait('1m'))).toEqual(['q/of-bob', 'q/of-ada']);
    expect(byPlace(cluster.wait('5m'))).toEqual(['q/of-ada', 'q/of-bob']);
    expect(playOut(cluster)).toEqual(['q/of-ada', 'q/of-bob']);
  });

  test('a gang with two sizes of pod takes one, and work that is held takes none', () => {
    const cluster = given(queue('q', { cpu: 4 })).submit('q/running', { cpu: 4 });
    cluster.submit('q/held', cpu, { hold: true });
    for (const [name, size] of Object.entries({ driver: 1, worker: 3 }))
      cluster.submit(`q/${name}`, { cpu: size }, { group: 'g', groupSize: 2 });
    cluster.submit('q/next', cpu);
    const places = ['held', 'driver', 'worker', 'next'].map((name) => cluster.answer(`q/${name}`).place);
    expect(places).toEqual([undefined, 1, 1, 2]);
    expect(cluster.status.queues[0].line.map(({ place, pods }) => [place, pods])).toEqual([
      [1, 2],
      [2, 1],
      [3, 1],
    ]);
  });
});

describe('a long backlog', () => {
  test("has an entry for each workload, and a sweep's later pods share theirs", () => {
    const cluster = given(queue('q', { cpu: 1 }, { maxRuntime: '1m' }));
    for (const owner of ['a', 'b', 'c'])
      for (let i = 0; i < 600; i++) cluster.submit(`q/${owner}-${i}`, cpu, { owner });
    const { answers } = cluster;
    const minutesTo = (time) => Math.round((Date.parse(time) - cluster.now) / 60_000);
    expect(Object.keys(answers.published.entries)).toHaveLength(1002);
    expect(cluster.answer('q/a-500', answers)).toMatchObject({ place: 500, isShared: undefined });
    const { place, isShared, firstStartsBy, startsBy } = cluster.answer('q/c-300', answers);
    expect([place, isShared, minutesTo(firstStartsBy), minutesTo(startsBy)]).toEqual([1200, true, 1200, 1799]);
  });

  test('of more workloads than have entries gives the rest the reason that they share, and fits its room', async () => {
    const cluster = given(queue('q', { cpu: 1 })).submit('q/first', cpu);
    cluster.submit('q/held', cpu, { hold: true });
    for (let i = 1; i <= 20_100; i++) cluster.submit(`q/p${i}`, cpu);
    const { answers } = cluster;
    expect(cluster.answer('q/p19999', answers)).toMatchObject({ reason: 'QuotaFull', place: 19_999 });
    expect(cluster.answer('q/p20050', answers)).toMatchObject({
      reason: 'QuotaFull',
      place: undefined,
      placeAfter: 19_999,
    });
    expect(cluster.answer('q/held', answers).reason).toBe('Held');

    const read = async (room) => {
      const packed = await packAnswers(answers.published, room);
      expect(Buffer.from(packed, 'base64').length).toBeLessThanOrEqual(room);
      return answersIn({ binaryData: { 'answers.json.br': packed } });
    };
    expect(await read(400_000)).toEqual(answers.published);
    const cut = new AnswerReader(await read(50_000));
    expect(['q/p1', 'q/p19999'].map((id) => cluster.answer(id, cut).reason)).toEqual(['QuotaFull', 'Unknown']);
  }, 300_000);
});

test('nothing that is published names a pod, workload, user or namespace', () => {
  const terms = { namespace: 'secret-ns', user: 'secret-user' };
  const cluster = given(
    queue('q', { cpu: 2 }, { maxRuntime: '1h', users: { limit: { cpu: 1 } }, preemption: { lowerPriority: true } }),
    queue('closed', { cpu: 1 }, { namespaces: ['other'] }),
    queue('open', { cpu: 9, 'example.com/nic': 1 }),
    { deviceClasses: { nic: 'example.com/nic' } },
  );
  cluster.gracePeriod = 60_000;
  cluster.intercept = (id) => (id === 'open/secret-refused' ? { kind: 'refused', message: `no to ${id}` } : undefined);
  cluster.submit('q/secret-victim', cpu, terms).submit('q/secret-sweep', cpu, { ...terms, owner: 'secret-job' });
  cluster.submitGroup('q/secret-gang', 1, cpu, { ...terms, priority: 9 });
  cluster.submit('closed/secret-outside', cpu, terms).submit('open/secret-refused', cpu, terms).claim('other');
  const resourceClaims = [{ name: 'nic', resourceClaimTemplateName: 'secret-template' }];
  cluster.submit('open/secret-claim', cpu, { ...terms, spec: { resourceClaims } });

  cluster.submit('secret-queue/secret-lost', cpu, terms);
  cluster.submit('open/secret-gated', cpu, { ...terms, gates: ['example.com/secret'] });

  const reasons = waitingIn(cluster).map((id) => cluster.answer(id).reason);
  expect(reasons).toEqual([
    'UserLimit',
    'AwaitingVictims',
    'NamespaceNotAllowed',
    'ReleaseRefused',
    'AwaitingClaim',
    'UnknownQueue',
    'OtherGate',
  ]);
  const evictedFor = stamp(cluster.pods.get('q/secret-victim'), 'evicted-for');
  expect(JSON.stringify([cluster.answers.published, cluster.status, evictedFor])).not.toContain('secret');
  expect(cluster.restart().why('q/secret-gang-0').reason).toBe('AwaitingVictims');
});

test('an overdue gang is told which nodes are reserved for it', () => {
  const cluster = placing([rack('a', 2)], { backfillFor: '0s' }).submit('q/small', { gpu: 1 });
  cluster.submitGroup('q/large', 2, { gpu: 8 });
  expect(cluster.answer('q/large-1')).toMatchObject({ reason: 'NoRoom', reservedNodes: ['a-0', 'a-1'] });
});

test('where every GPU is taken, reasons name GPUs and call no idle quota taken', () => {
  const member = (name, gpu) => queue(name, { gpu }, { parent: 'all', placement: true });
  const nodes = Array.from({ length: 26 }, (_, index) => nodeOf(`n${index}`, { gpu: 8, cpu: 64 }));
  const cluster = given(parent('all'), member('a', 208), member('b', 40)).addNodes(...nodes);
  for (let i = 0; i < 26; i++) cluster.submit(`a/running-${i}`, { cpu: 60, gpu: 8 });
  const pod = { cpu: 8, gpu: 8 };
  cluster.submitGroup('b/gang', 5, pod).submit('b/later', pod).submit('a/borrower', pod).wait('11m');
  const noRoom = 'the nodes have room for 0 of 5 (of 26 nodes: 26 with too little nvidia.com/gpu)';
  expect(['b/gang-0', 'b/later', 'a/borrower'].map((id) => cluster.answer(id).figures)).toEqual([
    noRoom,
    `earlier work has waited since 2030-01-01T00:00:00Z (${noRoom})`,
    'it would borrow what its owner is waiting for (nvidia.com/gpu: needs 8, and may take 0 of the 40 that are free)',
  ]);
});

describe('a row of running work', () => {
  test('shows what its released pods hold, with what they reserve', () => {
    const cluster = given(queue('q', { cpu: 11 })).submit('q/driver', cpu, { group: 'spark', reserve: 'cpu=9' });
    for (let i = 0; i < 25; i++) cluster.submit(`q/sweep-${i}`, cpu, { owner: 'sweep' });
    const cpus = (amounts) => Number(amounts.get('cpu') / recordOf(cluster.pods.get('q/driver')).requests.get('cpu'));
    const rows = itemsOf(cluster).map(({ name, requests, held }) => [name, cpus(requests), cpus(held)]);
    expect(rows).toEqual([
      ['sweep', 25, 2],
      ['spark', 9, 9],
    ]);
  });

  test.each([
    [
      'a gang with a member that has no node',
      true,
      (cluster) => (cluster.refusing = new Set('b')),
      /Released|Unschedulable|PinLost/,
    ],
    ['a gang on a node that is not Ready', true, undefined, /Recovering/],
    ['a sweep on one', false, undefined, /NodeNotReady/],
  ])('does not call %s Running', (_, gang, before, reason) => {
    const cluster = controlled(queue('q', { gpu: 2 }, { placement: true }));
    cluster.addNodes(nodeOf('a', { gpu: 1 }), nodeOf('b', { gpu: 1 }));
    before?.(cluster);
    cluster.start('Job', 'q/train', 2, { gpu: 1 }, { gang }).wait('2s');
    if (!before) {
      expect(itemsOf(cluster)[0].trouble).toBeUndefined();
      cluster.setReady('b', false);
    }
    expect(itemsOf(cluster)[0].trouble.reason).toMatch(reason);
    expect(cluster.status.queues[0]).toMatchObject({ running: 2, [before ? 'unbound' : 'onDownNodes']: 1 });
  });
});

test("without the leader's answers, a pod's own status tells of its dead node", () => {
  const pod = given(queue('q', cpu)).submit('q/p', cpu).pods.get('q/p');
  const reasonWith = (ready) => {
    const status = {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: ready }],
      containerStatuses: [{ ready: true }],
    };
    return new AnswerReader().of(recordOf({ ...pod, spec: { ...pod.spec, nodeName: 'n' }, status })).reason;
  };
  expect(['True', 'False'].map(reasonWith)).toEqual(['Running', 'NodeNotReady']);
});
