import pLimit from 'p-limit';
import { tally } from '../../policies/collections.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import type { Interruption } from '../../policies/engine/decision.ts';
import { listOf, quote, counted } from '../../policies/errors.ts';
import type { PodDisruptionBudget } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import {
  allows,
  disruptionBudgetOf,
  DisruptionBudgets,
  type DisruptionBudget,
} from '../../policies/preempt/disruption-budgets.ts';
import { drainOf, onNodes, type Drain, type Scope } from './evict/scope.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { WRITES_AT_ONCE } from './cluster/gated-pods.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { managedPods } from './cluster/managed-pods.ts';
import { namespacesFor } from './cluster/namespaces.ts';
import { describeOutcomes, isFailure } from './cluster/outcomes.ts';
import { ifAllowed } from './cluster/rights.ts';
import { readPublished } from './cluster/status-source.ts';
import { workloadsOf } from './cluster/workloads.ts';
import { interrupterFor, type Outcome, type Result } from './evict/interrupt.ts';
import { print, warningLines, type OutputOptions } from './terminal/output.ts';
import { spansAt, withWindows } from '../../policies/config/windows.ts';
import { nodesNamed } from './cluster/nodes.ts';
import { membersOf } from '../../policies/groups/pod-set.ts';
import { Groups } from '../../policies/groups/groups.ts';
import { stoppedWith } from '../../policies/groups/stopping.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';

/** The interruptions that stop the `chosen` pods for an operator: each gang together, and other pods one by one. */
function interruptionsOf(
  chosen: readonly PodRecord[],
  all: readonly PodRecord[],
  workloads: readonly WorkloadRecord[],
): Interruption[] {
  const groups = new Groups();
  for (const record of workloads) groups.setWorkload({ kind: 'workload', ref: record.ref, record }, 0);
  for (const pod of all) groups.put(pod, 0);
  const left = new Set(chosen.flatMap(({ uid, deletedAt }) => (deletedAt === undefined ? uid : [])));
  return chosen.flatMap(({ uid }): Interruption[] => {
    const member = left.has(uid) ? groups.members.get(uid) : undefined;
    const group = member && groups.groupOf(member);
    if (!group) return [];
    const together = group.census().size > 1 ? membersOf(group.in('running')) : [member];
    const { members, suspends } = stoppedWith(
      group,
      together.filter(({ pod }) => left.has(pod.uid)),
    );
    for (const { pod } of members) left.delete(pod.uid);
    return [{ pods: members.map(({ pod }) => pod), rule: 'operator', suspends }];
  });
}

export interface EvictOptions extends ClusterChoice, InstallationChoice, OutputOptions, Scope {
  namespace?: string;
  node?: string;
  dryRun: boolean;
}

/**
 * The API server judges each dry run alone, and a suspension asks no budget at all. So what those take is added up here.
 * It gives the result for a victim that does not fit.
 */
function withinBudgets(listed: readonly PodDisruptionBudget[]): (victim: Interruption) => Result | undefined {
  const budgets = new DisruptionBudgets();
  for (const one of listed) budgets.apply({ kind: 'disruptionBudget', budget: disruptionBudgetOf(one) });
  const names = new Map(listed.map(({ metadata }) => [metadata?.uid, metadata?.name]));
  const spent = new Map<DisruptionBudget, number>();
  return ({ pods }) => {
    // Where a budget allows none, the API server says which pods it protects.
    const more = [...budgets.disruptionsOf(pods.map((pod) => ({ pod })))].filter(([{ allowed }]) => allowed > 0);
    const [budget] = more.find((one) => !allows(spent, new Map([one]))) ?? [];
    if (budget) {
      const detail = `The disruption budget ${names.get(budget.uid) ?? ''} allows ${counted(budget.allowed, 'eviction')}`;
      return { result: 'Kept', detail };
    }
    for (const [one, count] of more) tally(spent, one, count);
    return undefined;
  };
}

const IRREPLACEABLE: Result = {
  result: 'Failed',
  detail: 'Its Job has no completions, and would be Complete without it. Let it finish, or delete it.',
};

function openWarning({ open }: Drain, { flavor }: Scope): string[] {
  if (open.length === 0) return [];
  const where = `${open.length === 1 ? 'queue' : 'queues'} ${listOf(open.map(quote), 5)}`;
  const what =
    flavor === undefined ? `${where} ${open.length === 1 ? 'is' : 'are'}` : `flavor ${quote(flavor)} of ${where} is`;
  return [
    `${what} not paused, so replacements start again. Set paused in the policy; it binds only where enforce is true.`,
  ];
}

async function drain(client: KubeClient, options: EvictOptions): Promise<void> {
  const { namespace, dryRun } = options;
  const home = await homeOf(client, options);
  const { policyText } = await readPublished(client, home);
  if (policyText === undefined) throw new Error('No policy is in force. Apply one, and run the command again.');
  const written = parsePolicy(policyText);
  const now = Date.now();
  const policy = withWindows(written, spansAt(written, now), now);
  const all = await managedPods(client, home, namespace);
  const inQueue = drainOf(policy, options, all, await namespacesFor(client, policy));
  const found = options.node === undefined ? inQueue : onNodes(inQueue, await nodesNamed(client, options.node));
  const chosen = found.pods.map(({ pod }) => pod);
  const workloads = await workloadsOf(client, chosen, [namespace]);
  const victims = interruptionsOf(chosen, all, workloads);
  const ending = new Set(workloads.flatMap(({ ref, endsWithItsPods }) => (endsWithItsPods ? ref.key : [])));
  const budgetsPath = resourcePath('policy/v1/poddisruptionbudgets', { namespace });
  const budgets = await ifAllowed(client.list<PodDisruptionBudget>(budgetsPath));
  const interrupt = interrupterFor(client, dryRun);
  const addUp = withinBudgets(budgets ?? []);
  const results = new Map<string, Outcome>();
  const note = ({ uid, namespace, name, queue }: PodRecord, result: Result): unknown =>
    results.set(uid, { namespace, name, queue: results.get(uid)?.queue ?? queue, ...result });
  for (const { pod, queue } of found.pods)
    note({ ...pod, queue }, { result: 'Leaving', detail: 'It is being deleted already.' });
  await pLimit(WRITES_AT_ONCE).map(victims, async (victim) => {
    // A lone eviction is left to the API server, which knows of pods that a budget does not protect.
    const kept = dryRun || victim.pods.length > 1 ? addUp(victim) : undefined;
    const refusal = victim.pods.some(({ workloadRef }) => ending.has(workloadRef?.key ?? '')) ? IRREPLACEABLE : kept;
    const resultOf = refusal ? () => refusal : await interrupt(victim);
    for (const pod of victim.pods) note(pod, resultOf(pod));
  });
  const pods = [...results.values()];
  const kept = pods.filter(({ result }) => result === 'Kept').length;
  const warnings = [
    ...openWarning(found, options),
    ...(options.node === undefined
      ? []
      : ['new pods may use those nodes, unless they are cordoned or a window keeps them free.']),
    ...(budgets || !dryRun
      ? []
      : ['you may not list PodDisruptionBudgets, so they may keep more pods than this shows.']),
  ];
  const keptLine = `Disruption budgets ${dryRun ? 'would keep' : 'kept'} ${counted(kept, 'pod')}. Run the command again once they allow more.`;
  print(
    {
      data: { dryRun, paused: inQueue.open.length === 0, pods, warnings },
      lines: [...describeOutcomes('evict', pods, dryRun), ...(kept > 0 ? [keptLine] : []), ...warningLines(warnings)],
      complete: kept === 0 && !pods.some(isFailure),
    },
    options,
  );
}

/** Asks once for each pod, and does not wait for it to end. */
export async function evict(options: EvictOptions): Promise<void> {
  await withClient(options, (client) => drain(client, options));
}
