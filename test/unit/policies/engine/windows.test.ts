import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { given, nodeOf, parent, queue, stamp } from '../../../support/engine.ts';
import { gpus, HOST, RACK, rack, topology } from '../../../support/racks.ts';

const [START, HOUR] = [Date.UTC(2030, 0), 3_600_000];
const at = (hours) => new Date(START + hours * HOUR).toISOString();
const repair = { windows: { repair: { from: at(2), for: '6h', nodes: { [RACK]: 'a' } } } };
const job = (name, more = {}) => ({ owner: name, ...more });
const racks = (more = {}, windows = repair) =>
  given(topology, windows, queue('q', gpus(99), { placement: true, ...more })).addNodes(
    ...rack('a', 1),
    ...rack('b', 1),
  );
const quotaOf = (cluster, name) => cluster.status.queues.find((one) => one.name === name).resources[0].quota;

describe('a window on nodes', () => {
  test('takes work that ends in time, and sends longer work elsewhere', () => {
    const cluster = racks().submit('q/long', gpus(1), job('long', { maxRuntime: '3h' }));
    cluster.submit('q/short', gpus(8), job('short', { maxRuntime: '1h' }));
    expect(cluster.nodesOf('q/')).toEqual(['b-0', 'a-0']);
    expect(cluster.enforce('9h').evictions).toEqual([]);
  });

  test('takes work that can be interrupted if nothing else has room, and has it gone at the start', () => {
    const cluster = racks().submit('q/first', gpus(8), job('first')).submit('q/second', gpus(8), job('second'));
    expect(cluster.nodesOf('q/')).toEqual(['b-0', 'a-0']);
    expect(cluster.runUntil(START + 2 * HOUR - 40_001).evictions).toEqual([]);
    expect(cluster.wait('1ms').evictions).toMatchObject([{ victims: [{ ids: ['q/second'], rule: 'window' }] }]);
    cluster.delete('q/second').submit('q/again', gpus(8), job('second'));
    expect(cluster.why('q/again')).toMatchObject({ reason: 'Window', figures: expect.stringContaining('"repair"') });
    expect(cluster.answer('q/again').startsBy).toBe(at(8).replace('.000', ''));
    expect(cluster.runUntil(START + 8 * HOUR - 1).nodesOf('q/again')).toEqual([]);
    expect(cluster.wait('1ms').nodesOf('q/again')).toEqual(['a-0']);
  });

  test.each([
    ['is not preemptible', job('j', { preemptible: false })],
    ['nothing would make again', {}],
  ])('keeps off work that %s, and reports such work that is there', (_, terms) => {
    const cluster = racks({}, {}).submit('q/there', gpus(4), terms).submit('q/other', gpus(8), terms);
    cluster.edit(topology, repair, queue('q', gpus(99), { placement: true })).submit('q/new', gpus(4), terms);
    expect([cluster.nodesOf('q/there'), cluster.why('q/new').reason]).toEqual([['a-0'], 'Window']);
    expect(cluster.wait('3h')).toMatchObject({ evictions: [], inTheWay: ['q/there'] });
  });

  test('leaves a steered pod time to bind while it is far off', () => {
    const cluster = racks();
    cluster.binds = false;
    const spec = { volumes: [{ name: 'scratch', ephemeral: { volumeClaimTemplate: { spec: {} } } }] };
    expect(cluster.submit('q/p', gpus(1), job('p', { spec })).wait('5m').evictions).toEqual([]);
  });

  test('says what limit would do, if it repeats too often for the work', () => {
    const weekly = { windows: { patch: { schedule: '0 2 * * 0', for: '1d', nodes: { [RACK]: 'a' } } } };
    const cluster = racks({}, weekly).submit('q/b', gpus(8)).submit('q/bare', gpus(8));
    expect(cluster.why('q/bare').remedy).toContain('only with a run limit below 6d');
  });

  test.each([true, false])('keeps work waiting whose autoscaled flavor it covers; placement: %s', (placement) => {
    const cluster = given(
      { flavors: { f: { nodeLabels: { [RACK]: 'a' }, autoscaled: true } } },
      repair,
      queue('q', {}, { placement, flavors: [{ name: 'f', quota: { 'nvidia.com/gpu': 8 } }] }),
    ).addNodes(...rack('b', 1));
    expect(cluster.submit('q/bare', gpus(8)).why('q/bare').reason).toBe('Window');
    expect(cluster.wait('8h').running()).toEqual(['q/bare']);
    expect(cluster.pods.get('q/bare').spec.affinity).toBeUndefined();
  });

  test('lets a protected gang that runs there have its replacement', () => {
    const terms = job('g', { preemptible: false, maxRuntime: '90m' });
    const cluster = racks().submitGroup('q/g', 2, gpus(8), terms).wait('1h');
    const lost = cluster.nodesOf('q/g-0')[0] === 'b-0' ? 'q/g-0' : 'q/g-1';
    cluster.delete(lost).addNodes(...rack('a', 2), nodeOf('b-0', gpus(0), { [RACK]: 'b' }));
    expect(cluster.submit('q/again', gpus(8), { ...terms, group: 'g', groupSize: 2 }).nodesOf('q/again')).toEqual([
      'a-1',
    ]);
  });

  test('preempts nobody for work whose limit would take it into the window', () => {
    const cluster = racks({ preemption: { lowerPriority: true } }).submit(
      'q/keep',
      gpus(8),
      job('keep', { priority: 9 }),
    );
    cluster.submit('q/low', gpus(8), job('low', { maxRuntime: '1h' }));
    expect(cluster.submit('q/high', gpus(8), job('high', { priority: 5, maxRuntime: '10h' })).evictions).toEqual([]);
  });

  test('interrupts a gang whole', () => {
    const cluster = racks().submitGroup('q/gang', 2, gpus(8), job('gang')).wait('2h');
    expect(cluster.terminating()).toEqual(['q/gang-0', 'q/gang-1']);
  });

  test('counts from when waiting work could start', () => {
    const cluster = racks({ quota: { 'nvidia.com/gpu': 9 } })
      .submit('q/b', gpus(8))
      .submit('q/a', gpus(1), { maxRuntime: '90m' });
    cluster.submit('q/late', gpus(1), { maxRuntime: '1h' }).enforce('95m');
    expect(cluster.why('q/late').reason).toBe('Window');
  });

  test('preempts nobody where its own nodes are free', () => {
    const cluster = racks({ preemption: { lowerPriority: true } }).submit('q/low', gpus(8), job('low'));
    expect(cluster.submit('q/high', gpus(8), job('high', { priority: 9 })).evictions).toEqual([]);
    expect(cluster.nodesOf('q/high')).toEqual(['a-0']);
  });

  test('holds up nobody behind work that needs its nodes', () => {
    const cluster = racks({ backfillFor: '0s' }).wait('3h').submitGroup('q/big', 2, gpus(8), job('big'));
    expect(cluster.submit('q/small', gpus(1)).running()).toEqual(['q/small']);
    expect(cluster.why('q/big-0').reason).toBe('Window');
  });

  test('takes in a node that gets its label later', () => {
    const cluster = racks().submit('q/p', gpus(8), job('p')).wait('3h');
    expect(cluster.addNodes(nodeOf('b-0', gpus(8), { [RACK]: 'a' })).terminating()).toEqual(['q/p']);
  });

  test('gives an estimate that counts on interrupted work coming back first', () => {
    const cluster = racks().submit('q/b', gpus(8), job('b', { maxRuntime: '20h' }));
    cluster
      .submit('q/a', gpus(8), job('a', { maxRuntime: '3h' }))
      .submit('q/next', gpus(8), job('next', { maxRuntime: '3h' }));
    expect(cluster.estimate('q/next')).toEqual({ startsBy: START + 11 * HOUR });
  });
});

describe('without placement, a window on nodes', () => {
  const affinityOf = (cluster, id) => cluster.pods.get(id).spec.affinity?.nodeAffinity;
  const off = { matchExpressions: [{ key: RACK, operator: 'NotIn', values: ['a'] }] };
  const required = (term) => ({ requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } });

  test('adds an affinity that suits the work', () => {
    const cluster = racks({ placement: false }).submit('q/short', gpus(1), { maxRuntime: '1h' });
    cluster.submit('q/job', gpus(1), job('job')).submit('q/bare', gpus(1));
    expect(['q/short', 'q/job', 'q/bare'].map((id) => affinityOf(cluster, id))).toEqual([
      undefined,
      { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: off }] },
      required(off),
    ]);
  });

  test('names the nodes of a selector with two labels', () => {
    const windows = { windows: { w: { ...repair.windows.repair, nodes: { [RACK]: 'a', 'example.com/block': 'b' } } } };
    expect(affinityOf(racks({ placement: false }, windows).submit('q/bare', gpus(1)), 'q/bare')).toEqual(
      required({ matchExpressions: [{ key: HOST, operator: 'NotIn', values: ['a-0'] }] }),
    );
  });

  test('keeps work waiting that no other node suits', () => {
    const cluster = racks({ placement: false }).submit('q/p', gpus(1), { spec: { nodeSelector: { [RACK]: 'a' } } });
    expect(cluster.why('q/p').reason).toBe('Window');
    expect([cluster.wait('8h').running(), affinityOf(cluster, 'q/p')]).toEqual([['q/p'], undefined]);
  });

  test('leaves a gang alone whose members have different limits', () => {
    const terms = job('g', { groupSize: 2, preemptible: false });
    const cluster = racks({ placement: false }).submit('q/launcher', {}, { ...terms, maxRuntime: '1h' });
    expect(cluster.submit('q/worker', gpus(1), terms).wait('1m').evictions).toEqual([]);
  });

  test('has a protected pod made again that has no node when it is too late for the window', () => {
    const cluster = racks({ placement: false }).submit(
      'q/p',
      gpus(1),
      job('p', { maxRuntime: '1h', preemptible: false }),
    );
    expect(cluster.wait('59m').evictions).toEqual([]);
    expect(cluster.wait('1m').evictions).toMatchObject([{ victims: [{ ids: ['q/p'], rule: 'pinLost' }] }]);
  });

  test('has a pod made again that found no node, once it is over', () => {
    const cluster = racks({ placement: false }).wait('3h').submit('q/p', gpus(1), job('p'));
    expect(stamp(cluster.pods.get('q/p'), 'avoids')).toBe('repair');
    expect(cluster.wait('4h').restart().evictions).toEqual([]);
    expect(cluster.wait('1h').evictions).toMatchObject([{ victims: [{ ids: ['q/p'], rule: 'pinLost' }] }]);
  });
});

describe('a window on queues', () => {
  const week = (queues, more = {}) => ({ windows: { week: { from: at(24), for: '7d', queues }, ...more } });
  const quota = (gpu) => ({ quota: { 'nvidia.com/gpu': gpu } });
  const teams = (windows) =>
    given(
      windows,
      parent('lab'),
      queue('a', gpus(2), { parent: 'lab', preemption: { reclaim: true } }),
      queue('b', gpus(2), { parent: 'lab' }),
    );

  test('raises a quota that reclaim then gets, and evicts nothing at its end', () => {
    const cluster = teams(week({ a: quota(4), b: quota(0) })).submit('b/old', gpus(2), job('old'));
    cluster.submit('a/big', gpus(4), job('big'));
    expect(cluster.estimate('a/big')).toEqual({ startsBy: START + 24 * HOUR });
    expect(cluster.wait('1d').delete('b/old').running()).toEqual(['a/big']);
    expect(cluster.submit('b/new', gpus(2), job('old')).wait('8d').evictions).toHaveLength(1);
    expect([cluster.running(), quotaOf(cluster, 'a')]).toEqual([['a/big'], '2']);
  });

  test('is the reason of work that fits only inside it, or only outside it', () => {
    const cluster = given(week({ up: quota(4), down: quota(1) }), queue('up', gpus(1)), queue('down', gpus(4)));
    expect(cluster.submit('up/p', gpus(4)).submit('up/huge', gpus(5)).why('up/p').figures).toContain('"week" opens');
    expect(cluster.why('up/huge').reason).toBe('NeverFits');
    expect(cluster.wait('1d').submit('down/p', gpus(4)).why('down/p').figures).toContain('"week" ends');
    expect(cluster.wait('7d').running()).toEqual(['up/p', 'down/p']);
  });

  test('pauses a whole subtree, and says until when', () => {
    const cluster = teams(week({ lab: { paused: true } }))
      .wait('1d')
      .submit('a/p', gpus(1));
    expect(cluster.answer('a/p')).toMatchObject({
      reason: 'QueuePaused',
      remedy: 'It resumes at 2030-01-09T00:00:00Z.',
      startsBy: '2030-01-09T00:00:00Z',
    });
    expect(cluster.wait('7d').running()).toEqual(['a/p']);
  });

  test('can open a queue that is otherwise paused', () => {
    const cluster = given(week({ q: { paused: false } }), queue('q', gpus(9), { paused: true })).submit('q/p', gpus(1));
    expect(cluster.why('q/p').remedy).toBe('It resumes at 2030-01-02T00:00:00Z.');
    expect(cluster.wait('8d').submit('q/late', gpus(1)).running()).toEqual(['q/p']);
  });

  test('limits a resource that the queue does not name, a flavor, or by a percentage', () => {
    const flavored = { flavors: [{ name: 'f', ...quota(1) }] };
    const windows = week({ free: quota(1), flavored: { flavors: [{ name: 'f', ...quota(2) }] }, part: quota('50%') });
    const cluster = given(
      windows,
      { flavors: { f: {} } },
      queue('free'),
      queue('flavored', {}, flavored),
      queue('part', gpus(1)),
    );
    cluster.addNodes(...rack('a', 1)).wait('1d');
    expect(['free', 'flavored', 'part'].map((name) => quotaOf(cluster, name))).toEqual(['1', '2', '4']);
    expect(cluster.submit('free/p', gpus(2)).running()).toEqual([]);
    expect([cluster.wait('7d').running(), quotaOf(cluster, 'part')]).toEqual([['free/p'], '1']);
  });

  test('gives way to a later one in the file', () => {
    const cluster = teams(week({ a: quota(4) }, { day: { from: at(0), for: '2d', queues: { a: quota(3) } } }));
    expect([0, 1, 2].map(() => quotaOf(cluster.wait('23h'), 'a'))).toEqual(['3', '3', '4']);
  });

  test.each([
    ['2030-03-30', ['03-30T01:30', '03-31T01:00', '04-01T00:30']],
    ['2030-10-26', ['10-26T00:30', '10-27T00:30', '10-28T01:30']],
  ])('opens once a night when the clocks change after %s, whenever a replica starts', (day, starts) => {
    const nights = { schedule: '30 2 * * *', timeZone: 'Europe/Berlin', for: '20m', queues: { q: quota(2) } };
    const [steady, restarted] = [0, 1].map(() =>
      given({ windows: { nights } }, queue('q', gpus(1))).runUntil(Date.parse(day)),
    );
    const open = [];
    for (let step = 0; step < 3 * 144; step++) {
      const [quota, afterRestart] = [steady.wait('10m'), restarted.wait('10m').restart()].map((one) =>
        quotaOf(one, 'q'),
      );
      expect(afterRestart).toBe(quota);
      if (quota === '2') open.push(new Date(steady.now).toISOString().slice(5, 16));
    }
    expect([open.length, open.filter((_, i) => i % 2 === 0)]).toEqual([6, starts]);
  });
});

test('no pod is on a node in its window, no quota is passed, and all work runs in the end, over any restarts', () => {
  const hours = fc.integer({ min: 1, max: 6 });
  const window = fc.record({ from: hours, length: hours, rack: fc.constantFrom('a', 'b'), quota: fc.nat(24) });
  const work = fc.record({
    gpu: fc.constantFrom(1, 4, 8),
    size: fc.integer({ min: 1, max: 2 }),
    limit: hours,
    preemptible: fc.boolean(),
  });
  const steps = fc.array(fc.oneof(work, fc.constant('restart'), fc.integer({ min: 1, max: 150 })), {
    minLength: 10,
    maxLength: 30,
  });
  const play = (spans, script) => {
    const windows = Object.fromEntries(
      spans.map(({ from, length, rack, quota }, i) => [
        `w${i}`,
        {
          from: at(from),
          for: `${length}h`,
          nodes: { [RACK]: rack },
          queues: { q: { quota: { 'nvidia.com/gpu': quota } } },
        },
      ]),
    );
    const settings = { placement: true, preemption: { lowerPriority: true } };
    const cluster = given(topology, { windows }, queue('q', gpus(24), settings)).addNodes(
      ...rack('a', 2),
      ...rack('b', 2),
    );
    const open = () =>
      spans.filter(
        ({ from, length }) => START + from * HOUR <= cluster.now && cluster.now < START + (from + length) * HOUR,
      );
    cluster.intercept = (_, { kind }) => {
      if (kind === 'release')
        expect(Number(cluster.used('q', 'nvidia.com/gpu'))).toBeLessThanOrEqual(open().at(-1)?.quota ?? 24);
    };
    const pass = (minutes) => {
      for (const end = cluster.now + minutes * 60_000; cluster.now < end;) {
        cluster
          .enforceUntil(Math.min(end, (Math.floor(cluster.now / HOUR) + 1) * HOUR))
          .delete(...cluster.terminating());
        for (const { rack } of open())
          expect(cluster.nodesOf('q/').filter((node) => node.startsWith(rack))).toEqual([]);
      }
    };
    for (const [i, step] of script.entries()) {
      if (step === 'restart') cluster.restart();
      else if (typeof step === 'number') pass(step);
      else {
        const terms = job(`j${i}`, { maxRuntime: `${step.limit}h`, preemptible: step.preemptible, priority: i % 2 });
        cluster.submitGroup(`q/j${i}`, step.size, gpus(step.gpu), terms);
      }
    }
    pass(200 * 60);
    expect([...cluster.pods.keys()].filter((id) => cluster.why(id))).toEqual([]);
  };
  fc.assert(fc.property(fc.array(window, { minLength: 1, maxLength: 3 }), steps, play), { seed: 27, numRuns: 150 });
});
