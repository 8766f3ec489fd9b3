import type { ObjectMeta } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { ifAllowed } from '../cluster/rights.ts';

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
