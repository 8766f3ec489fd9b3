import { hasPreemption, type QueuePolicy } from '../../../policies/config/policy.ts';
import type { Input } from '../../../policies/engine/input.ts';
import type { View } from '../../../policies/engine/view.ts';
import { listOf } from '../../../policies/errors.ts';
import { parseUsage } from '../../../policies/explain/usage-record.ts';
import { USAGE_CONFIGMAP, USAGE_FILE } from '../../../policies/keys.ts';
import type { ConfigMap, DisruptionBudget } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { budgetOf } from '../../../policies/preempt/budgets.ts';
import { queuesUnder, rootOf, withUnseenPods } from '../../../policies/simulation/estimable.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { TOO_LARGE } from '../cluster/excerpt.ts';
import { NodesHidden, nodesFor } from '../cluster/nodes.ts';
import { ifAllowed } from '../cluster/rights.ts';
import { inputsOf, listWhereAllowed, readSight, type Sight } from '../cluster/sight.ts';
import { rebuildBooks } from './books.ts';

/** All that bears on the future of one tree, or why the caller cannot know it. */
type Knowledge = { inputs: Input[] } | { noEstimate: string };

export const LEFT_OUT = { noEstimate: `it depends on other pods, which are not read since ${TOO_LARGE}` };

/** Each costs three requests, which may well be refused. */
const MOST_NAMESPACES = 20;

async function budgetsFor(client: KubeClient, sight: Sight, tree: readonly QueuePolicy[]): Promise<Input[]> {
  if (!tree.some(hasPreemption)) return [];
  const { items, listed } = await listWhereAllowed(sight.namespaces, (namespace) =>
    client.list<DisruptionBudget>(resourcePath('policy/v1/poddisruptionbudgets', { namespace })),
  );
  // A budget out of sight could forbid any eviction, so none is counted on.
  const needed = sight.isExcerpt ? sight.pods.map(({ namespace }) => namespace) : sight.listed;
  const known = listed === 'all' || (needed !== 'all' && needed.every((each) => listed.includes(each)));
  return [...items.map((each): Input => ({ kind: 'budget', budget: budgetOf(each) })), { kind: 'budgetsKnown', known }];
}

/** Without the record, the estimate orders work as if nobody had a past. */
async function historyFor(client: KubeClient, { home }: Sight, tree: readonly QueuePolicy[]): Promise<Input[]> {
  if (!tree.some(({ usageHalfLife }) => usageHalfLife)) return [];
  const path = resourcePath('v1/configmaps', { namespace: home, name: USAGE_CONFIGMAP });
  const found = await ifAllowed(client.find<ConfigMap>(path));
  return [{ kind: 'usage', record: parseUsage(found?.data?.[USAGE_FILE] ?? '') }];
}

async function nodesOf(client: KubeClient, { home, policy, listed }: Sight): Promise<Input[] | undefined> {
  if (listed !== 'all' || !policy) return undefined;
  try {
    return [...((await nodesFor(client, home, [policy])) ?? []), { kind: 'nodesKnown', known: true }];
  } catch (error) {
    if (error instanceof NodesHidden) return undefined;
    throw error;
  }
}

/** A caller who may not list all namespaces may still list the others that the tree names. */
function namespacesToAdd({ namespaces }: Sight, tree: readonly QueuePolicy[]): string[] {
  const named = new Set(tree.flatMap((queue) => queue.namespaces).filter((name) => !name.includes('*')));
  return [...named].filter((name) => !namespaces.includes(name)).slice(0, MOST_NAMESPACES + 1 - namespaces.length);
}

/** Reads what an estimate needs for the tree that `pod` waits in. */
export async function knowledgeFor(
  client: KubeClient,
  sight: Sight,
  pod: PodRecord,
  view: View = rebuildBooks(sight, [pod], Date.now()).view,
): Promise<Knowledge> {
  const root = rootOf(view, pod);
  if (!root) return { noEstimate: 'its queue is not in the policy' };
  if (!sight.seesClaims) return { noEstimate: 'it depends on device claims that you may not list' };
  const tree = queuesUnder(view, root);
  const unseen = sight.listed === 'all' ? [] : withUnseenPods(tree, view, sight.listed, sight.status);
  const placing = tree.some(({ placement }) => placement);
  if (sight.isExcerpt && (placing || unseen.length > 0)) return LEFT_OUT;
  if (placing && sight.pods.some(({ devices, outcome }) => devices && !outcome))
    return { noEstimate: 'it depends on devices on nodes, which an estimate does not count' };
  const nodes = placing ? await nodesOf(client, sight) : [];
  if (!nodes)
    return { noEstimate: 'with placement it depends on all nodes, volumes and pods, and you may not list them all' };
  if (unseen.length > 0) {
    const more = namespacesToAdd(sight, tree);
    if (more.length === 0) return { noEstimate: `it depends on pods in ${listOf(unseen, 3)} that you may not list` };
    return knowledgeFor(client, await readSight(client, sight.home, [...sight.namespaces, ...more]), pod);
  }
  // Trees share nothing but nodes.
  const pods = placing ? sight.pods : sight.pods.filter((each) => rootOf(view, each) === root);
  if (!sight.pods.some(({ uid }) => uid === pod.uid))
    return { noEstimate: 'it is not among the pods that you may list' };
  const isUnlabelled = ({ namespace }: PodRecord): boolean => !view.namespaces.has(namespace);
  if (tree.some(({ namespaceSelector }) => namespaceSelector) && pods.some(isUnlabelled))
    return { noEstimate: 'it depends on labels of namespaces that you may not read' };
  const [budgets, history] = await Promise.all([budgetsFor(client, sight, tree), historyFor(client, sight, tree)]);
  return { inputs: [...nodes, ...inputsOf(sight, pods), ...budgets, ...history] };
}
