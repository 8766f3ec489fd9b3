import { noSuchQueue, quote } from '../../policies/errors.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { descendantsOf } from '../../policies/published/status-reading.ts';
import type { Status } from '../../policies/published/status.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { isWaiting, workOf, type WorkItem } from '../work/items.ts';
import { withAnswers } from '../work/reading.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { managedPods } from './cluster/managed-pods.ts';
import { ifAllowed } from './cluster/rights.ts';
import { NoStatus, readPublished } from './cluster/status-source.ts';
import { INTERRUPTIBLE, workloadsOf } from './cluster/workloads.ts';
import { describeRows, rowOf, shortUser, type ListFormat } from './list/rows.ts';
import { print, printNotes } from './terminal/output.ts';

export interface ListOptions extends ClusterChoice, InstallationChoice {
  namespace?: string;
  allNamespaces?: boolean;
  queue?: string;
  user?: string;
  waiting?: boolean;
  running?: boolean;
  output: ListFormat;
}

/** The pods of all namespaces, or else of the one that is named. */
interface Listed {
  readonly pods: PodRecord[];
  readonly namespace: string | undefined;
}

async function podsIn(client: KubeClient, home: string, namespace: string, wantsAll = false): Promise<Listed> {
  const all = wantsAll ? await ifAllowed(managedPods(client, home)) : undefined;
  if (all) return { pods: all, namespace: undefined };
  const pods = await ifAllowed(managedPods(client, home, namespace));
  if (!pods) throw new Error(`You may not list pods in namespace ${quote(namespace)}. Name yours with --namespace.`);
  return { pods, namespace };
}

function unlessHidden(error: unknown): undefined {
  if (!(error instanceof NoStatus)) throw error;
  return undefined;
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
  const { namespace = client.namespace, allNamespaces = false, queue, user, waiting, running, output } = options;
  const home = await homeOf(client, options);
  const find = (): Promise<Listed> => podsIn(client, home, namespace, allNamespaces);
  const [{ found, answers, notes }, published] = await Promise.all([
    withAnswers(client, Promise.resolve(home), find, ({ pods }) => pods),
    readPublished(client, home).catch(unlessHidden),
  ]);
  const scopes = found.namespace === undefined ? [undefined, namespace] : [namespace];
  const workloads = await workloadsOf(client, found.pods, scopes, INTERRUPTIBLE);
  const isUsers = (name: string): boolean => user === undefined || [name, shortUser(name)].includes(user);
  const pods = found.pods.filter((pod) => isUsers(pod.user));
  const all = workOf(pods, answers, workloads).filter((item) => isUsers(item.user));
  const status = published?.status;
  const rows = (queue === undefined ? all : inQueue(queue, all, status))
    .filter((item) => (!waiting || isWaiting(item)) && (!running || item.running.length > 0))
    .map((item) => rowOf(item, running === true && !waiting));
  if (allNamespaces && found.namespace)
    notes.push(`you may not list all pods, so this is namespace ${namespace} only.`);
  if (rows.length === 0 && output !== 'json') {
    const such = (queue ?? user ?? waiting ?? running) ? 'such ' : '';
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
