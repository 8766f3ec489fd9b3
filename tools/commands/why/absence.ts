import { quote } from '../../../policies/errors.ts';
import { answerWithoutPods } from '../../work/items.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { workloadNamed } from '../cluster/workloads.ts';
import type { SharedAnswer } from './answer.ts';
import { eventsWhere } from '../../work/events.ts';
import { isKind, type Target } from '../cluster/target.ts';

/** An evicted pod is gone, and a workload whose pods are refused has none. Their Events remain. */
export async function explainAbsence(client: KubeClient, namespace: string, target: Target): Promise<SharedAnswer> {
  const workload = await workloadNamed(client, namespace, target);
  if (workload?.interruptedBy)
    return { pods: [], queue: workload.queue, gated: false, ...answerWithoutPods(workload), unlimited: undefined };
  const all = await eventsWhere(client, namespace, { 'involvedObject.name': target.name });
  const ofKind = all.filter(({ involvedObject }) => isKind(target, involvedObject.kind));
  const events = ofKind.length > 0 || target.kind ? ofKind : all.filter(({ reason }) => reason === 'Preempted');
  const last = events.filter(({ reason }) => reason === 'Preempted').at(-1) ?? events.at(-1);
  const isPod = last ? last.involvedObject.kind === 'Pod' : isKind(target, 'Pod');
  if (!last && target.kind && workload) {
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
  const refusal = last.reason === 'NoPods' ? events.findLast(({ reason }) => reason === 'FailedCreate') : undefined;
  const told = [last, ...(refusal ? [refusal] : [])].map(({ reason, message }) => `${reason}: ${message}`).join(' ');
  const figures = `${isPod ? 'it no longer exists' : 'it has no pods'}; last Event: ${told}`;
  return { pods: [], queue: undefined, gated: false, reason: isPod ? 'Gone' : 'NoPods', figures, remedy: '' };
}
