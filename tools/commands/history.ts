import { noSuchQueue, quote } from '../../policies/errors.ts';
import { HISTORY_CONFIGMAP } from '../../policies/keys.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { endingOf, type Run } from '../../policies/published/runs.ts';
import { readParts } from '../../server/controller/stored-runs.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { describeDropped, runsIn } from '../work/runs.ts';
import { homeOf, IF_ELSEWHERE, UNREADABLE, type InstallationChoice } from './cluster/installation.ts';
import { nodesNamed } from './cluster/nodes.ts';
import { unlessHidden } from './cluster/own-config-map.ts';
import { ifAllowed } from './cluster/rights.ts';
import { readPublished } from './cluster/status-source.ts';
import { traceLines } from './history/trace.ts';
import { shortUser } from './list/rows.ts';
import { print, printNotes, table, type OutputOptions } from './terminal/output.ts';
import { formatDuration } from '../../policies/pods/time.ts';
import { descendantsOf } from '../work/status.ts';

export interface HistoryOptions extends ClusterChoice, InstallationChoice {
  since?: number;
  until?: number;
  queue?: string;
  user?: string;
  node?: string;
  namespace?: string;
  output: OutputOptions['output'] | 'csv';
}

const HEADING = ['ENDED', 'NAMESPACE', 'WORKLOAD', 'QUEUE', 'USER', 'PODS', 'WAITED', 'RAN', 'OUTCOME'];

const between = (from: string, to: string): string => formatDuration(Math.max(0, Date.parse(to) - Date.parse(from)));

function rowOf(run: Run): string[] {
  const { namespace, queue, user, pods, submittedAt, startedAt, endedAt } = run;
  const times = [between(submittedAt, startedAt), between(startedAt, endedAt)];
  return [
    `${endedAt.slice(0, 19)}Z`,
    namespace,
    formatWorkload(run),
    queue,
    shortUser(user),
    String(pods),
    ...times,
    endingOf(run),
  ];
}

/** A name that the policy has lost still finds the runs that carry it. */
async function queuesUnder(client: KubeClient, home: string, name: string, runs: readonly Run[]): Promise<Set<string>> {
  const { queues = [] } = (await readPublished(client, home).catch(unlessHidden))?.status ?? {};
  const known = new Set([...queues.map((queue) => queue.name), ...runs.map(({ queue }) => queue)]);
  if (queues.length > 0 && !known.has(name)) throw new Error(noSuchQueue('policy', name, known));
  return descendantsOf(name, queues);
}

async function report(client: KubeClient, options: HistoryOptions): Promise<void> {
  const { since = -Infinity, until = Infinity, queue, user, node, namespace, output } = options;
  const home = await homeOf(client, options);
  const stored = await ifAllowed(readParts(client, home));
  if (!stored)
    throw new Error(
      `You may not read ${HISTORY_CONFIGMAP} in ${quote(home)}. Ask to be among the chart's usageReaders. ${IF_ELSEWHERE}`,
    );
  const record = runsIn(stored);
  const queues = queue === undefined ? undefined : await queuesUnder(client, home, queue, record.runs);
  const nodes = node === undefined ? undefined : await nodesNamed(client, node);
  const items = record.runs.filter(
    (run) =>
      Date.parse(run.endedAt) >= since &&
      Date.parse(run.startedAt) < until &&
      (queues?.has(run.queue) ?? true) &&
      (namespace ?? run.namespace) === run.namespace &&
      (user === undefined || [run.user, shortUser(run.user)].includes(user)) &&
      (!nodes || run.nodes.some((name) => nodes.has(name))),
  );
  printNotes([
    ...stored.flatMap(({ name, part }) => (part ? [] : `ConfigMap ${name} ${UNREADABLE}`)),
    ...(record.dropped > 0 ? [describeDropped(record)] : []),
    ...(items.length === 0 && output !== 'json'
      ? ['no such run has ended. For work that still runs, see podgate list.']
      : []),
  ]);
  const lines = output === 'csv' ? traceLines(items) : output === 'text' ? table(HEADING, items.map(rowOf)) : [];
  print(
    { data: { items, dropped: record.dropped }, lines, complete: true },
    { output: output === 'json' ? 'json' : 'text' },
  );
}

export async function history(options: HistoryOptions): Promise<void> {
  await withClient(options, (client) => report(client, options));
}
