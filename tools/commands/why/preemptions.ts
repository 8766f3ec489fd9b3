import type { PodRecord } from '../../../policies/pods/record.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { eventsWhere, timeOf } from '../../work/events.ts';
import { formatDuration } from '../../../policies/pods/time.ts';

export interface Preemption {
  /** RFC 3339. */
  at: string;
  message: string;
}

/** When the workloads of these pods were preempted, oldest first, as far back as the cluster keeps Events. */
export async function preemptionsOf(
  client: KubeClient,
  namespace: string,
  pods: readonly PodRecord[],
): Promise<Preemption[]> {
  const owned = pods.filter(({ owner }) => owner);
  if (owned.length === 0) return [];
  const uids = new Set(owned.map(({ owner }) => owner?.uid));
  // A pod does not carry the UID of a workload above its controller.
  const above = new Set(
    owned.flatMap(({ owner, workload: it }) => (it && it.kind !== owner?.kind ? `${it.kind}/${it.name}` : [])),
  );
  const events = await eventsWhere(client, namespace, { source: 'podgate', reason: 'Preempted' });
  return events
    .filter(({ involvedObject: { kind, name, uid } }) => uids.has(uid) || above.has(`${kind}/${name}`))
    .map((event) => ({ at: new Date(timeOf(event)).toISOString().replace('.000', ''), message: event.message ?? '' }));
}

export function describePreemptions(preemptions: readonly Preemption[], now: number): string[] {
  const last = preemptions.at(-1);
  if (!last) return [];
  const ago = `${formatDuration(Math.max(1000, now - Date.parse(last.at)))} ago`;
  const when = preemptions.length === 1 ? `once, ${ago}` : `${preemptions.length} times, last ${ago}`;
  return ['', `It was preempted ${when}: ${last.message}`];
}
