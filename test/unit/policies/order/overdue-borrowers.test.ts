import { describe, expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';
import { expectBoundedWait } from '../../../support/model/streams.ts';

const service = { owner: 'web', ownerKind: 'ReplicaSet' };
const sibling = (name, quota, more) => queue(name, quota, { parent: 'all', ...more });

test("quota that an owner does not lend counts for no borrower's reservation, so small borrowers cannot starve it", () => {
  const leaf = (cpu) => ({ cpu, gpu: 0, weight: 1, reclaim: false });
  const stream = (queue, cpu, runs) => ({ queue, requests: { cpu }, every: 1, runs });
  const setting = {
    pool: { cpu: 3, gpu: 0 },
    leaves: [leaf(2), leaf(0), leaf(2)],
    slack: { cpu: 0, gpu: 0 },
    lingers: 0,
    streams: [stream('a', 1, 1), stream('c', 2, 2), stream('b', 2, 2), stream('b', 1, 2)],
  };
  for (const backfillFor of ['0s', '10m'])
    expect(() => expectBoundedWait({ ...setting, backfillFor }, () => undefined)).not.toThrow();
});

test("a queue's turn to borrow lets none of its later work pass another queue's overdue group", () => {
  const leaf = (gpu) => ({ cpu: 0, gpu, weight: 1, reclaim: false });
  const stream = (queue, requests, runs) => ({ queue, requests, every: 1, runs });
  const setting = {
    pool: { cpu: 1, gpu: 1 },
    leaves: [leaf(1), leaf(0), leaf(0)],
    backfillFor: '0s',
    slack: { cpu: 1, gpu: 0 },
    lingers: 1,
    streams: [stream('c', { gpu: 1 }, 2), stream('c', { cpu: 1, gpu: 1 }, 1), stream('b', { cpu: 1 }, 3)],
  };
  expect(() => expectBoundedWait(setting, () => undefined)).not.toThrow();
});

test('small work does not pass a group of its own queue by quota that a sibling does not lend', () => {
  const leaf = (cpu) => ({ cpu, gpu: 0, weight: 1, reclaim: false });
  const setting = {
    pool: { cpu: 0, gpu: 0 },
    leaves: [leaf(2), leaf(0), leaf(2)],
    backfillFor: '0s',
    slack: { cpu: 0, gpu: 0 },
    lingers: 0,
    streams: [
      { queue: 'a', requests: { cpu: 1 }, every: 1, runs: 3 },
      { queue: 'c', requests: { cpu: 2 }, every: 2, runs: 2 },
    ],
  };
  expect(() => expectBoundedWait(setting, () => undefined)).not.toThrow();
});

describe.each([
  ['a service', service],
  ['a long job', {}],
])('while %s borrows', (_, terms) => {
  test.each([
    [{ gpu: 6 }, { gpu: 1 }],
    [{ gpu: 6 }, { gpu: 3 }],
    [
      { cpu: 4, gpu: 6 },
      { cpu: 1, gpu: 1 },
    ],
  ])('two queues whose groups of %o hold up their own work of %o do not wait for each other', (large, small) => {
    const [own, spare] = [
      { cpu: 4, gpu: 4 },
      { cpu: 0, gpu: 2 },
    ];
    const cluster = given(parent('all'), sibling('x', own), sibling('y', own), sibling('z', spare), sibling('web', {}));
    cluster.submit('web/lasting', { gpu: 2 }, terms).submit('z/first', { gpu: 8 });
    cluster.submit('x/large', large).submit('y/large', large).wait('11m');
    cluster.submit('x/small', small).submit('y/small', small).delete('z/first');
    expect(cluster.running()).toContainEqual(expect.stringMatching(/^[xy]\//));
  });

  test('the group whose turn it is does not wait for quota that is kept for work behind its rival', () => {
    const siblings = Object.entries({ a: 0, b: 2, c: 1, web: 0 }).map(([name, gpu]) => sibling(name, { gpu }));
    const cluster = given(parent('all'), ...siblings)
      .submit('web/lasting', { gpu: 1 }, terms)
      .submit('web/first', { gpu: 2 });
    cluster.submit('a/large', { gpu: 2 }).submit('c/large', { gpu: 2 }).submit('c/small', { gpu: 1 });
    expect(cluster.wait('11m').delete('web/first').running()).toEqual(['web/lasting', expect.stringMatching(/large/)]);
  });
});

test('a group that services keep from its own quota holds up no borrower', () => {
  const cluster = given(parent('all'), sibling('a', { gpu: 8 }), sibling('b', { gpu: 0 }));
  cluster.submit('b/web', { gpu: 1 }, service).submit('a/large', { gpu: 8 }).submit('b/job', { gpu: 1 });
  expect(cluster.running()).toEqual(['b/web', 'b/job']);
  expect(cluster.wait('11m').why('a/large').reason).toBe('BlockedByServices');
});

test('a group that must borrow one resource does not count on reclaiming another from a service', () => {
  const owner = sibling('a', { cpu: 2, gpu: 1 }, { preemption: { reclaim: true } });
  const cluster = given(parent('all'), owner, sibling('b', { cpu: 0, gpu: 1 })).submit('b/web', { cpu: 1 }, service);
  cluster.submit('a/large', { cpu: 2, gpu: 2 }).wait('11m').submit('a/small', { cpu: 1 });
  expect(cluster.running()).toEqual(['b/web', 'a/small']);
  expect(cluster.why('a/large').reason).toBe('BlockedByServices');
});

test('work behind an overdue borrower is told what that may take, and of priority only where it would help', () => {
  const cluster = given(parent('all'), sibling('b', { gpu: 0 }), sibling('c', { gpu: 6 }), sibling('z', { gpu: 4 }));
  cluster.submit('c/run', { gpu: 4 }).submit('b/run', { gpu: 3 }).submit('c/large', { gpu: 6 }).wait('11m');
  cluster.submit('b/three', { gpu: 3 }).wait('11m').submit('b/one', { gpu: 1 }).submit('b/two', { gpu: 2 });
  expect(cluster.why('b/one')).toMatchObject({
    figures: expect.stringMatching(/^earlier work .*needs 3, and may take 1 of the 3 that are free/),
    remedy: 'It runs after that work, or with a higher priority.',
  });
  expect(cluster.why('b/two').remedy).toBe("It can borrow again once the owner's work runs.");
});
