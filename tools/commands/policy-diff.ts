import { warningsAbout } from '../../policies/config/doubts.ts';
import type { WrittenPolicy } from '../../policies/config/parse.ts';
import { closesNodes, type NamespaceRecord, type Policy } from '../../policies/config/policy.ts';
import { withPlace } from '../../policies/config/problems.ts';
import type { PodDisruptionBudget, Namespace, PriorityClass } from '../../policies/kubernetes.ts';
import { DEFAULT_QUEUE } from '../../policies/keys.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { isParked, type WorkloadRecord } from '../../policies/workloads/record.ts';
import { asResumed, oneByOne, parkedPodsOf, prioritiesOf } from '../../policies/workloads/stand-ins.ts';
import { disruptionBudgetOf } from '../../policies/preempt/disruption-budgets.ts';
import { EFFECTS, type Change } from '../simulate/diff/diff.ts';
import { policyChanges } from './policy/compare.ts';
import { diffPolicies, excessUnder, onEnforcing, type Snapshot } from '../simulate/diff/preview.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { claimsFor } from './cluster/claims.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { managedPods } from './cluster/managed-pods.ts';
import { nodesFor, unmanagedPods } from './cluster/nodes.ts';
import { ifAllowed } from './cluster/rights.ts';
import { SUSPENDABLE, workloadsOf } from './cluster/workloads.ts';
import { describeChanges, describeWindow } from './policy/changes.ts';
import { policyInForce } from './policy/stored.ts';
import { print, table, warningLines, type OutputOptions, type Report } from './terminal/output.ts';
import { checkedPolicy, warningFields } from './terminal/policy-file.ts';
import { nextWindows } from '../simulate/diff/windows.ts';
import { counted } from '../../policies/errors.ts';

export interface DiffOptions extends ClusterChoice, InstallationChoice, OutputOptions {}

/** Of parked work, it plays the oldest so many pods. */
const MOST_PARKED_PODS = 100_000;

/** The pods that parked work will make, each under the name of its workload. */
async function parkedPodsIn(
  client: KubeClient,
  workloads: readonly WorkloadRecord[],
  namespaces: readonly NamespaceRecord[],
): Promise<PodRecord[]> {
  const parked = workloads.filter(isParked).sort((a, b) => a.submittedAt - b.submittedAt);
  if (parked.length === 0) return [];
  const priorities = prioritiesOf(
    await client.list<PriorityClass>(resourcePath('scheduling.k8s.io/v1/priorityclasses')),
  );
  const queues = new Map(namespaces.map(({ name, labels }) => [name, labels[DEFAULT_QUEUE]]));
  const pods: PodRecord[] = [];
  for (const record of parked) {
    if (pods.length >= MOST_PARKED_PODS) break;
    for (const standIn of parkedPodsOf(record, { queue: queues.get(record.ref.namespace), priorities }))
      for (const pod of oneByOne({ ...standIn, name: formatWorkload(record.ref) }, undefined)) pods.push(pod);
  }
  return pods;
}

async function snapshotOf(client: KubeClient, home: string): Promise<Snapshot> {
  const [pods, namespaces, budgets] = await Promise.all([
    managedPods(client, home),
    client.list<Namespace>(resourcePath('v1/namespaces')),
    client.list<PodDisruptionBudget>(resourcePath('policy/v1/poddisruptionbudgets')),
  ]);
  const records = namespaces.map(({ metadata }) => ({ name: metadata?.name ?? '', labels: metadata?.labels ?? {} }));
  const workloads = await workloadsOf(client, pods, [undefined], SUSPENDABLE);
  const parked = await parkedPodsIn(client, workloads, records);
  return {
    pods: pods.concat(parked),
    namespaces: records,
    workloads: workloads.map(asResumed),
    budgets: budgets.map(disruptionBudgetOf),
    now: Date.now(),
  };
}

function reportOf(changes: readonly Change[], pods: number, warnings: string[]): Report {
  const count = (effect: Change['effect']): number => changes.filter((change) => change.effect === effect).length;
  const totals = Object.fromEntries(EFFECTS.map((effect) => [effect, count(effect)]));
  // A parked workload's pods have one name, and get one row.
  const all = changes.map((c) => [c.effect, c.namespace, c.name, c.queue, c.reason ?? '', c.detail ?? '']);
  const rows = [...new Map(all.map((row) => [row.join(), row])).values()];
  const lines = [
    ...table(['WOULD', 'NAMESPACE', 'POD', 'QUEUE', 'REASON', 'DETAIL'], rows),
    ...warningLines(warnings),
    `Of ${counted(pods, 'pod')}, the new policy would release ${count('release')}, block ${count('block')} and evict ${count('evict')}.`,
  ];
  return { data: { valid: true, pods, totals, changes }, lines, complete: true };
}

async function effectsOf(
  client: KubeClient,
  home: string,
  snapshot: Snapshot,
  current: Policy | undefined,
  next: WrittenPolicy,
): Promise<Report> {
  const policies = current ? [current, next.policy] : [next.policy];
  const nodes = await nodesFor(client, home, policies);
  const claims = await claimsFor(client, snapshot.pods, policies);
  const live = snapshot.pods.filter(({ outcome }) => outcome === undefined);
  const doubts = warningsAbout(next, {
    queues: live.map(({ queue }) => queue),
    chargedTo: live.flatMap(({ chargedTo }) => chargedTo ?? []),
    flavors: live.flatMap(({ flavor }) => flavor ?? []),
    namespaces: snapshot.namespaces.map(({ name }) => name),
    now: snapshot.now,
    nodes: nodes?.flatMap((change) => (change.kind === 'node' && change.node ? [change.node.labels] : [])),
  });
  const general = [
    ...(current ? [] : [`no policy is in force in ${home}. If podgate is elsewhere, give --podgate-namespace.`]),
    ...(claims ? [] : ['you may not list device claims, so this leaves out what those of waiting pods cost.']),
    ...excessUnder(next.policy, nodes),
    ...onEnforcing({ ...snapshot, nodes }, current, next.policy),
  ];
  const shown = [...general, ...doubts.map((doubt) => withPlace(next.file, doubt))];
  const report = reportOf(diffPolicies({ ...snapshot, nodes, claims }, current, next.policy), live.length, shown);
  const { warnings, warningPlaces } = warningFields(doubts);
  const windows = closesNodes(next.policy)
    ? nextWindows({ ...snapshot, nodes }, next.policy, await unmanagedPods(client, home))
    : undefined;
  return {
    ...report,
    data: { ...report.data, windows, warnings: [...general, ...warnings], warningPlaces },
    lines: [...(windows ?? []).flatMap(describeWindow), ...report.lines],
  };
}

function withoutEffects(next: WrittenPolicy): Report {
  const doubts = warningsAbout(next, { now: Date.now() });
  const general =
    "you may not list all of the cluster's pods, nodes and the like, so this leaves out the effect on pods.";
  const { warnings, warningPlaces } = warningFields(doubts);
  const lines = warningLines([general, ...doubts.map((doubt) => withPlace(next.file, doubt))]);
  return { data: { valid: true, warnings: [general, ...warnings], warningPlaces }, lines, complete: true };
}

/** What changes for each queue, and then for the pods. Unless `needsPods`, a caller who may not list them gets the former. */
export async function preview(
  client: KubeClient,
  home: string,
  next: WrittenPolicy,
  { needsPods }: { needsPods: boolean },
): Promise<Report> {
  const current = await policyInForce(client, home);
  const changes = policyChanges(current, next.policy);
  const reading = snapshotOf(client, home).then((snapshot) => effectsOf(client, home, snapshot, current, next));
  const { data, lines } = (await (needsPods ? reading : ifAllowed(reading))) ?? withoutEffects(next);
  return { data: { ...data, ...changes }, lines: [...describeChanges(changes), '', ...lines], complete: true };
}

export async function diffPolicy(path: string, options: DiffOptions): Promise<void> {
  const next = await checkedPolicy(path, options);
  if (!next) return;
  await withClient(options, async (client) => {
    print(await preview(client, await homeOf(client, options), next, { needsPods: true }), options);
  });
}
