import type { CoreV1Event } from '@kubernetes/client-node';
import type { Wire } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { ifAllowed } from '../commands/cluster/rights.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import type { EvictionRow, Evictions } from './browser/view.ts';
import { parseId } from './work.ts';
import { INTERRUPTION_REASONS } from '../../policies/published/reasons.ts';

const MOST_ROWS = 50;

/** podgate's Events of interruptions, and its warnings of them, on the workload, its pods and their controllers. The newest is first. */
export async function evictionsOf(client: KubeClient, id: string, pods: readonly PodRecord[]): Promise<Evictions> {
  const { namespace, ...workload } = parseId(id);
  const path = resourcePath('v1/events', { namespace });
  const lists = INTERRUPTION_REASONS.map((reason) =>
    client.list<Wire<CoreV1Event>>(path, { fieldSelector: `source=podgate,reason=${reason}` }),
  );
  const events = await ifAllowed(Promise.all(lists));
  if (!events) return {};
  const parts = pods.flatMap(({ name, owner }) => [{ kind: 'Pod', name }, ...(owner ? [owner] : [])]);
  const own = new Set([workload, ...parts].map(formatWorkload));
  const owners = pods.flatMap(({ owner }) => owner ?? []);
  const names = new Set(owners.map(formatWorkload));
  const uids = new Set(owners.map(({ uid }) => uid));
  // Events outlive a Job, and the next one may take its name.
  const isOfNamesake = ({ involvedObject: { kind = '', name = '', uid = '' } }: Wire<CoreV1Event>): boolean =>
    names.has(formatWorkload({ kind, name })) && !uids.has(uid);
  const rows = events
    .flat()
    .filter((event) => !isOfNamesake(event))
    .map(
      ({
        involvedObject: { kind = '', name = '' },
        reason = '',
        message = '',
        lastTimestamp,
        metadata,
      }): EvictionRow => ({
        at: Date.parse(lastTimestamp ?? metadata.creationTimestamp ?? ''),
        about: formatWorkload({ kind, name }),
        reason,
        message,
      }),
    );
  const evicted = rows.filter(({ about }) => own.has(about));
  // An interruption is told both to a pod and to its workload.
  const ofPods = ({ about }: EvictionRow): boolean => about.startsWith('pod/');
  const told = new Set(evicted.filter((row) => !ofPods(row)).map(({ message }) => message));
  const once = evicted.filter((row) => !ofPods(row) || !told.has(row.message));
  return { rows: once.sort((a, b) => b.at - a.at).slice(0, MOST_ROWS) };
}
