import type { PodRecord } from '../../../policies/pods/record.ts';
import { waitInEvent } from '../../../policies/explain/notices.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Sight } from '../cluster/sight.ts';
import { NoStatus } from '../cluster/status-source.ts';
import type { Answer } from './answer.ts';
import { rebuildBooks, type LocalBooks } from './books.ts';
import { eventsWhere } from './events.ts';
import { Join, type Joined } from './join.ts';

export interface Explained {
  /** By UID. */
  waits: Map<string, Joined>;
  sight?: Sight;
  books?: LocalBooks;
}

/** Each pod's latest wait, by UID. */
async function waitsInEvents(client: KubeClient, pods: readonly PodRecord[]): Promise<Map<string, Answer>> {
  const [only] = pods.length === 1 ? pods : [];
  const [namespace, another] = new Set(pods.map((pod) => pod.namespace));
  const fields = { source: 'podgate', ...(only && { 'involvedObject.uid': only.uid }) };
  const waits = new Map<string, Answer>();
  for (const event of namespace ? await eventsWhere(client, another ? undefined : namespace, fields) : []) {
    const wait = waitInEvent(event);
    if (wait) waits.set(event.involvedObject.uid ?? '', wait);
  }
  return waits;
}

/** Why each of these gated pods waits. Their Events stand in for a status that the caller cannot read. */
export async function explainGated(
  client: KubeClient,
  pods: readonly PodRecord[],
  look: () => Promise<Sight>,
): Promise<Explained> {
  const events = await waitsInEvents(client, pods);
  try {
    const sight = await look();
    const now = Date.now();
    const books = rebuildBooks(sight, pods, now);
    const join = new Join(books, sight.status, now);
    return { waits: new Map(pods.map(({ uid }) => [uid, join.answer(uid, events.get(uid))])), sight, books };
  } catch (error) {
    if (!(error instanceof NoStatus)) throw error;
    if (pods.length > 0 && !pods.some(({ uid }) => events.has(uid))) throw error;
    const unknown = { reason: 'Unknown', figures: 'it has no Event yet', remedy: error.message };
    return { waits: new Map(pods.map(({ uid }) => [uid, { ...(events.get(uid) ?? unknown), settled: true }])) };
  }
}
