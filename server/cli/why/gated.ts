import { ensure } from '../../../policies/collections.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { waitInEvent } from '../../../policies/explain/notices.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Sight } from '../cluster/sight.ts';
import { NoStatus } from '../cluster/status-source.ts';
import type { Answer } from './answer.ts';
import { rebuildBooks, type LocalBooks } from './books.ts';
import { eventsWhere } from './events.ts';
import { Join, type Joined } from './join.ts';
import { standInsFor } from './stand-ins.ts';

export interface Explained {
  /** By UID. */
  waits: Map<string, Joined>;
  sight?: Sight;
  books?: LocalBooks;
  /** Whether the books hold only one of each kind of group in sight. */
  isSampled?: boolean;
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

/** By group, the ids that its members carry, for the groups that the status names. */
function idsInLine({ status, pods }: Sight): Map<string, Set<string>> {
  const named = new Set(status.queues.flatMap(({ line }) => line.map(({ groupId }) => groupId)));
  const ids = new Map<string, Set<string>>();
  for (const { group, groupId } of pods)
    if (groupId !== undefined && named.has(groupId)) ensure(ids, group.key, () => new Set<string>()).add(groupId);
  return ids;
}

const NO_IDS: ReadonlySet<string> = new Set();

/** The same for a large cluster. It has many Events too, so they are read only where the status leaves a doubt. */
export async function explainInExcerpt(
  client: KubeClient,
  pods: readonly PodRecord[],
  sight: Sight,
): Promise<Explained> {
  const now = Date.now();
  const { pods: booked, twins } = standInsFor(sight);
  const books = rebuildBooks({ ...sight, pods: booked }, twins.size > 0 ? [] : pods, now);
  const join = new Join(books, sight.status, now);
  const ids = idsInLine(sight);
  const shared = new Map<string, Joined>();
  const answer = ({ uid, group }: PodRecord, event?: Answer): Joined => {
    const [twin, own] = [twins.get(uid)?.uid ?? uid, ids.get(group.key)];
    const ask = (): Joined => join.answer(twin, event, own ?? NO_IDS);
    return (own ?? event) ? ask() : ensure(shared, twin, ask);
  };
  const waits = new Map<string, Joined>();
  for (const pod of pods) waits.set(pod.uid, answer(pod));
  const doubtful = pods.filter(({ uid }) => waits.get(uid)?.isDoubtful);
  const events = await waitsInEvents(client, doubtful);
  for (const pod of doubtful) waits.set(pod.uid, answer(pod, events.get(pod.uid)));
  return { waits, sight, books, isSampled: booked.length < sight.pods.length };
}
