import { quote } from '../../../policies/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { ifAllowed } from '../cluster/rights.ts';
import type { SharedAnswer } from './answer.ts';
import { eventsWhere } from './events.ts';
import { isKind, type Target } from '../cluster/target.ts';

const WORKLOADS = [
  ['Job', 'batch/v1/jobs'],
  ['CronJob', 'batch/v1/cronjobs'],
  ['Deployment', 'apps/v1/deployments'],
  ['StatefulSet', 'apps/v1/statefulsets'],
] as const;

/** An evicted pod is gone, and a workload whose pods are refused has none. Their Events remain. */
export async function explainAbsence(client: KubeClient, namespace: string, target: Target): Promise<SharedAnswer> {
  const all = await eventsWhere(client, namespace, { 'involvedObject.name': target.name });
  const ofKind = all.filter(({ involvedObject }) => isKind(target, involvedObject.kind));
  const events = ofKind.length > 0 || target.kind ? ofKind : all.filter(({ reason }) => reason === 'Preempted');
  const last = events.filter(({ reason }) => reason === 'Preempted').at(-1) ?? events.at(-1);
  const isPod = last ? last.involvedObject.kind === 'Pod' : isKind(target, 'Pod');
  const resource = WORKLOADS.find(([kind]) => isKind(target, kind))?.[1];
  if (!last && resource && (await ifAllowed(client.find(resourcePath(resource, { namespace, name: target.name }))))) {
    return {
      pods: [],
      queue: undefined,
      gated: false,
      reason: 'NoPods',
      figures: 'it has made no pod yet',
      remedy: '',
    };
  }
  if (!last) {
    const missing = isPod ? `pod ${quote(target.name)}` : `pod of ${quote(`${target.kind ?? ''}/${target.name}`)}`;
    throw new Error(`Namespace ${quote(namespace)} has no ${missing}. Check the name and --namespace.`);
  }
  const figures = `${isPod ? 'it no longer exists' : 'it has no pods'}; last Event: ${last.reason}: ${last.message}`;
  return { pods: [], queue: undefined, gated: false, reason: isPod ? 'Gone' : 'NoPods', figures, remedy: '' };
}
