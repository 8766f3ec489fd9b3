import fc from 'fast-check';

const FLAVORS = ['big', 'small'];
const PARENTS = ['root', 'branch', 'twig'];
const LEAVES = ['a', 'b', 'c', 'd'];

export const SIDES = ['a', 'b'];

const int = (min, max) => fc.integer({ min, max });
const pick = (...values) => fc.constantFrom(...values);
const oneIn = (n) => int(1, n).map((drawn) => drawn === n);
const rarely = (arbitrary) => fc.tuple(oneIn(4), arbitrary).map(([set, value]) => (set ? value : undefined));
const bounds = (quota) => fc.record({ quota, borrowLimit: rarely(int(0, 3)), lendLimit: rarely(int(0, 3)) });

/** The makings of one queue, which `queuesOf` fits to its place. */
const makings = (preempting) =>
  fc.record({
    place: int(0, 9),
    pool: oneIn(3),
    cpu: bounds(pick(undefined, 0, 2, 3, 4, 6)),
    gpu: fc.tuple(bounds(int(0, 4)), bounds(int(0, 3))),
    flavors: pick(FLAVORS, FLAVORS.toReversed(), ['big'], ['small']),
    borrowBeforeNextFlavor: fc.boolean(),
    weight: int(1, 3),
    backfillFor: pick(0, 60_000, 600_000),
    paused: oneIn(20),
    surge: pick(0, 0, 1, 2),
    preemption: fc.record({
      lowerPriority: pick(false, preempting, preempting),
      reclaim: pick(false, preempting, preempting),
      fairShare: pick(false, preempting, preempting),
      lowerPriorityBorrowers: pick(false, false, preempting),
      minRuntime: pick(0, 0, 45_000),
    }),
  });

const work = fc.record({
  queue: pick(...LEAVES),
  requests: pick({ cpu: 1 }, { cpu: 2 }, { cpu: 4 }, { gpu: 1 }, { gpu: 2 }, { cpu: 1, gpu: 1 }, { cpu: 2, gpu: 3 }),
  size: pick(1, 1, 1, 2, 3),
  driver: oneIn(3),
  extra: oneIn(4),
  namespace: pick('team', 'team', 'other'),
  specPriority: pick(0, 0, 1, 2),
  annotated: rarely(int(0, 3)),
  pinned: oneIn(8),
  polite: oneIn(10),
  needs: rarely(pick(...FLAVORS)),
});

/** What only the wide histories have. */
const more = fc.record({
  shared: oneIn(5),
  reserve: pick(undefined, undefined, undefined, 3, 5),
  app: pick('free', 'guarded'),
});

const step = (weight, kind, fields = {}) => ({ weight, arbitrary: fc.record({ kind: fc.constant(kind), ...fields }) });

const anyNode = int(0, PARENTS.length + LEAVES.length - 1);
const anyPod = { which: fc.nat(99) };

const plainSteps = (preempting) => [
  step(3, 'end', anyPod),
  step(2, preempting ? 'replace' : 'succeed', anyPod),
  step(1, 'terminate', anyPod),
  step(2, 'wait', { duration: pick('10s', '1m', '11m') }),
  step(1, 'edit', { which: anyNode, node: makings(preempting) }),
  step(1, 'restart'),
];

const wideSteps = [
  step(14, 'submit', { work, more }),
  step(4, 'deploy', { work, queue: pick('a', 'c'), revision: pick('x', 'y'), cpu: int(1, 3), replicas: int(1, 3) }),
  step(1, 'fail', anyPod),
  step(1, 'unlabel', anyPod),
  step(1, 'rename', { which: int(PARENTS.length, PARENTS.length + LEAVES.length - 1), alias: fc.boolean() }),
  step(1, 'move', { which: anyNode, place: int(0, 9) }),
  step(1, 'lower', { which: anyNode }),
  step(1, 'pause', { which: anyNode }),
  step(1, 'relabel', { namespace: pick('team', 'other'), side: pick('a', 'b', 'both', 'none') }),
  step(1, 'budget', { allowed: int(0, 2), known: oneIn(6).map((lost) => !lost) }),
  step(1, 'failover'),
];

/** With `wide`, also rollouts, reserves, budgets, long grace periods, renames, relabelled namespaces and failovers. */
export const histories = ({ preempting, wide = false }) =>
  fc.record({
    flavored: fc.boolean(),
    gracePeriod: wide ? pick(0, 30_000, 1_800_000) : pick(0),
    nodes: fc.tuple(...[...PARENTS, ...LEAVES].map(() => makings(preempting))),
    steps: fc.array(fc.oneof(...(wide ? wideSteps : [step(14, 'submit', { work })]), ...plainSteps(preempting)), {
      maxLength: 60,
      size: 'max',
    }),
  });

/** The queues as the model reads them. A leaf is up to three levels below the root, or stands alone. */
export function queuesOf(nodes, flavored) {
  const queues = [...PARENTS, ...LEAVES].map((name, i) => {
    const { place, pool, cpu, gpu, ...rest } = nodes[i];
    const leaf = i >= PARENTS.length;
    const parent = leaf ? (place === 9 ? undefined : PARENTS[place % 3]) : PARENTS[i === 0 ? -1 : place % i];
    const flavors = flavored && (leaf || pool) ? rest.flavors : [];
    const gpus = flavored ? flavors.map((flavor, n) => [`gpu@${flavor}`, gpu[n]]) : [['gpu', gpu[0]]];
    const bySlot = (field, applies) =>
      Object.fromEntries(
        [['cpu', cpu], ...gpus]
          .filter(([, drawn]) => applies && drawn.quota !== undefined && drawn[field] !== undefined)
          .map(([slot, drawn]) => [slot, drawn[field]]),
      );
    const limits = { borrowLimit: bySlot('borrowLimit', parent), lendLimit: bySlot('lendLimit', parent) };
    return {
      aliases: [],
      ...rest,
      name: rest.renamed ?? name,
      id: name,
      parent,
      leaf,
      flavors,
      quota: bySlot('quota', leaf || pool),
      ...limits,
    };
  });
  const hasLeaf = (queue) => queue.leaf || queues.some((child) => child.parent === queue.name && hasLeaf(child));
  return queues.filter(hasLeaf);
}

function boundsIn(queue, flavor) {
  const amounts = (bySlot) =>
    Object.entries(bySlot)
      .filter(([slot]) => slot.split('@')[1] === flavor)
      .map(([slot, amount]) => [slot === 'cpu' ? slot : 'nvidia.com/gpu', amount]);
  return Object.fromEntries(
    ['quota', 'borrowLimit', 'lendLimit']
      .filter((field) => amounts(queue[field]).length > 0)
      .map((field) => [field, Object.fromEntries(amounts(queue[field]))]),
  );
}

/** The same queues as a user would write them. */
export function documentOf(queues) {
  const entry = (queue) => ({
    parent: queue.parent,
    ...boundsIn(queue, undefined),
    ...(queue.parent && { weight: queue.weight }),
    ...(queue.flavors.length > 0 && { flavors: queue.flavors.map((name) => ({ name, ...boundsIn(queue, name) })) }),
    ...(queue.leaf && {
      // Namespaces reach the first two leaves by a label, and those two share an alias.
      ...(SIDES.includes(queue.id)
        ? { namespaceSelector: { matchExpressions: [{ key: 'side', operator: 'In', values: [queue.id, 'both'] }] } }
        : { namespaces: ['*'] }),
      aliases: [...queue.aliases, ...(SIDES.includes(queue.id) ? ['shared'] : [])],
      rolloutSurge: { cpu: queue.surge },
      paused: queue.paused,
      borrowBeforeNextFlavor: queue.borrowBeforeNextFlavor,
      backfillFor: `${queue.backfillFor / 1000}s`,
      preemption: { ...queue.preemption, after: '0s', minRuntime: `${queue.preemption.minRuntime / 1000}s` },
    }),
  });
  return {
    replacementGrace: '0s',
    flavors: Object.fromEntries(FLAVORS.map((name) => [name, { nodeLabels: { model: name } }])),
    queues: Object.fromEntries(queues.map((queue) => [queue.name, entry(queue)])),
  };
}
