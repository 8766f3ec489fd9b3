import { expect, test } from 'vitest';
import { given, parent, queue } from '../../../support/engine.ts';

const BUDGET = 4;
const cpu = { cpu: 1 };

/** A backlog in `big` that has just become eligible, with a writer that answers only when told to. */
function backlog(policy, submit = (cluster) => Array.from({ length: 50 }, (_, i) => cluster.submit(`big/p${i}`, cpu))) {
  const cluster = given(...policy({ paused: true }));
  submit(cluster);
  const sent = [];
  cluster.mostWrites = BUDGET;
  cluster.carryOut = (decision) => sent.push(decision);
  const answer = () => {
    const [decision] = sent.splice(0, 1);
    cluster.write(decision);
    cluster.apply({ kind: 'written', decision }).settle();
  };
  return { cluster: cluster.edit(...policy({})), sent, answer };
}

const flat = (more) => [queue('big', { cpu: 100 }, more), queue('small', cpu)];
const inTree = (small, pool) => (more) => [
  parent('root', { quota: pool }),
  queue('big', { cpu: 100 }, { parent: 'root', ...more }),
  queue('small', small, { parent: 'root' }),
];

test('no more is decided than the writer can send, so a pause stops the rest', () => {
  const { cluster, sent, answer } = backlog(flat);
  answer();
  expect(sent).toHaveLength(BUDGET);
  cluster.edit(...flat({ paused: true }));
  while (sent.length > 0) answer();
  expect(cluster.running()).toHaveLength(BUDGET + 1);
});

test('an urgent pod is the next to be sent', () => {
  const { cluster, sent, answer } = backlog(flat);
  cluster.submit('big/urgent', cpu, { priority: 9 });
  answer();
  expect(sent.at(-1).pod.name).toBe('urgent');
});

test.each([
  ['another tree', flat],
  ['a sibling with its own quota', inTree(cpu, {})],
  ['a sibling that borrows', inTree({}, cpu)],
])('a pod of %s does not wait for a backlog', (_, policy) => {
  const { cluster, sent } = backlog(policy);
  cluster.submit('small/p', cpu);
  expect(sent.map(({ pod }) => pod.queue)).toEqual([...new Array(BUDGET).fill('big'), 'small']);
});

test("a borrower's turn at the writer gives it nothing that the owner's backlog needs", () => {
  const policy = (more) => [
    parent('root'),
    queue('big', { cpu: 50 }, { parent: 'root', ...more }),
    queue('small', {}, { parent: 'root' }),
  ];
  const { cluster, sent, answer } = backlog(policy);
  cluster.submit('small/p', cpu);
  while (sent.length > 0) answer();
  expect(cluster.running().filter((id) => id.startsWith('big/'))).toHaveLength(50);
});

test('a group is decided whole, and another queue still gets its turn', () => {
  const { cluster, sent } = backlog(flat, (cluster) => cluster.submitGroup('big/g', 20, cpu).submit('big/next', cpu));
  cluster.submit('small/p', cpu);
  expect(sent.map(({ pod }) => pod.name).slice(19)).toEqual(['g-19', 'p']);
});

test('work that waits only for the writer keeps its place, and nobody behind it preempts', () => {
  const cluster = given(queue('q', { cpu: 10, gpu: 8 }, { preemption: { lowerPriority: true } })).submit('q/low', {
    cpu: 5,
  });
  const sent = [];
  cluster.carryOut = (decision) => sent.push(decision);
  cluster.submit('q/sent', cpu, { priority: 9 }).submit('q/first', { cpu: 4 }, { priority: 9 });
  cluster.submit('q/second', { cpu: 8, gpu: 1 }, { priority: 9 });
  delete cluster.carryOut;
  for (const decision of sent) cluster.carryOut(decision);
  expect(cluster.settle().running()).toEqual(['q/low', 'q/sent', 'q/first']);
});
