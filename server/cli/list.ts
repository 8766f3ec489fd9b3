import { lineageOf, type Policy } from '../../policies/config/policy.ts';
import { noSuchQueue, quote } from '../../policies/errors.ts';
import { isInLine } from '../../policies/explain/reason-traits.ts';
import { isWaiting, workOf, type WorkItem } from '../../policies/explain/work.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { withClient, type KubeClient } from '../kube/client.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { basisIfLarge, excerptIn, TOO_LARGE } from './cluster/excerpt.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { podsInSight, readSight, type Found } from './cluster/sight.ts';
import { recordsIn } from './cluster/workloads.ts';
import { describeRows, rowOf, shortUser, type ListFormat } from './list/rows.ts';
import { print, printNotes } from './terminal/output.ts';
import { explainGated, explainInExcerpt, type Explained } from './why/gated.ts';
import { LEFT_OUT } from './why/future.ts';
import type { Start } from './why/start.ts';
import { startsOfWaiting } from './why/starts.ts';

export interface ListOptions extends ClusterChoice, InstallationChoice {
  namespace?: string;
  allNamespaces?: boolean;
  queue?: string;
  user?: string;
  waiting?: boolean;
  running?: boolean;
  output: ListFormat;
}

const UNKNOWN = { reason: 'Unknown', figures: '', remedy: '' };

function itemsOf(pods: readonly PodRecord[], { waits, books, sight }: Explained): WorkItem[] {
  return workOf(pods, {
    workloads: recordsIn(sight?.context ?? []),
    recovering: sight?.status.recovering,
    turnOf: ({ uid }) => waits.get(uid) ?? UNKNOWN,
    queueOf: ({ namespace, queue, gated, chargedTo }) =>
      books?.view.books.queueFor(books.view.namespace(namespace), queue, gated ? undefined : chargedTo)?.policy.name,
  });
}

/** A parent stands for all its descendants. A name that the policy has lost still finds the pods that carry it. */
function inQueue(name: string, items: readonly WorkItem[], policy: Policy | undefined): WorkItem[] {
  const found = items.filter(({ queue }) => {
    const own = policy?.queues.get(queue);
    return own ? lineageOf(own).some((one) => one.name === name) : queue === name;
  });
  if (found.length > 0 || !policy || policy.queues.has(name)) return found;
  throw new Error(noSuchQueue('policy', name, policy.queues.keys()));
}

function shownOf({ items, listed }: Found<PodRecord>, namespace: string, everywhere: boolean): PodRecord[] {
  if (listed !== 'all' && listed.length === 0)
    throw new Error(`You may not list pods in namespace ${quote(namespace)}. Name yours with --namespace.`);
  if (everywhere && listed !== 'all')
    printNotes([`you may not list all pods, so this is namespace ${namespace} only.`]);
  return everywhere ? items : items.filter((pod) => pod.namespace === namespace);
}

async function read(
  client: KubeClient,
  options: ListOptions,
  namespace: string,
): Promise<{ pods: PodRecord[]; explained: Explained }> {
  const { allNamespaces = false, queue, user } = options;
  const home = await homeOf(client, options);
  const large = await basisIfLarge(client, home);
  const excerpt = large && (await excerptIn(client, large, { namespace, allNamespaces, queue }));
  const found = excerpt?.found ?? (await podsInSight(client, home, [namespace]));
  const pods = shownOf(found, namespace, allNamespaces).filter(
    (pod) => user === undefined || [pod.user, shortUser(pod.user)].includes(user),
  );
  const gated = pods.filter((pod) => pod.gated && !pod.outcome && pod.deletedAt === undefined);
  const explained = excerpt
    ? await explainInExcerpt(client, gated, excerpt.sight)
    : await explainGated(client, gated, () => readSight(client, home, [namespace], found));
  return { pods, explained };
}

function notesOnSize(items: readonly WorkItem[], starts: ReadonlyMap<string, Start>): string[] {
  const lacksPlace = items.some(({ next }) => next && next.turn.place === undefined && isInLine(next.turn.reason));
  const lacksStart = [...starts.values()].some(({ noEstimate }) => noEstimate === LEFT_OUT.noEstimate);
  const left = [lacksPlace && 'places behind the head of a line', lacksStart && 'some start estimates'].filter(Boolean);
  return left.length > 0 ? [`${TOO_LARGE}, so ${left.join(' and ')} are left out.`] : [];
}

async function report(client: KubeClient, options: ListOptions): Promise<void> {
  const { namespace = client.namespace, allNamespaces = false, queue, user, output } = options;
  const { pods, explained } = await read(client, options, namespace);
  const isUsers = (name: string): boolean => user === undefined || [name, shortUser(name)].includes(user);
  const all = itemsOf(pods, explained).filter(
    (item) =>
      item.waiting.length + item.running.length > 0 ||
      ((allNamespaces || item.namespace === namespace) && isUsers(item.user)),
  );
  const items = (queue === undefined ? all : inQueue(queue, all, explained.sight?.policy)).filter(
    (item) => (!options.waiting || isWaiting(item)) && (!options.running || item.running.length > 0),
  );
  const starts = await startsOfWaiting(
    client,
    explained,
    items.flatMap(({ next }) => next?.pod ?? []),
  );
  const rows = items.map((item) => rowOf(item, starts.get(item.next?.pod.uid ?? '')));
  if (explained.sight?.isExcerpt) printNotes(notesOnSize(items, starts));
  if (rows.length === 0 && output !== 'json') {
    const isFiltered =
      queue !== undefined || user !== undefined || options.waiting === true || options.running === true;
    const where = allNamespaces ? '' : ` in namespace ${namespace}. For all namespaces, add -A`;
    printNotes([`no ${isFiltered ? 'such ' : ''}work runs or waits${where}.`]);
  }
  const view = { wide: output === 'wide', allNamespaces, status: explained.sight?.status, now: Date.now() };
  const lines = output === 'json' ? [] : describeRows(rows, view);
  print({ data: { items: rows }, lines, complete: true }, { output: output === 'json' ? 'json' : 'text' });
}

export async function list(options: ListOptions): Promise<void> {
  await withClient(options, (client) => report(client, options));
}
