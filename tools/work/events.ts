import type { ObjectMeta } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { ifAllowed } from '../commands/cluster/rights.ts';
import type { PodRecord } from '../../policies/pods/record.ts';

interface SeenEvent {
  metadata: ObjectMeta;
  involvedObject: { kind?: string; name?: string; uid?: string };
  reason?: string;
  message?: string;
  lastTimestamp?: string | null;
}

export const timeOf = ({ lastTimestamp, metadata }: SeenEvent): number =>
  Date.parse(lastTimestamp ?? metadata.creationTimestamp ?? '');

// Times are in whole seconds, so the order of the writes breaks a tie.
const byAge = (a: SeenEvent, b: SeenEvent): number =>
  timeOf(a) - timeOf(b) || Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion);

/** Oldest first. None, if the caller may not list Events. */
export async function eventsWhere(
  client: KubeClient,
  namespace: string | undefined,
  fields: Record<string, string>,
): Promise<SeenEvent[]> {
  const terms = Object.entries(fields).map(([field, value]) => `${field}=${value.replace(/[\\,=]/g, '\\$&')}`);
  const path = resourcePath('v1/events', { namespace });
  return ((await ifAllowed(client.list<SeenEvent>(path, { fieldSelector: terms.join() }))) ?? []).sort(byAge);
}

/** The UID of what has a pod's Events. */
export const subjectOf = ({ uid, standIn, owner }: PodRecord): string => (standIn && owner ? owner.uid : uid);

/** By UID, the last Event that podgate has written on each of these pods. */
export async function lastEventsOf(client: KubeClient, pods: readonly PodRecord[]): Promise<Map<string, SeenEvent>> {
  const [only] = pods.length === 1 ? pods : [];
  const [namespace, another] = new Set(pods.map((pod) => pod.namespace));
  const fields = { source: 'podgate', ...(only && { 'involvedObject.uid': subjectOf(only) }) };
  const events = namespace ? await eventsWhere(client, another ? undefined : namespace, fields) : [];
  return new Map(events.map((event) => [event.involvedObject.uid ?? '', event]));
}
