import { ensure } from '../../../policies/collections.ts';
import { listOf } from '../../../policies/errors.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { workloadOf } from '../../../policies/pods/workload.ts';
import { hasLimits, rootOf, waitsForOtherWork } from '../../../policies/simulation/estimable.ts';
import { estimate } from '../../../policies/simulation/estimate.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Sight } from '../cluster/sight.ts';
import { rebuildBooks, type LocalBooks } from './books.ts';
import { knowledgeFor, LEFT_OUT } from './future.ts';
import type { Explained } from './gated.ts';
import type { Start, Workload } from './start.ts';

const NAMED = 3;

function blockedBy(pods: readonly PodRecord[]): Start {
  if (pods.length === 0) return { noEstimate: 'it would still wait after all the work ahead of it has ended' };
  const workloads = pods.map((pod): Workload => ({ ...workloadOf(pod), namespace: pod.namespace }));
  const samples = [...new Map(workloads.map((each) => [JSON.stringify(each), each])).values()];
  const unlimited = samples.slice(0, NAMED);
  const names = listOf(unlimited.map(({ kind, namespace, name }) => `${kind} ${namespace}/${name}`));
  const more = samples.length > NAMED ? ` and ${samples.length - NAMED} more` : '';
  return { noEstimate: `${names}${more} ${samples.length > 1 ? 'have' : 'has'} no run limit`, unlimited };
}

const timeOf = (at: number): string => new Date(Math.ceil(at / 1000) * 1000).toISOString().replace('.000', '');

/** By UID, when these waiting pods start. Empty if nothing in sight has a run limit. */
export async function startsOf(
  client: KubeClient,
  sight: Sight,
  pods: readonly PodRecord[],
  books?: LocalBooks,
): Promise<Map<string, Start>> {
  const starts = new Map<string, Start>();
  const isLimited = hasLimits(sight.policy, sight.pods);
  // The pods that an excerpt lacks may have limits.
  if (pods.length === 0 || !(isLimited || sight.isExcerpt)) return starts;
  const { view } = books ?? rebuildBooks(sight, pods, Date.now());
  const trees = new Map<unknown, PodRecord[]>();
  for (const pod of pods) ensure(trees, rootOf(view, pod), () => []).push(pod);
  for (const own of trees.values()) {
    const uids = own.map(({ uid }) => uid);
    const knowledge = own[0] && (await knowledgeFor(client, sight, own[0], view));
    if (!isLimited && knowledge !== LEFT_OUT) continue;
    if (!knowledge || 'noEstimate' in knowledge) {
      for (const uid of uids) starts.set(uid, { ...knowledge });
      continue;
    }
    const blocked = new Map<readonly PodRecord[], Start>();
    for (const [uid, found] of estimate(knowledge.inputs, uids, Date.now())) {
      if ('needsAutoscaler' in found)
        starts.set(uid, { noEstimate: 'it depends on when the autoscaler provides nodes' });
      else if (found.startsBy !== undefined) starts.set(uid, { startsBy: timeOf(found.startsBy) });
      else
        starts.set(
          uid,
          ensure(blocked, found.unlimited, () => blockedBy(found.unlimited)),
        );
    }
  }
  return starts;
}

/** The same, for those of the explained pods that wait for other work to end. */
export async function startsOfWaiting(
  client: KubeClient,
  { waits, sight, books, isSampled }: Explained,
  pods: readonly PodRecord[],
): Promise<Map<string, Start>> {
  const estimable = pods.filter(({ uid }) => waitsForOtherWork(waits.get(uid)?.reason ?? ''));
  if (isSampled) return new Map(estimable.map(({ uid }) => [uid, LEFT_OUT]));
  return sight ? startsOf(client, sight, estimable, books) : new Map();
}
