import { ensure } from '../collections.ts';
import { didYouMean, listOf, quote } from '../errors.ts';
import type { Amounts } from '../pods/amounts.ts';
import { UNIT, inUnits } from '../pods/quantity.ts';
import type { Path, Problem } from './document.ts';
import type { WrittenPolicy } from './parse.ts';
import { lineageOf, places, type Allowance, type Policy, type QueuePolicy } from './policy.ts';
import { inLineOrder, MOST_PROBLEMS, type Doubt } from './problems.ts';
import { amountDoubt, nameDoubt, NO_LIMIT } from './resource-doubts.ts';
import { windowDoubts } from './window-doubts.ts';
import type { Labels } from '../pods/selector.ts';

/** What is known besides the policy, when a clock or a cluster is at hand. */
export interface ClusterFacts {
  readonly now?: number;
  /** The labels of each node. */
  readonly nodes?: readonly Labels[] | undefined;
  /** The queues that live pods name. */
  readonly queues?: Iterable<string>;
  /** The `charged-to` of running pods. It differs from the name when that is an alias. */
  readonly chargedTo?: Iterable<string>;
  readonly flavors?: Iterable<string>;
  readonly namespaces?: Iterable<string>;
}

/** The resources that each queue, or any of its descendants, has a quota for. */
type Named = ReadonlyMap<QueuePolicy, ReadonlySet<string>>;

function namedBelow({ queues }: Policy): Named {
  const named = new Map<QueuePolicy, Set<string>>([...queues.values()].map((queue) => [queue, new Set()]));
  for (const queue of queues.values()) {
    const resources = [queue, ...queue.flavors].flatMap(({ quota }) => [...quota.keys()]);
    for (const above of lineageOf(queue)) for (const resource of resources) named.get(above)?.add(resource);
  }
  return named;
}

function* lostNames(policy: Policy, { queues = [], chargedTo = [], flavors = [] }: ClusterFacts): Generator<Doubt> {
  const lastOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
  const aliases = new Set([...policy.aliases.keys()].map(lastOf));
  const named = new Set(queues);
  for (const name of new Set([...named, ...[...chargedTo].map(lastOf)])) {
    const queue = policy.queues.get(name);
    if (queue?.isLeaf || aliases.has(name)) continue;
    const charged = queue ? 'stay charged to it' : 'are charged to its nearest ancestor that is left, or to no queue';
    const effect = `${named.has(name) ? 'Those that wait will not be released. ' : ''}Those that run ${charged}.`;
    const remedy = `To move them, add aliases: [${quote(name)}] to the queue that takes its place.`;
    yield {
      path: queue ? ['queues', name] : ['queues'],
      message: `queue ${quote(name)} has pods, but is ${queue ? 'a parent' : 'not'} in this policy. ${effect} ${remedy}`,
    };
  }
  for (const name of new Set(flavors)) {
    if (policy.flavors.has(name)) continue;
    const message = `flavor ${quote(name)} has pods, but is not in this policy. They are charged to each flavor of their queue.`;
    yield { path: ['flavors'], message };
  }
}

/** A queue's own allowance and that of each of its flavors, with their places. */
function allowancesOf(queue: QueuePolicy): [Path, Allowance][] {
  const path = ['queues', queue.name];
  return [
    [path, queue],
    ...queue.flavors.map((entry, index): [Path, Allowance] => [[...path, 'flavors', index], entry]),
  ];
}

function* amountsIn({ queues, windows }: Policy): Generator<[Path, Amounts]> {
  for (const window of windows)
    for (const [name, { quota }] of window.queues) yield [['windows', window.name, 'queues', name, 'quota'], quota];
  for (const queue of queues.values()) {
    for (const [path, allowance] of allowancesOf(queue)) {
      for (const key of ['quota', 'borrowLimit', 'lendLimit'] as const) yield [[...path, key], allowance[key]];
    }
    yield [['queues', queue.name, 'rolloutSurge'], queue.rolloutSurge];
    // Of hours, only the names can be doubted.
    const budgeted = [...(queue.budget?.hours.keys() ?? [])];
    yield [['queues', queue.name, 'budget', 'hours'], new Map(budgeted.map((resource) => [resource, 0n]))];
  }
}

function* oddResources(policy: Policy): Generator<Doubt> {
  const byName = new Map<string, string>();
  for (const [path, amounts] of amountsIn(policy)) {
    for (const [resource, amount] of amounts) {
      const ofName = ensure(byName, resource, () => nameDoubt(resource) ?? '');
      const ofAmount = amountDoubt(resource, amount);
      if (ofName) yield { path: [...path, resource], message: `${path.join('.')}: ${ofName}` };
      if (ofAmount) yield { path: [...path, resource], message: `${path.join('.')}: ${ofAmount}`, at: 'value' };
    }
  }
}

function* unstatedZeros(named: Named): Generator<Doubt> {
  const amongChildren = new Map<QueuePolicy | undefined, Set<string>>();
  for (const [{ parent }, resources] of named) {
    const all = amongChildren.get(parent) ?? new Set();
    for (const resource of resources) all.add(resource);
    if (parent) amongChildren.set(parent, all);
  }
  for (const [{ name, parent }, own] of named) {
    const lacking = [...(amongChildren.get(parent) ?? [])].filter((resource) => !own.has(resource));
    const [first] = lacking;
    if (first === undefined) continue;
    const message =
      `queue ${quote(name)} has 0 of ${listOf(lacking, 3)}, which a sibling limits. Its pods that request any run only ` +
      'on what they can borrow, and otherwise wait. Give it a quota, or write 0 if you mean that. ' +
      `For no limit, write quota: { ${first}: ${NO_LIMIT} } and lendLimit: { ${first}: 0 }.`;
    yield { path: ['queues', name], message };
  }
}

function* idleLimits(named: Named): Generator<Doubt> {
  for (const queue of named.keys()) {
    const limited = named.get(lineageOf(queue).at(-1) ?? queue);
    const cause = queue.parent ? 'no queue in its tree has such a quota' : 'the queue has no parent';
    for (const [path, allowance] of allowancesOf(queue)) {
      for (const key of ['borrowLimit', 'lendLimit'] as const) {
        const idle = [...allowance[key].keys()].filter((resource) => !queue.parent || !limited?.has(resource));
        if (idle.length === 0) continue;
        const message = `${key} of queue ${quote(queue.name)} has no effect on ${listOf(idle, 3)}: ${cause}.`;
        yield { path: [...path, key], message };
      }
    }
  }
}

function* percentagesPastAll({ queues }: Policy): Generator<Doubt> {
  const sums = new Map<string, bigint>();
  for (const queue of queues.values()) {
    const root = lineageOf(queue).at(-1) ?? queue;
    for (const [index, [path, { percentages }]] of allowancesOf(queue).entries()) {
      const flavor = queue.flavors[index - 1]?.flavor.name;
      for (const [resource, percentage] of percentages) {
        const what = `${resource}${flavor === undefined ? '' : ` (${flavor})`} in the tree of queue ${quote(root.name)}`;
        const before = sums.get(what) ?? 0n;
        sums.set(what, before + percentage);
        if (before > 100n * UNIT || before + percentage <= 100n * UNIT) continue;
        const total = inUnits(before + percentage);
        const message = `the percentages of ${what} come to ${total}% here, which is more than the nodes have. A parent's quota is added to its children's.`;
        yield { path: [...path, 'quota', resource], message, at: 'value' };
      }
    }
  }
}

function* observedAmongEnforced({ queues }: Policy): Generator<Doubt> {
  const leaves = [...queues.values()].filter(({ isLeaf }) => isLeaf);
  const enforced = new Map(leaves.filter(({ enforce }) => enforce).map((leaf) => [lineageOf(leaf).at(-1), leaf]));
  for (const leaf of leaves.filter(({ enforce }) => !enforce)) {
    const other = enforced.get(lineageOf(leaf).at(-1));
    if (!other) continue;
    const message =
      `queue ${quote(leaf.name)} only observes, and shares a tree with the enforced queue ${quote(other.name)}. It can take ` +
      "that queue's quota, and is never evicted. Enforce the whole tree, or move one of them out of it.";
    yield { path: ['queues', leaf.name], message };
  }
}

function* idleTopology(policy: Policy): Generator<Doubt> {
  if (policy.topology.length === 0 || places(policy)) return;
  yield { path: ['topology'], message: 'topology has no effect, since no queue has placement: true.' };
}

/** A pattern is left alone: it is there for namespaces that are still to come. */
function* absentNamespaces({ queues, exempt, aliases }: Policy, existing: ReadonlySet<string>): Generator<Doubt> {
  function* check(name: string, path: Path, owner: string): Generator<Doubt> {
    if (name.includes('*') || existing.has(name)) return;
    const hint = didYouMean(name, existing) || ' Create it, or correct the name.';
    yield { path, message: `${owner} names the namespace ${quote(name)}, which does not exist.${hint}` };
  }
  for (const { name, namespaces } of queues.values()) {
    for (const [i, each] of namespaces.entries())
      yield* check(each, ['queues', name, 'namespaces', i], `queue ${quote(name)}`);
  }
  for (const [entry, { namespaces = [] }] of exempt.entries()) {
    for (const [i, each] of namespaces.entries()) yield* check(each, ['exempt', entry, 'namespaces', i], 'exempt');
  }
  for (const [alias, [queue]] of aliases) {
    const [namespace = '', local] = alias.split('/');
    if (queue && local) yield* check(namespace, ['queues', queue.name, 'aliases'], `alias ${quote(alias)}`);
  }
}

/** How a valid policy may fail to do what its author meant, the gravest first. It stops one past `MOST_PROBLEMS`. */
export function doubtsAbout(policy: Policy, facts: ClusterFacts = {}): Doubt[] {
  const named = namedBelow(policy);
  const absent = facts.namespaces ? absentNamespaces(policy, new Set(facts.namespaces)) : [];
  const doubts: Doubt[] = [];
  for (const source of [
    lostNames(policy, facts),
    oddResources(policy),
    windowDoubts(policy, facts.now ?? 0, facts.nodes),
    observedAmongEnforced(policy),
    unstatedZeros(named),
    absent,
    percentagesPastAll(policy),
    idleLimits(named),
    idleTopology(policy),
  ]) {
    for (const doubt of source) if (doubts.push(doubt) > MOST_PROBLEMS) return doubts;
  }
  return doubts;
}

/** The `most` gravest doubts, in the order of their lines. */
export function warningsAbout({ policy, problem }: WrittenPolicy, facts?: ClusterFacts, most?: number): Problem[] {
  const problems = doubtsAbout(policy, facts).map(({ path, message, at }) => problem(path, message, at ?? 'key'));
  return inLineOrder(problems, 'warnings', most);
}
