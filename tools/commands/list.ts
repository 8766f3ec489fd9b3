import { noSuchQueue, quote } from '../../policies/errors.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import type { Status } from '../../policies/published/status.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { isWaiting, workOf, type WorkItem } from '../work/items.ts';
import { withAnswers } from '../work/reading.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { managedPods } from './cluster/managed-pods.ts';
import { ifAllowed } from './cluster/rights.ts';
import { unlessHidden } from './cluster/own-config-map.ts';
import { readPublished } from './cluster/status-source.ts';
import { SUSPENDABLE, workloadsOf } from './cluster/workloads.ts';
import { describeRows, rowOf, shortUser, type ListFormat } from './list/rows.ts';
import { print, printNotes } from './terminal/output.ts';
import { parkedPodsOf } from '../../policies/workloads/stand-ins.ts';
import { nodesNamed } from './cluster/nodes.ts';
import { descendantsOf } from '../work/status.ts';

export interface ListOptions extends ClusterChoice, InstallationChoice {
  namespace?: string;
  allNamespaces?: boolean;
  queue?: string;
  user?: string;
  node?: string;
  waiting?: boolean;
  running?: boolean;
  output: ListFormat;
}

/** The work of all namespaces, or else of the one that is named. */
interface Listed {
  readonly pods: PodRecord[];
  readonly workloads: WorkloadRecord[];
  readonly namespace: string | undefined;
}

async function workIn(client: KubeClient, home: string, own: string, wantsAll = false): Promise<Listed> {
  for (const namespace of wantsAll ? [undefined, own] : [own]) {
    const listing = managedPods(client, home, namespace);
    const scopes = namespace === undefined ? [undefined, own] : [own];
    const both = await ifAllowed(Promise.all([listing, workloadsOf(client, listing, scopes, SUSPENDABLE)]));
    if (both) return { pods: both[0], workloads: both[1], namespace };
  }
  throw new Error(`You may not list pods in namespace ${quote(own)}. Name yours with --namespace.`);
}

/** A parent stands for all its descendants. A name that the policy has lost still finds the pods that carry it. */
function inQueue(name: string, items: readonly WorkItem[], status: Status | undefined): WorkItem[] {
  const names = descendantsOf(name, status?.queues ?? []);
  const found = items.filter(({ queue }) => names.has(queue));
  const known = status?.queues.map((queue) => queue.name) ?? [];
  if (found.length > 0 || known.length === 0 || known.includes(name)) return found;
  throw new Error(noSuchQueue('policy', name, known));
}

async function report(client: KubeClient, options: ListOptions): Promise<void> {
  const { namespace = client.namespace, allNamespaces = false, queue, user, node, waiting, running, output } = options;
  const home = await homeOf(client, options);
  const find = (): Promise<Listed> => workIn(client, home, namespace, allNamespaces);
  const [{ found, answers, notes }, published] = await Promise.all([
    withAnswers(client, Promise.resolve(home), find, ({ pods, workloads }) => [
      ...pods,
      ...workloads.flatMap((one) => parkedPodsOf(one)),
    ]),
    readPublished(client, home).catch(unlessHidden),
  ]);
  const isUsers = (name: string): boolean => user === undefined || [name, shortUser(name)].includes(user);
  const pods = found.pods.filter((pod) => isUsers(pod.user));
  const all = workOf(pods, answers, found.workloads).filter((item) => isUsers(item.user));
  const status = published?.status;
  const nodes = node === undefined ? undefined : await nodesNamed(client, node);
  const rows = (queue === undefined ? all : inQueue(queue, all, status))
    .filter((item) => (!waiting || isWaiting(item)) && (!running || item.running.length > 0))
    .filter((item) => !nodes || item.running.some((pod) => nodes.has(pod.node ?? '')))
    .map((item) => rowOf(item, running === true && !waiting));
  if (allNamespaces && found.namespace)
    notes.push(`you may not list all pods, so this is namespace ${namespace} only.`);
  if (rows.length === 0 && output !== 'json') {
    const such = [queue, user, node, waiting, running].some(Boolean) ? 'such ' : '';
    const where = allNamespaces ? '' : ` in namespace ${namespace}. For all namespaces, add -A`;
    notes.push(`no ${such}work runs or waits${where}.`);
  }
  printNotes(notes);
  const layout = { wide: output === 'wide', allNamespaces, status, now: Date.now() };
  const lines = output === 'json' ? [] : describeRows(rows, layout);
  print({ data: { items: rows }, lines, complete: true }, { output: output === 'json' ? 'json' : 'text' });
}

export async function list(options: ListOptions): Promise<void> {
  await withClient(options, (client) => report(client, options));
}
