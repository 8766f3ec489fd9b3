import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { tally } from '../../policies/collections.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import type { NamespaceRecord, Policy } from '../../policies/config/policy.ts';
import { listOf, quote } from '../../policies/errors.ts';
import type { DisruptionBudget, Namespace } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { allows, budgetOf, Budgets, type Budget } from '../../policies/preempt/budgets.ts';
import { drainOf, type Drain, type Scope } from '../../policies/preempt/drain.ts';
import { failureOf, writePod } from '../controller/effects/failure.ts';
import { withClient, type KubeClient } from '../kube/client.ts';
import { ApiError, messageOf } from '../kube/errors.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { resourcePath } from '../kube/paths.ts';
import { Backoff } from '../kube/retry.ts';
import { WRITES_AT_ONCE } from './cluster/gated-pods.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { managedPods } from './cluster/managed-pods.ts';
import { describeOutcomes, isFailure, type PodOutcome } from './cluster/outcomes.ts';
import { ifAllowed } from './cluster/rights.ts';
import { readPublished } from './cluster/status-source.ts';
import { counted, print, warningLines, type OutputOptions } from './terminal/output.ts';

export interface EvictOptions extends ClusterChoice, InstallationChoice, OutputOptions, Scope {
  namespace?: string;
  dryRun: boolean;
}

type Outcome = PodOutcome<'Evicted' | 'WouldEvict' | 'Kept' | 'Leaving'>;
type Result = Pick<Outcome, 'result' | 'detail'>;

const TRIES = 4;

/** Labels decide only which of several queues an alias means, for a pod with no stamp. */
async function namespacesFor(client: KubeClient, policy: Policy): Promise<(name: string) => NamespaceRecord> {
  const all = policy.aliases.size > 0 ? await ifAllowed(client.list<Namespace>(resourcePath('v1/namespaces'))) : [];
  const labels = new Map(all?.map(({ metadata }) => [metadata?.name, metadata?.labels]));
  return (name) => ({ name, labels: labels.get(name) ?? {} });
}

/** Nothing, if the same request may yet succeed. */
function resultOf(error: unknown): Result | undefined {
  const causes = error instanceof ApiError ? error.status?.details?.causes : undefined;
  const budget = causes?.find(({ reason }) => reason === 'DisruptionBudget');
  if (budget) return { result: 'Kept', detail: budget.message };
  const failure = failureOf(error);
  if (failure.kind === 'conflict') return { result: 'Leaving', detail: 'It was deleted meanwhile.' };
  return failure.kind === 'refused' ? { result: 'Failed', detail: failure.message } : undefined;
}

function evictor(client: KubeClient, dryRun: boolean): (pod: PodRecord) => Promise<Result> {
  // Once one pod has outlasted its tries with no answer, the rest would each take as long.
  let outage: string | undefined;
  return async ({ namespace, name, uid, owner, deletedAt }) => {
    if (deletedAt !== undefined) return { result: 'Leaving', detail: 'It is being deleted already.' };
    const path = resourcePath('v1/pods', { namespace, name });
    const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ['All'] : undefined };
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions };
    const backoff = new Backoff();
    for (let tries = 1; outage === undefined; tries++) {
      try {
        await writePod(client, path, { method: 'POST', path: `${path}/eviction`, body });
        const detail = owner === undefined ? 'No controller replaces it.' : undefined;
        return { result: dryRun ? 'WouldEvict' : 'Evicted', detail };
      } catch (error) {
        const result = resultOf(error);
        if (result) return result;
        if (tries < TRIES) await sleep(backoff.next(error));
        else outage = messageOf(error);
      }
    }
    return { result: 'Failed', detail: outage };
  };
}

/** The API server judges each dry run alone, so what they take of a budget is added up here. */
function withinBudgets(listed: readonly DisruptionBudget[]): (pod: PodRecord, result: Result) => Result {
  const budgets = new Budgets();
  for (const one of listed) budgets.apply({ kind: 'budget', budget: budgetOf(one) });
  const names = new Map(listed.map(({ metadata }) => [metadata?.uid, metadata?.name]));
  const spent = new Map<Budget, number>();
  return (pod, result) => {
    const more = budgets.disruptionsOf(result.result === 'WouldEvict' ? [{ pod }] : []);
    // Where a budget allows none, a pod that passed is one that it does not protect.
    const [budget] = more.keys();
    if (!budget || budget.allowed === 0) return result;
    if (!allows(spent, more)) {
      const detail = `The disruption budget ${names.get(budget.uid) ?? ''} allows ${counted(budget.allowed, 'eviction')}`;
      return { result: 'Kept', detail };
    }
    tally(spent, budget, 1);
    return result;
  };
}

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
  const policy = parsePolicy(policyText);
  const found = drainOf(
    policy,
    options,
    await managedPods(client, home, namespace),
    await namespacesFor(client, policy),
  );
  const budgetsPath = resourcePath('policy/v1/poddisruptionbudgets', { namespace });
  const budgets = dryRun ? await ifAllowed(client.list<DisruptionBudget>(budgetsPath)) : [];
  const [evictOne, addUp] = [evictor(client, dryRun), withinBudgets(budgets ?? [])];
  const tried = await pLimit(WRITES_AT_ONCE).map(found.pods, async (one) => ({
    ...one,
    result: await evictOne(one.pod),
  }));
  const pods = tried.map(({ pod, queue, result }): Outcome => ({
    namespace: pod.namespace,
    name: pod.name,
    queue,
    ...addUp(pod, result),
  }));
  const kept = pods.filter(({ result }) => result === 'Kept').length;
  const warnings = [
    ...openWarning(found, options),
    ...(budgets ? [] : ['you may not list PodDisruptionBudgets, so they may keep more pods than this shows.']),
  ];
  const keptLine = `Disruption budgets ${dryRun ? 'would keep' : 'kept'} ${counted(kept, 'pod')}. Run the command again once they allow more.`;
  print(
    {
      data: { dryRun, paused: found.open.length === 0, pods, warnings },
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
